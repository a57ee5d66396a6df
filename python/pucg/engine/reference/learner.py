"""What every algorithm provides. A learner sees its regressors only through a Block.

u is the regressor, û (`thinned`) is u with zeros outside the selection, d is the target and
e = d - uᵀw. Taps are in ordinary FIR order and are not conjugated.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pucg.engine.reference.lines import Block
from pucg.settings.selection import selection_mask


def ratio(numerator: Any, denominator: Any) -> Any:
    """A denominator that is not positive means no step."""
    return numerator / denominator if denominator > 0 else 0.0


class Learner(ABC):
    settings: Any
    hurried = False  # the system is time-varying: lately too quick for a long memory
    lagging = False  # the errors have lately kept pointing the way that the taps move

    def __init__(self, size: int) -> None:
        self.size = size

    def configure(self, settings: Any, robust: bool) -> None:
        """A canceller's learner must be robust to other signals in its target (double talk)."""
        self.settings = settings

    def restart(self, weight: float) -> None:
        """Forget the statistics; the present taps count as much as `weight` samples."""
        self.weight, self.started, self.steps = weight, False, 0

    def select(self, values: np.ndarray) -> np.ndarray | None:
        self.steps += 1
        return selection_mask(self.settings.selection, values, self.steps - 1)

    def block_length(self) -> int:
        """Outputs to make with the present taps before the next `learn`; 0 for each on its own."""
        return 0

    @abstractmethod
    def learn(self, block: Block, w: np.ndarray) -> None:
        """Update the taps `w` in place."""

    def gradient(self, block: Block) -> np.ndarray:
        """Σ conj(u) e over the block."""
        return block.errors @ block.regressors.conj()

    def heed(self) -> None:  # noqa: B027
        """A fresh fit has been tried, so only new errors count."""

    def settle(self) -> None:  # noqa: B027
        """The taps have been moved, and count as the best for the statistics that there are."""

    def wound_up(self, power: float) -> bool:
        """Whether the statistics are about to lose their precision, on input of this power."""
        return False


class SampleLearner(Learner):
    """An algorithm that learns at every sample."""

    @property
    def forgetting(self) -> float:
        return self.settings.forgetting_for(self.size)

    def learn(self, block: Block, w: np.ndarray) -> None:
        u, d, e = block.regressors[0], block.targets[0], block.errors[0]
        if not self.started:
            if not u.any():
                return
            self.start(u, e, w, np.eye(self.size, dtype=w.dtype))
            self.started = True
        mask, self.least_energy = self.select(u), block.least_energy
        if mask is not None:
            self.update(u, u * mask, d, e, w)

    def start(self, u: np.ndarray, e: Any, w: np.ndarray, identity: np.ndarray) -> None:
        """Set up the statistics from the first regressor that is not zero."""

    @abstractmethod
    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None: ...


class ConjugateSteps:
    """Steps on A w = b, for any A that can multiply a vector."""

    def __init__(self, residual: np.ndarray, real_steps: bool = False) -> None:
        self.residual, self.real_steps = residual, real_steps
        self.p, self.q, self.curvature = np.zeros_like(residual), np.zeros_like(residual), 0.0

    def step(self, w: np.ndarray, direction: np.ndarray, multiply: Any, mask: Any = True) -> float:
        """An exact line search, which cannot climb. Returns the fall in the cost."""
        part = np.real if self.real_steps else np.asarray
        self.p = (
            direction - part(ratio(np.vdot(self.q, direction), self.curvature)) * self.p
        ) * mask
        self.q = multiply(self.p)
        self.curvature = float(np.vdot(self.p, self.q).real)
        alpha = part(np.asarray(ratio(np.vdot(self.p, self.residual), self.curvature))).item()
        w += alpha * self.p
        self.residual = self.residual - alpha * self.q
        return abs(alpha) ** 2 * self.curvature
