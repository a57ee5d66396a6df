"""WAV as sound cards and SDR programs write it, and the other formats of libsndfile."""

import struct
from collections.abc import Iterator
from datetime import datetime, timezone
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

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
    """The name, offset and length of each. libsndfile refuses several chunks of data."""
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


def _info(file: Any) -> Any:
    try:
        return soundfile.info(file)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"truncated, or not a sound file ({error.error_string})") from error


def _plain_wav(form: bytes, data: Any) -> BytesIO:
    body = (
        b"WAVEfmt " + struct.pack("<I", len(form)) + form + b"data" + struct.pack("<I", len(data))
    )
    return BytesIO(b"".join([b"RIFF", struct.pack("<I", len(body) + len(data)), body, data]))


def _open_by_library(path: Path, wanted: str | None) -> Recording:
    info = _info(path)
    if "should be" in info.extra_info or "does not match" in info.extra_info:
        raise ValueError(_TRUNCATED)
    chosen = choose_unnamed(info.channels, False, wanted)

    def read(start: int, count: int) -> np.ndarray:
        try:
            rows = soundfile.read(path, count, start, dtype="float32", always_2d=True)[0]
        except soundfile.SoundFileError as error:
            raise ValueError(f"{path}: truncated or damaged ({error})") from error
        if len(rows) < count:
            raise ValueError(f"{path}: {_TRUNCATED}")
        return combine(rows, chosen)

    return Recording(info.frames, read, info.samplerate)


def open_audio(path: Path, wanted: str | None) -> Recording:
    end, form, offsets, lengths, tuning = path.stat().st_size, b"", [], [], _tuning(b"")
    with path.open("rb") as file:
        for name, offset, length in _chunks(file, end) if file.read(4) == b"RIFF" else ():
            if name == b"fmt ":
                form = file.read(min(length + length % 2, 1024))
            elif name == b"auxi":
                tuning = _tuning(file.read(36))
            elif name == b"data":
                if offset + length > end:
                    raise ValueError(_TRUNCATED)
                offsets.append(offset)
                lengths.append(length)
    if not offsets or (info := _info(_plain_wav(form, bytes(4096)))).subtype not in _BYTES:
        return _open_by_library(path, wanted)
    data, size = Stretches(path, offsets, lengths), info.channels * _BYTES[info.subtype]
    chosen = choose_unnamed(info.channels, False, wanted)

    def read(start: int, count: int) -> np.ndarray:
        piece = _plain_wav(form, data.read(start * size, count * size).data)
        return combine(soundfile.read(piece, dtype="float32", always_2d=True)[0], chosen)

    return Recording(data.size // size, read, info.samplerate, *tuning)
