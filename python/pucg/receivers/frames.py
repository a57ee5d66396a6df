"""Counts the symbols from one training to the next, while the clock is free.

Frames of one length are a clock in themselves. In a moving channel they are a better one than the
engine's loop, which takes fading for drift, so there they steer in its place.
"""

from collections import deque
from math import floor
from statistics import fmean

from pucg.receivers.link import Link

# Trainings over which the place of a mark within its symbol is averaged.
AVERAGED = 3
# Symbols within which a mark is taken to come one frame after the last.
IN_STEP = 0.75
# Symbols by which the marks may lie off their outputs before the count is given up.
FURTHEST = 2.5
# Frames that must be of one length, to within a sample or half a symbol.
JUDGED = 12
# The steering is a line fitted to so many marks: at first, or when they are out of step; at most.
FEWEST_FITTED, MOST_FITTED = 6, 48
# Frames for which the marks steer after the channel was last seen to move.
PATIENCE = 16
# Trainings on end that must show the same lag before the length of the frames is corrected.
WITNESSES = 2


class Frames:
    def __init__(self) -> None:
        self._place = self._home = 0.0  # how far into its symbol a mark lies, and is to be kept
        self._trainings = self._fitted = self._steering = 0
        self._last = self._spacing = 0  # in outputs: the last mark, and from the one before it
        self._sample: int | None = None
        self._gaps: deque[float] = deque(maxlen=JUDGED)  # the same in samples
        self._in_step = self._even = self._slipped = False
        self._lags: list[int] = []

    def whole(self, link: Link, symbols: float) -> int:
        """A symbol's own samples belong to it. Once the clock may drift, the nearest ones do."""
        layout = link.layout
        free = layout.steer_clock and (link.status().resampling or link.following)
        return floor(
            symbols + (0.499 - self._place if free or layout.sps != layout.input_sps else 1e-9)
        )

    def follow(self, link: Link, sample: int) -> int:
        """Outputs from the engine's to this mark's."""
        frames, spacing = self._measure(link, sample), self._spacing
        self._heed_lag(link)
        symbols = (sample - link.position) / link.step
        # A drifting mark moves a sample at a time, which at two a symbol is as near to the next
        # symbol as to its own. Frames of one length settle that.
        whole = self._last + frames * self._spacing - link.count
        in_step = abs(symbols - whole - self._place) < IN_STEP
        in_step |= self._even and self._steering > 0
        # If the clock is far out, the count is given up before the training leaves the filter.
        astray = abs(self._place) > min(FURTHEST, max(1, link.layout.delay / 2))
        self._in_step = in_step = in_step and not astray
        if not in_step:
            if astray or not link.following:
                self._place, self._trainings = 0.0, 0
            whole = self.whole(link, symbols)
        miss = symbols - whole - self._place
        link.mark_is_close_call = not in_step and abs(miss) > 1 - IN_STEP
        self._trainings = min(self._trainings + 1, AVERAGED)
        self._place += miss / self._trainings
        if self._trainings == 1:
            self._home, self._fitted = self._place, 0
        self._spacing = round((link.count + whole - self._last) / frames)
        self._last = link.count + whole
        self._slipped |= self._even and self._spacing != spacing
        return whole

    def _measure(self, link: Link, sample: int) -> int:
        """Frames since the last mark: more than one if some were missed, as in a fade."""
        last, self._sample, gaps = self._sample, sample, self._gaps
        if last is None:
            return 1
        tolerance = max(1, link.step / 2)
        frames = max(1, round((sample - last) / max(1, gaps[-1]))) if self._even else 1
        if frames > 1 and abs((sample - last) / frames - gaps[-1]) > tolerance:
            frames = 1
        gaps.append((sample - last) / frames)
        self._even = len(gaps) > 1 and max(gaps) - min(gaps) <= tolerance
        return frames

    def _heed_lag(self, link: Link) -> None:
        lag, seen = link.mark_lag, link.seen_lag
        link.mark_lag = link.seen_lag = 0
        self._place -= lag
        self._last += lag
        if not self._in_step:
            self._spacing += lag
        self._lags = [*self._lags[1 - WITNESSES :], seen] if self._even else []

    def begin(self, link: Link) -> None:
        """At the output that begins a training."""
        self._steering = PATIENCE if link.status().moving else max(0, self._steering - 1)
        if self._in_step and self._even and self._steering and self._spacing > 1:
            self._steer(link)
        if self._slipped and link.established:
            link.news.append("ambiguous")
        self._slipped = False

    def _steer(self, link: Link) -> None:
        assert self._sample is not None
        late = (self._sample - link.position) / link.step + link.count - self._last - self._home
        n = FEWEST_FITTED if abs(late) > IN_STEP else self._fitted + 1
        n = self._fitted = min(max(n, FEWEST_FITTED), MOST_FITTED)
        share = late / (n * (n + 1) * self._spacing)
        step = link.step * (1 + 6 * share)
        if self._lags in ([-1] * WITNESSES, [1] * WITNESSES):
            self._spacing += self._lags[0]
            step, self._lags, self._fitted = fmean(self._gaps) / self._spacing, [], 0
            self._slipped = True
        # Long enough to bridge a missed mark.
        link.engine.lead_clock(step, (4 * n - 2) * share, min(5 * self._spacing // 2, 2**30))
        link.step = link.status().step
