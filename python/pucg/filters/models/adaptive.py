"""Streams a nonlinear model, and keeps it adapted."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.backend import is_native, kernel
from pucg.filters.adaptive import Lockable
from pucg.filters.models.fit import ModelFitter
from pucg.filters.models.learner import BlockLeastSquares
from pucg.filters.models.model import MAX_TERMS, Model
from pucg.recording import Recording, finite
from pucg.settings import checks
from pucg.settings.tuning.models import GAIN_INTERVAL

log = logging.getLogger("pucg")

# At first, and after the system changes, least squares alone acts, for QUICK_BLOCKS blocks of
# SHORTEST_BLOCK samples a term. Then the gain loop starts, and blocks double up to LONGEST_BLOCK.
SHORTEST_BLOCK, QUICK_BLOCKS, LONGEST_BLOCK = 4, 8, 2048
# The system has changed if a step saves this share of the error, or the error grows so many times.
SAVED, GROWN = 0.2, 4
# While steps save less than this share, so many long blocks are skipped after each one learned.
SETTLED, SKIPPED = 0.02, 3
# Of the gain's error, each GAIN_INTERVAL. The loop adds 0.2% to white noise.
GAIN_STEP = 0.2
# With no model given: the samples that one is fitted to, and the output's delay, which is the most
# that its terms can look ahead.
CHOOSING, CHOOSING_DELAY = 16384, 80


class Queue:
    """Samples in a row, with no copying of the old ones at each call."""

    def __init__(self, zeros: int) -> None:
        self._samples, self._first, self._last = np.zeros(zeros, np.complex64), 0, zeros

    @property
    def samples(self) -> np.ndarray:
        return self._samples[self._first : self._last]

    def push(self, samples: np.ndarray) -> None:
        if self._last + len(samples) > len(self._samples):
            kept = self.samples
            self._samples = np.empty(2 * len(kept) + 4 * len(samples), np.complex64)
            self._samples[: len(kept)], self._first, self._last = kept, 0, len(kept)
        self._samples[self._last : self._last + len(samples)] = samples
        self._last += len(samples)

    def drop(self, count: int) -> None:
        self._first += count


class _Loop:
    """Runs one model. Its gain is updated every GAIN_INTERVAL, and its coefficients every block."""

    def __init__(self, model: Model, first: int, warming: int, backend: str) -> None:
        """`first` is the model's number for the first output. It learns nothing from the first
        `warming`, for which some of x or d came before the stream."""
        self._warming, self._warmed = warming, 0
        self.model, self._basis = model, model.regressors.basis(backend)
        self.learner = BlockLeastSquares(model.coefficients)
        self._coefficients = model.coefficients.astype(np.complex64)
        self.gain, self.frequency = (
            complex(np.exp(2j * np.pi * (model.carrier * first % 1))),
            2 * np.pi * model.carrier,
        )
        self._shortest = -(-SHORTEST_BLOCK * len(model.terms) // GAIN_INTERVAL) * GAIN_INTERVAL
        self._length, self.filled, self._learning = self._shortest, 0, True
        self._blocks, self._skipping, self._error_energy = 0, 0, np.inf
        self._plain, self._y, self._error = np.zeros((3, LONGEST_BLOCK), np.complex64)

    def run(self, x: np.ndarray, d: np.ndarray, y: np.ndarray, adapt: bool) -> tuple[int, int]:
        """x and d begin with the block. Returns the outputs made, and the block's length if it is
        complete."""
        if count := min(len(y), self._warming - self._warmed):
            self._basis.evaluate(x, self._coefficients * np.complex64(self.gain), y[:count])
            y[:count] *= np.exp(1j * self.frequency * (self._warmed + np.arange(count)))
            self._warmed += count
            if self._warmed == self._warming:
                self.gain *= complex(np.exp(1j * self.frequency * self._warming))
            return count, count
        first = self.filled
        if not adapt and not self.frequency and not first:
            self._basis.evaluate(x, self._coefficients * np.complex64(self.gain), y)
            return len(y), len(y)
        last = self.filled = min(self._length, first + len(y))
        self._basis.evaluate(x[first:], self._coefficients, self._plain[first:last])
        some = slice(first - first % GAIN_INTERVAL, last)
        self.gain, self.frequency = self._basis.follow(
            self.gain,
            self.frequency,
            GAIN_STEP * (adapt and self._blocks >= QUICK_BLOCKS),
            self._plain[some],
            d[some],
            self._y[some],
            self._error[some],
        )
        y[: last - first] = self._y[first:last]
        self._learning &= adapt
        if last < self._length:
            return last - first, 0
        self._end_block(x)
        return last - first, last

    def _end_block(self, x: np.ndarray) -> None:
        error, long = self._error[: self._length], self._length == LONGEST_BLOCK
        before, self._error_energy = (
            self._error_energy,
            np.vdot(error, error).real if long else np.inf,
        )
        changed = long and self._learning and self._error_energy > GROWN * before
        if self._learning and not (changed or self._skipping):
            share = self.learner.learn(self._basis.correlate(x, error), len(error))
            self.learner.scale(abs(self.gain))
            self.gain /= abs(self.gain)
            self._coefficients = self.learner.coefficients.astype(np.complex64)
            self._blocks += 1
            self._skipping = (1 + SKIPPED) * (long and share < SETTLED)
            changed = long and share > SAVED
        if changed:
            self._length, self._blocks, self._skipping = self._shortest, 0, 0
        elif self._blocks > QUICK_BLOCKS or not self._learning:
            self._length = min(2 * self._length, LONGEST_BLOCK)
        self.filled, self._learning, self._skipping = 0, True, max(0, self._skipping - 1)


class AdaptiveModel(Lockable):
    """A model that goes on learning to turn x into d. Its terms stay, and its coefficients move.

    With no model it chooses one, of up to `max_terms`, from its first samples, and again if that
    one stops fitting. Every method is safe to call from another thread.
    """

    def __init__(
        self, model: Model | None = None, backend: str = "auto", *, max_terms: int = 30
    ) -> None:
        super().__init__()
        if not isinstance(model, Model | None):
            raise TypeError(f"model must come from fit_model or load_model, not be {model!r:.40}")
        self._given, self._backend, self._frozen = model, backend, False
        self._max_terms = checks.whole_number("max_terms", max_terms, 1, MAX_TERMS)
        self.kernel = kernel() if is_native(backend) else "numpy"
        self.dtype = np.dtype(np.float32 if model and model.real else np.complex64)
        self.delay = max(0, model.regressors.future) if model else CHOOSING_DELAY
        self._past = model.regressors.past if model else CHOOSING
        self.reset()

    @property
    def model(self) -> Model | None:
        """As it is now, with the next sample of d as sample 0."""
        with self._lock:
            if not (loop := self._loop):
                return None
            gain = loop.gain * np.exp(
                1j * loop.frequency * (loop.filled % GAIN_INTERVAL + self.delay)
            )
            carrier = loop.frequency / (2 * np.pi) if loop.model.carrier else 0.0
            coefficients = loop.learner.coefficients * gain
            return replace(loop.model, coefficients=coefficients, carrier=carrier)

    @property
    def frozen(self) -> bool:
        return self._frozen

    def freeze(self) -> None:
        """Stop adapting, and go on predicting."""
        with self._lock:
            self._frozen = True
            if self._loop and not self._loop.model.carrier:
                self._loop.frequency = 0.0

    def resume(self) -> None:
        with self._lock:
            self._frozen = False

    def reset(self) -> None:
        """Start over from the model that was given, as if the next sample were the first."""
        with self._lock:
            self._x, self._d = Queue(self._past + self.delay), Queue(self.delay)
            warming = self.delay + max(0, self._past)
            self._loop = self._given and _Loop(self._given, -self.delay, warming, self._backend)
            self._chooser = None if self._given else _Chooser(self._max_terms)

    def process(self, x: ArrayLike, d: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return y and e = d - y, both `delay` samples late. Without d it only predicts."""
        x = checks.signal("x", x, self.dtype)
        if d is not None:
            checks.same_length(x=x, d=(d := checks.signal("d", d, self.dtype)))
        y, e = np.empty((2, len(x)), np.complex64)
        self.run(x, d, y, e)
        return (y, e) if self.dtype.kind == "c" else (y.real.copy(), e.real.copy())

    def run(
        self, x: np.ndarray, d: np.ndarray | None, y: np.ndarray, e: np.ndarray | None = None
    ) -> list[str]:
        """For a caller whose arrays are known to be right. Returns what there is to report."""
        news, at = list[str](), 0
        with self._lock:
            adapt = d is not None and not self._frozen
            chooser = self._chooser if adapt else None
            while at < len(x):
                some = slice(at, min(len(x), at + (chooser.wanted if chooser else 4 * CHOOSING)))
                at = some.stop
                self._x.push(x[some])
                self._d.push(np.zeros_like(x[some]) if d is None else d[some])
                late = self._d.samples[-self.delay - len(x[some]) :][: len(x[some])]
                self._predict(y[some], adapt)
                if e is not None:
                    np.subtract(late, y[some], e[some])
                if chooser and d is not None:
                    news += self._choose(chooser, x[some], d[some], late - y[some])
        return news

    def _predict(self, y: np.ndarray, adapt: bool) -> None:
        loop, at = self._loop, 0
        if not loop:
            y[:] = 0
            self._drop(len(y))
            return
        offset, unread = loop.model.offset, self._past - loop.model.regressors.past
        while at < len(y):
            d = self._d.samples[:LONGEST_BLOCK]
            made, ended = loop.run(
                self._x.samples[unread:], d - np.complex64(offset) if offset else d, y[at:], adapt
            )
            self._drop(ended)
            at += made
        if offset:
            y += offset

    def _drop(self, count: int) -> None:
        self._x.drop(count)
        self._d.drop(count)

    def _choose(
        self, chooser: "_Chooser", x: np.ndarray, d: np.ndarray, e: np.ndarray
    ) -> list[str]:
        try:
            model = chooser.add(x, d, e)
        except ValueError as error:
            log.warning("no model could be chosen: %s", error)
            return [f"no model could be chosen: {error}"]
        if model:
            self._drop(self._loop.filled if self._loop else 0)
            self._loop = _Loop(model, CHOOSING - self.delay, 0, self._backend)
        return []


class _Chooser:
    """Fits a model to each CHOOSING samples on which the present one does poorly.

    After fits that gain nothing it backs off exponentially, to one in 256 such stretches.
    """

    def __init__(self, max_terms: int) -> None:
        self._max_terms, self._kept = max_terms, np.zeros((3, CHOOSING), np.complex64)
        self.wanted, self._expected, self._pause, self._waiting = CHOOSING, 0.0, 0, 0

    def add(self, x: np.ndarray, d: np.ndarray, e: np.ndarray) -> Model | None:
        for row, samples in zip(self._kept, (x, d, e), strict=True):
            row[CHOOSING - self.wanted :][: len(x)] = samples
        self.wanted = self.wanted - len(x) or CHOOSING
        if self.wanted < CHOOSING:
            return None
        sent, desired, left = (float(np.vdot(row, row).real) for row in map(finite, self._kept))
        if not sent or left <= min(0.5, 4 * self._expected) * desired:
            self._pause = self._waiting = 0
            return None
        if self._waiting:
            self._waiting -= 1
            return None
        self._waiting, self._pause = self._pause, min(256, 2 * self._pause + 1)
        fitter = ModelFitter(
            Recording.of(self._kept[0]), Recording.of(self._kept[1]), self._max_terms
        )
        model = fitter.fit(CHOOSING // 4)
        if model.regressors.future > CHOOSING_DELAY:
            raise ValueError(f"d comes before x; delay d by {model.regressors.future} samples")
        if (share := 10 ** ((model.nmse_db or 0) / 10)) * desired > left / 2 and self._expected:
            return None
        self._expected, self._pause, self._waiting = share, 0, 0
        return model
