"""Samples that lie in a file as plain numbers, in one stretch or in several."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pucg.files.columns import choose_unnamed
from pucg.recording import Recording

_GQRX_NAME = re.compile(r"gqrx_(\d{8}_\d{6})_(\d+)_(\d+)_fc")


class Raw(NamedTuple):
    part: str
    parts: int
    zero: float = 0
    full_scale: float = 1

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


def gqrx_facts(path: Path) -> tuple[float, float, datetime] | None:
    """The rate, frequency and time that Gqrx puts in a recording's name."""
    if not (match := _GQRX_NAME.fullmatch(path.stem)):
        return None
    time = datetime.strptime(match[1], "%Y%m%d_%H%M%S").replace(tzinfo=timezone.utc)
    return float(match[3]), float(match[2]), time


def open_raw(path: Path, name: str, wanted: str | None) -> Recording:
    choose_unnamed(1, True, wanted)
    raw, data = RAW[name], Stretches(path, [0], [path.stat().st_size])
    count, left = divmod(data.size, raw.size)
    if left:
        raise ValueError(
            f"truncated, or not {name}: it ends {left} bytes into a sample of {raw.size}"
        )
    return Recording(
        count,
        lambda start, count: raw.decode(data.read(start * raw.size, count * raw.size)),
        *(gqrx_facts(path) or ()),
    )
