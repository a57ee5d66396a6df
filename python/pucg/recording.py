"""A signal that can be read anywhere and more than once, without all being in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

PIECE = 2**18


@dataclass(frozen=True)
class Recording:
    """Of a pipe it is one stretch: see `stretches` and `onwards`."""

    count: int
    samples: Callable[[int, int], np.ndarray]  # a new array, for a start and a count inside it
    rate: float | None = None  # Hz
    frequency: float | None = None  # Hz, to which the radio was tuned
    time: datetime | None = None  # of sample 0
    files: tuple[Path, ...] = ()
    following: Callable[[int, int], np.ndarray] | None = (
        None  # a pipe's next (fewest, most) samples
    )
    first: int = 0  # the pipe's number for sample 0
    endless: bool = False  # whether `pieces` goes on into the pipe

    @classmethod
    def of(cls, array: np.ndarray) -> "Recording":
        return cls(len(array), lambda start, count: array[start : start + count].copy())

    @property
    def live(self) -> bool:
        return self.following is not None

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

    def part(self, start: int, count: int) -> "Recording":
        """At most so many samples from this one on, with no facts."""
        count = max(1, min(count, self.count - start))
        return Recording(count, lambda at, length: self.read(start + at, length))

    def pieces(self, start: int = 0, length: int = PIECE) -> Iterator[np.ndarray]:
        for at in range(start, self.count, length):
            yield self.samples(at, min(length, self.count - at))
        while self.endless and self.following and len(piece := self.following(1, length)):
            yield piece

    def stretches(self) -> Iterator["Recording"]:
        """A file whole; a pipe in stretches that overlap by half, to search one after another."""
        stretch, step = self, (self.count + 1) // 2
        yield stretch
        while self.following and len(new := self.following(step, step)):
            held = Recording.of(np.concatenate([stretch.samples(step, self.count - step), new]))
            first = stretch.first + step
            late = timedelta(seconds=(first - self.first) / self.rate) if self.rate else None
            time = self.time + late if self.time and late else None
            stretch = replace(self, count=held.count, samples=held.samples, first=first, time=time)
            yield stretch

    def onwards(self) -> "Recording":
        """With `pieces` that go on past this stretch as samples come, and can be taken once."""
        return replace(self, endless=True)


def finite(samples: np.ndarray) -> np.ndarray:
    """With zeros for NaN and infinity."""
    valid = np.isfinite(samples)
    return samples if valid.all() else np.where(valid, samples, 0)
