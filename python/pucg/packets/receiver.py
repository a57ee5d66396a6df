"""Samples in, and the packets among them out."""

from dataclasses import dataclass
from math import log10
from typing import Any, NamedTuple

import numpy as np

from pucg.acquisition.finder import Sighting
from pucg.acquisition.fit import USUAL_OFFSET
from pucg.acquisition.whitener import without_tones
from pucg.engine.backend import make_engine
from pucg.engine.interface import EqualizerEngine
from pucg.engine.pulses import root_raised_cosine
from pucg.frontend.history import History
from pucg.frontend.resampler import Resampler
from pucg.packets import format as form
from pucg.packets.channel import LONGEST_REACH
from pucg.packets.transmitter import PacketTransmitter  # noqa: F401
from pucg.packets.turbo import MOST_ROUNDS, Decoded, Timing, TurboEqualizer
from pucg.receivers.bursty import BurstyReceiver
from pucg.receivers.equalizer import equalizer_layout
from pucg.receivers.reception import Reception
from pucg.settings import checks
from pucg.settings.algorithms import ExactCG

# An uncoded payload is given up if the equalizer is out of lock after any multiple of this.
LOOK_INTERVAL = 4096
# Symbols to each side in which a matched pulse dies away.
SHORTEST_REACH = 5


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


def _on_air(frequency: float, sighting: Sighting) -> float:
    """An inverted spectrum is received mirrored."""
    return -frequency if sighting.inverted else frequency


class CodedReception:
    """A packet of version 2 on its way: each frame waits for its samples, and is then decoded."""

    def __init__(self, equalizer: TurboEqualizer, sighting: Sighting) -> None:
        self._equalizer, self.sighting = equalizer, sighting
        self.timing = Timing(sighting.start, frequency=sighting.estimate.frequency)
        self._known, self._frames = form.training(), [form.header_frame()]
        self.header: form.Header | None = None
        self.decoded: list[Decoded] = []  # of the payload
        self.end = round(self.timing.after(len(self._known) + self._frames[0].length).position)
        self.failed = False

    @property
    def over(self) -> bool:
        return self.failed or not self._frames

    def advance(self, tape: History) -> bool:
        """Decode the next frame if the tape has it, and say whether it had."""
        symbols = len(self._known) + self._frames[0].length
        self.end = round(self.timing.after(symbols).position)
        first, stop = self._equalizer.extent(self.timing, symbols)
        if tape.end >= stop:
            self._decode(tape.view(first, stop), first)
        return tape.end >= stop

    def _decode(self, samples: np.ndarray, first: int) -> None:
        timing = self.timing._replace(position=self.timing.position - first)
        if self.sighting.whitened:  # DC is left to the channel's fit, which harms the signal less
            samples = without_tones(samples - samples.mean(axis=1, keepdims=True))
        found = self._equalizer.decode(samples, timing, self._known, self._frames.pop(0))
        if found and self.header:
            self.decoded.append(found)
        elif found and (header := form.coded_header(found.data)):
            self.header, self._frames = header, header.frames()
        else:
            self.failed = True
            return
        self._known = found.known
        self.timing = found.timing._replace(position=found.timing.position + first)
        self.end = min(self.end, round(self.timing.after(len(self._known)).position))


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
        self._layouts = {
            name: equalizer_layout(num_taps, name, 2, None, feedback_taps, inputs)
            for name in form.CONSTELLATIONS
        }
        self._engines: dict[str, EqualizerEngine] = {}
        self._header: form.Header | None = None
        reach = min(SHORTEST_REACH + num_taps // 4, LONGEST_REACH)
        self._turbo = TurboEqualizer(reach, checks.whole_number("rounds", rounds, 0, 100), backend)
        layout, pulse = self._layouts["qpsk"], root_raised_cosine(self.sps, form.ROLLOFF)
        resampler = Resampler(pulse, self.sps / 2, layout.inputs, backend)
        shortest = form.TRAINING_SYMBOLS + form.HEADER_SYMBOLS
        super().__init__(layout, form.training(), shortest, max_offset, resampler, backend)

    @property
    def busy(self) -> bool:
        """Whether a packet has begun."""
        return self._reception is not None

    @property
    def settled(self) -> int:
        """The input sample before which no further packet starts."""
        return self._input_sample(self._start if self.busy else self._finder.searched)

    def _hear(self, sighting: Sighting, frequency: float) -> None:
        self.latest = Heard(self._input_sample(sighting.start), _on_air(frequency, sighting))

    def _receive(self, constellation: str, sighting: Sighting, known: np.ndarray) -> Reception:
        layout = self._layouts[constellation]
        if constellation not in self._engines:
            self._engines[constellation] = make_engine(layout, ExactCG(), self._backend)
        return Reception(self._engines[constellation], layout, sighting, known)

    def _begin(self, sighting: Sighting) -> Reception:
        """Version 1 is tried first, since its header ends sooner."""
        self._header, self._start = None, sighting.start
        reception = self._receive("qpsk", sighting, form.training())
        reception.extend(form.HEADER_SYMBOLS)
        return reception

    def _reached(self, reception: Any) -> Packet | None:
        if isinstance(reception, CodedReception):
            if reception.header and not reception.failed:
                self.headers += not reception.decoded
                self._hear(reception.sighting, reception.timing.frequency)
            return self._counted(self._coded_packet(reception)) if reception.over else None
        if self._header is None:
            self._read_header(reception)
            return None
        opening = form.TRAINING_SYMBOLS + form.HEADER_SYMBOLS
        left = opening + self._header.uncoded_symbols - reception.made
        if left and reception.status().locked:
            reception.extend(min(left, LOOK_INTERVAL))
            return None
        return self._counted(None if left else self._uncoded_packet(reception, self._header))

    def _read_header(self, reception: Reception) -> None:
        self._header = header = form.uncoded_header(reception.symbols)
        if header is None:
            self._reception = CodedReception(self._turbo, reception.sighting)
            return
        self.headers += 1
        self._hear(reception.sighting, reception.status().frequency)
        if header.constellation != "qpsk":
            known = form.opening(header)
            reception = self._receive(header.constellation, reception.sighting, known)
        reception.extend(min(header.uncoded_symbols, LOOK_INTERVAL))
        self._reception = reception

    def _uncoded_packet(self, reception: Reception, header: form.Header) -> Packet | None:
        count, status = header.uncoded_symbols, reception.status()
        measured, symbols = header.constellation, reception.symbols[-count:]
        if (data := form.uncoded_data(symbols, header)) is None:
            return None
        if count < 32:  # too few to measure, and the header is QPSK
            measured, symbols = "qpsk", reception.last_before(count, form.HEADER_SYMBOLS)
        snr = 1 / max(form.mapping(measured).error_power(symbols), 1e-10)
        return self._packet(data, reception.sighting, header, snr, status.frequency, status.step)

    def _coded_packet(self, reception: CodedReception) -> Packet | None:
        header, frames = reception.header, reception.decoded
        if reception.failed or not header:
            return None
        if (data := header.data(b"".join(frame.data for frame in frames))) is None:
            return None
        snr = sum(frame.snr for frame in frames) / len(frames)
        frequency = sum(frame.frequency for frame in frames) / len(frames)
        step, rounds = reception.timing.step, max(frame.rounds for frame in frames)
        return self._packet(data, reception.sighting, header, snr, frequency, step, rounds)

    def _packet(
        self,
        data: bytes,
        sighting: Sighting,
        header: form.Header,
        snr: float,
        frequency: float,
        step: float,
        rounds: int = 0,
    ) -> Packet:
        start, ppm = self._input_sample(sighting.start), 1e6 * (2 / step - 1)
        frequency = _on_air(frequency, sighting)
        return Packet(
            data, start, 10 * log10(snr), frequency, ppm, header.constellation, header.code, rounds
        )

    def _counted(self, packet: Packet | None) -> Packet | None:
        if packet:
            self.received += 1
        else:
            self._give_up()
        return packet

    def _give_up(self) -> None:
        self.failed += 1
        super()._give_up()
