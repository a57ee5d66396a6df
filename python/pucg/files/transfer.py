"""A file as packets, with more of them to repair losses. docs/packets.md states both versions.

A file is cut into groups. Any k of a group's packets give its k parts, by a Reed-Solomon code.
A share is what one packet holds: a part, or repair data.
"""

import os
import struct
from binascii import crc32
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import pairwise, zip_longest
from math import ceil
from random import Random
from typing import Any, BinaryIO, NamedTuple

from pucg.packets.format import MAX_BYTES

# After `PUC` and the version: the packet's number, the bytes a packet, the file's size and CRC.
HEADER_1 = struct.Struct(">3sBIHII")
# Or: the file's identity; the group's offset, size and CRC; the share's number; whether it is last.
HEADER_2 = struct.Struct(">3sBIIIIB?")
MARK = b"PUC"
LARGEST_FILE, MOST_PACKETS, MOST_SHARES, LARGEST_GROUP = 2**32 - 1, 2**24, 256, 2**20
# Bytes, and packets, whose groups are sent in turn, so that a fade costs each of them a little.
WINDOW_BYTES, WINDOW_PACKETS = 2**23, 2**13
# Packets that say no more than that a stream has ended.
ENDINGS = 4


@lru_cache(maxsize=8)
def _coder(kind: str, needed: int) -> Any:
    """zfec's Encoder or Decoder. Each takes milliseconds to make."""
    import zfec

    return getattr(zfec, kind)(needed, MOST_SHARES)


class Group(NamedTuple):
    offset: int
    size: int
    check: int
    part: int  # bytes in each share
    last: bool

    @property
    def needed(self) -> int:
        return -(-self.size // self.part) if self.size else 1

    def joined(self, shares: dict[int, bytes]) -> bytes | None:
        """The bytes, from as many shares as are needed; or None if they fail their CRC."""
        numbers = sorted(shares)
        parts = [shares[number] for number in numbers]
        if numbers[-1] >= self.needed > 1:
            parts = _coder("Decoder", self.needed).decode(parts, numbers)
        data = b"".join(parts)[: self.size]
        return data if crc32(data) == self.check else None


class Share(NamedTuple):
    file: tuple[int, ...]  # version 2's identity; or version 1's bytes a packet, size and CRC
    group: Group
    number: int
    data: bytes


def share_in(packet: bytes) -> Share | None:
    """None if the packet is not part of a file, or passes a limit."""
    if packet[:4] == MARK + b"\1" and len(packet) >= HEADER_1.size:
        _, _, number, part, size, check = HEADER_1.unpack_from(packet)
        data, offset = packet[HEADER_1.size :], number * part
        if part and len(data) == min(part, size - offset) and size <= part * MOST_PACKETS:
            group = Group(offset, len(data), crc32(data), len(data), offset + len(data) == size)
            return Share((part, size, check), group, 0, data)
    if packet[:4] == MARK + b"\2" and len(packet) >= HEADER_2.size:
        _, _, identity, offset, size, check, number, last = HEADER_2.unpack_from(packet)
        data = packet[HEADER_2.size :]
        if size <= min(LARGEST_GROUP, MOST_SHARES * len(data), LARGEST_FILE - offset):
            return Share((identity,), Group(offset, size, check, len(data), last), number, data)
    return None


def largest_part(version: int) -> int:
    return MAX_BYTES - (HEADER_1 if version == 1 else HEADER_2).size


def _size_and_check(file: BinaryIO) -> tuple[int, int]:
    if (size := file.seek(0, 2)) > LARGEST_FILE:
        raise ValueError(f"a file may have at most {LARGEST_FILE} bytes")
    check = file.seek(0)
    for data in iter(partial(file.read, 2**20), b""):
        check = crc32(data, check)
    file.seek(0)
    return size, check


def _even(total: int, most: int) -> Iterator[tuple[int, int]]:
    """The fewest ranges of at most this length, as alike as can be."""
    count = max(1, -(-total // most))
    return pairwise(total * number // count for number in range(count + 1))


def numbered_packets(file: BinaryIO, part: int) -> Iterator[bytes]:
    """Version 1, which has no repair."""
    size, check = _size_and_check(file)
    if size > part * MOST_PACKETS:
        raise ValueError(f"a file may have at most {MOST_PACKETS} packets")
    for number in range(max(1, -(-size // part))):
        yield HEADER_1.pack(MARK, 1, number, part, size, check) + file.read(part)


class Splitter:
    """Version 2. Packets hold up to `part` bytes, and `repair` is the ratio of repair packets."""

    def __init__(self, part: int, repair: float) -> None:
        self._part, self._repair = part, repair
        self._most = min(int(MOST_SHARES / (1 + repair)), LARGEST_GROUP // part)
        self.window = part * min(WINDOW_PACKETS, WINDOW_BYTES // part)
        self.repair_packets = 0

    def of_file(self, file: BinaryIO) -> Iterator[bytes]:
        """Its CRC is its identity, so that a second sending fills the gaps of the first."""
        size, check = _size_and_check(file)
        for start, stop in _even(-(-size // self._part), self.window // self._part):
            offset, end = start * self._part, min(size, stop * self._part)
            yield from self._window(check, offset, file.read(end - offset), end == size)

    def of_stream(self, pieces: Iterable[tuple[bytes, bool]]) -> Iterator[bytes]:
        """Each piece has at most `window` bytes, and says whether it is the last."""
        identity, offset = int.from_bytes(os.urandom(4), "big"), 0
        for data, last in pieces:
            if offset + len(data) > LARGEST_FILE:
                raise ValueError(f"a stream may have at most {LARGEST_FILE} bytes")
            for _ in range(1 if data else ENDINGS):
                yield from self._window(identity, offset, data, last)
            offset += len(data)

    def _window(self, identity: int, offset: int, data: bytes, last: bool) -> Iterator[bytes]:
        groups = []
        for start, stop in _even(-(-len(data) // self._part), self._most):
            own, at = data[start * self._part : stop * self._part], start * self._part
            ends = last and at + len(own) == len(data)
            groups.append(self._group(identity, offset + at, own, ends))
        # In a new order each turn, or losses that come at a steady pace would all hit one group.
        order = Random(offset)
        for turn in zip_longest(*groups):
            yield from filter(None, order.sample(turn, len(turn)))

    def _group(self, identity: int, offset: int, data: bytes, last: bool) -> Iterator[bytes]:
        needed, check = max(1, -(-len(data) // self._part)), crc32(data)
        part, count = -(-len(data) // needed), needed + ceil(needed * self._repair - 1e-9)
        parts = [data[part * k : part * (k + 1)].ljust(part, b"\0") for k in range(needed)]
        for number in range(count):
            if number < needed or needed == 1:
                share = parts[number % needed]
            else:
                (share,) = _coder("Encoder", needed).encode(parts, [number])
            self.repair_packets += number >= needed
            yield HEADER_2.pack(MARK, 2, identity, offset, len(data), check, number, last) + share
