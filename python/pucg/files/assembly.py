"""Files put together from their packets, which may come in any order, twice, or not at all."""

from binascii import crc32
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from pucg.files.transfer import Group, Share

# Bytes of a file's packets that may wait for the rest of their groups, and the overhead of each.
MOST_WAITING, UPKEEP = 2**24, 256
NAMED_RUNS = 20


class Assembly:
    """One file. What has come lies in a temporary file in `folder`, until it is taken."""

    def __init__(self, first: Share | None, folder: Path | None) -> None:
        self._spool = TemporaryFile(dir=folder)  # noqa: SIM115
        self._numbering = first.file if first and len(first.file) == 3 else None
        self.size: int | None = self._numbering[1] if self._numbering else None
        self._edges: list[int] = []  # where each run of bytes that have come starts, and stops
        self._waiting: dict[Group, dict[int, bytes]] = {}
        self._held = self._check = self.taken = 0

    def close(self) -> None:
        self._spool.close()

    @property
    def whole(self) -> bool:
        return self.size is not None and self._ready >= self.size

    @property
    def extent(self) -> int:
        """The size, as far as it is known."""
        if self.size is not None:
            return self.size
        return max([0, *self._edges[-1:], *(each.offset + each.size for each in self._waiting)])

    @property
    def damaged(self) -> bool:
        """Whether all was taken, and failed version 1's CRC of the whole."""
        return bool(
            self._numbering and self.taken == self.size and self._check != self._numbering[2]
        )

    @property
    def _ready(self) -> int:
        return self._edges[1] if self._edges[:1] == [0] else 0

    def add(self, share: Share) -> None:
        group = share.group
        if group.last and self.size is None:
            self.size = group.offset + group.size
        run = bisect_right(self._edges, group.offset)
        if not group.size or (run % 2 and group.offset + group.size <= self._edges[run]):
            return
        shares = self._waiting.setdefault(group, {})
        self._held += (group.part + UPKEEP) * (share.number not in shares)
        shares[share.number] = share.data
        if len(shares) == group.needed and (data := group.joined(self._release(group))):
            self.write(group.offset, data)
        while self._held > MOST_WAITING:
            self._salvage(next(iter(self._waiting)))

    def write(self, offset: int, data: bytes) -> None:
        self._spool.seek(offset)
        self._spool.write(data)
        stop = offset + len(data)
        low, high = bisect_left(self._edges, offset), bisect_right(self._edges, stop)
        self._edges[low:high] = [offset] * (1 - low % 2) + [stop] * (1 - high % 2)

    def _release(self, group: Group) -> dict[int, bytes]:
        self._held -= len(shares := self._waiting.pop(group)) * (group.part + UPKEEP)
        return shares

    def _salvage(self, group: Group) -> None:
        """Keep those of its shares that are plain parts of the file."""
        for number, data in self._release(group).items():
            if number < group.needed:
                at = number * group.part
                self.write(group.offset + at, data[: group.size - at])

    def give_up(self) -> str:
        """Keep what can be kept, and say what is missing."""
        short = sum(group.needed - len(shares) for group, shares in self._waiting.items())
        extent = self.extent
        for group in list(self._waiting):
            self._salvage(group)
        edges = [0, *self._edges, extent]
        gaps = [(at, stop) for at, stop in zip(edges[::2], edges[1::2], strict=True) if at < stop]
        unit = self._numbering[0] if self._numbering else 1
        runs = [(at // unit, (stop - 1) // unit) for at, stop in gaps]
        named = [f"{at}" if at == last else f"{at}-{last}" for at, last in runs[:NAMED_RUNS]]
        count = sum(last + 1 - at for at, last in runs)
        faults = ["its end did not come"] * (self.size is None)
        if runs:
            what = "the packets" if self._numbering else f"its {extent} bytes"
            listed = ", ".join(named + ["..."] * (len(runs) > NAMED_RUNS))
            faults.insert(0, f"{count} missing of {what}, numbered from 0: {listed}")
        if short:
            faults.append(f"at least {short} more packets were needed: send it with more --repair")
        self._edges = [0, extent] if gaps else self._edges
        return "; ".join(faults)

    def take(self) -> Iterator[bytes]:
        """The bytes from where the last call stopped to the first gap. After `give_up`, zeros."""
        stop = min(self._ready, self.extent)
        if stop <= self.taken:
            return
        self._spool.seek(self.taken)
        while count := min(2**20, stop - self.taken):
            data = self._spool.read(count).ljust(count, b"\0")
            self.taken, self._check = self.taken + count, crc32(data, self._check)
            yield data
        if self._edges[-1] == stop:  # so that a long stream fills no disk
            self._spool.truncate(0)
