"""Turns positions in the input into outputs, however the clock has drifted."""

from bisect import bisect_right, insort
from collections import deque
from math import ceil, floor

import numpy as np

from pucg.engine.interface import NEVER
from pucg.receivers.link import Link
from pucg.settings.tuning import LARGEST_CLOCK_ERROR, LOCK_ERROR

# Trainings over which the place of a mark within its symbol is averaged.
AVERAGED = 3
# Symbols within which a mark is taken to come one frame after the last.
IN_STEP = 0.75
# Symbols by which the marks may lie off their outputs. The clock wakes before that.
FURTHEST = 2.5
FRAMES_JUDGED = 12


class Marks:
    """The starts of trainings: input samples until the engine is near, and then outputs."""

    def __init__(self) -> None:
        self._samples: list[int] = []
        self._outputs: list[int] = []
        self.waiting = False
        self.next_sample = self.next_output = NEVER  # where the engine must stop for them
        self._place, self._trainings = 0.0, 0  # how far into its symbol a mark lies
        self._last = self._spacing = 0  # in outputs: the last mark, and from the one before it
        self._recent: deque[int] = deque(maxlen=FRAMES_JUDGED + 1)
        self._trouble, self._tries = 0.0, 0
        self._passed: list[tuple[float, int]] = []  # positions of recent outputs

    def add(self, link: Link, sample: int) -> None:
        # With no clock to steer, a sample's output is known at any distance.
        if link.layout.steer_clock:
            insort(self._samples, sample)
        else:
            self._resolve(link, sample)
        self._update(link)

    def begins_training(self, link: Link) -> bool:
        """Whether the engine's next output should give the first symbol of one."""
        while link.position >= self.next_sample:
            self._resolve(link, self._samples.pop(0))
            self._update(link)
        begins = link.count >= self.next_output
        if begins:
            del self._outputs[: bisect_right(self._outputs, link.count)]
            self._update(link)
        return begins

    def passed(self, link: Link) -> None:
        self._passed.append((link.position, link.count))

    def forget(self, link: Link) -> None:
        del self._passed[:-1]

    def locate(self, link: Link, sample: int) -> tuple[int, float]:
        points = self._passed or [(link.position, link.count)]
        index = bisect_right(points, (sample, NEVER))
        position, count = points[max(0, index - 1)]
        step = link.step
        if 0 < index < len(points) and points[index][1] - count > 64:
            step = (points[index][0] - position) / (points[index][1] - count)
        whole = self._whole(link, (sample - position) / step)
        return count + whole + link.layout.delay, position + whole * step - sample

    def _resolve(self, link: Link, sample: int) -> None:
        symbols = (sample - link.position) / link.step
        if link.layout.steer_clock:
            whole = self._follow(link, symbols)
            self._doubt_the_clock(link, sample)
        else:
            whole = self._whole(link, symbols)
        insort(self._outputs, max(link.delivered, link.count + whole + link.layout.delay))

    def _follow(self, link: Link, symbols: float) -> int:
        """Outputs from the engine's to this mark's, which is so many symbols ahead."""
        self._place -= link.mark_lag
        last, link.mark_lag = self._last + link.mark_lag, 0
        # A drifting mark moves a sample at a time, which at two a symbol is as near to the next
        # symbol as to its own. Frames of one length settle that.
        whole = last + self._spacing - link.count
        in_step = abs(symbols - whole - self._place) < IN_STEP
        # If the clock is far out, the count is given up before the training leaves the filter.
        astray = abs(self._place) > min(FURTHEST, max(1, link.layout.delay / 2))
        in_step &= not astray
        if not in_step:
            if astray or not link.following:
                self._place, self._trainings = 0.0, 0
            whole = self._whole(link, symbols)
        miss = symbols - whole - self._place
        link.mark_is_close_call = not in_step and abs(miss) > 1 - IN_STEP
        self._trainings = min(self._trainings + 1, AVERAGED)
        self._place += miss / self._trainings
        self._last, self._spacing = link.count + whole, link.count + whole - last
        return whole

    def _doubt_the_clock(self, link: Link, sample: int) -> None:
        """Fading can lead the clock astray for good. Even marks allow few rates: try each.

        The nearest is tried most, since the trouble may only be a long fade.
        """
        status = link.status()
        self._recent.append(sample)
        failing = status.moving and status.mse > LOCK_ERROR / 2 * link.layout.geometry.cell
        self._trouble += (failing - self._trouble) / FRAMES_JUDGED
        self._tries *= self._trouble > 0.02
        if self._trouble < 0.4 or len(self._recent) <= FRAMES_JUDGED:
            return
        gaps, nominal = np.diff(list(self._recent)), link.layout.input_sps
        self._trouble = 0.1
        counts = np.round(gaps.mean() / nominal) + np.array([0] * 6 + [-1, 1])
        counts = counts[
            np.abs(gaps.mean() - counts * nominal) < LARGEST_CLOCK_ERROR / 2 * gaps.mean()
        ]
        if np.ptp(gaps) <= nominal and len(counts):
            count, self._tries = int(counts[self._tries % len(counts)]), self._tries + 1
            if abs(gaps.mean() / link.step - count) > 0.15:
                self._spacing, self._place, self._trainings = count, 0.0, 0
                link.new_step = gaps.mean() / count

    def _whole(self, link: Link, symbols: float) -> int:
        """A symbol's own samples belong to it. Once the clock may drift, the nearest ones do."""
        free = link.layout.steer_clock and (link.status().resampling or link.following)
        return floor(
            symbols
            + (0.499 - self._place if free or link.layout.sps != link.layout.input_sps else 1e-9)
        )

    def _update(self, link: Link) -> None:
        self.next_sample = (
            self._samples[0] - ceil(2 * link.layout.input_sps) if self._samples else NEVER
        )
        self.next_output = self._outputs[0] if self._outputs else NEVER
        self.waiting = bool(self._samples or self._outputs)
