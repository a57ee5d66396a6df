"""Euclidean direction search."""

from typing import Any

import numpy as np

from pucg.engine.reference.learner import SampleLearner, ratio
from pucg.settings.constellations import power


class EDSLearner(SampleLearner):
    """One Gauss-Seidel sweep on Q w = r a sample."""

    def start(self, u: np.ndarray, e: Any, w: np.ndarray, identity: np.ndarray) -> None:
        self.Q = self.weight * power(u) * identity
        self.r = self.Q @ w

    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None:
        self.Q = self.forgetting * self.Q + np.outer(thinned.conj(), thinned)
        self.r = self.forgetting * self.r + thinned.conj() * d
        for i in range(self.size):
            w[i] += ratio(self.r[i] - self.Q[i] @ w, self.Q[i, i].real)
