"""Lets a canceller subtract only what has proved itself.

The score is a sequential test of whether d - y is smaller than d, made on outputs that had not yet
seen their d. Strong evidence turns it within a few groups, and weak evidence adds up for as long as
it must. No test can answer within a sample, so a limiter covers the moment at which a path jumps.
"""

import numpy as np

from pucg.settings import tuning as t


class Proof:
    def __init__(self, size: int) -> None:
        self.size, self.peak = size, 0.0
        self.targets, self.errors = np.zeros((2, t.GROUP))
        self.level = 0.0  # of the input, when the taps began to learn
        self.earned = False  # the taps came from the user, or have at some time done good
        self.trust()

    def trust(self) -> None:
        self.score, self.share = 0.0, 1.0  # of the filter's output, what is subtracted
        self.proved = 0  # samples spent at the ceiling

    def outgrown(self, level: float) -> bool:
        """Whether the taps were only fitted to the noise before this, the first word."""
        first, risen = self.level == 0, level > t.FIRST_WORD * self.level
        if self.earned or not risen:
            return False
        self.level = level
        self.trust()
        return not first

    def vet(self, slot: int, targets: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        """What to subtract from the targets, from `slot` in the group on."""
        powers, used = np.abs(targets) ** 2, self.share * estimates
        self.targets[slot : slot + len(targets)] = powers
        self.errors[slot : slot + len(targets)] = np.abs(targets - estimates) ** 2
        left, limit = np.abs(targets - used) ** 2, t.PEAK_LIMIT * np.maximum(powers, self.peak)
        if not (limit < left).any():
            return used
        return np.where(limit < left, targets - (targets - used) * np.sqrt(limit / left), used)

    def end_group(self) -> bool:
        """Returns whether taps that had proved themselves have now failed."""
        target, error = float(self.targets.sum()), float(self.errors.sum())
        self.peak = max(self.peak * t.PEAK_DECAY, float(self.targets.max()))
        if not target + error > 0:
            return False
        # About GROUP · log(target / error), but bounded.
        evidence = 2 * t.GROUP * ((target - error) / (target + error) if error < np.inf else -1)
        self.score = min(max(self.score + evidence, t.PROOF_FLOOR), t.PROOF_CEILING)
        self.share = min(max(1 + self.score / t.PROOF_FADE, 0), 1)
        if self.score == t.PROOF_CEILING:
            self.proved, self.earned = min(self.proved + t.GROUP, t.YOUTH * self.size), True
        if self.score > t.PROOF_FLOOR:
            return False
        failed, self.proved = self.proved == t.YOUTH * self.size, 0
        return failed
