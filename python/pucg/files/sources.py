"""Signal files of every supported format, read a piece at a time."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from pucg.files.tables import read_table

PIECE = 2**18


class Raw(NamedTuple):
    part: str
    parts: int
    zero: float = 0
    full_scale: float = 1


RAW = {
    "cf32": Raw("<f4", 2),
    "f32": Raw("<f4", 1),
    "ci16": Raw("<i2", 2, 0, 32768),
    "cu8": Raw("u1", 2, 127.5, 127.5),
}
FORMATS = (*RAW, "sigmf", "wav", "npy", "csv")
_OTHER_SUFFIXES = {
    "cfile": "cf32",
    "fc32": "cf32",
    "cs16": "ci16",
    "sc16": "ci16",
    "sigmf-meta": "sigmf",
    "sigmf-data": "sigmf",
}


@dataclass(frozen=True)
class Source:
    files: tuple[Path, ...]
    count: int
    rate: float | None
    _read: Callable[[int, int], np.ndarray]

    @property
    def dtype(self) -> np.dtype:
        return self._samples(0, 1).dtype

    def read(self, start: int, count: int) -> np.ndarray:
        """float32 or complex64 samples, with zeros where the range leaves the file."""
        first, last = max(start, 0), min(start + count, self.count)
        if last <= first:
            return np.zeros(count, self.dtype)
        return np.pad(self._samples(first, last - first), (first - start, start + count - last))

    def pieces(self, start: int = 0) -> Iterator[np.ndarray]:
        for at in range(start, self.count, PIECE):
            yield self._samples(at, min(PIECE, self.count - at))

    def _samples(self, start: int, count: int) -> np.ndarray:
        values = self._read(start, count)
        if values.ndim == 2:
            pairs = np.ascontiguousarray(values, np.float32)
            return (pairs.view(np.complex64) if pairs.shape[1] == 2 else pairs)[:, 0]
        return np.array(values, np.complex64 if values.dtype.kind == "c" else np.float32)


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower().lstrip(".")
    return suffix if suffix in FORMATS else _OTHER_SUFFIXES.get(suffix)


def open_source(path: Path, unknown_format: str | None = None) -> Source:
    """The format comes from the file's extension, or else from `unknown_format`."""
    path.stat()
    name = format_of(path) or unknown_format
    try:
        if not path.is_file():
            raise ValueError("not a regular file")
        if name is None:
            raise ValueError(
                f"unknown sample format; use --format with one of {', '.join(FORMATS)}"
            )
        readers = {"sigmf": _sigmf, "wav": _wav, "npy": _npy, "csv": _csv}
        source = _raw(path, name) if name in RAW else readers[name](path)
        if source.count == 0:
            raise ValueError("holds no samples")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return source


def _raw(path: Path, name: str) -> Source:
    raw = RAW[name]
    size = np.dtype(raw.part).itemsize * raw.parts
    count, left = divmod(path.stat().st_size, size)
    if left:
        raise ValueError(f"truncated, or not {name}: it ends {left} bytes into a sample of {size}")

    def read(start: int, count: int) -> np.ndarray:
        parts = np.fromfile(path, raw.part, count * raw.parts, offset=start * size)
        return ((parts - np.float32(raw.zero)) / np.float32(raw.full_scale)).reshape(-1, raw.parts)

    return Source((path,), count, None, read)


def _npy(path: Path) -> Source:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"truncated, or not a plain .npy array ({error})") from error
    pairs = array.shape[1:] in ((1,), (2,)) and array.dtype.kind != "c"
    if array.dtype.kind not in "iufc" or not (array.ndim == 1 or pairs):
        raise ValueError(f"needs a row of numbers or I,Q pairs, not {array.dtype} {array.shape}")

    def read(start: int, count: int) -> np.ndarray:
        # Mapped anew each time, so that the pages already read leave memory.
        return np.lib.format.open_memmap(path, "r")[start : start + count].copy()

    return Source((path,), len(array), None, read)


def _wav(path: Path) -> Source:
    import soundfile

    try:
        info = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise ValueError(f"not a readable WAV file ({error})") from error
    if re.search(r"^data : \d+ \(should be", info.extra_info, re.MULTILINE):
        raise ValueError("truncated: it is shorter than its header says")
    if info.channels > 2:
        raise ValueError(f"has {info.channels} channels; it needs 1, or 2 for I and Q")

    def read(start: int, count: int) -> np.ndarray:
        return soundfile.read(path, count, start, dtype="float32")[0]

    return Source((path,), info.frames, info.samplerate, read)


def _sigmf(path: Path) -> Source:
    import sigmf

    try:
        with warnings.catch_warnings():
            # The library only warns of data that end too soon.
            warnings.simplefilter("error", UserWarning)
            recording = sigmf.fromfile(str(path))
    except UserWarning as error:
        raise ValueError(f"truncated: {error}") from error
    except TypeError as error:
        raise ValueError(f"unknown sample format or bad metadata: {error}") from error
    except Exception as error:  # bad metadata surfaces as almost any type
        raise ValueError(f"not a valid SigMF recording: {error}") from error
    if not isinstance(recording, sigmf.SigMFFile):
        raise ValueError("is a collection; name one of its recordings")
    datatype = recording.get_global_field(sigmf.DATATYPE_KEY)
    if not re.fullmatch(r"[cr]((f32|f64|[iu]32|[iu]16)_[lb]e|[iu]8(_[lb]e)?)", str(datatype)):
        raise ValueError(f"unknown sample format {datatype!r}")
    if recording.num_channels != 1:
        raise ValueError(f"has {recording.num_channels} channels; it needs 1")
    pair = [path.with_suffix(suffix) for suffix in (".sigmf-meta", ".sigmf-data")]
    if recording.data_file is None and path.suffix != ".sigmf":
        raise ValueError(f"its data file {pair[1].name} is missing")
    files = (path, *pair, Path(recording.data_file or path))
    rate = recording.get_global_field(sigmf.SAMPLE_RATE_KEY)
    return Source(files, recording.sample_count, rate, recording.read_samples)


def _csv(path: Path) -> Source:
    # Parsed once, into a spool: a bad line then stops the run before it starts.
    spool, count, columns = TemporaryFile(), 0, 1  # noqa: SIM115
    for rows in read_table(path):
        spool.write(rows.astype(np.float32).tobytes())
        count, columns = count + len(rows), rows.shape[1]

    def read(start: int, count: int) -> np.ndarray:
        spool.seek(4 * columns * start)
        return (
            np.frombuffer(spool.read(4 * columns * count), np.float32).reshape(-1, columns).copy()
        )

    return Source((path,), count, None, read)
