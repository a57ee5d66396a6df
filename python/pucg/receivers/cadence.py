"""Whether marks come evenly, and how many symbols may then lie between them."""

from collections import deque
from math import ceil, floor
from statistics import fmean

from pucg.settings.tuning import LARGEST_CLOCK_ERROR

# Frames that must be of one length, to within a sample or half a symbol.
JUDGED = 12
# A length that has not been proved is given up when about this many of those have failed.
FAILURES = 6


class Cadence:
    def __init__(self, sps: float) -> None:
        self._sps, self.even = sps, False
        self.sample = 0  # of the last mark
        self.proved = 0  # a length that has worked
        self._gaps: deque[float] = deque(maxlen=JUDGED)
        self._marks, self._guesses, self._failures = 0, 0, 0.0

    @property
    def gap(self) -> float:
        """Samples in a frame."""
        return fmean(self._gaps)

    def add(self, sample: int) -> int:
        """Returns the frames since the last mark: more than one if some were missed."""
        gap, self.sample, self._marks = sample - self.sample, sample, self._marks + 1
        if self._marks == 1:
            return 1
        gaps, tolerance = self._gaps, max(1, self._sps / 2)
        frames = max(1, round(gap / max(1, gaps[-1]))) if self.even else 1
        if frames > 1 and abs(gap / frames - gaps[-1]) > tolerance:
            frames = 1
        gaps.append(gap / frames)
        self.even = len(gaps) > 1 and max(gaps) - min(gaps) <= tolerance
        return frames

    def next_guess(self, failed: bool) -> int | None:
        """After each frame: the length to try, if it is time. The least clock error comes first."""
        self._failures += failed - self._failures / JUDGED
        if self._failures < FAILURES:
            return None
        nominal = self.gap / self._sps
        reach = LARGEST_CLOCK_ERROR / 2 * nominal
        lengths = range(ceil(nominal - reach), floor(nominal + reach) + 1)
        if not lengths:
            return None
        if self.proved in lengths:
            return self.proved
        self._failures, self._guesses = 0.0, self._guesses + 1
        return sorted(lengths, key=lambda n: abs(n - nominal))[(self._guesses - 1) % len(lengths)]
