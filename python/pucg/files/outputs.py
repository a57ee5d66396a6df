"""Results are written beside their final place and moved there only when all are complete."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import numpy as np

from pucg.files.pipes import STANDARD, is_pipe
from pucg.files.raw import RAW
from pucg.files.sources import format_of


class Outputs(ExitStack):
    """A context in which `stage` gives the path to write each result to."""

    def __init__(self, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        super().__init__()
        self._overwrite = overwrite
        self._inputs = [path for path in inputs if path.exists()]
        self._folders: dict[Path, Path] = {}
        self._staged: dict[Path, Path] = {}

    def stage(self, path: Path, suffixes: Iterable[str] = ()) -> Path:
        if suffixes and path.suffix.lower() not in suffixes:
            raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}")
        if is_pipe(path):
            raise ValueError(f"{path}: this result must go to a file, not a pipe")
        final = path.resolve()
        if final in self._staged:
            raise ValueError(f"{path} is named for two results")
        if final.exists():
            if any(final.samefile(source) for source in self._inputs):
                raise ValueError(f"{path} is an input; choose another name")
            if not final.is_file():
                raise ValueError(f"{path} is not a regular file")
            if not self._overwrite:
                raise ValueError(f"{path} exists; choose another name or give --force")
        if not final.parent.is_dir():
            raise ValueError(f"{path}: there is no folder {path.parent}")
        if final.parent not in self._folders:
            folder = self.enter_context(TemporaryDirectory(prefix=".pucg-", dir=final.parent))
            self._folders[final.parent] = Path(folder)
        self._staged[final] = self._folders[final.parent] / final.name
        return self._staged[final]

    def open(self, path: Path) -> BinaryIO:
        """A staged file; or a pipe, which takes what is written at once and cannot seek."""
        if path == STANDARD:
            if os.isatty(1):
                raise ValueError("- writes to a pipe, and the output is a terminal")
            return open(1, "wb", closefd=False)
        if is_pipe(path) and not any(path.samefile(source) for source in self._inputs):
            return path.open("wb")
        return self.stage(path).open("w+b")

    def commit(self) -> None:
        for final, staged in self._staged.items():
            os.replace(staged, final)


class Facts(NamedTuple):
    """What SigMF keeps beside the samples."""

    rate: float | None = None
    frequency: float | None = None
    time: datetime | None = None


def _write_npy_header(file: BinaryIO, dtype: np.dtype, count: int) -> None:
    """It is padded to the same length whatever the count."""
    file.seek(0)
    header = {"descr": dtype.str, "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(file, header)


@contextmanager
def signal_writer(
    outputs: Outputs,
    path: Path | None,
    dtype: np.dtype,
    facts: Facts | Callable[[], Facts],
    name: str | None = None,
    peak: float | None = None,
) -> Iterator[Callable[[np.ndarray], object]]:
    """Give a function that appends samples. Facts that are known later come as a function.

    `name` is a format in place of the extension's. Integers need the `peak` that is full scale.
    """
    if path is None:
        yield lambda samples: None
        return
    floats, parts = ("cf32", 2) if dtype.kind == "c" else ("f32", 1)
    integers = [each for each, raw in RAW.items() if raw.parts == parts and raw.full_scale > 1]
    allowed = [floats, *(integers if peak else ()), *(() if is_pipe(path) else ("npy", "sigmf"))]
    name = name or format_of(path) or (floats if is_pipe(path) else "")
    if name not in allowed or re.search(r"\.sigmf(\.\w+)?$", path.name.lower()):
        endings = ", ".join(f".{each}" for each in allowed).replace("sigmf", "sigmf-meta")
        raise ValueError(f"{path}: the name must end in one of {endings}")
    metadata = outputs.stage(path.with_suffix(".sigmf-meta")) if name == "sigmf" else None
    raw, gain = RAW.get(name, RAW[floats]), 1 / peak if peak and name in integers else 1

    def write(samples: np.ndarray) -> None:
        file.write(
            raw.encode(np.ascontiguousarray(samples * gain if gain != 1 else samples, dtype)).data
        )
        file.flush()

    with outputs.open(path.with_suffix(".sigmf-data") if metadata else path) as file:
        if name == "npy":
            _write_npy_header(file, dtype, 0)
            first = file.tell()
        yield write
        if name == "npy":
            _write_npy_header(file, dtype, (file.tell() - first) // dtype.itemsize)
    if metadata:
        from pucg.files.sigmf_files import write_metadata

        write_metadata(metadata, Path(file.name), dtype, *(facts() if callable(facts) else facts))


def write_taps(path: Path, taps: np.ndarray) -> None:
    """.npy, or CSV with one tap a line."""
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, taps)
    elif taps.dtype.kind == "c":
        np.savetxt(path, np.c_[taps.real, taps.imag], "%.9g", ",", header="I,Q", comments="")
    else:
        np.savetxt(path, taps, "%.9g")
