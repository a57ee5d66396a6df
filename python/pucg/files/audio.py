"""WAV as sound cards and SDR programs write it, and the other formats of libsndfile."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from pucg.files.columns import choose_unnamed, combine
from pucg.files.raw import Stretches, spooled
from pucg.recording import PIECE, Recording

_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
# Sizes that a program writes when it cannot go back to put in the true one. SatDump's is "----".
_UNKNOWN_SIZES = (0, 0x2D2D2D2D, 0xFFFFFFFF), range(0x7FFFE000, 0x80000001)
# Bytes after the samples that may be anything, such as padding or a music player's tag.
_MOST_PADDING = 4096
_TRUNCATED = "truncated: it is shorter than its header says"


def _head(file: BinaryIO, at: int) -> tuple[bytes, int]:
    file.seek(at)
    return struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))


def _only_chunks(file: BinaryIO, at: int, end: int) -> bool:
    while at + 8 <= end:
        name, length = _head(file, at)
        if not re.fullmatch(rb"[\w ]{4}", name) or name == b"RIFF":
            return name.startswith(b"ID3")
        at += 8 + length + length % 2
    return at <= end + 1


def _data_length(file: BinaryIO, first: int, stated: int, end: int) -> int:
    """A size holds if whole chunks follow it. It has 32 bits, and some programs let it wrap."""
    if stated < end and _head(file, first + stated + stated % 2)[0] in (b"data", b"kiwi"):
        return stated
    for length in reversed(range(stated, end - first + 1, 2**32)):
        if _only_chunks(file, first + length + length % 2, end):
            return length
    if any(stated in sizes for sizes in _UNKNOWN_SIZES):
        return end - first
    if (more := end - first - stated) < 0:
        raise ValueError(_TRUNCATED)
    if more > _MOST_PADDING:
        raise ValueError(
            f"is {more} bytes longer than its header says; "
            "if they are samples, mend it with `sox --ignore-length`"
        )
    return stated


def _chunks(file: BinaryIO, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, offset and length of each. libsndfile refuses several chunks of data."""
    at, long_size = 12, None
    while at + 8 <= end:
        name, length = _head(file, at)
        if name == b"ds64":  # RF64's true sizes; its count of samples is often wrong
            long_size = int.from_bytes(file.read(16)[8:], "little")
        elif name == b"data":
            if long_size is not None and length == 0xFFFFFFFF:
                length = long_size if long_size < 2**62 else 0
            length = _data_length(file, at + 8, length, end)
        file.seek(at + 8)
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


def _decoded(path: Path, chosen: list[int]) -> Iterator[np.ndarray]:
    try:
        with soundfile.SoundFile(path) as file:
            file.seekable = lambda: False  # or it seeks after each read
            while len(rows := file.read(PIECE, "float32", always_2d=True)):
                yield combine(rows, chosen)
    except soundfile.SoundFileError as error:
        raise ValueError(f"truncated or damaged ({error})") from error


def _open_by_library(path: Path, wanted: str | None) -> Recording:
    info = _info(path)
    if "should be" in info.extra_info or "does not match" in info.extra_info:
        raise ValueError(_TRUNCATED)
    chosen = choose_unnamed(info.channels, False, wanted)
    # Lossy formats do not seek to the sample, and one that was piped does not know its length.
    if info.format in ("MP3", "OGG") or info.frames >= 2**62:
        return replace(spooled(_decoded(path, chosen)), rate=info.samplerate)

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
        is_wav = file.read(4) in (b"RIFF", b"RF64", b"BW64")
        for name, offset, length in _chunks(file, end) if is_wav else ():
            if name == b"fmt ":
                form = file.read(min(length + length % 2, 1024))
            elif name == b"auxi":
                tuning = _tuning(file.read(36))
            elif name == b"data":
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
