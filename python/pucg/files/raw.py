"""Samples that lie in a file as plain numbers, in one stretch or in several."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple
from weakref import finalize

import numpy as np

from pucg.files.columns import choose_unnamed, combine
from pucg.recording import Recording

MOST_CHANNELS = 2**16


class Raw(NamedTuple):
    part: str
    parts: int
    zero: float = 0
    full_scale: float = 1

    @classmethod
    def of(cls, number: str, parts: int, order: str = "<") -> "Raw":
        """For numbers such as "i16" or "f32". Integers are scaled to ±1."""
        kind, bits = number[0], int(number[1:])
        half = 2.0 ** (bits - 1)
        return cls(
            f"{order}{kind}{bits // 8}", parts, half * (kind == "u"), 1 if kind == "f" else half
        )

    @property
    def size(self) -> int:
        return np.dtype(self.part).itemsize * self.parts

    def decode(self, data: np.ndarray) -> np.ndarray:
        values = data.view(self.part).astype(np.float32, copy=False)
        if self.zero:
            values -= np.float32(self.zero)
        if self.full_scale != 1:
            values *= np.float32(1 / self.full_scale)
        return values.view(np.complex64) if self.parts == 2 else values

    def encode(self, samples: np.ndarray) -> np.ndarray:
        values = samples.view(np.float32)
        if np.dtype(self.part).kind != "f":
            limits = np.iinfo(self.part)
            values = np.rint(values * np.float32(self.full_scale) + np.float32(self.zero))
            values = values.clip(limits.min, limits.max)
        return values.astype(self.part, copy=False)


RAW = {
    "cf32": Raw("<f4", 2),
    "cf64": Raw("<f8", 2),
    "f32": Raw("<f4", 1),
    "s16": Raw("<i2", 1, 0, 32768),
    "ci16": Raw("<i2", 2, 0, 32768),
    "cs8": Raw("i1", 2, 0, 128),
    "cu8": Raw("u1", 2, 127.5, 127.5),
}


class Stretches:
    """Byte ranges of a file, in order, read as if they were joined."""

    def __init__(self, path: Path, offsets: Sequence[int], lengths: Sequence[int]) -> None:
        self._path, self._offsets = path, np.array(offsets, np.int64)
        self._starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        self.size = int(self._starts[-1])

    def read(self, start: int, count: int) -> np.ndarray:
        data, done = np.empty(count, np.uint8), 0
        index = int(np.searchsorted(self._starts, start, "right")) - 1
        with self._path.open("rb") as file:
            while done < count:
                file.seek(self._offsets[index] + start + done - self._starts[index])
                stop = min(count, int(self._starts[index + 1]) - start)
                if file.readinto(data[done:stop].data) != stop - done:
                    raise ValueError(f"{self._path}: it became shorter while it was read")
                done, index = stop, index + 1
        return data


def open_channels(data: Stretches, raw: Raw, channels: int, wanted: str | None) -> Recording:
    """One of several interleaved channels, or two real ones as I and Q."""
    if not 1 <= channels <= MOST_CHANNELS:
        raise ValueError(f"has {channels} channels, and may have 1 to {MOST_CHANNELS}")
    chosen, size = choose_unnamed(channels, True, wanted), raw.size * channels

    def read(start: int, count: int) -> np.ndarray:
        samples = raw.decode(data.read(start * size, count * size))
        return (
            samples
            if channels == len(chosen) == 1
            else combine(samples.reshape(-1, channels), chosen)
        )

    read(0, 0)  # refuses two complex channels
    return Recording(data.size // size, read)


def open_raw(path: Path, name: str, wanted: str | None) -> Recording:
    raw, data = RAW[name], Stretches(path, [0], [path.stat().st_size])
    if left := data.size % raw.size:
        raise ValueError(
            f"truncated, or not {name}: it ends {left} bytes into a sample of {raw.size}"
        )
    return open_channels(data, raw, 1, wanted)


def spooled(pieces: Iterable[np.ndarray]) -> Recording:
    """For what can only be decoded from its start. A fault in it stops a run before it begins."""
    spool, is_complex = TemporaryFile(), False  # noqa: SIM115

    def read(start: int, count: int) -> np.ndarray:
        spool.seek(8 * start)
        samples = np.frombuffer(spool.read(8 * count), np.complex64)
        return (samples if is_complex else samples.real).copy()

    finalize(read, spool.close)
    for samples in pieces:
        spool.write(samples.astype(np.complex64).data)
        is_complex |= samples.dtype.kind == "c"
    return Recording(spool.tell() // 8, read)
