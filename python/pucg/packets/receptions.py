"""The two ways to receive a packet: decision-directed equalization, and turbo equalization."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pucg.acquisition.finder import Detection
from pucg.engine.backend import make_engine
from pucg.engine.interface import EqualizerEngine
from pucg.frontend.history import History
from pucg.packets import format as form
from pucg.packets.code import Decoders, Decoding
from pucg.packets.turbo import ITERATIONS, MOST_KNOWN, Decoded, Timing, TurboEqualizer
from pucg.receivers.equalizer import equalizer_layout
from pucg.receivers.reception import Reception
from pucg.settings.algorithms import ExactCG

# The decision-directed pass stops if it is out of lock after any multiple of so many symbols.
LOOK_INTERVAL = 4096
# It is tried on a coded payload if the noise is below this share of the squared minimum distance,
# at which about one decision in 10 is wrong.
DECIDABLE = 0.2


class Payload(NamedTuple):
    data: bytes
    snr: float
    frequency: float
    step: float
    rounds: int = 0


class Equalizers:
    """An adaptive equalizer for each constellation, made when it is first needed."""

    def __init__(self, num_taps: int, feedback_taps: int, inputs: int, backend: str) -> None:
        self.layouts = {
            name: equalizer_layout(num_taps, name, 2, None, feedback_taps, inputs)
            for name in form.CONSTELLATIONS
        }
        self._backend = backend
        self._engines: dict[str, EqualizerEngine] = {}

    def begin(self, constellation: str, detection: Detection, known: np.ndarray) -> Reception:
        layout = self.layouts[constellation]
        if constellation not in self._engines:
            self._engines[constellation] = make_engine(layout, ExactCG(), self._backend)
        return Reception(self._engines[constellation], layout, detection, known)


class DirectedReception:
    """Decision-directed: the only way for version 1 of the format, and the quick one for 2."""

    def __init__(self, equalizers: Equalizers, detection: Detection, decoders: Decoders) -> None:
        self._begin, self.detection, self._decoders = equalizers.begin, detection, decoders
        self.header: form.Header | None = None
        self.payload: Payload | None = None
        self.over = False
        self._reception = self._begin("qpsk", detection, form.training())
        self._frames: list[form.Frame] = []
        self._decoded: list[tuple[bytes, float]] = []
        # Version 1 is tried first, since its header ends sooner.
        self._expect(form.HEADER_SYMBOLS, self._uncoded_header)

    @property
    def end(self) -> int:
        return self._reception.end

    @property
    def frequency(self) -> float:
        return self._reception.status().frequency

    def advance(self, history: History) -> bool:
        if not self._reception.advance(history):
            return False
        if not self._left:
            getattr(self, self._next)(self._reception.symbols[-self._count :])
        elif self._reception.status().locked:
            self._extend()
        else:
            self.over = True
        return True

    def _expect(self, count: int, then: Callable[[np.ndarray], None], had: int = 0) -> None:
        """The step is kept by name: a bound method would make a cycle, and hold the symbols."""
        self._count, self._left, self._next = count, count - had, then.__name__
        self._extend()

    def _extend(self) -> None:
        self._reception.extend(some := min(self._left, LOOK_INTERVAL))
        self._left -= some

    def _take_up(self, header: form.Header) -> None:
        if header.constellation != "qpsk":
            self._reception = self._begin(
                header.constellation, self.detection, form.opening(header)
            )

    def _uncoded_header(self, symbols: np.ndarray) -> None:
        self.header = form.uncoded_header(symbols)
        if self.header:
            self._take_up(self.header)
            self._expect(self.header.uncoded_symbols, self._uncoded_payload)
        else:
            self._expect(form.header_frame().length, self._coded_header, had=len(symbols))

    def _uncoded_payload(self, symbols: np.ndarray) -> None:
        assert self.header
        data, measured = form.uncoded_data(symbols, self.header), self.header.constellation
        if len(symbols) < 32:  # too few to measure, and the header is QPSK
            measured, symbols = (
                "qpsk",
                self._reception.last_before(len(symbols), form.HEADER_SYMBOLS),
            )
        self._finish(data, form.mapping(measured).error_power(symbols))

    def _coded_header(self, symbols: np.ndarray) -> None:
        found = self._decode(symbols, form.header_frame())
        self.header = header = form.coded_header(found[0]) if found else None
        if not header or self.detection.error > DECIDABLE * form.mapping(header.constellation).cell:
            self.over = True
            return
        self._take_up(header)
        self._frames = header.frames()
        self._expect(self._frames[0].length, self._coded_frame)

    def _coded_frame(self, symbols: np.ndarray) -> None:
        assert self.header
        if not (found := self._decode(symbols, self._frames.pop(0))):
            self.over = True
            return
        self._decoded.append(found)
        if self._frames:
            return self._expect(self._frames[0].length, self._coded_frame)
        parts, noises = zip(*self._decoded, strict=True)
        self._finish(self.header.data(b"".join(parts)), sum(noises) / len(noises))

    def _decode(self, symbols: np.ndarray, frame: form.Frame) -> tuple[bytes, float] | None:
        """The bytes, and the power of the noise."""
        data, decoding = symbols.take(frame.data_at), Decoding(frame.code, self._decoders)
        noise, soft = frame.mapping.noise_power(data), frame.room_for_bits()
        frame.mapping.write_soft_bits(data, noise, soft)
        return None if decoding.run(soft, 2 * ITERATIONS) else (decoding.data(), noise)

    def _finish(self, data: bytes | None, noise: float) -> None:
        self.over, status = True, self._reception.status()
        # Where many decisions are wrong, the distance from them understates the noise.
        snr = status.snr if noise > self._reception.geometry.cell / 16 else 1 / max(noise, 1e-10)
        if data is not None:
            self.payload = Payload(data, snr, status.frequency, status.step)


class TurboReception:
    """Each frame waits for its samples, and is then decoded. The header may be known already."""

    def __init__(
        self, equalizer: TurboEqualizer, detection: Detection, header: form.Header | None
    ) -> None:
        self._equalizer, self.detection, self.header = equalizer, detection, header
        self.payload: Payload | None = None
        self.over = False
        opening = form.opening(header) if header else form.training()
        self._known, self._frames = (
            opening[-MOST_KNOWN:],
            header.frames() if header else [form.header_frame()],
        )
        timing = Timing(detection.start, frequency=detection.estimate.frequency)
        self._timing = timing.after(len(opening) - len(self._known))
        self._decoded: list[Decoded] = []
        self.end = detection.start

    @property
    def frequency(self) -> float:
        return self._timing.frequency

    def advance(self, history: History) -> bool:
        symbols = len(self._known) + self._frames[0].length
        self.end = round(self._timing.after(symbols).position)
        first, stop = self._equalizer.extent(self._timing, symbols)
        if history.end >= stop:
            self._decode(history.view(first, stop), first)
        return history.end >= stop

    def _decode(self, samples: np.ndarray, first: int) -> None:
        timing = self._timing._replace(position=self._timing.position - first)
        found = self._equalizer.decode(samples, timing, self._known, self._frames.pop(0))
        if found and self.header:
            self._decoded.append(found)
        elif found and (header := form.coded_header(found.data)):
            self.header, self._frames = header, header.frames()
        else:
            self.over = True
            return
        self._known = found.known
        self._timing = found.timing._replace(position=found.timing.position + first)
        self.end = min(self.end, round(self._timing.after(len(self._known)).position))
        if not self._frames:
            self._finish(self.header, self._decoded)

    def _finish(self, header: form.Header, frames: list[Decoded]) -> None:
        self.over = True
        if (data := header.data(b"".join(frame.data for frame in frames))) is not None:
            snr = sum(frame.snr for frame in frames) / len(frames)
            frequency = sum(frame.frequency for frame in frames) / len(frames)
            rounds = max(frame.rounds for frame in frames)
            self.payload = Payload(data, snr, frequency, self._timing.step, rounds)
