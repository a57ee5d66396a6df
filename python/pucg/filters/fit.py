"""The least-squares filter from one whole recording to another."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import ArrayLike

from pucg.filters.alignment import best_first_tap, strongest_path
from pucg.filters.filter import AdaptiveFilter
from pucg.filters.normal import KEPT_SAMPLES, Pair, Rows, pieces_of, settled
from pucg.recording import Recording
from pucg.settings import checks
from pucg.signals import decibels, spans_of

MAX_DELAY = 2**19
# Of the samples, at most; and the level of x, against its mean, below which a band is not measured.
HELD_OUT, UNMEASURED = 1 / 16, 1e-3


@dataclass(frozen=True, eq=False)
class FilterFit:
    taps: np.ndarray
    first_tap: int  # the delay that tap 0 stands for
    delay: int | None  # of the strongest path, if it was searched for
    cancellation_db: float  # what the taps achieve on samples that they were not fitted to
    unmeasured: list[tuple[float, float]]  # bands that x leaves empty, in cycles a sample


class Fitter:
    """Holds the equations, so that other taps can be scored by them."""

    def __init__(
        self, x: Recording, d: Recording, num_taps: int, first_tap: int | None, max_delay: int
    ) -> None:
        num_taps = checks.whole_number("num_taps", num_taps, 1, checks.MAX_LONG_TAPS)
        max_delay = min(
            checks.whole_number("max_delay", max_delay, 0, MAX_DELAY), max(x.count, d.count)
        )
        self.pair, self._delay = Pair(x, d), None
        if first_tap is None:
            self._delay = strongest_path(self.pair, max_delay)
            if self._delay is None:
                raise ValueError(
                    f"the signals do not match at any delay within {max_delay} samples; "
                    "give a larger maximum delay, or the first tap"
                )
            first_tap = best_first_tap(self.pair, num_taps, self._delay)
        first_tap = checks.whole_number("first_tap", first_tap, -(2**62))
        self.equations, self.taps = settled(self.pair, num_taps, first_tap)
        self._least = self.equations.left_over(self.taps) * self._optimism()

    def result(self, taps: np.ndarray) -> FilterFit:
        """No taps do better on new samples than least squares, however well they fit these."""
        equations = self.equations
        left = max(equations.left_over(taps.astype(self.pair.dtype)), self._least)
        cancellation = float(decibels(equations.energy / left))
        return FilterFit(taps, equations.first_tap, self._delay, cancellation, self._unmeasured())

    def residual(self) -> Iterator[np.ndarray]:
        """What the taps leave of all of d."""
        return self.equations.residual(self.taps, [(0, self.pair.recordings[1].count)])

    def adapt(self, model: AdaptiveFilter) -> Iterator[np.ndarray]:
        """Run a filter through all of d, learning only from the valid runs, and yield its error."""
        equations, past = self.equations, self.equations.num_taps - 1
        offset, edges = (
            equations.offset(self.taps),
            [0, *chain(*equations.runs), self.pair.recordings[1].count],
        )
        model.freeze()
        model.process(equations.window(0, 0), np.zeros(past))
        for index, stretch in enumerate(pairwise(edges)):
            (model.resume if index % 2 else model.freeze)()
            for start, count in pieces_of([stretch], 1):
                x, d = equations.window(start, count)[past:], self.pair.read(1, start, count)
                yield model.process(x, d - offset)[1]

    def _optimism(self) -> float:
        """How much more error some rows have when the fit is made without them.

        They are many short blocks, since a sweep would never come back to a long one's band.
        """
        equations, num_taps = self.equations, self.equations.num_taps
        most = max(1, int(HELD_OUT * equations.count))
        longest = max(stop - start for start, stop in equations.runs)
        blocks = min(most, 256, KEPT_SAMPLES // num_taps)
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
        rows = Rows(np.array([equations.window(start, length) for start in starts]), num_taps)
        d = np.array([self.pair.read(1, start, length) for start in starts]) - equations.offset(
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
        spectrum = self.equations.spectrum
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
    x: ArrayLike, d: ArrayLike, num_taps: int, first_tap: int | None = 0, max_delay: int = 100_000
) -> FilterFit:
    """Fit d[n] ≈ Σ taps[k] · x[n - first_tap - k] + a constant. `first_tap=None` finds it."""
    recordings = []
    for name, values in ("x", np.asarray(x)), ("d", np.asarray(d)):
        dtype = np.result_type(values, np.float32) if values.dtype.kind in "iufc" else np.float32
        recordings.append(Recording.of(checks.signal(name, values, dtype)))
        if not values.size:
            raise ValueError(f"{name} is empty")
    fitter = Fitter(recordings[0], recordings[1], num_taps, first_tap, max_delay)
    return fitter.result(fitter.taps)
