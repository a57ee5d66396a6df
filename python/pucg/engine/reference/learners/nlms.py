"""Normalised least mean squares."""

from typing import Any

import numpy as np

from pucg.engine.reference.learner import SampleLearner, ratio


class NLMSLearner(SampleLearner):
    """The step is along û, and normalised by the whole of u."""

    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None:
        energy = max(np.vdot(u, u).real, self.least_energy)
        w += self.settings.step * ratio(e, energy) * thinned.conj()
