"""The recent input of a stream, by position, so that a receiver can go back over it."""

from collections.abc import Sequence

import numpy as np


class History:
    """Column k of `samples` is the stream's sample `first + k`. It starts with `lead` zeros."""

    def __init__(self, inputs: int, dtype: np.dtype, lead: int) -> None:
        self.samples = np.zeros((inputs, lead), dtype)
        self.first, self.end = -lead, 0

    def append(self, rows: Sequence[np.ndarray], needed_from: int) -> None:
        """Samples before `needed_from` may be dropped."""
        room = self.extend(len(rows[0]), needed_from)
        for row, values in enumerate(rows):
            room[row] = values

    def extend(self, count: int, needed_from: int) -> np.ndarray:
        """As `append`, for a caller that fills in the new samples itself."""
        used = self.end - self.first
        if used + count > self.samples.shape[1]:
            kept = self.samples[:, min(max(0, needed_from - self.first), used) : used]
            used = kept.shape[1]
            # Room to spare, so that each sample is moved less than once on average.
            if not 2 * used + count <= self.samples.shape[1] <= 16 * (used + count) + 2**16:
                self.samples = np.empty((len(kept), 3 * used + count + 4096), kept.dtype)
            self.samples[:, :used] = kept
            self.first = self.end - used
        self.end += count
        return self.samples[:, used : used + count]

    def view(self, start: int, stop: int) -> np.ndarray:
        assert self.first <= start <= stop <= self.end
        return self.samples[:, start - self.first : stop - self.first]

    def rest(self, count: int) -> np.ndarray:
        """What would follow if the signal ended here: zeros, or any clear DC offset."""
        last = self.view(max(self.first, self.end - 256), self.end).astype(np.complex128)
        with np.errstate(all="ignore"):
            means = last.mean(axis=1, keepdims=True)
            clear = np.abs(means) ** 2 > np.var(last, axis=1, keepdims=True) / 8
        return np.where(clear, means, 0).astype(self.samples.dtype).repeat(count, axis=1)

    def __getstate__(self) -> dict:
        return vars(self) | {"samples": self.view(self.first, self.end).copy()}
