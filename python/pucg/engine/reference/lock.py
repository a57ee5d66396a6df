"""Whether the outputs are data.

A small error proves nothing, since a filter can make one point out of DC or a tone. So each frame
must also use the constellation as data does: many distinct points, in no repeating pattern.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pucg.engine.interface import AMBIGUOUS, LOCK, UNLOCK, Target
from pucg.settings import tuning as t
from pucg.settings.constellations import Geometry, power

WINDOW = 32  # decisions that are compared with earlier ones


def miss_of(symbols: np.ndarray, targets: np.ndarray, geometry: Geometry) -> float:
    """The error power along or across the targets, whichever is larger, over the squared spacing.

    Taken apart, the two show a constellation that spins, and need no rule for BPSK or real signals.
    """
    errors = targets - symbols
    across = np.sum((errors * targets.conj()).imag ** 2) / geometry.power
    return float(
        np.maximum(np.vdot(errors, errors).real - across, across) / len(errors) / geometry.cell
    )


def is_varied(numbers: np.ndarray, points: int) -> bool:
    """From the numbers of more than WINDOW decided points."""
    recent, bins = numbers[-WINDOW:], min(64, points)
    earlier = sliding_window_view(numbers[-WINDOW - t.FRAME : -1], WINDOW)
    if ((earlier - recent) % 256 == 0).sum(axis=1).max() >= t.REPEATS:
        return False
    return len(np.unique(recent % 64)) > t.VARIETY * bins * (1 - (1 - 1 / bins) ** WINDOW)


class Lock:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry, self.mse, self.score = geometry, geometry.power, 0.0
        self.error = 0.0  # of the last frame alone
        self.locked = self.close = self.near = self.jolted = self.doubt = False
        self.varied = True
        self.targets: set[int] = set()  # the kinds that this frame has had
        self.numbers = np.zeros(WINDOW + t.FRAME, np.intp)

    @property
    def noise(self) -> float:
        """The recent error power, but never so small that rounding would look like a signal."""
        return max(self.mse, 1e-4 * self.geometry.power)

    def end_group(self, error: float, phase: float) -> None:
        """From a group's mean error power, and its mean phase error in radians."""
        level, cell = self.geometry.power, self.geometry.cell
        least = t.SMALLEST_JOLT * cell
        # After a jolt the loop may settle a whole symmetry away, and look as good as before.
        self.jolted |= not error < t.JOLT * self.mse + least
        self.jolted |= phase**2 * level > t.PHASE_JOLT * self.mse / (2 * t.GROUP) + least
        far = self.mse > 3 * t.LOCK_ERROR * cell
        self.mse += ((error if error < level else level) - self.mse) * (0.5 if far else 0.125)

    def end_frame(self, symbols: np.ndarray, targets: np.ndarray) -> int:
        """Returns the flags."""
        known, aimless = (
            Target.KNOWN in self.targets,
            bool({Target.NONE, Target.MODULUS} & self.targets),
        )
        evidence = 1 - miss_of(symbols, targets, self.geometry) / t.LOCK_ERROR
        self.numbers = np.append(self.numbers[t.FRAME :], self.geometry.nearest(targets))
        self.close = evidence > 0 and not aimless
        self.near = evidence > t.NEAR_SCORE and not aimless
        self.error = power(targets - symbols)
        self.varied = is_varied(self.numbers, len(self.geometry.points)) or known or aimless
        if aimless or not evidence > -t.TOP_SCORE:
            self.score = 0
        else:
            self.score = min(max(self.score + (evidence if self.varied else -1), 0), t.TOP_SCORE)

        was_locked = self.locked
        self.locked = self.score > 0 if was_locked else self.score >= t.LOCK_SCORE
        self.doubt = not known and (self.doubt or self.jolted or not (self.close or self.locked))
        flags = AMBIGUOUS if self.locked and self.doubt else 0
        self.targets, self.jolted, self.doubt = set(), False, self.doubt and not self.locked
        return flags | (0 if self.locked == was_locked else LOCK if self.locked else UNLOCK)
