"""Holds an adaptive filter's taps through a lull, and says when it must start again.

It judges the mean powers of a window of about 1.5 N outputs against levels that it learns from the
signal, so no rule depends on the signal's scale. A wary learner copes with lulls and slow changes
by itself, and its rivals with sudden ones.
"""

from enum import Enum, auto
from math import inf, isfinite

import numpy as np

from pucg.engine.interface import LULL, RESTART
from pucg.engine.reference.learner import Learner
from pucg.engine.reference.lines import Block, energy
from pucg.settings import tuning as t


class Action(Enum):
    LEARN = auto()
    SKIP = auto()
    RESTART = auto()  # the statistics no longer describe the signal
    ANCHOR = auto()  # the statistics are worn out, but the taps are good
    RECOVER = auto()  # neither is good


class Guard:
    def __init__(self, size: int) -> None:
        self.size, self.window_length, self.flags = size, max(32, 3 * size // 2), 0
        self.doubt = 0  # after silence or a surge: windows in which the taps have yet to do good
        self.reset()

    def reset(self) -> None:
        self.level, self.floor = 0.0, inf  # the input's decaying peak; the error's rising least
        self.sums, self.filled = np.zeros(3), 0
        self.strikes = -1  # any least-squares fit may overshoot in its first window
        self.quiet = self.suspect = False
        self._clear_evidence()

    def start_again(self, action: Action) -> Action:
        self.reset()
        self.flags |= RESTART
        return action

    def judge(self, block: Block, learner: Learner, wary: bool) -> Action:
        line, error = block.lines.forward, energy(block.errors)
        if not isfinite(error):
            return self.start_again(Action.RECOVER)
        arrived = energy(line.last(block.count * line.sps))
        if self.level == 0 and self.sums[0] + arrived == 0:
            self.doubt = t.YOUTH
            return Action.SKIP
        self.sums += (arrived, energy(block.targets), error)
        self.filled += block.count
        if not wary and (self.quiet or self.suspect):
            self.window_pull += learner.pull(block)
        if self.filled >= self.window_length:
            return self._end_window(learner, line.sps * line.inputs, wary)
        return Action.SKIP if self.quiet and not wary else Action.LEARN

    def _clear_evidence(self) -> None:
        self.window_pull, self.total_pull = np.zeros((2, self.size), complex)
        self.pull_energy = 0.0

    def _error_is_predictable(self, threshold: float) -> bool:
        """Whether window after window pulls the taps the same way, as wrong taps make it."""
        self.total_pull = t.PULL_DECAY * self.total_pull + self.window_pull
        self.pull_energy = t.PULL_DECAY**2 * self.pull_energy + energy(self.window_pull)
        self.window_pull[:] = 0
        return energy(self.total_pull) > threshold * self.pull_energy

    def _end_window(self, learner: Learner, stride: int, wary: bool) -> Action:
        level, target, error = (self.sums / self.filled).tolist()
        self.sums, self.filled = np.zeros(3), 0
        was_quiet, was_suspect = self.quiet, self.suspect
        self.quiet = level < t.LULL * self.level
        risen = error > t.RISEN_ERROR * self.floor + 1e-10 * target
        self.suspect = risen and not self.quiet
        if (self.quiet, self.suspect) != (was_quiet, was_suspect):
            self._clear_evidence()

        if self.doubt and error < target:
            self.doubt -= 1
        # A lull keeps the taps, unless what is left proves to be a signal that they do not fit.
        if self.quiet:
            self.doubt = t.YOUTH
            if not was_quiet:
                self.flags |= LULL
            elif not wary and self._error_is_predictable(t.PREDICTABLE_IN_LULL):
                return self.start_again(Action.RESTART)
            return Action.LEARN if wary else Action.SKIP
        # Worse than no filter at all, twice running.
        self.strikes = self.strikes + 1 if not wary and error > 2 * target else 0
        if self.strikes >= 2:
            return self.start_again(Action.RECOVER)
        # The system has changed: old statistics would only slow the filter down.
        if not wary and self.suspect and was_suspect and self._error_is_predictable(t.PREDICTABLE):
            return self.start_again(Action.RESTART)
        if learner.wound_up(level / stride):
            return self.start_again(Action.ANCHOR)
        self.level = max(level, t.WINDOW_DECAY * self.level)
        self.floor = min(error, self.floor / t.WINDOW_DECAY)
        return Action.LEARN
