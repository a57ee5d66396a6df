"""The algorithms that learn at every sample: the paper's CG, and RLS, EDS and NLMS.

u is the regressor, û (`thinned`) is u with zeros outside the selection, d is the target and
e = d - uᵀw. Taps are in ordinary FIR order and are not conjugated.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from pucg.settings.constellations import power
from pucg.settings.selection import selection_mask


class Block(NamedTuple):
    """The outputs since the algorithm last learned, oldest first."""

    regressors: np.ndarray  # outputs × taps
    targets: np.ndarray
    errors: np.ndarray


def ratio(numerator: Any, denominator: Any) -> Any:
    """A denominator that is not positive means no step."""
    return numerator / denominator if denominator > 0 else 0.0


class Learner(ABC):
    def __init__(self, size: int, settings: Any) -> None:
        self.size = size
        self.settings = settings
        self.restart(0)

    def restart(self, weight: float) -> None:
        """Forget the statistics; the present taps count as much as `weight` samples."""
        self.weight = weight
        self.started = False
        self.steps = 0

    @property
    def forgetting(self) -> float:
        return self.settings.forgetting_for(self.size)

    def select(self, values: np.ndarray) -> np.ndarray | None:
        self.steps += 1
        return selection_mask(self.settings.selection, values, self.steps - 1)

    def block_length(self) -> int:
        """Outputs to make with the present taps before the next call of `learn`."""
        return 1

    @abstractmethod
    def learn(self, block: Block, w: np.ndarray) -> None:
        """Update the taps `w` in place."""


class SampleLearner(Learner):
    def learn(self, block: Block, w: np.ndarray) -> None:
        u, d, e = (part[0] for part in block)
        if not self.started:
            if not u.any():
                return
            self.start(u, e, w, np.eye(self.size, dtype=w.dtype))
            self.started = True
        mask = self.select(u)
        if mask is not None:
            self.update(u, u * mask, d, e, w)

    def start(self, u: np.ndarray, e: Any, w: np.ndarray, identity: np.ndarray) -> None:
        """Set up the statistics from the first regressor that is not zero."""

    @abstractmethod
    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None: ...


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


class NLMSLearner(SampleLearner):
    """The step is along û, and normalised by the whole of u."""

    def update(self, u: np.ndarray, thinned: np.ndarray, d: Any, e: Any, w: np.ndarray) -> None:
        w += self.settings.step * ratio(e, np.vdot(u, u).real) * thinned.conj()
