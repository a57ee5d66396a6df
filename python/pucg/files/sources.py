"""Opens a signal file of any supported format."""

import os
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from pucg.files.meta_sink import header_file, is_header
from pucg.files.names import GQRX, SATDUMP, with_named_facts
from pucg.files.pipes import STANDARD, Pipe, is_pipe
from pucg.files.raw import RAW, open_raw
from pucg.recording import Recording

# Imported on use, since their libraries are slow to load.
_READERS = {
    "sigmf": ("sigmf_files", "open_sigmf"),
    "wav": ("audio", "open_audio"),
    "npy": ("arrays", "open_npy"),
    "mat": ("arrays", "open_mat"),
    "csv": ("tables", "open_table"),
    "meta": ("meta_sink", "open_meta_sink"),
}
FORMATS = (*RAW, *_READERS)
_OTHER_SUFFIXES = {
    "cf32": ("cfile", "fc32", "complex", "c64"),
    "cf64": ("fc64", "c128"),
    "ci16": ("cs16", "sc16", "complex32s"),
    "cs8": ("ci8", "sc8", "complex16s"),
    "cu8": ("complex16u",),
    "sigmf": ("sigmf-meta", "sigmf-data", "sigmf.gz", "sigmf.xz", "sigmf.zip"),
    "wav": ("flac", "ogg", "w64", "rf64", "mp3", "opus", "aiff", "aif", "caf"),
    "csv": ("tsv", "txt"),
}
# SatDump 1.1 names complex samples for their parts.
_SATDUMP_SUFFIXES = {".f32": "cf32", ".s16": "ci16", ".s8": "cs8", ".u8": "cu8"}
_SIGNATURES = {
    "wav": re.compile(rb"(RIFF|RF64|BW64)....WAVE|fLaC.\0\0\x22|OggS\0\x02", re.DOTALL),
    "npy": re.compile(rb"\x93NUMPY"),
    "mat": re.compile(rb"MATLAB \d"),
}


def format_of(path: Path) -> str | None:
    """By its extension."""
    for name in FORMATS:
        if path.name.lower().endswith(
            tuple(f".{end}" for end in (name, *_OTHER_SUFFIXES.get(name, ())))
        ):
            return name
    return None


def _format_inside(path: Path) -> str | None:
    """Whatever a file is called, a header is not samples."""
    for each in path, header_file(path):
        if each.is_file():
            with each.open("rb") as file:
                start = file.read(16)
            if is_header(start):
                return "meta"
            for name, signature in _SIGNATURES.items() if each == path else ():
                if signature.match(start):
                    return name
    return None


def _file_and_signal(path: Path) -> tuple[Path, str | None]:
    parts = str(path).split(":")
    for count in range(len(parts), 0, -1):
        if (file := Path(":".join(parts[:count]))).exists():
            return file, ":".join(parts[count:]) or None
    return path, None


def format_for(path: Path) -> str | None:
    """What the name of an input says, with any `:name` of a signal left out."""
    path = _file_and_signal(path)[0]
    if SATDUMP.search(path.stem) and path.suffix in _SATDUMP_SUFFIXES:
        return _SATDUMP_SUFFIXES[path.suffix]
    return format_of(path) or ("cf32" if GQRX.search(path.stem) else None)


def open_pipe(path: Path, name: str | None) -> Pipe:
    if path == STANDARD and os.isatty(0):
        raise ValueError("- reads samples from a pipe, and the input is a terminal")
    name = name or format_of(path)
    if name not in RAW:
        raise ValueError(f"{path}: a pipe needs --format with one of {', '.join(RAW)}")
    return Pipe(path, RAW[name])


def open_source(path: Path, name: str | None = None) -> Recording:
    """float32 or complex64 samples. `file:name` picks one of the signals in a file.

    The format is that of the file's header, or else this one, or else that of its extension.
    """
    path, wanted = _file_and_signal(path)
    if is_pipe(path):
        raise ValueError(f"{path}: this input must be a file, not a pipe")
    size = path.stat().st_size
    try:
        name = _format_inside(path) or name or format_for(path)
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
    return replace(with_named_facts(recording, path), files=(path, *recording.files))
