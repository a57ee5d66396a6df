"""Block least squares that chooses its own memory, for a model's coefficients."""

import numpy as np
from scipy.linalg import lapack

# The forgetting factors λ, applied once a block, and the damping of each step: so
# many samples' worth of the terms' mean power is added to the diagonal.
FORGETTING = np.array([1, 0.5, 0])
DAMPING = np.array([1e-7, 1e-4, 1e-4])


class BlockLeastSquares:
    """For each λ, a block with terms U and error e gives

        R = λR + UᴴU / σ² ;  g = λg + Uᴴe / σ² ;  (R + δ) p = g

    σ² is the block's own error power, so a burst of noise counts for little. The steps p are only
    proposals. The next block, which they have not seen, picks the best λ, and its step is taken
    only if it lowers that block's error. So one block of outliers moves nothing.
    """

    def __init__(self, coefficients: np.ndarray) -> None:
        self.coefficients, size = coefficients.astype(complex), len(coefficients)
        # [R g] for each λ.
        self._equations = np.zeros((len(FORGETTING), size, size + 1), complex)
        self._steps = np.zeros((len(FORGETTING), size), complex)

    def learn(self, gram: np.ndarray, count: int) -> float:
        """`gram` is [U e]ᴴ [U e] of `count` samples. Returns the share of eᴴe that a step saved."""
        block, size = gram[:-1], len(self.coefficients)
        matrix, cross, error = block[:, :-1], block[:, -1], gram[-1, -1].real
        power = matrix.trace().real / (size * count)
        if not (0 < error < np.inf and power > 0):
            return 0.0
        moved = self._steps @ matrix.T
        saved = (self._steps.conj() * (2 * cross - moved)).sum(axis=1).real
        best = int(saved.argmax())
        past, share = self._equations[best], min(max(0.0, saved[best] / error), 1 - 1e-9)
        if share:
            self.coefficients += self._steps[best]
            past[:, -1] -= past[:, :-1] @ self._steps[best]
            cross -= moved[best]
        weight = count / (error * (1 - share))
        self._equations = FORGETTING[:, None, None] * past + weight * block
        for step, equations, damping in zip(self._steps, self._equations, DAMPING, strict=True):
            damped = np.array(equations[:, :-1], order="F")
            damped.flat[:: size + 1] += damping * weight * power
            _, solution, failed = lapack.zposv(damped, equations[:, -1], overwrite_a=True)
            step[:] = 0 if failed else solution
        return share

    def scale(self, gain: complex) -> None:
        """The system's gain has changed by this factor."""
        self.coefficients *= gain
        self._steps *= gain
        self._equations[..., -1] *= gain
