"""The one record of lock, with the events that tell users of it.

The engine's sequential test rules out noise and a spinning constellation. Two further rivals need
a longer look at the outputs: a weak tone or idle pattern, and a wrong symbol rate. At a wrong rate
the outputs slide past the symbols, so close decisions come and go at the rates' difference.
"""

from bisect import insort

import numpy as np
from scipy import fft

from pucg.acquisition.budget import Budget
from pucg.engine.interface import NEVER, Status
from pucg.filters.adaptive import Event
from pucg.settings.constellations import Geometry
from pucg.settings.tuning import LARGEST_CLOCK_ERROR
from pucg.tracking.driver import Driver

# Sliding makes an eighth of the decisions or more close calls, and their share swings by as much.
# A link that is only modulated, as by hum, has fewer unless it errs too.
FEWEST_CALLS, LEAST_BEAT = 0.06, 0.1
# A beat's power over the median of the bins round it, which noise reaches once in 1e7 bins. Also
# over any other line's, since periodic pilots or impulses make many that are equal.
CLEAR_BEAT, NEIGHBOURS, ALONE = 24, 48, 1.5
FEWEST_CYCLES = 4  # in one look; fewer may be fades
# Outputs in a look: the fewest, and the most. In the long run there is one look in the third.
SHORT_LOOK, LONG_LOOK, REST = 448, 1792, 2**15


def has_open_eye(status: Status, geometry: Geometry) -> bool:
    """The rms error is under an eighth of the spacing, which leaves no rival to look for."""
    return status.mse * 64 < geometry.cell


def beat_of(symbols: np.ndarray, geometry: Geometry, last: float | None = None) -> float | None:
    """In cycles a symbol, if there is one. Near the `last` one, it need not stand alone."""
    decided, count = geometry.nearest(symbols), len(symbols)
    calls = geometry.nearest(2 * symbols - geometry.points[decided]) != decided
    if calls.mean() < FEWEST_CALLS:
        return None
    powers = np.abs(fft.rfft(calls - calls.mean(), 2 * count) * (2 / count)) ** 2
    peak = 2 * FEWEST_CYCLES + int(powers[2 * FEWEST_CYCLES :].argmax())
    if powers[peak] < LEAST_BEAT**2:
        return None
    floor = np.median(powers[max(0, peak - NEIGHBOURS) : peak + NEIGHBOURS])
    others = np.delete(powers, slice(peak - 4, peak + 5)).max()
    beat = peak / (2 * count)
    if last is not None and abs(beat - last) < LARGEST_CLOCK_ERROR:  # a clock in chase smears it
        return beat
    return beat if powers[peak] > max(CLEAR_BEAT * floor, ALONE * others) else None


def is_periodic(symbols: np.ndarray, snr: float) -> bool:
    """Whether most of the signal in these outputs repeats, as a tone or an idle pattern does."""
    count = len(symbols)
    sums = np.abs(fft.ifft(np.abs(fft.fft(symbols, 2 * count)) ** 2)[: count // 4])
    return bool(sums[1:].max() > sums[0] * max(0.85 * snr / (1 + snr), 5 / count**0.5))


class Lock:
    """Events have the numbers of outputs, and wait here until those have been delivered."""

    def __init__(self, ambiguous: bool) -> None:
        self.locked, self.ambiguous = False, ambiguous
        self.changed = 0  # the output at which `locked` last did
        self.beat: float | None = None
        self.events: list[Event] = []
        self.due = NEVER  # the output at which to look for rivals
        self._since, self._rival = 0, False
        self._budget = Budget(8, 1 / REST)

    def add(self, output: int, name: str) -> None:
        insort(self.events, Event(output, name), key=lambda event: event.position)
        self.ambiguous |= name == "ambiguous"

    def take(self, before: int) -> list[Event]:
        if not self.events:
            return []
        taken = [event for event in self.events if event.position < before]
        del self.events[: len(taken)]
        return taken

    def rewind(self, output: int) -> None:
        """The outputs from this one on are to be made again."""
        for event in reversed([event for event in self.events if event.position >= output]):
            if event.name not in ("training", "payload", "misfit", "offset"):
                self.events.remove(event)
                self.locked = event.name == "unlock" or (self.locked and event.name != "lock")

    def begin(self, output: int) -> None:
        """The signal may be a new one from this output on."""
        self._since = output

    def doubt(self, output: int) -> None:
        if output > self._since + LONG_LOOK and not self._rival:
            self.begin(output)

    def update(self, driver: Driver, output: int) -> None:
        """Take the engine's verdict, unless a rival explains its last outputs better."""
        status, geometry, count = driver.status(), driver.layout.geometry, driver.count
        self.due = count + REST if status.locked else NEVER
        seen = driver.outputs(max(self._since, count - LONG_LOOK), count)
        if status.locked and has_open_eye(status, geometry):
            self.beat, self._rival = None, False
        elif status.locked and len(seen) >= SHORT_LOOK and self._budget.allows(count):
            self._budget.spend(count, 1 / 8 if self._rival else 1)  # lock may be waiting
            beat = beat_of(seen, geometry, self.beat)
            found = bool(beat) or is_periodic(seen - geometry.points.mean(), status.snr)
            if found or len(seen) == LONG_LOOK:  # a short look can miss what is there
                self.beat, self._rival = beat, found
        if status.locked and (self._rival or len(seen) < LONG_LOOK):
            wait = SHORT_LOOK - len(seen) if len(seen) < SHORT_LOOK else SHORT_LOOK
            self.due = count + wait
        if self.set_locked(output, status.locked and not self._rival) and self._rival:
            self.add(output, "ambiguous")

    def set_locked(self, output: int, locked: bool) -> bool:
        """Returns whether that is a change."""
        if locked == self.locked:
            return False
        self.locked, self.changed = locked, output
        self.add(output, "lock" if locked else "unlock")
        return True
