"""From a tuner's samples to equalized bursts."""

from typing import Any

from numpy.typing import ArrayLike

from pucg.blocks.burst_receiver import BurstBlock
from pucg.frontend.front_end import SPS, FrontEnd
from pucg.receivers.burst import BurstReceiver
from pucg.settings.algorithms import Algorithm

# Cycles a symbol. Further off, the matched filter would cut too much of the signal.
LARGEST_OFFSET = 0.2


class receive_chain_c(BurstBlock):
    """DC removal, frequency correction, a root-raised-cosine matched filter and a burst receiver.

    The signal lies `offset` Hz above the tuner's centre, give or take `tolerance` Hz. The known
    part is mixed away; the rest is searched for in each burst.
    """

    _front_end: FrontEnd

    def __init__(
        self,
        samp_rate: float,
        symbol_rate: float,
        constellation: Any,
        training: ArrayLike,
        payload_length: int,
        offset: float = 0.0,
        tolerance: float | None = None,
        rolloff: float = 0.35,
        num_taps: int = 21,
        algorithm: Algorithm | str | None = None,
    ) -> None:
        front_end = FrontEnd(samp_rate, symbol_rate, offset, rolloff)
        max_offset = 0.08 if tolerance is None else tolerance / symbol_rate
        if not 0 <= max_offset <= LARGEST_OFFSET:
            raise ValueError(f"tolerance must be between 0 and {LARGEST_OFFSET * symbol_rate:g} Hz")
        core = BurstReceiver(
            num_taps, constellation, training, payload_length, SPS, algorithm, max_offset=max_offset
        )
        super().__init__(
            "receive_chain_c", "bursts", core, samp_rate / symbol_rate, front_end, samp_rate
        )

    def set_offset(self, offset: float) -> None:
        self._front_end.centre = offset

    def summary(self) -> str:
        """The number of bursts, with the last one's EVM and remaining offset."""
        last = self.last()
        if last is None:
            return "none yet"
        hertz = last.frequency * self._front_end.symbol_rate
        return (
            f"{self.count()}, EVM {100 * last.evm:.1f}%, offset {hertz:+.0f} Hz" + self.overflows()
        )
