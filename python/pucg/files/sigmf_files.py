"""SigMF. The library checks and writes the metadata; it cannot skip each capture's header."""

import re
import warnings
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
import sigmf

from pucg.files.columns import choose_unnamed
from pucg.files.raw import Raw, Stretches
from pucg.recording import Recording

_DATATYPE = re.compile(r"([cr])(?:(f32|f64|[iu]32|[iu]16)_([lb])e|([iu]8)(?:_[lb]e)?)")


def _load(path: Path) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # some are about valid files
            recording = sigmf.fromfile(str(path))
    except TypeError as error:
        raise ValueError(f"unknown sample format or bad metadata: {error}") from error
    except Exception as error:  # bad metadata surfaces as almost any type
        raise ValueError(f"truncated, or not a valid SigMF recording: {error}") from error
    if not isinstance(recording, sigmf.SigMFFile):
        raise ValueError("is a collection; name one of its recordings")
    return recording


def _raw(datatype: Any) -> Raw:
    if not (match := _DATATYPE.fullmatch(str(datatype))):
        raise ValueError(f"unknown sample format {datatype!r}")
    number = match[2] or match[4]
    kind, bits = number[0], int(number[1:])
    part, half = f"{'>' if match[3] == 'b' else '<'}{kind}{bits // 8}", 2.0 ** (bits - 1)
    return Raw(part, 2 if match[1] == "c" else 1, half * (kind == "u"), 1 if kind == "f" else half)


def _stretches(recording: Any, path: Path, size: int) -> Stretches:
    captures, origin = (
        recording.get_captures() or [{}],
        recording.get_global_field("core:offset", 0),
    )
    starts = (
        np.array([max(0, each.get("core:sample_start", 0) - origin) for each in captures]) * size
    )
    headers = np.cumsum([each.get("core:header_bytes", 0) for each in captures])
    archived = path.suffix.lower() == ".sigmf"
    first, total = (
        (recording.data_offset, recording.data_size_bytes) if archived else (0, path.stat().st_size)
    )
    length = total - headers[-1] - recording.get_global_field("core:trailing_bytes", 0)
    ends = [
        each["core:sample_start"] + each.get("core:sample_count", 0) - origin
        for each in recording.get_annotations()
    ]
    if length % size or length < max(starts[-1], size * max(ends, default=0)):
        raise ValueError("truncated: its data end before its metadata say, or inside a sample")
    starts[0] = 0
    return Stretches(path, first + starts + headers, np.diff(starts, append=length).tolist())


def open_sigmf(path: Path, wanted: str | None) -> Recording:
    recording = _load(path)
    raw, channels = _raw(recording.get_global_field("core:datatype")), recording.num_channels
    channel, *others = choose_unnamed(channels, True, wanted)
    if others:
        raise ValueError("name one of its channels")
    pair = [path.with_suffix(suffix) for suffix in (".sigmf-meta", ".sigmf-data")]
    if recording.data_file is None and path.suffix.lower() != ".sigmf":
        raise ValueError(f"its data file {pair[1].name} is missing")
    holder, size = Path(recording.data_file or path), raw.size * channels
    data, rate = _stretches(recording, holder, size), recording.get_global_field("core:sample_rate")
    capture: dict = next(iter(recording.get_captures()), {})
    time = None
    if text := capture.get("core:datetime"):
        early = max(
            0, capture.get("core:sample_start", 0) - recording.get_global_field("core:offset", 0)
        )
        try:
            time = sigmf.utils.parse_iso8601_datetime(text).replace(tzinfo=timezone.utc)
            time -= timedelta(seconds=early / rate if rate else 0)
        except ValueError:  # a time that breaks the standard is no reason to refuse the samples
            pass

    def read(start: int, count: int) -> np.ndarray:
        return np.ascontiguousarray(
            raw.decode(data.read(start * size, count * size))[channel::channels]
        )

    return Recording(
        data.size // size, read, rate, capture.get("core:frequency"), time, (*pair, holder)
    )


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
