"""What GNU Radio's File Meta Sink writes. Its own reader would make the commands need GNU Radio."""

import struct
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from pucg.files.raw import Raw, Stretches, open_channels
from pucg.files.segments import Segment, one_part
from pucg.recording import Recording

# A header is a serialized PMT dictionary of this length, and then one of extras.
_FIXED, _MOST_EXTRAS = 149, 2**20
_LAYOUTS = {3: ">i", 4: ">d", 11: ">Q", 12: ">5xQxd", 13: ">q"}
_NUMBERS = {0: "i8", 1: "i16", 2: "i32", 5: "f32", 6: "f64"}
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# A radio counts from when it was switched on, unless it was set to a time past this one.
_EARLIEST = datetime(2000, 1, 1, tzinfo=timezone.utc)


def _field(header: bytes, key: str) -> Any:
    _, found, rest = header.partition(b"\x07\x02" + struct.pack(">H", len(key)) + key.encode())
    if not found or rest[0] < 2:
        return rest[0] == 0 if found else None
    values = struct.unpack_from(_LAYOUTS[rest[0]], rest, 1)
    return values if len(values) > 1 else values[0]


def is_header(start: bytes) -> bool:
    return start[1:10] == b"\x07\x02\x00\x04strt\x0b"


def header_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.hdr")


def _headers(path: Path, inline: bool, end: int) -> list[tuple[bytes, int, int]]:
    """Each, with the offset and the length of its samples."""
    found: list[tuple[bytes, int, int]] = []
    offset = 0
    with (path if inline else header_file(path)).open("rb") as file:
        while header := file.read(_FIXED):
            if not is_header(header):
                raise ValueError(f"its File Meta Sink header {len(found) + 1} is damaged")
            header += file.read(min(max(0, _field(header, "strt") - _FIXED), _MOST_EXTRAS))
            here, length = file.tell(), _field(header, "bytes")
            offset = here if inline else offset
            if length == 0 and not is_header(file.read(_FIXED)):  # the sink was never closed
                return [*found, (header, offset, end - offset)]
            if offset + length > end:
                raise ValueError("truncated: it is shorter than its File Meta Sink headers say")
            found.append((header, offset, length))
            offset += length
            file.seek(offset if inline else here)
    return found


def open_meta_sink(path: Path, wanted: str | None) -> Recording:
    with path.open("rb") as file:
        inline = is_header(file.read(_FIXED))
    try:
        headers, offsets, lengths = zip(*_headers(path, inline, path.stat().st_size), strict=True)
        raw = Raw.of(_NUMBERS[_field(headers[0], "type")], 1 + _field(headers[0], "cplx"))
        size, segments, start = _field(headers[0], "size"), [], 0
        for header, length in zip(headers, lengths, strict=True):
            whole, fraction = _field(header, "rx_time")
            time = _EPOCH + timedelta(seconds=whole, microseconds=1e6 * fraction)
            rate, frequency = _field(header, "rx_rate"), _field(header, "rx_freq")
            segments.append(Segment(start, rate, frequency, time, 0.5e-6))
            start += length // size
    except (ArithmeticError, LookupError, TypeError, struct.error) as error:
        raise ValueError("its File Meta Sink header is damaged, or of an unknown type") from error
    signal, _, part = (wanted or "").partition("@")
    data = Stretches(path, offsets, lengths)
    found = one_part(open_channels(data, raw, size // raw.size, signal or None), segments, part)
    return replace(
        found,
        time=found.time if found.time and found.time > _EARLIEST else None,
        files=() if inline else (header_file(path),),
    )
