"""Holds an adaptive filter's taps through a lull, and says when it must start again.

It judges the mean powers of a window of about 1.5 N outputs against levels that it learns from the
signal, so no rule depends on the signal's scale. A lull is a fall of the input by 30 dB. A
learner that is robust to double talk copes with lulls and slow changes by itself, and the
candidates with sudden ones.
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
    ANCHOR = auto()  # the statistics have lost precision, but the taps are good
    RECOVER = auto()  # neither is good


class Guard:
    def __init__(self, size: int) -> None:
        self.size, self.window_length, self.flags = size, max(32, 3 * size // 2), 0
        self.doubt = (
            0  # after silence or a surge: windows in which the taps have yet to reduce the error
        )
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

    def judge(self, block: Block, learner: Learner, robust: bool) -> Action:
        line, error = block.lines.forward, energy(block.errors)
        if not isfinite(error):
            return self.start_again(Action.RECOVER)
        arrived = energy(line.last(block.count * line.sps))
        if self.level == 0 and self.sums[0] + arrived == 0:
            self.doubt = t.YOUTH
            return Action.SKIP
        self.sums += (arrived, energy(block.targets), error)
        self.filled += block.count
        if not robust and (self.quiet or self.suspect):
            self.window_gradient += learner.gradient(block)
        if self.filled >= self.window_length:
            return self._end_window(learner, line.sps * line.inputs, robust)
        return Action.SKIP if self.quiet and not robust else Action.LEARN

    def _clear_evidence(self) -> None:
        self.window_gradient, self.total_gradient = np.zeros((2, self.size), complex)
        self.gradient_energy = 0.0

    def _error_is_predictable(self, threshold: float) -> bool:
        """Whether the gradient keeps its direction from window to window, as with wrong taps."""
        self.total_gradient = t.GRADIENT_DECAY * self.total_gradient + self.window_gradient
        self.gradient_energy = t.GRADIENT_DECAY**2 * self.gradient_energy + energy(
            self.window_gradient
        )
        self.window_gradient[:] = 0
        return energy(self.total_gradient) > threshold * self.gradient_energy

    def _end_window(self, learner: Learner, stride: int, robust: bool) -> Action:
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
            elif not robust and self._error_is_predictable(t.PREDICTABLE_IN_LULL):
                return self.start_again(Action.RESTART)
            return Action.LEARN if robust else Action.SKIP
        # Worse than no filter at all, twice running.
        self.strikes = self.strikes + 1 if not robust and error > 2 * target else 0
        if self.strikes >= 2:
            return self.start_again(Action.RECOVER)
        # The system has changed: old statistics would only slow the filter down.
        if (
            not robust
            and self.suspect
            and was_suspect
            and self._error_is_predictable(t.PREDICTABLE)
        ):
            return self.start_again(Action.RESTART)
        if learner.wound_up(level / stride):
            return self.start_again(Action.ANCHOR)
        self.level = max(level, t.WINDOW_DECAY * self.level)
        self.floor = min(error, self.floor / t.WINDOW_DECAY)
        return Action.LEARN
