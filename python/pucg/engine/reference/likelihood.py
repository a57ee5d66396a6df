"""The one test by which a canceller chooses between outputs.

What d holds besides the echo is taken for Gaussian noise whose power may change with every group.
The log-likelihood ratio of two outputs is then GROUP times the logarithm of the ratio of their
error energies. Wald's sequential test adds that up, on outputs that had not yet seen their d.
"""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from pucg.settings import tuning as t


@dataclass
class SequentialTest:
    score: float = 0.0

    def add(self, usual: float, proposed: float) -> None:
        """From the error energies that each left in a group."""
        if usual + proposed == 0:
            return
        # About half the logarithm of their ratio, but bounded.
        evidence = (usual - proposed) / (usual + proposed)
        if not isfinite(evidence):
            evidence = 1 if isfinite(proposed) else -1
        self.score = min(max(self.score + 2 * t.GROUP * evidence, t.TEST_FLOOR), t.TEST_CEILING)

    @property
    def accepted(self) -> bool:
        return self.score == t.TEST_CEILING

    def share(self, start: float) -> float:
        """How much of the proposed output to use, if it fades in from this score on."""
        return min(max((self.score - start) / t.TEST_FADE, 0), 1)


class Limiter:
    """No test can answer within a sample, so this covers the moment at which a path jumps."""

    peak = 0.0

    def limited(self, desired: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        """What to subtract from d."""
        left = np.abs(desired - estimates) ** 2
        limit = t.PEAK_LIMIT * np.maximum(np.abs(desired) ** 2, self.peak)
        if not (limit < left).any():
            return estimates
        shrunk = desired - (desired - estimates) * np.sqrt(limit / left)
        return np.where(limit < left, shrunk, estimates)

    def end_group(self, desired: np.ndarray) -> None:
        self.peak = max(self.peak * t.PEAK_DECAY, float((np.abs(desired) ** 2).max()))
