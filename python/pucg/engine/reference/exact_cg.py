"""Exact-statistics conjugate gradient: all the data enter R and g; only the steps are thinned."""

import numpy as np

from pucg.engine.reference.learners import Block, Learner, ratio


def longest_block(size: int) -> int:
    return max(64, -(-2 * size // 16) * 16)


class ExactCGLearner(Learner):
    age = 0.0

    def block_length(self) -> int:
        """Short while the estimate still moves fast, then a sixteenth of the data it rests on."""
        age = self.age if self.started else self.weight
        memory = 1 / max(1 - self.forgetting, 1e-12)
        young = self.size / 32 if age < 4 * self.size else age / 16
        length = max(1, int(min(young, memory / 16 + 0.5)))
        # Powers of two and multiples of 16 keep step with the vectors and the carrier loop.
        even = (length + 8) // 16 * 16 if length >= 16 else 1 << length.bit_length() - 1
        return min(even, self.settings.interval or even, longest_block(self.size))

    def learn(self, block: Block, w: np.ndarray) -> None:
        U, count = block.regressors, len(block.errors)
        if not self.started:
            self.R = np.zeros((self.size, self.size), w.dtype)
            self.g, self.p, self.q = np.zeros((3, self.size), w.dtype)
            self.age, self.peak, self.curvature = self.weight, 0.0, 0.0

        # The taps stood still over the block, so g stays the true residual.
        decay = self.forgetting**count
        self.R = decay * self.R + U.conj().T @ U
        self.g = decay * self.g + U.conj().T @ block.errors

        level = float(self.R.trace().real) / self.size
        if level == 0:
            return
        if not self.started:
            self.R[np.diag_indices(self.size)] += level * self.weight / count
        self.started = True
        self.age += count
        self.peak = max(level, self.peak * decay**0.5)
        rule = self.settings.selection
        period = rule.period(self.size) if rule else 1
        worthwhile = np.vdot(block.errors, block.errors).real / (
            8 if self.age > 4 * self.size else 1
        )
        # One round is enough unless the solution has just moved far. While the data are few,
        # stopping early keeps the taps from fitting noise.
        for _ in range(8 if count >= period and self.age > 2 * self.size else 1):
            if not sum(self._step(w) for _ in range(min(count, period))) > worthwhile:
                break

    def _step(self, w: np.ndarray) -> float:
        """An exact line search on the loaded cost, which cannot climb. Returns the fall."""
        z = self.g / self.peak  # in units of taps, so that nothing leaves single precision
        mask = self.select(z)
        if mask is None:
            return 0.0
        z = z * mask
        self.p = (z - ratio(np.vdot(self.q, z), self.curvature) * self.p) * mask
        self.q = self.R @ self.p + self.settings.loading * self.peak * self.p
        self.curvature = np.vdot(self.p, self.q).real
        alpha = ratio(np.vdot(self.p, self.g), self.curvature)
        w += alpha * self.p
        self.g = self.g - alpha * self.q
        return float(abs(alpha) ** 2 * self.curvature)
