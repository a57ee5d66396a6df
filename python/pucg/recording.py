"""A signal that can be read anywhere and more than once, without all being in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

PIECE = 2**18


@dataclass(frozen=True)
class Recording:
    count: int
    samples: Callable[[int, int], np.ndarray]  # a new array, for a start and a count inside it
    rate: float | None = None  # Hz
    frequency: float | None = None  # Hz, to which the radio was tuned
    time: datetime | None = None  # of sample 0
    files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, array: np.ndarray) -> "Recording":
        return cls(len(array), lambda start, count: array[start : start + count].copy())

    @property
    def dtype(self) -> np.dtype:
        return self.samples(0, 1).dtype

    def read(self, start: int, count: int) -> np.ndarray:
        """With zeros where the range leaves the recording."""
        first, last = max(start, 0), min(start + count, self.count)
        if last <= first:
            return np.zeros(count, self.dtype)
        inside = self.samples(first, last - first)
        return (
            inside
            if len(inside) == count
            else np.pad(inside, (first - start, start + count - last))
        )

    def pieces(self, start: int = 0, length: int = PIECE) -> Iterator[np.ndarray]:
        for at in range(start, self.count, length):
            yield self.samples(at, min(length, self.count - at))


def finite(samples: np.ndarray) -> np.ndarray:
    """With zeros for NaN and infinity."""
    valid = np.isfinite(samples)
    return samples if valid.all() else np.where(valid, samples, 0)
