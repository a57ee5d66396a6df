"""The tags in which a radio gives its time, sample rate and frequency."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from typing import Any

import pmt

TIME, RATE, FREQUENCY = KEYS = "rx_time", "rx_rate", "rx_freq"
# Of each kind. A burst is reported long before so many have followed it.
KEPT = 1024
# A tag whose rate is further than this from the user's is from before a stock resampler.
SAME_RATE = 0.01


def _is_time(value: Any) -> bool:
    return pmt.is_tuple(value) and pmt.length(value) == 2


def time_of(whole: int, seconds: float) -> Any:
    """So many seconds after a whole one, as UHD writes a time."""
    more, fraction = divmod(seconds, 1)
    return pmt.make_tuple(pmt.from_uint64(max(0, whole + int(more))), pmt.from_double(fraction))


def _later(time: Any, seconds: float) -> Any:
    whole, fraction = pmt.to_python(time)
    return time_of(int(whole), fraction + seconds)


def _seconds_between(first: Any, second: Any) -> float:
    """The whole seconds go first: since 1970, a double cannot tell one sample from the next."""
    (a, b), (c, d) = pmt.to_python(first), pmt.to_python(second)
    return (c - a) + (d - b)


class RadioTags:
    """`rate` is the sample rate to assume until a tag gives one."""

    def __init__(self, rate: float | None = None) -> None:
        self._rate = rate
        self.lost = 0  # samples that the radio has dropped, by its own clock
        self._seen: dict[str, deque[tuple[int, Any]]] = {key: deque(maxlen=KEPT) for key in KEYS}

    def note(self, tags: Iterable[Any]) -> None:
        for tag in tags:
            key = str(tag.key)
            if key == TIME and _is_time(tag.value):
                self.lost += max(0, self.late(tag))
                self._seen[key].append((tag.offset, tag.value))
            elif key in (RATE, FREQUENCY) and (pmt.is_real(tag.value) or pmt.is_integer(tag.value)):
                value = pmt.to_double(tag.value)
                if key != RATE or not self._rate or abs(value / self._rate - 1) < SAME_RATE:
                    self._seen[key].append((tag.offset, value))

    def late(self, tag: Any) -> int:
        """By how many samples an `rx_time` tag is later than the one before it implies.

        It is 0 for other tags, and where the time or the rate was unknown.
        """
        if str(tag.key) != TIME or not _is_time(tag.value):
            return 0
        at, time = self._latest(TIME, tag.offset - 1)
        _, rate = self._latest(RATE, tag.offset - 1, self._rate)
        if time is None or not rate or at >= tag.offset:
            return 0
        return round(_seconds_between(time, tag.value) * rate) - (tag.offset - at)

    def renumber(self, read: int) -> None:
        """The flowgraph starts again: the sample after so many is now number 0."""
        for key, seen in self._seen.items():
            self._seen[key] = deque(((at - read, value) for at, value in seen), KEPT)

    def _latest(self, key: str, sample: int, default: Any = None) -> tuple[int, Any]:
        seen = self._seen[key]
        if not seen:
            return 0, default
        return seen[max(0, bisect_right(seen, sample, key=lambda each: each[0]) - 1)]

    def resampled(self, tag: Any, sps: float, later: float) -> Any:
        """A tag's value for the symbol that lies so many samples after it."""
        key, (_, rate) = str(tag.key), self._latest(RATE, tag.offset, self._rate)
        if key == RATE and rate:
            return pmt.from_double(rate / sps)
        if key == TIME and rate and _is_time(tag.value):
            return _later(tag.value, later / rate)
        return tag.value

    def metadata(self, sample: int, sps: float, mixed: float) -> dict[str, Any]:
        """For symbols that start at this sample, after mixing down by `mixed` Hz."""
        (at, time), (_, rate) = self._latest(TIME, sample), self._latest(RATE, sample, self._rate)
        (_, frequency), found = self._latest(FREQUENCY, sample), {}
        if rate:
            found[RATE] = rate / sps
        # Nobody knows how long a flowgraph stood still.
        if rate and time is not None and not at < 0 <= sample:
            found[TIME] = _later(time, (sample - at) / rate)
        if frequency is not None:
            found[FREQUENCY] = frequency + mixed
        return found
