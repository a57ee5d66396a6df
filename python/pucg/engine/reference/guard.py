"""Decides which blocks an algorithm may learn from, and when it must start again.

Bad samples are caught block by block. Everything else is judged on the mean powers of a window of
about 1.5 N outputs, against levels that the guard learns from the signal, so no rule depends on
the signal's scale.
"""

from enum import Enum, auto
from math import inf, isfinite, sqrt

import numpy as np

from pucg.engine.interface import Flag, Layout
from pucg.engine.reference.learners import Block

LULL = 1e-3
# Decisions turn any noise into something to learn, so an equalizer must stop much sooner.
LULL_ON_DECISIONS = 1 / 16
# Pulls of K windows that point one way score about 2K/3; unrelated ones score 1. A lull may last
# for ever and a false alarm would lose its taps, so its threshold is far higher.
PREDICTABLE, PREDICTABLE_IN_LULL = 2.5, 32
# Kurtosis is 1 for PSK, under 1.4 for QAM and 2 or more for noise.
SYMBOL_KURTOSIS, KURTOSIS_SAMPLES = 1.6, 2048


class Action(Enum):
    LEARN = auto()
    SKIP = auto()
    RESTART = auto()  # the statistics no longer describe the signal
    RECOVER = auto()  # neither do the taps


def energy(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real)


class Guard:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.window_length = max(32, 3 * layout.size // 2)
        self.blocked = 0  # outputs until the last bad sample has left the line
        self.held, self.held_energy = 0, 0.0
        self.correction = 1.0  # fits `good_taps` to the input's new level
        self.flags = Flag(0)
        self.adopt(np.zeros(layout.size, layout.dtype))

    def adopt(self, taps: np.ndarray) -> None:
        """Take these taps as the ones to go back to, and drop what was known of levels."""
        self.good_taps, self.good_level = taps.copy(), 0.0
        self._forget()

    def let_pass(self, count: int, input_energy: float) -> None:
        """Blocks that are not learned from still move bad samples along the line."""
        self.blocked = max(0, self.blocked - count) if isfinite(input_energy) else self.layout.span

    def judge(
        self, block: Block, input_energy: float, on_decisions: bool, taps: np.ndarray
    ) -> Action:
        count, target, error = len(block.errors), energy(block.targets), energy(block.errors)
        surge = 500 + 100 * count  # one sample 28 dB up, or a whole block 20 dB up
        invalid = not isfinite(input_energy + target)
        if (
            invalid
            or input_energy > surge * self.input_level > 0
            or target > surge * self.target_level > 0
        ):
            return self._hold_back(count, invalid, input_energy)
        if self.blocked:
            self.blocked = max(0, self.blocked - count)
            self.held += count
            self.held_energy += input_energy
            return Action.SKIP
        if not isfinite(error):
            return self._start_again(Action.RECOVER, self.good_level)
        if self.input_level == 0 and self.sums[0] + input_energy == 0:
            return Action.SKIP

        self.sums += (input_energy, target, error)
        self.filled += count
        if self.quiet or self.suspect:
            self._gather_evidence(block, on_decisions)
        if self.filled >= self.window_length:
            return self._end_window(on_decisions, taps)
        return Action.SKIP if self.quiet else Action.LEARN

    def _forget(self) -> None:
        self.input_level = self.target_level = 0.0  # slowly decaying peaks
        self.floor = inf  # the slowly rising least error power
        self.sums, self.filled = np.zeros(3), 0
        self.strikes = -1  # any least-squares fit may overshoot in its first window
        self.quiet = self.suspect = False
        self._clear_evidence()

    def _clear_evidence(self) -> None:
        self.window_pull, self.total_pull = np.zeros((2, self.layout.size), complex)
        self.pull_energy = 0.0
        self.moments = np.zeros(3)  # the count, and the sums of |y|² and |y|⁴

    def _start_again(self, action: Action, level: float) -> Action:
        self.correction = sqrt(self.good_level / level) if self.good_level and level else 1.0
        self.good_level = level
        self.flags |= Flag.RESTART
        self._forget()
        return action

    def _hold_back(self, count: int, invalid: bool, input_energy: float) -> Action:
        """Wait for a bad sample to leave the line. A surge that lasts is the new level."""
        if not self.blocked:
            self.flags |= Flag.INVALID if invalid else Flag.OUTLIER
        if not self.blocked or invalid:
            self.held, self.held_energy = 0, 0.0
        lasting = self.held > self.layout.span + self.window_length
        if not invalid:
            self.held += count
            self.held_energy += input_energy
        self.blocked = 0 if lasting else self.layout.span
        if lasting:
            return self._start_again(Action.RESTART, self.held_energy / self.held)
        return Action.SKIP

    def _gather_evidence(self, block: Block, on_decisions: bool) -> None:
        if not on_decisions:
            self.window_pull += block.regressors.conj().T @ block.errors
        elif self.quiet and not self.layout.feedback_taps:
            powers = np.abs(block.targets - block.errors).astype(float) ** 2
            self.moments += (len(powers), powers.sum(), powers @ powers)

    def _error_is_predictable(self, threshold: float) -> bool:
        """Whether window after window pulls the taps the same way.

        Wrong taps do that. Noise and double talk, however loud or coloured, do not.
        """
        leak = 63 / 64
        self.total_pull = leak * self.total_pull + self.window_pull
        self.pull_energy = leak**2 * self.pull_energy + energy(self.window_pull)
        self.window_pull[:] = 0
        return energy(self.total_pull) > threshold * self.pull_energy

    def _output_is_symbols(self) -> bool:
        count, second, fourth = self.moments
        if count < KURTOSIS_SAMPLES:
            return False
        self._clear_evidence()
        return bool(fourth * count < SYMBOL_KURTOSIS * second**2)

    def _end_window(self, on_decisions: bool, taps: np.ndarray) -> Action:
        level, target, error = (self.sums / self.filled).tolist()
        self.sums, self.filled = np.zeros(3), 0
        was_quiet, was_suspect = self.quiet, self.suspect
        self.quiet = level < (LULL_ON_DECISIONS if on_decisions else LULL) * self.input_level
        risen = error > 4 * self.floor + 1e-10 * target
        self.suspect = risen and not self.quiet and not on_decisions
        if (self.quiet, self.suspect) != (was_quiet, was_suspect):
            self._clear_evidence()

        # A lull keeps the taps, unless what is left proves to be a signal that they do not fit.
        if self.quiet:
            if not was_quiet:
                self.flags |= Flag.LULL
            elif (
                self._output_is_symbols()
                if on_decisions
                else self._error_is_predictable(PREDICTABLE_IN_LULL)
            ):
                return self._start_again(Action.RESTART, level)
            return Action.SKIP
        # Worse than no filter at all, twice running.
        self.strikes = self.strikes + 1 if error > 2 * target else 0
        if self.strikes >= 2:
            return self._start_again(Action.RECOVER, level)
        # The system has changed: old statistics would only slow the filter down.
        if self.suspect and was_suspect and self._error_is_predictable(PREDICTABLE):
            return self._start_again(Action.RESTART, level)

        if error < target and error < 2 * self.floor and level > 0.5 * self.input_level:
            self.good_taps, self.good_level = taps.copy(), level
        self.input_level = max(level, 0.98 * self.input_level)
        self.target_level = max(target, 0.98 * self.target_level)
        self.floor = min(error, 1.02 * self.floor)
        return Action.LEARN
