"""SigMF. The library's own reader joins captures, cannot skip their headers, hashes every file and
holds an archive in memory, so it is used only in parts.
"""

import gzip
import json
import lzma
import re
import shutil
import tarfile
import warnings
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from weakref import finalize
from zipfile import ZipFile

import numpy as np
import sigmf
from sigmf.hashing import calculate_sha512
from sigmf.sigmffile import get_dataset_filename_from_metadata, get_sigmf_filenames

from pucg.files.raw import Raw, Stretches, open_channels
from pucg.files.segments import Segment, one_part
from pucg.recording import Recording

_DATATYPE = re.compile(r"([cr])(?:(f32|f64|[iu]32|[iu]16)_([lb])e|([iu]8)(?:_[lb]e)?)")
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open}


def _only_metadata(names: list[str]) -> str:
    """macOS adds a hidden ._ copy of each file to an archive."""
    found = [name for name in names if re.search(r"(^|/)(?!\._)[^/]*\.sigmf-meta$", name)]
    if len(found) != 1:
        raise ValueError(f"holds {len(found)} recordings; unpack it and name one")
    return found[0]


def _unpacked(path: Path, folder: Path) -> Path:
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            metadata = _only_metadata(archive.namelist())
            archive.extractall(folder)
            return Path(archive.extract(metadata, folder))
    with _UNPACKERS[path.suffix.lower()](path) as packed, (folder / "x.sigmf").open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    return folder / "x.sigmf"


def _locate(path: Path) -> tuple[dict, Path, int, int]:
    """The metadata; and the file that holds the data, with their offset and length in it."""
    if path.suffix.lower() == ".sigmf":
        with tarfile.open(path, "r:") as archive:
            name = _only_metadata(archive.getnames())
            metadata = json.load(archive.extractfile(name))  # type: ignore[arg-type]
            usual = f"{name[:-4]}data"
            other = name[: name.rfind("/") + 1] + metadata["global"].get("core:dataset", "")
            data = archive.getmember(usual if usual in archive.getnames() else other)
        return metadata, path, data.offset_data, data.size
    names = get_sigmf_filenames(path)
    metadata = json.loads(names["meta_fn"].read_bytes())
    if not (holder := get_dataset_filename_from_metadata(names["meta_fn"], metadata)):
        raise ValueError(f"its data file {names['data_fn'].name} is missing")
    return metadata, Path(holder), 0, Path(holder).stat().st_size


def _raw(datatype: Any) -> Raw:
    if not (match := _DATATYPE.fullmatch(str(datatype))):
        raise ValueError(f"unknown sample format {datatype!r}")
    return Raw.of(match[2] or match[4], 1 + (match[1] == "c"), ">" if match[3] == "b" else "<")


def _segments(fields: dict, captures: list[dict]) -> list[Segment]:
    segments: list[Segment] = []
    skipped: int | None = None
    for capture in captures:
        start = max(0, capture.get("core:sample_start", 0) - fields.get("core:offset", 0))
        text, time = capture.get("core:datetime", ""), None
        # A time that breaks the standard is no reason to refuse the samples.
        with suppress(ValueError):
            time = sigmf.utils.parse_iso8601_datetime(text).replace(tzinfo=timezone.utc)
        doubt = 0.5 * 10.0 ** -min(6, len(text.partition(".")[2].rstrip("Z")))
        before = skipped
        if "core:global_index" in capture:
            skipped = capture["core:global_index"] - start
        facts = fields.get("core:sample_rate"), capture.get("core:frequency"), time
        segments.append(Segment(start, *facts, doubt, before not in (None, skipped)))
    return segments


def _open(path: Path, wanted: str | None) -> Recording:
    metadata, holder, first, total = _locate(path)
    fields, captures = metadata["global"], metadata.get("captures") or [{}]
    raw, channels = _raw(fields.get("core:datatype")), fields.get("core:num_channels", 1)
    segments, size = _segments(fields, captures), raw.size * channels
    starts = np.array([segment.start for segment in segments], np.int64) * size
    headers = np.cumsum([each.get("core:header_bytes", 0) for each in captures], dtype=np.int64)
    length = total - int(headers[-1]) - fields.get("core:trailing_bytes", 0)
    ends = [
        each["core:sample_start"] + each.get("core:sample_count", 0) - fields.get("core:offset", 0)
        for each in metadata.get("annotations", ())
    ]
    if length % size or length < max(starts[-1], size * max(ends, default=0)):
        raise ValueError("truncated: its data end before its metadata say, or inside a sample")
    if (np.diff(starts) < 0).any():
        raise ValueError("its captures are not in order")
    stated = fields.get("core:sha512")
    if stated and stated.lower() != calculate_sha512(filename=holder, offset=first, size=total):
        raise ValueError("its data do not match the hash in its metadata")
    starts[0] = 0
    data = Stretches(holder, first + starts + headers, np.diff(starts, append=length).tolist())
    signal, _, part = (wanted or "").partition("@")
    found = one_part(open_channels(data, raw, channels, signal or None), segments, part)
    return replace(found, files=(path.with_suffix(".sigmf-meta"), holder))


def open_sigmf(path: Path, wanted: str | None) -> Recording:
    folder = Path(mkdtemp(prefix="pucg-")) if path.suffix.lower() in (".zip", *_UNPACKERS) else None
    found = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # some are about valid files
            return (found := _open(_unpacked(path, folder) if folder else path, wanted))
    except Exception as error:  # bad metadata surfaces as almost any type
        if type(error) is ValueError or (isinstance(error, OSError) and error.errno):
            raise
        raise ValueError(f"truncated, or not a valid SigMF recording: {error}") from error
    finally:
        if folder and found:
            finalize(found.samples, shutil.rmtree, folder, True)
        elif folder:
            shutil.rmtree(folder)


def write_metadata(
    path: Path,
    data: Path,
    dtype: np.dtype,
    rate: float | None,
    frequency: float | None,
    time: datetime | None,
) -> None:
    fields: dict = {
        "core:datatype": "cf32_le" if dtype.kind == "c" else "rf32_le",
        "core:sample_rate": rate,
    }
    text = time and time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    capture: dict = {"core:frequency": frequency, "core:datetime": text}
    fields, capture = (
        {key: value for key, value in each.items() if value is not None}
        for each in (fields, capture)
    )
    recording = sigmf.SigMFFile(data_file=data, global_info=fields)
    recording.add_capture(0, capture)
    recording.tofile(path)
