"""The recent input of a stream, by position, so that a receiver can go back over it."""

from collections.abc import Sequence

import numpy as np


class Tape:
    """Column k of `samples` is the stream's sample `first + k`. It starts with `lead` zeros."""

    def __init__(self, inputs: int, dtype: np.dtype, lead: int) -> None:
        self.samples = np.zeros((inputs, lead), dtype)
        self.first, self.end = -lead, 0

    def append(self, rows: Sequence[np.ndarray], needed_from: int) -> None:
        """Samples before `needed_from` may be dropped."""
        count, used = len(rows[0]), self.end - self.first
        if used + count > self.samples.shape[1]:
            kept = self.samples[:, min(max(0, needed_from - self.first), used) : used]
            used = kept.shape[1]
            # Room to spare, so that each sample is moved less than once on average.
            if not 2 * used + count <= self.samples.shape[1] <= 16 * (used + count) + 2**16:
                self.samples = np.empty((len(rows), 3 * used + count + 4096), self.samples.dtype)
            self.samples[:, :used] = kept
            self.first = self.end - used
        for row, values in enumerate(rows):
            self.samples[row, used : used + count] = values
        self.end += count

    def view(self, start: int, stop: int) -> np.ndarray:
        assert self.first <= start <= stop <= self.end
        return self.samples[:, start - self.first : stop - self.first]

    def rest(self, count: int) -> np.ndarray:
        """What would follow if the signal ended here: zeros, or any clear offset."""
        last = self.view(max(self.first, self.end - 256), self.end).astype(np.complex128)
        with np.errstate(all="ignore"):
            means = last.mean(axis=1, keepdims=True)
            clear = np.abs(means) ** 2 > np.var(last, axis=1, keepdims=True) / 8
        return np.where(clear, means, 0).astype(self.samples.dtype).repeat(count, axis=1)

    def __getstate__(self) -> dict:
        return vars(self) | {"samples": self.view(self.first, self.end).copy()}
