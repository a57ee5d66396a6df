"""The normal equations of weighted least squares, and steps towards their solution.

R = Σ weight · UᴴU and the residual g = Σ weight · Uᴴ(d - Uw) fade together. A ridge holds back the
steps that lie within the memory, not the taps themselves, so it adds no bias. While a block is
open, the residual of the steps has the ridge's term taken off; between blocks it is g itself, so
the ridge may change at any time.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from pucg.engine.reference.learner import ConjugateSteps
from pucg.engine.reference.lines import Block, energy, inner
from pucg.settings import tuning as t


class Equations:
    def __init__(self, sources: np.ndarray, dtype: np.dtype, doubled: bool) -> None:
        self.sources, self.samples, wide = sources, dtype, np.result_type(dtype, np.float64)
        self.R: np.ndarray = np.zeros((len(sources),) * 2, wide if doubled else dtype)
        self.peaks = np.zeros(sources.max() + 1)
        self.settle()

    @property
    def doubled(self) -> bool:
        return self.R.dtype != self.samples

    @property
    def least_ridge(self) -> float:
        return t.SINGLE_RIDGE if self.R.real.dtype == np.float32 else t.DOUBLE_RIDGE

    def settle(self) -> None:
        """The present taps are taken for the solution."""
        self.cg = ConjugateSteps(np.zeros_like(self.R[0]))
        self.cost = 0.0  # J = Σ weight · |d - Uw|², at the taps that the block began with
        # The steps within the memory: times the levels of their time; with each block's weight
        # undone; and R / mass times the latter.
        self.recent, self.motion, self.pushed = np.zeros((3, len(self.R)), self.R.dtype)

    def use_double(self, wanted: bool) -> None:
        """A little is added to R, which rounding may have left indefinite."""
        dtype = np.result_type(self.samples, np.float64) if wanted else self.samples
        if dtype != self.R.dtype:
            self.R = (self.R + np.diag(t.SINGLE_RIDGE * self.levels)).astype(dtype)
            self.cg = ConjugateSteps(self.cg.residual.astype(dtype))
            self.recent, self.motion, self.pushed = np.array(
                [self.recent, self.motion, self.pushed], dtype
            )

    def take(self, block: Block) -> None:
        self.U = block.regressors.astype(self.R.dtype)
        self.gradient, self.error = block.errors @ self.U.conj(), energy(block.errors)

    def against_motion(self) -> tuple[float, float]:
        """The block's gradient along the recent steps, and those steps' energy under R."""
        return inner(self.motion, self.gradient), inner(self.motion, self.pushed)

    def add(self, decay: float, weight: float, anchor: float, ridge: float) -> None:
        """Open the block. `anchor` adds so many times R's level to its diagonal."""
        self.R = decay * self.R + weight * (self.U.conj().T @ self.U)
        self._measure_levels(decay, anchor)
        # The taps stood still over the block, so g stays the true residual.
        self.before = decay * self.cg.residual + weight * self.gradient
        self.cost = decay * self.cost + weight * self.error
        self.recent, self.move, self.ridge = (
            decay * self.recent,
            np.zeros_like(self.gradient),
            ridge,
        )
        self.cg.residual = self.before - ridge * self._held()

    def close(self, fade: float, weight: float, mass: float) -> np.ndarray:
        """Returns the block's step."""
        self.cg.residual = self.cg.residual + self.ridge * self._held()
        self.recent = self._held()
        self.cost -= inner(self.move, self.before + self.cg.residual)
        self.motion = fade * (self.motion + self.move / weight)
        self.pushed = fade * (self.pushed + (self.before - self.cg.residual) / (weight * mass))
        return self.move

    def step(self, select: Callable[[np.ndarray], np.ndarray | None]) -> float:
        """One conjugate-gradient step on the selected taps. Returns the fall in the cost."""
        z = self.cg.residual * self.per_level  # in units of taps, which single precision can hold
        mask = select(z)
        return 0.0 if mask is None else self.cg.step(self.move, z * mask, self._multiply, mask)

    def try_ridge(self, ridge: float) -> tuple[float, float]:
        """Solve by Cholesky. Returns what that would take off the unloaded cost, and the least
        pivot as a share of its level; both are 0 if rounding has left R indefinite."""
        used = self.per_level > 0
        self.tried, self.solution = ridge, np.zeros_like(self.move)
        try:
            loaded = (self.R + np.diag(ridge * self.levels))[used][:, used]
            factor = linalg.cholesky(loaded, check_finite=False)
        except linalg.LinAlgError:
            return 0.0, 0.0
        if not used.any():
            return 0.0, 1.0
        g, held, z = self.cg.residual, self._held(), self.solution
        z[used] = linalg.cho_solve(
            (factor, False), (g + (self.ridge - ridge) * held)[used], check_finite=False
        )
        fall = inner(z, g + (self.ridge + ridge) * held + ridge * self.levels * z)
        return fall, min(1.0, float((factor.diagonal().real ** 2 / self.levels[used]).min()))

    def present_cost(self) -> float:
        """J after the block's steps so far."""
        residual = self.cg.residual + self.ridge * self._held()
        return self.cost - inner(self.move, self.before + residual)

    def accept(self) -> None:
        """Make the step of the last trial, and keep its ridge."""
        residual = self.cg.residual + (self.ridge - self.tried) * self._held()
        self.ridge, self.cg.curvature = self.tried, 0.0
        self.cg.residual = residual - self._multiply(self.solution)
        self.move += self.solution

    def _multiply(self, p: np.ndarray) -> np.ndarray:
        return self.R @ p + self.ridge * self.levels * p

    def _held(self) -> np.ndarray:
        """What each unit of ridge takes off the residual."""
        return self.recent + self.levels * self.move

    def _measure_levels(self, decay: float, anchor: float) -> None:
        """Each source has its own level, which scales its ridge and its part of each step."""
        levels = np.bincount(self.sources, self.R.diagonal().real) / np.bincount(self.sources)
        if anchor:
            self.R[np.diag_indices(len(self.R))] += anchor * levels[self.sources]
        self.peaks = np.maximum(levels, self.peaks * decay**0.5)
        self.levels = self.peaks[self.sources].astype(self.R.real.dtype)
        self.per_level = np.where(self.levels > np.finfo(self.R.dtype).tiny, 1 / self.levels, 0)
