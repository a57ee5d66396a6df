"""Files whose parts each have their own time and frequency."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from pucg.recording import Recording


class Segment(NamedTuple):
    start: int
    rate: float | None
    frequency: float | None
    time: datetime | None
    doubt: float  # seconds by which that time may be off
    dropped: bool = False  # whether samples are known to be missing before it


def _carried(earlier: Segment, later: Segment) -> Segment:
    """With what it leaves unsaid taken from the one before."""
    if later.frequency is None:
        later = later._replace(frequency=earlier.frequency)
    if later.time is None and earlier.time and earlier.rate and not later.dropped:
        passed = timedelta(seconds=(later.start - earlier.start) / earlier.rate)
        later = later._replace(time=earlier.time + passed, doubt=earlier.doubt)
    return later


def _break(earlier: Segment, later: Segment) -> str | None:
    if earlier.frequency not in (None, later.frequency):
        return "a retune"
    if earlier.rate != later.rate:
        return "a change of rate"
    if later.dropped:
        return "a gap in time"
    if not earlier.time or not later.time:
        return None
    if not earlier.rate:
        return "a new time"
    late = (later.time - earlier.time).total_seconds() - (
        later.start - earlier.start
    ) / earlier.rate
    doubt = earlier.doubt + later.doubt + 0.5 / earlier.rate
    return "a gap in time" if abs(late) > doubt else None


def one_part(whole: Recording, segments: Sequence[Segment], wanted: str) -> Recording:
    """The unbroken part with this number, from 1; or "all" of them joined."""
    filled = [segments[0]]
    for segment in segments[1:]:
        filled.append(_carried(filled[-1], segment))
    ends = [*(segment.start for segment in filled[1:]), whole.count]
    filled = [each for each, end in zip(filled, ends, strict=True) if end > each.start] or filled[
        :1
    ]
    breaks = [(later, cause) for one, later in pairwise(filled) if (cause := _break(one, later))]
    parts = [filled[0], *(later for later, _ in breaks if wanted != "all")]
    if len(parts) > 1 and not wanted:
        raise ValueError(
            f"is in {len(parts)} parts, with {breaks[0][1]} at sample {parts[1].start}; "
            "add :@1 to the file's name for the first, and so on, or :@all to join them"
        )
    if wanted not in ("", "all", *map(str, range(1, len(parts) + 1))):
        raise ValueError(f"has no part {wanted!r}, only 1 to {len(parts)}")
    index = int(wanted) - 1 if wanted.isdigit() else 0
    part, bounds = parts[index], [0, *(each.start for each in parts[1:]), whole.count]
    first, time = bounds[index], part.time
    if time and part.rate:
        time -= timedelta(seconds=(part.start - first) / part.rate)
    return replace(
        whole,
        count=bounds[index + 1] - first,
        samples=lambda start, count: whole.samples(first + start, count),
        rate=part.rate,
        frequency=part.frequency,
        time=time,
    )
