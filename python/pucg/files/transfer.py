"""A file as numbered packets. docs/packets.md states this format, and a test pins it."""

import struct
from binascii import crc32
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from pucg.packets.format import MAX_BYTES
from pucg.signals import spans_of

# The mark, the version, the packet's number; then the bytes a packet, the file's size and its CRC.
HEADER = struct.Struct(">3sBIHII")
MARK, VERSION = b"PUC", 1
LARGEST_PART, LARGEST_FILE, MOST_PACKETS = MAX_BYTES - HEADER.size, 2**32 - 1, 2**24


def _size_and_check(file: BinaryIO) -> tuple[int, int]:
    file.seek(0)
    check = 0
    while data := file.read(2**20):
        check = crc32(data, check)
    return file.tell(), check


def _packet_count(size: int, part: int) -> int:
    return max(1, -(-size // part))


def split(file: BinaryIO, part: int) -> Iterator[bytes]:
    """The packets of a file, each with `part` of its bytes."""
    size = file.seek(0, 2)
    if size > LARGEST_FILE or _packet_count(size, part) > MOST_PACKETS:
        raise ValueError(f"a file may have at most {LARGEST_FILE} bytes and {MOST_PACKETS} packets")
    size, check = _size_and_check(file)
    file.seek(0)
    for number in range(_packet_count(size, part)):
        yield HEADER.pack(MARK, VERSION, number, part, size, check) + file.read(part)


class Assembler:
    """Puts together the first file that it meets. Until then, it joins packets as they come."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._identity = file, (0, 0, 0)
        self._arrived = np.zeros(0, bool)
        self.others = 0  # packets that are not part of that file

    @property
    def numbered(self) -> bool:
        return len(self._arrived) > 0

    def add(self, packet: bytes) -> None:
        if not self._add_part(packet):
            self.others += 1
            if not self.numbered:
                self._file.write(packet)

    def missing(self) -> list[tuple[int, int]]:
        """The first and last number of each run of packets that did not come."""
        return [(first, stop - 1) for first, stop in spans_of(~self._arrived).tolist()]

    def is_whole(self) -> bool:
        return _size_and_check(self._file) == self._identity[1:]

    def _add_part(self, packet: bytes) -> bool:
        if len(packet) < HEADER.size:
            return False
        mark, version, number, part, size, check = HEADER.unpack_from(packet)
        data = packet[HEADER.size :]
        if (
            (mark, version) != (MARK, VERSION)
            or not part
            or len(data) != min(part, size - number * part)
        ):
            return False
        if not number < _packet_count(size, part) <= MOST_PACKETS:
            return False
        if not self.numbered:
            self._identity, self._arrived = (
                (part, size, check),
                np.zeros(_packet_count(size, part), bool),
            )
            self._file.truncate(0)
            self._file.truncate(size)
        if (part, size, check) != self._identity:
            return False
        self._file.seek(number * part)
        self._file.write(data)
        self._arrived[number] = True
        return True
