"""The least-squares filter from one whole recording to another."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pucg.filters.alignment import best_first_tap, strongest_path
from pucg.filters.drift import MOST_CLOCK, MOST_OFFSET, Drift, refined, rough_drift
from pucg.filters.filter import AdaptiveFilter
from pucg.filters.normal import KEPT_SAMPLES, NormalEquations, Pair, Rows, pieces_of, settled
from pucg.recording import Recording
from pucg.settings import checks
from pucg.signals import decibels, spans_of

MAX_DELAY = 2**19
# Of the samples, at most; and the level of x, against its mean, below which a band is not measured.
HELD_OUT, UNMEASURED = 1 / 16, 1e-3
# A fit that leaves this share of d may be hiding a drift that is too large to refine.
POOR_FIT = 0.1
MOST_REFINEMENTS = 8


@dataclass(frozen=True, eq=False)
class FilterFit:
    taps: np.ndarray  # with several inputs, a row for each
    first_tap: int  # the delay that tap 0 stands for
    delay: int | None  # of the strongest path, if it was searched for
    cancellation_db: float  # what the taps achieve on samples that they were not fitted to
    unmeasured: list[tuple[float, float]]  # bands that x leaves empty, in cycles a sample
    frequency: float = 0.0  # of d against x, in cycles a sample
    clock_ppm: float = 0.0  # by how much d's clock is the faster


class _Fit(NamedTuple):
    drift: Drift
    delay: int | None
    equations: NormalEquations
    taps: np.ndarray

    @property
    def left(self) -> float:
        """The share of d that it leaves."""
        return self.equations.left_over(self.taps) / self.equations.energy

    def beats(self, other: "_Fit") -> bool:
        return self.left < other.left * (1 - max(0.005, 30 / self.equations.count))


class Fitter:
    """Holds the equations, so that other taps can be scored by them."""

    def __init__(
        self,
        inputs: Sequence[Recording],
        d: Recording,
        num_taps: int,
        first_tap: int | None,
        max_delay: int,
        follow_drift: bool = True,
    ) -> None:
        checks.whole_number("the number of inputs", len(inputs), 1, checks.MAX_INPUTS)
        self._num_taps = checks.whole_number("num_taps", num_taps, 1, checks.MAX_LONG_TAPS)
        max_delay = checks.whole_number("max_delay", max_delay, 0, MAX_DELAY)
        self._max_delay = min(max_delay, max(each.count for each in (*inputs, d)))
        if first_tap is not None:
            first_tap = checks.whole_number("first_tap", first_tap, -(2**62))
        self._first_tap, self._given = first_tap, Pair(inputs, d)
        found = self._fit(Drift())
        if follow_drift:
            found = self._with_drift(found)
        if found is None:
            raise ValueError(
                f"the signals do not match at any delay within {self._max_delay} samples; "
                "give a larger maximum delay, or the first tap"
            )
        self.drift, self._delay, self.equations, self.taps = found
        self.pair = self.equations.pair
        self._least = self.equations.left_over(self.taps) * self._optimism()

    def _fit(
        self, drift: Drift, delay: int | None = None, first_tap: int | None = None
    ) -> _Fit | None:
        pair = drift.removed(self._given) if drift else copy(self._given)
        if self._first_tap is not None:
            first_tap, delay = self._first_tap, None
        elif first_tap is None:
            inputs = range(len(pair.recordings) - 1)
            delays = (strongest_path(pair, self._max_delay, which) for which in inputs)
            if (delay := next((each for each in delays if each is not None), delay)) is None:
                return None
            first_tap = best_first_tap(pair, self._num_taps, delay)
        return _Fit(drift, delay, *settled(pair, self._num_taps, first_tap))

    def _with_drift(self, plain: _Fit | None) -> _Fit | None:
        """The best of the fits with no drift, a slight one, and one that was searched for."""
        found = plain and self._refined(plain)
        if found and found.left < POOR_FIT:
            return found
        earliest, latest = -self._max_delay, self._max_delay
        if self._first_tap is not None:
            earliest, latest = self._first_tap - 64, self._first_tap + self._num_taps + 64
        elif plain and plain.delay is not None and plain.left < 1 - POOR_FIT:
            earliest, latest = plain.delay - 1024, plain.delay + 1024
        rough = rough_drift(self._given, earliest, latest, self._num_taps)
        # Less than a radian or a sample from end to end is within the reach of refining.
        count = self._given.recordings[-1].count
        if not rough or (found and count * (6 * abs(rough[0].offset) + abs(rough[0].clock)) < 1):
            return found
        if other := self._fit(*rough):
            other = self._refined(other)
        return other if not found or (other and other.beats(found)) else found

    def _refined(self, fit: _Fit, place: bool = True) -> _Fit:
        first = fit
        for _ in range(MOST_REFINEMENTS):
            drift = refined(fit.drift, fit.equations, fit.taps)
            if (
                drift is None
                or max(abs(drift.clock) / MOST_CLOCK, abs(drift.offset) / MOST_OFFSET) > 2
            ):
                break
            better = self._fit(drift, fit.delay, fit.equations.first_tap)
            if not (better and better.beats(fit)):
                break
            fit = better
        # The path lay elsewhere while it was smeared.
        moved = place and fit.drift.clock != first.drift.clock and self._first_tap is None
        placed = self._fit(fit.drift, fit.delay) if moved else None
        return self._refined(placed, False) if placed and not fit.beats(placed) else fit

    def result(self, taps: np.ndarray) -> FilterFit:
        """No taps do better on new samples than least squares, however well they fit these."""
        equations, taps = self.equations, taps.reshape(self.taps.shape)
        left = max(equations.left_over(taps.astype(self.pair.dtype)), self._least)
        return FilterFit(
            taps[0] if len(taps) == 1 else taps,
            equations.first_tap,
            self._delay,
            float(decibels(equations.energy / left)),
            self._unmeasured(),
            self.drift.offset,
            1e6 * self.drift.clock,
        )

    def residual(self) -> Iterator[np.ndarray]:
        """What the taps leave of all of d."""
        whole = [(0, self.pair.recordings[-1].count)]
        return self._turned_back(self.equations.residual(self.taps, whole))

    def adapt(self, model: AdaptiveFilter) -> Iterator[np.ndarray]:
        """Run a filter through all of d, learning only from the valid runs, and yield its error."""
        return self._turned_back(self._adapt(model))

    def _turned_back(self, pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        start = 0
        for piece in pieces:
            yield piece * self.drift.carrier(start, len(piece)) if self.drift.offset else piece
            start += len(piece)

    def _adapt(self, model: AdaptiveFilter) -> Iterator[np.ndarray]:
        equations, past = self.equations, self.equations.num_taps - 1
        offset = equations.offset(self.taps)
        edges = [0, *chain(*equations.runs), self.pair.recordings[-1].count]
        model.freeze()
        model.process(equations.window(0, 0), np.zeros(past))
        for index, stretch in enumerate(pairwise(edges)):
            (model.resume if index % 2 else model.freeze)()
            for start, count in pieces_of([stretch], 1):
                x, d = equations.window(start, count)[:, past:], self.pair.read(-1, start, count)
                yield model.process(x, d - offset)[1]

    def _optimism(self) -> float:
        """How much more error some rows have when the fit is made without them.

        They are many short blocks, since a sweep would never come back to a long one's band.
        """
        equations, num_taps = self.equations, self.equations.num_taps
        most = max(1, int(HELD_OUT * equations.count))
        longest = max(stop - start for start, stop in equations.runs)
        blocks = min(most, 256, max(1, KEPT_SAMPLES // equations.size))
        length = min(most // blocks, max(1, equations.count // (32 * num_taps)), 16, longest)
        runs = np.array(
            [(start, stop - length + 1) for start, stop in equations.runs if stop - start >= length]
        )
        ends = np.cumsum(runs[:, 1] - runs[:, 0])
        # Spread evenly, but out of step with any period of the signal.
        places = ((np.arange(blocks) + np.arange(blocks) * 0.618 % 0.5) / blocks * ends[-1]).astype(
            int
        )
        run = np.searchsorted(ends, places, "right")
        starts = runs[run, 1] - ends[run] + places
        rows = Rows(np.stack([equations.window(start, length) for start in starts], 1), num_taps)
        d = np.array([self.pair.read(-1, start, length) for start in starts]) - equations.offset(
            self.taps
        )
        inside, outside = (
            np.linalg.norm(d - rows.times(taps)) ** 2
            for taps in (self.taps, equations.solve(self.taps, without=(rows, d)))
        )
        return max(
            1.0, float(outside / max(inside, 1e-14 * equations.energy * d.size / equations.count))
        )

    def _unmeasured(self) -> list[tuple[float, float]]:
        spectrum = self.equations.spectra.max(axis=0)
        if self.pair.dtype.kind == "c":
            spectrum, frequencies = (
                np.fft.fftshift(spectrum),
                np.linspace(-0.5, 0.5, len(spectrum) + 1),
            )
        else:
            frequencies = np.linspace(0, 0.5, len(spectrum) + 1)
        weak = spectrum < UNMEASURED * spectrum.mean()
        bands = frequencies[spans_of(weak)]
        return [(low, high) for low, high in bands.tolist() if high - low >= 0.005]


def fit_filter(
    x: ArrayLike,
    d: ArrayLike,
    num_taps: int,
    first_tap: int | None = 0,
    max_delay: int = 100_000,
    *,
    follow_drift: bool = True,
) -> FilterFit:
    """Fit d[n] ≈ Σ taps[k] · x[n - first_tap - k] + a constant. `first_tap=None` finds it.

    x may have a row for each of several inputs. Any drift between x and d is taken off first.
    """
    x, recordings = np.asarray(x), []
    inputs = x if x.ndim == 2 and 0 < len(x) <= checks.MAX_INPUTS else [x]
    for name, values in *(("x", each) for each in inputs), ("d", np.asarray(d)):
        dtype = np.result_type(values, np.float32) if values.dtype.kind in "iufc" else np.float32
        recordings.append(Recording.of(checks.signal(name, values, dtype)))
        if not values.size:
            raise ValueError(f"{name} is empty")
    fitter = Fitter(recordings[:-1], recordings[-1], num_taps, first_tap, max_delay, follow_drift)
    return fitter.result(fitter.taps)
