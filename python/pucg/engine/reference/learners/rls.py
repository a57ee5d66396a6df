"""Recursive least squares."""

from typing import Any

import numpy as np

from pucg.engine.reference.learner import SampleLearner
from pucg.engine.reference.lines import energy
from pucg.settings.constellations import power
from pucg.settings.tuning import WOUND_UP


class RLSLearner(SampleLearner):
    """The usual recursion, with û on both sides of the update of P = R⁻¹.

    P is held as Potter's square root, P = S Sᴴ, so rounding cannot make it indefinite.
    """

    def start(self, u: np.ndarray, e: Any, w: np.ndarray, identity: np.ndarray) -> None:
        self.S = identity / ((self.weight + 0.01 * self.size) * power(u)) ** 0.5

    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None:
        f = thinned @ self.S
        direction = self.S @ f.conj()  # P conj(û)
        denominator = self.forgetting + float(np.vdot(f, f).real)
        w += direction * (e / denominator)
        shrink = 1 / (denominator + (denominator * self.forgetting) ** 0.5)
        self.S = (self.S - shrink * np.outer(direction, f)) / self.forgetting**0.5

    def wound_up(self, power: float) -> bool:
        """P grows without limit in directions that the input does not excite."""
        return self.started and energy(self.S) * power > WOUND_UP * self.size
