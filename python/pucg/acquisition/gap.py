"""Finds where a burst ends, by Page's CUSUM test on the power of each symbol."""

from math import log

import numpy as np

from pucg.acquisition.finder import Detection, Finder
from pucg.engine.interface import Layout

# The evidence for a gap, in nats, and the fewest symbols that can give it.
EVIDENCE, FEWEST_SYMBOLS = 25.0, 8
# A gap of fewer symbols is a fade or a dropout, unless a training follows it.
LASTING = 256
# The symbols before a gap that tell an end from a slow fade. Later ones may be echoes.
BEFORE = -16, -4
PIECE = 2048  # symbols that are tested at once


class GapDetector:
    """Tests a fall to the noise against a run of the constellation's weakest point.

    Symbols count from the payload's first. The finder must not search meanwhile.
    """

    def __init__(
        self,
        finder: Finder,
        layout: Layout,
        detection: Detection,
        known: int,
        unused: int,
        length: int,
    ) -> None:
        """A burst is `unused` preamble symbols, `known` ones, and up to `length` of payload."""
        self._finder, self._sps, self._known, self.length = finder, layout.sps, known, length
        self._unused, self._first = unused, detection.start + known * layout.sps
        self._row, self._offset = detection.row, detection.offset
        self._gain = 1.0
        seen = min(detection.fitted, (finder.end - detection.start) // layout.sps)
        self._gain = 1 / (self._powers(-known, seen - known).mean() + 1e-100)
        # Each is too high where its model is too short: the channel, or the equalizer.
        noise = min(detection.noise, 2 * detection.error, 0.9) + 1e-6
        weakest = np.abs(layout.geometry.points).min() ** 2 / layout.geometry.power
        signal = noise + (1 - noise) * weakest
        self._most, self._slope = log(signal / noise), 1 / noise - 1 / signal
        self._sum, self.tested = 0.0, 0
        self.filled = 0  # symbols that lie before any gap
        self.ended = False

    def position(self, symbol: int) -> int:
        return self._first + symbol * self._sps

    def _powers(self, start: int, stop: int) -> np.ndarray:
        sps, lag = self._sps, int(self._sps > 1)
        span = (self.position(max(at, -self._known)) - lag for at in (start, stop))
        x = self._finder.signal(self._row, *span) - self._offset
        parts = np.square(x.view(np.float32), dtype=float)
        return parts.reshape(-1, 2 * sps) @ np.full(2 * sps, self._gain)

    def test(self) -> None:
        """Go on as far as the samples allow, or to the burst's end."""
        available = (self._finder.end - self._first + (self._sps > 1)) // self._sps
        while not self.ended:
            if self._sum > EVIDENCE:
                horizon = min(self.tested + LASTING, self.length)
                stop = self.position(horizon + self._unused) + self._finder.shortest_frame
                if self._finder.end < stop:
                    return
                self.ended = self._is_end(horizon, stop)
                if not self.ended:
                    self._sum = 0.0
                    self.filled = self.tested = min(self.tested + LASTING // 8, self.length)
            elif self.tested < min(available, self.length):
                self._accumulate(min(available, self.length, self.tested + PIECE))
            else:
                self.filled = self.length if self.tested == self.length else self.filled
                return

    def _accumulate(self, stop: int) -> None:
        """Stops where the sum passes the threshold."""
        ratios = self._most - self._slope * self._powers(self.tested, stop)
        sums = np.minimum(ratios, EVIDENCE / FEWEST_SYMBOLS).cumsum() + self._sum
        sums -= np.minimum.accumulate(np.minimum(sums, 0))
        if sums.max() > EVIDENCE:
            sums = sums[: (sums > EVIDENCE).argmax() + 1]
        if len(zeros := np.flatnonzero(sums == 0)):
            self.filled = self.tested + int(zeros[-1]) + 1
        self._sum, self.tested = sums[-1], self.tested + len(sums)

    def _is_end(self, horizon: int, stop: int) -> bool:
        """Whether the power fell at once and stays down, or stays down until another burst."""
        even = self._most / self._slope  # the power at which a gap is as likely as not
        if self._powers(self.filled, horizon).mean() < even:
            return bool(self._powers(*(self.filled + at for at in BEFORE)).mean() ** 2 > even)
        start = self._finder.peek(self.position(self.filled), stop)
        if start is None:
            return False
        # Its earliest path may come sooner.
        following = (start - self._first) // self._sps - self._unused - FEWEST_SYMBOLS // 2
        between = self._powers(self.filled, max(following, self.filled + 1))
        return bool(following < self.length - FEWEST_SYMBOLS and between.mean() < even)
