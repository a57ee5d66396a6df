"""Opens a signal file of any supported format."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from pucg.files.pipes import STANDARD, Pipe, is_pipe
from pucg.files.raw import RAW, gqrx_facts, open_raw
from pucg.recording import Recording

# Imported on use, since their libraries are slow to load.
_READERS = {
    "sigmf": ("sigmf_files", "open_sigmf"),
    "wav": ("audio", "open_audio"),
    "npy": ("arrays", "open_npy"),
    "mat": ("arrays", "open_mat"),
    "csv": ("tables", "open_table"),
}
FORMATS = (*RAW, *_READERS)
_OTHER_SUFFIXES = {
    "cf32": ("cfile", "fc32", "complex"),
    "cf64": ("fc64",),
    "ci16": ("cs16", "sc16", "complex32s"),
    "cs8": ("ci8", "sc8", "complex16s"),
    "cu8": ("complex16u",),
    "sigmf": ("sigmf-meta", "sigmf-data"),
    "wav": ("flac", "ogg", "w64", "rf64"),
    "csv": ("tsv", "txt"),
}


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower().lstrip(".")
    return next(
        (name for name in FORMATS if suffix in (name, *_OTHER_SUFFIXES.get(name, ()))), None
    )


def _file_and_signal(path: Path) -> tuple[Path, str | None]:
    parts = str(path).split(":")
    for count in range(len(parts), 0, -1):
        if (file := Path(":".join(parts[:count]))).exists():
            return file, ":".join(parts[count:]) or None
    return path, None


def format_for(path: Path) -> str | None:
    """What the name of an input says, with any `:name` of a signal left out."""
    path = _file_and_signal(path)[0]
    return format_of(path) or ("cf32" if gqrx_facts(path) else None)


def open_pipe(path: Path, name: str | None) -> Pipe:
    if path == STANDARD and os.isatty(0):
        raise ValueError("- reads samples from a pipe, and the input is a terminal")
    name = name or format_of(path)
    if name not in RAW:
        raise ValueError(f"{path}: a pipe needs --format with one of {', '.join(RAW)}")
    return Pipe(path, RAW[name])


def open_source(path: Path, unknown_format: str | None = None) -> Recording:
    """float32 or complex64 samples. `file:name` picks one of the signals in a file.

    The format comes from the file's extension, or else from `unknown_format`.
    """
    path, wanted = _file_and_signal(path)
    if is_pipe(path):
        raise ValueError(f"{path}: this input must be a file, not a pipe")
    size = path.stat().st_size
    try:
        name = format_for(path) or unknown_format
        if not path.is_file():
            raise ValueError("not a regular file")
        if name is None:
            raise ValueError(
                f"unknown sample format; use --format with one of {', '.join(FORMATS)}"
            )
        if size == 0:
            raise ValueError("is empty, so it holds no samples")
        if name in RAW:
            recording = open_raw(path, name, wanted)
        else:
            module, reader = _READERS[name]
            recording = getattr(import_module(f"pucg.files.{module}"), reader)(path, wanted)
        if recording.count == 0:
            raise ValueError("holds no samples")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return replace(recording, files=(path, *recording.files))
