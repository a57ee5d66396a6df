"""Samples in, and the packets among them out."""

from dataclasses import dataclass
from math import log10
from typing import NamedTuple

from pucg.acquisition.budget import Budget
from pucg.acquisition.finder import Detection
from pucg.acquisition.fit import USUAL_OFFSET
from pucg.engine.pulses import root_raised_cosine
from pucg.frontend.resampler import Resampler
from pucg.packets import format as form
from pucg.packets.channel import LONGEST_REACH
from pucg.packets.receptions import DirectedReception, Equalizers, TurboReception
from pucg.packets.turbo import MOST_ROUNDS, TurboEqualizer
from pucg.receivers.bursty import BurstyReceiver
from pucg.settings import checks

# Symbols to each side in which a matched pulse dies away.
SHORTEST_REACH = 5
# Headers that turbo equalization may fail to read: in a row, and for each sample in the long run.
# They then cost no more than a weak link does.
LOST_HEADERS, LOST_HEADER_RATE = 16, 1 / 2**14


@dataclass(frozen=True)
class Packet:
    data: bytes
    start: int  # the input sample at which its first symbol peaks
    snr_db: float  # after the equalizer
    frequency: float  # carrier offset, in cycles a symbol
    clock_ppm: float
    constellation: str
    code: str | None = None  # the rate, or None in version 1
    rounds: int = 0  # of turbo equalization that it needed


class Heard(NamedTuple):
    start: int
    frequency: float


class PacketReceiver(BurstyReceiver[Packet]):
    """Returns the packets of either version that pass their CRC, and counts the rest in `failed`.

    `num_taps` counts samples at 2 a symbol. `max_offset` is in cycles a symbol. `rounds` limits
    turbo equalization.
    """

    def __init__(
        self,
        sps: float = 2,
        *,
        num_taps: int = 21,
        feedback_taps: int = 3,
        inputs: int = 1,
        max_offset: float = 2 * USUAL_OFFSET,
        rounds: int = MOST_ROUNDS,
        backend: str = "auto",
    ) -> None:
        self.sps, self._backend = form.checked_sps(sps), backend
        self.received = self.failed = self.headers = 0
        self.latest = Heard(0, 0.0)  # of the last header that was read, and its carrier since
        self._equalizers = Equalizers(num_taps, feedback_taps, inputs, backend)
        reach = min(SHORTEST_REACH + num_taps // 4, LONGEST_REACH)
        self._turbo = TurboEqualizer(reach, checks.whole_number("rounds", rounds, 0, 100), backend)
        layout, pulse = self._equalizers.layouts["qpsk"], root_raised_cosine(self.sps, form.ROLLOFF)
        resampler = Resampler(pulse, self.sps / 2, layout.inputs, backend)
        shortest = form.TRAINING_SYMBOLS + form.HEADER_SYMBOLS
        super().__init__(layout, form.training(), shortest, max_offset, resampler, backend)

    def reset(self) -> None:
        with self._lock:
            super().reset()
            self._budget = Budget(LOST_HEADERS, LOST_HEADER_RATE)

    @property
    def busy(self) -> bool:
        """Whether a packet has begun."""
        return self._reception is not None

    @property
    def settled(self) -> int:
        """The input sample before which no further packet starts."""
        return self._input_sample(self._start if self.busy else self._finder.searched)

    def _begin(self, detection: Detection) -> DirectedReception:
        self._start, self._heard = detection.start, False
        return DirectedReception(self._equalizers, detection, self._turbo.decoders)

    def _reached(self, reception: DirectedReception | TurboReception) -> Packet | None:
        header, payload, detection = reception.header, reception.payload, reception.detection
        # An inverted spectrum is received mirrored.
        start, sign = self._input_sample(detection.start), -1 if detection.inverted else 1
        if header and (payload or not self._heard):
            self.headers, self._heard = self.headers + (not self._heard), True
            self.latest = Heard(start, sign * reception.frequency)
        if header and payload:
            self.received += 1
            data, snr, frequency, step, rounds = payload
            measures = 10 * log10(snr), sign * frequency, 1e6 * (2 / step - 1)
            return Packet(data, start, *measures, header.constellation, header.code, rounds)
        if not reception.over:
            return None
        was_turbo = isinstance(reception, TurboReception)
        if not was_turbo and (header.code if header else self._budget.allows(detection.start)):
            self._reception = TurboReception(self._turbo, detection, header)
        else:
            self._budget.spend(detection.start, was_turbo and not header)
            self._give_up()
        return None

    def _give_up(self) -> None:
        self.failed += 1
        super()._give_up()
