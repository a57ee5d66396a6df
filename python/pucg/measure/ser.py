"""Counts symbol errors between two streams whose delay is not known."""

from dataclasses import dataclass
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from pucg.recording import finite
from pucg.settings.checks import same_length, signal, whole_number
from pucg.settings.constellations import Geometry, as_points, power

WINDOW, SHORTEST_WINDOW = 512, 64


def confidence_interval(errors: int, count: int) -> tuple[float, float]:
    """The Clopper-Pearson 95% interval of a rate, for independent errors."""
    low = special.betaincinv(errors, count - errors + 1, 0.025) if errors else 0.0
    high = special.betaincinv(errors + 1, count - errors, 0.975) if errors < count else 1.0
    return float(low), float(high)


@dataclass(frozen=True)
class SerReport:
    """`status` is "not aligned", or else "aligned", "rotated" or "slipped" while errors count."""

    status: str
    delay: int | None  # symbols by which the received stream is late
    errors: int
    count: int
    unaligned: int  # symbols that passed, after `skip`, before a delay was found
    evm: float  # rms error against the sent symbols, as a fraction of their rms

    @property
    def ser(self) -> float:
        return self.errors / self.count if self.count else float("nan")

    @property
    def interval(self) -> tuple[float, float]:
        return confidence_interval(self.errors, self.count)

    def __str__(self) -> str:
        if not self.count:
            return "not aligned"
        low, high = self.interval
        notes = [] if self.status == "aligned" else [self.status]
        notes += [f"{self.unaligned} not aligned"] if self.unaligned else []
        return ", ".join(
            [
                f"{self.ser:.2e} (95%: {low:.2e} to {high:.2e})",
                f"{self.errors} errors in {self.count}",
                f"EVM {100 * self.evm:.1f}%",
                *notes,
            ]
        )


class SerMeter:
    """Finds the delay once and keeps it, so a later slip or rotation counts as errors."""

    def __init__(self, constellation: Any, skip: int = 0, max_delay: int = 4096) -> None:
        self._geometry = Geometry(as_points(constellation))
        self._max_delay = whole_number("max_delay", max_delay, 0, 2**20)
        self._next = whole_number("skip", skip, 0)  # the next sent symbol to count
        self._first = 0  # the stream position of the first symbol held
        self._sent = self._received = np.zeros(0, np.complex64)
        self._lock = RLock()
        self.reset()

    def reset(self) -> None:
        """Clear the counts and find the delay anew."""
        with self._lock:
            self._delay: int | None = None
            self._status = "not aligned"
            self._errors = self._count = self._unaligned = 0
            self._error_energy = self._sent_energy = 0.0

    def update(self, sent: ArrayLike, received: ArrayLike) -> None:
        sent, received = (
            signal("sent", sent, np.complex64),
            signal("received", received, np.complex64),
        )
        same_length(sent=sent, received=received)
        with self._lock:
            self._sent = np.concatenate([self._sent, sent])
            self._received = np.concatenate([self._received, received])
            self._advance(WINDOW + self._max_delay)

    def finish(self) -> None:
        """The streams have ended: align on what there is, however short."""
        with self._lock:
            self._advance(SHORTEST_WINDOW)

    def report(self) -> SerReport:
        with self._lock:
            evm = (self._error_energy / self._sent_energy) ** 0.5 if self._sent_energy else np.nan
            return SerReport(
                self._status, self._delay, self._errors, self._count, self._unaligned, evm
            )

    def _advance(self, needed_to_align: int) -> None:
        end = self._first + len(self._sent)
        while self._delay is None and end - self._next >= needed_to_align:
            self._align()
        if self._delay is not None:
            self._count_errors(self._delay, end)
        drop = max(0, min(self._next, end) - self._max_delay - WINDOW - self._first)
        self._sent, self._received = self._sent[drop:], self._received[drop:]
        self._first += drop

    def _align(self) -> None:
        at = self._next - self._first
        sent = self._sent[at : at + WINDOW]
        sent = sent - sent.mean()
        start = max(0, at - self._max_delay)
        received = _direction(self._received[start : at + len(sent) + self._max_delay])
        size = fft.next_fast_len(len(received) + len(sent) - 1)
        sums = fft.ifft(fft.fft(received, size) * fft.fft(sent[::-1].conj(), size))
        earliest = start - at - (len(sent) - 1)  # the delay of sums[0]
        lowest = max(earliest, -self._max_delay)
        strength = np.abs(sums[lowest - earliest : self._max_delay - earliest + 1]) ** 2
        if strength.max() > _chance(sent):
            # Data that repeat match at many delays, all as good: take the shortest.
            matches = lowest + np.flatnonzero(strength > 0.9 * strength.max())
            self._delay = int(matches[np.abs(matches).argmin()])
        else:
            self._next += len(sent)
            self._unaligned += len(sent)

    def _count_errors(self, delay: int, end: int) -> None:
        start = max(self._next, -delay) - self._first
        stop = min(end, end - delay) - self._first
        if stop <= start:
            return
        sent, received = self._sent[start:stop], self._received[start + delay : stop + delay]
        invalid, received = ~np.isfinite(received), finite(received)
        wrong = self._geometry.nearest(sent) != self._geometry.nearest(received)
        self._errors += int(np.count_nonzero(wrong | invalid))
        self._count += len(sent)
        self._error_energy += power(received - sent) * len(sent)
        self._sent_energy += power(sent) * len(sent)
        self._next = stop + self._first

        start = max(0, -delay, stop - WINDOW)
        sent = self._sent[start:stop]
        match = np.vdot(sent, _direction(self._received[start + delay : stop + delay]))
        if len(sent) == WINDOW and abs(match) ** 2 < _chance(sent) / 2:
            self._status = "slipped"
        else:
            rotated = abs(np.angle(match)) > np.pi / max(8, len(self._geometry.points))
            self._status = "rotated" if rotated else "aligned"


def _direction(symbols: np.ndarray) -> np.ndarray:
    """Phase alone, so that a few huge or invalid values cannot decide the delay."""
    symbols = finite(symbols)
    return symbols * (1 / np.maximum(np.abs(symbols), np.finfo(np.float32).tiny))


def _chance(sent: np.ndarray) -> float:
    """A squared correlation that unrelated symbols reach less than once in 1e10 tries."""
    return 42 * power(sent) * len(sent) + 1e-20
