"""WAV as sound cards and SDR programs write it, and the other formats of libsndfile."""

import struct
from collections.abc import Iterator
from datetime import datetime, timezone
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from pucg.files.columns import choose_unnamed, combine
from pucg.files.raw import Stretches
from pucg.recording import Recording

_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
# Sizes that a program writes when it cannot go back to put in the true one.
_UNKNOWN_SIZES = (0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_TRUNCATED = "truncated: it is shorter than its header says"


def _chunks(file: BinaryIO, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, offset and length of each. libsndfile reads only the first that has data."""
    at = 12
    while at + 8 <= end:
        file.seek(at)
        name, length = struct.unpack("<4sI", file.read(8))
        if name == b"data" and length in _UNKNOWN_SIZES and not 0 < length <= end - at - 8:
            length = end - at - 8
        yield name, at + 8, length
        at += 8 + length + length % 2


def _tuning(auxi: bytes) -> tuple[float | None, datetime | None]:
    """From the chunk that SpectraVue brought in, and SDR#, HDSDR and SDRuno write."""
    try:
        year, month, _, day, hour, minute, second, milli, hertz = struct.unpack_from(
            "<8H16xI", auxi
        )
        time = datetime(year, month, day, hour, minute, second, 1000 * milli, timezone.utc)
    except (struct.error, ValueError):  # SDR Console keeps text under the same name
        return None, None
    return hertz or None, time


def open_audio(path: Path, wanted: str | None) -> Recording:
    try:
        info = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise ValueError(f"truncated, or not a sound file ({error})") from error
    chosen, end = choose_unnamed(info.channels, False, wanted), path.stat().st_size

    def read_by_library(start: int, count: int) -> np.ndarray:
        rows = soundfile.read(path, count, start, dtype="float32", always_2d=True)[0]
        if len(rows) < count:
            raise ValueError(f"{path}: {_TRUNCATED}")
        return combine(rows, chosen)

    with path.open("rb") as file:
        if file.read(4) != b"RIFF" or info.subtype not in _BYTES:
            if "should be" in info.extra_info or "does not match" in info.extra_info:
                raise ValueError(_TRUNCATED)
            return Recording(info.frames, read_by_library, info.samplerate)
        offsets, lengths, tuning = [], [], _tuning(b"")
        for name, offset, length in _chunks(file, end):
            if name == b"auxi":
                tuning = _tuning(file.read(36))
            elif name == b"data":
                if offset + length > end:
                    raise ValueError(_TRUNCATED)
                offsets.append(offset)
                lengths.append(length)
    data, size = Stretches(path, offsets, lengths), info.channels * _BYTES[info.subtype]
    form = {"samplerate": info.samplerate, "channels": info.channels, "subtype": info.subtype}

    def read(start: int, count: int) -> np.ndarray:
        joined = BytesIO(data.read(start * size, count * size).data)
        rows = soundfile.read(
            joined, dtype="float32", always_2d=True, format="RAW", endian="LITTLE", **form
        )[0]
        return combine(rows, chosen)

    return Recording(data.size // size, read, info.samplerate, *tuning)
