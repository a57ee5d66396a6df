"""From a tuner's samples to equalized bursts."""

from typing import Any

from numpy.typing import ArrayLike

from gnuradio import filter as filters
from gnuradio import gr
from pucg.blocks.base import keep_alive
from pucg.blocks.burst_receiver import burst_receiver_c
from pucg.settings.algorithms import Algorithm

SPS = 2
DC_MEMORY_SYMBOLS = 500
# Cycles a symbol. Further off, the matched filter would cut too much of the signal.
LARGEST_OFFSET = 0.2


class receive_chain_c(gr.hier_block2):
    """DC removal, frequency correction, a root-raised-cosine matched filter and a burst receiver.

    The signal lies `offset` Hz above the tuner's centre, give or take `tolerance` Hz. The known
    part is mixed away; the rest is searched for in each burst.
    """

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
        decimation = round(samp_rate / (SPS * symbol_rate)) if symbol_rate > 0 else 0
        if decimation < 1 or abs(samp_rate / (SPS * symbol_rate * decimation) - 1) > 1e-6:
            raise ValueError("samp_rate must be an even multiple of symbol_rate")
        if not 0 < rolloff <= 1:
            raise ValueError(f"rolloff must be above 0 and at most 1, not {rolloff}")
        max_offset = 0.08 if tolerance is None else tolerance / symbol_rate
        if not 0 <= max_offset <= LARGEST_OFFSET:
            raise ValueError(f"tolerance must be between 0 and {LARGEST_OFFSET * symbol_rate:g} Hz")
        receiver = burst_receiver_c(
            num_taps, constellation, training, payload_length, SPS, algorithm, max_offset=max_offset
        )
        stream = gr.io_signature(1, 1, gr.sizeof_gr_complex)
        super().__init__("receive_chain_c", stream, gr.io_signature(0, 0, 0))
        self.receiver = receiver
        self.message_port_register_hier_out("bursts")

        samples_a_symbol = SPS * decimation
        pole = 1 - 1 / (DC_MEMORY_SYMBOLS * samples_a_symbol)
        dc_removal = filters.iir_filter_ccd([1, -1], [1, -pole], False)
        pulse = filters.firdes.root_raised_cosine(
            1, samp_rate, symbol_rate, rolloff, 12 * samples_a_symbol + 1
        )
        self._matched = filters.freq_xlating_fir_filter_ccf(decimation, pulse, offset, samp_rate)
        self._symbol_rate = symbol_rate
        self.connect(self, dc_removal, self._matched, self.receiver)
        self.msg_connect(self.receiver, "bursts", self, "bursts")

    def to_basic_block(self) -> Any:
        keep_alive(self)
        return self._impl.to_basic_block()

    def set_offset(self, offset: float) -> None:
        self._matched.set_center_freq(offset)

    def set_algorithm(self, algorithm: Algorithm | str | None) -> None:
        self.receiver.set_algorithm(algorithm)

    def summary(self) -> str:
        """The number of bursts, with the last one's EVM and remaining offset."""
        last = self.receiver.last()
        if last is None:
            return "none yet"
        hertz = last.frequency * self._symbol_rate
        return f"{self.receiver.count()}, EVM {100 * last.evm:.1f}%, offset {hertz:+.0f} Hz"
