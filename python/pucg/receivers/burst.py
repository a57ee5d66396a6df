"""Finds bursts by their training sequence and equalizes their payloads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.acquisition.finder import Detection
from pucg.acquisition.fit import USUAL_OFFSET
from pucg.acquisition.gap import LASTING, GapDetector
from pucg.engine.backend import make_engine
from pucg.engine.interface import Status
from pucg.engine.pulses import low_pass
from pucg.frontend.history import History
from pucg.frontend.resampler import Resampler
from pucg.receivers.bursty import BurstyReceiver
from pucg.receivers.equalizer import equalizer_layout
from pucg.receivers.pairs import as_pairs, as_real_symbols
from pucg.receivers.reception import Reception
from pucg.settings import checks
from pucg.settings.algorithms import Algorithm, ExactCG, as_algorithm
from pucg.settings.constellations import (
    Geometry,
    as_points,
    as_training,
    geometry_of,
    modulation_of,
)
from pucg.signals import decibels
from pucg.tracking.reference import in_turn

MIN_TRAINING, MAX_PAYLOAD = 16, 2**24
# Symbols of a constant or alternating preamble that are used.
USEFUL_PATTERN = 80
# Symbols that are equalized beyond where a gap seems to begin.
MARGIN = 6


@dataclass(frozen=True, eq=False)
class Burst:
    start: int  # the input sample at which the training's strongest path begins
    symbols: np.ndarray  # the payload, as soft symbols
    evm: float  # rms distance from the decisions, as a fraction of the constellation's rms
    frequency: float  # carrier offset, in cycles a symbol
    taps: np.ndarray
    clock_ppm: float
    inverted: bool = False  # the spectrum was; the symbols have been conjugated back
    snr_db: float = 0.0  # Es/N0 of the symbols, accurate even where many decisions are wrong


def _surplus_pattern(training: np.ndarray) -> int:
    """Leading symbols to leave out. More of a pattern teaches the taps nothing but its noise."""
    same = np.isclose(training[2:], training[:-2])
    return max(0, int(same.argmin()) + 2 - USEFUL_PATTERN)


def _snr_db(symbols: np.ndarray, geometry: Geometry, evm: float) -> float:
    """By maximum likelihood, for an MMSE equalizer's output. Wrong decisions lower the EVM."""
    highest = -float(decibels(max(evm**2, 1e-10)))
    # Decisions are right if half a step is four deviations, and beyond an EVM of 1 do not matter.
    if not geometry.cell / 32 / geometry.power < evm**2 < 1:
        return highest
    levels, y = highest - np.arange(-1, 11), symbols[:: len(symbols) // 512 + 1]
    gains = (1 / (1 + 10 ** (-levels / 10))).astype(np.float32)[:, None]
    variances = gains * (1 - gains) * np.float32(geometry.power)
    means = gains * geometry.points.astype(np.complex64)[:, None, None]
    nearness = -np.square(np.abs(y - means)) / variances
    most = nearness.max(axis=0)
    scores = (np.log(np.exp(nearness - most).sum(axis=0) / variances) + most).mean(axis=1)
    best = min(max(int(scores.argmax()), 1), len(scores) - 2)
    above, top, below = scores[best - 1 : best + 2].tolist()
    step = (above - below) / max(4 * top - 2 * (above + below), 1e-9)
    return float(levels[best] + min(max(step, -1), 1))


class _Payload:
    """A reception that never runs ahead of the test for the burst's end."""

    def __init__(self, reception: Reception, gap: GapDetector, sps: int) -> None:
        self.reception, self.gap, self._sps = reception, gap, sps
        self._last = reception.goal + gap.length
        self.status: Status | None = None  # of a short burst, from before the gap upsets it

    @property
    def end(self) -> int:
        gap = self.gap
        if gap.filled == gap.length:
            return self.reception.end
        return gap.position(gap.tested if gap.ended else min(gap.tested + LASTING, gap.length))

    def advance(self, history: History) -> bool:
        reception, gap = self.reception, self.gap
        gap.test()
        if gap.filled == gap.length:
            reception.extend(self._last - reception.goal)
            return reception.advance(history)
        if self.status is None:
            if not (self._run_to(history, gap.filled - 2 * MARGIN) and gap.ended):
                return False
            self.status = reception.status()
        return self._run_to(history, gap.filled + MARGIN)

    def _run_to(self, history: History, symbol: int) -> bool:
        reception = self.reception
        while reception.advance(history):
            # In steps that fall short, since the clock may run slow.
            left = round((self.gap.position(symbol) - reception.end) / self._sps)
            if (count := min(left - left // 64, self._last - reception.goal)) <= 0:
                return True
            reception.extend(count)
        return False


class BurstReceiver(BurstyReceiver[Burst]):
    """A burst is the training followed by up to `payload_length` symbols of the constellation.

    Each burst is equalized afresh, and nothing adapts in the gaps. `feedback_taps=None` gives 2 at
    one sample a symbol, where an unlucky timing phase makes a spectral null, and otherwise 0.
    """

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike,
        payload_length: int,
        sps: float = 1,
        algorithm: Algorithm | str | None = None,
        *,
        delay: int | None = None,
        feedback_taps: int | None = None,
        inputs: int = 1,
        max_offset: float = USUAL_OFFSET,
        backend: str = "auto",
    ) -> None:
        self.payload_length = checks.whole_number("payload_length", payload_length, 1, MAX_PAYLOAD)
        self.sps = sps = checks.samples_a_symbol(sps)
        if feedback_taps is None:
            feedback_taps = 2 if sps == 1 else 0
        # The engine takes OQPSK's I and Q in turn, as real symbols at twice the rate.
        self._parts = parts = 1 + modulation_of(constellation).paired
        inner = sps if isinstance(sps, int) and (sps == 1 or sps % parts == 0) else 2
        layout = equalizer_layout(num_taps, constellation, inner, delay, feedback_taps, inputs)
        self._geometry = geometry_of(points := as_points(constellation, layout.dtype))
        self.training, self.delay = as_training(training, points), layout.delay // parts
        if (known := len(self.training)) < MIN_TRAINING:
            raise ValueError(f"training has {known} symbols; a burst needs at least {MIN_TRAINING}")
        self._algorithm = as_algorithm(algorithm, layout.size)
        self._engine = make_engine(layout, self._algorithm, backend)
        resampler = None
        if inner != sps:
            resampler = Resampler(low_pass(max(1.0, sps / 2)), sps / 2, layout.inputs, backend)
        skipped = _surplus_pattern(self.training)
        self._skipped, self._used = parts * skipped, self.training[skipped:]
        if parts == 2:
            self._used = in_turn(as_real_symbols(self._used), 0)
        shortest = len(self._used) + min(parts * self.payload_length, LASTING)
        max_offset = checks.number("max_offset", max_offset, 0, 0.5) / parts
        super().__init__(layout, self._used, shortest, max_offset, resampler, backend)
        self._padding += (LASTING + self._skipped) * layout.sps

    @property
    def algorithm(self) -> Algorithm:
        return self._algorithm

    @algorithm.setter
    def algorithm(self, algorithm: Algorithm | str | None) -> None:
        checked = as_algorithm(algorithm, self._layout.size)
        with self._lock:
            self._engine.configure(checked)
            self._algorithm = checked

    def _begin(self, detection: Detection) -> _Payload:
        gap = GapDetector(
            self._finder,
            self._layout,
            detection,
            len(self._used),
            self._skipped,
            self._parts * self.payload_length,
        )
        if not isinstance(self._algorithm, ExactCG):  # the paper's algorithms find their own taps
            detection = detection._replace(estimate=detection.estimate._replace(taps=None))
        reception = Reception(self._engine, self._layout, detection, self._used)
        return _Payload(reception, gap, self._layout.sps)

    def _reached(self, payload: _Payload) -> Burst | None:
        reception, geometry, layout = payload.reception, self._geometry, self._layout
        detection, symbols = reception.detection, reception.symbols
        status = payload.status or reception.status()
        if self._parts == 2:
            symbols = as_pairs(symbols[: len(symbols) // 2 * 2], len(self._used))
        if payload.gap.ended:
            # Echoes blur the end in the samples. The outputs are symbols up to it, and then zero.
            tail = symbols[-3 * MARGIN :]
            gains = np.abs(tail) ** 2 - np.abs(tail - geometry.decide(tail)) ** 2
            kept = int(np.append(0, gains).cumsum().argmax())
            symbols = symbols[: len(symbols) - len(tail) + kept]
        if not len(symbols):
            self._give_up()
            return None
        return Burst(
            self._input_sample(detection.start - self._skipped * layout.sps),
            symbols.copy(),  # a view would keep a far longer buffer alive
            evm := geometry.evm(symbols),
            (status.frequency - layout.turn) * self._parts * (-1 if detection.inverted else 1),
            self._engine.read_taps(),
            1e6 * (layout.sps / status.step - 1),
            detection.inverted,
            _snr_db(symbols, geometry, evm),
        )
