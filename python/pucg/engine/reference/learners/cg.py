"""The paper's partial-update conjugate gradient."""

from typing import Any

import numpy as np

from pucg.engine.reference.learner import SampleLearner, ratio
from pucg.settings.constellations import power


class CGLearner(SampleLearner):
    """Eq. 11-20.

    R, g and p are kept in units of the first regressor's power. That changes no tap, and keeps
    pᴴRp, which goes as the sixth power of the level, inside single precision.
    """

    def start(self, u: np.ndarray, e: Any, w: np.ndarray, identity: np.ndarray) -> None:
        self.unit = 1 / power(u)
        self.R = self.weight * identity
        self.p = self.g = self.unit * u.conj() * e

    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None:
        p, g, conjugate = self.p, self.g, self.unit * thinned.conj()
        self.R = self.forgetting * self.R + np.outer(conjugate, thinned)
        Rp = self.R @ p
        alpha = self.settings.eta * ratio(np.vdot(p, g), np.vdot(p, Rp).real)
        w += alpha * p
        self.g = self.forgetting * g - alpha * Rp + conjugate * e
        beta = ratio(np.vdot(self.g - g, self.g), np.vdot(g, g).real)
        self.p = self.g + beta * p
