"""Samples from standard input or a FIFO, as they come."""

import os
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

import numpy as np

from pucg.files.raw import Raw

STANDARD = Path("-")
# Bytes in one read, and reads that may wait: 16 s of an RTL-SDR at 2 MS/s. A radio's program drops
# samples if its pipe stays full, as it would during a search.
_READ, _WAITING = 2**16, 1024


def is_pipe(path: Path) -> bool:
    return path == STANDARD or path.is_fifo() or path.is_char_device()


def is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return path == STANDARD or (path.is_fifo() and os.path.samestat(path.stat(), os.fstat(1)))
    return False


class Pipe:
    """A thread reads ahead. A sample that the writer left unfinished is dropped."""

    def __init__(self, path: Path, raw: Raw) -> None:
        self._path, self._raw, self._ending = path, raw, False
        self._arrived: Queue[bytes | OSError] = Queue(_WAITING)
        self._held, self._finished = bytearray(), False
        Thread(target=self._read_ahead, daemon=True).start()

    @property
    def ended(self) -> bool:
        return self._finished and len(self._held) < self._raw.size

    def end(self) -> None:
        """Take no more than has come."""
        self._ending = True

    def read(self, fewest: int, most: int) -> np.ndarray:
        """What has come, up to `most` samples. There are under `fewest` only at the end."""
        size = self._raw.size
        while len(self._held) < most * size and not self._finished:
            wait = len(self._held) < fewest * size and not self._ending
            try:
                data = self._arrived.get(wait, timeout=0.05)
            except Empty:
                if wait:
                    continue
                break
            if isinstance(data, OSError):
                raise data
            self._held += data
            self._finished = not data
        used = min(most, len(self._held) // size) * size
        taken, self._held = self._held, self._held[used:]
        return self._raw.decode(np.frombuffer(taken, np.uint8, used))

    def _read_ahead(self) -> None:
        standard = self._path == STANDARD
        try:
            with open(0 if standard else self._path, "rb", 0, closefd=not standard) as file:
                while not self._ending and (data := file.read(_READ)):
                    self._arrived.put(data)
            self._arrived.put(b"")
        except OSError as error:
            self._arrived.put(error)
