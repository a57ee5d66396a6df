"""The one record of lock, with the events that tell users of it.

The engine's sequential test rules out noise and an uncorrected carrier. Two other hypotheses need
a longer look at the outputs: a weak tone or idle pattern, and a wrong symbol rate. At a wrong rate
the outputs slide past the symbols, so the eye opens and closes at the rates' difference: a beat.
"""

from bisect import insort
from math import inf
from operator import itemgetter

import numpy as np
from scipy import fft

from pucg.acquisition.budget import Budget
from pucg.engine.interface import NEVER, Status
from pucg.filters.adaptive import Event
from pucg.settings.constellations import Geometry
from pucg.settings.tuning import FRAME, LARGEST_CLOCK_ERROR, LOCK_EVIDENCE
from pucg.tracking.driver import Driver

# Sliding puts an eighth of the outputs or more near a decision boundary, and that share swings.
# A link that is only modulated, as by hum, has fewer unless it errs too.
FEWEST_CALLS, LEAST_BEAT = 0.06, 0.1
# A beat's power over the median of the bins round it, which noise reaches once in 1e7 bins. Also
# over any other line's, since periodic pilots or impulses make many that are equal.
CLEAR_BEAT, NEIGHBOURS, ALONE = 24, 48, 1.5
FEWEST_CYCLES = 4  # in one look; fewer may be fades
# The share of a signal that repeats if it is no data. Frames of known symbols reach a half.
REPEATED = 2 / 3
# Outputs in a look: the fewest, and the most. In the long run there is one look in the third.
SHORT_LOOK, LONG_LOOK, REST = 448, 1792, 2**15


def has_open_eye(status: Status, geometry: Geometry) -> bool:
    """The rms error is under an eighth of the spacing, which rules out the other hypotheses."""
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
    if last is not None and abs(beat - last) < LARGEST_CLOCK_ERROR:  # the clock loop smears it
        return beat
    return beat if powers[peak] > max(CLEAR_BEAT * floor, ALONE * others) else None


def is_periodic(symbols: np.ndarray, snr: float) -> bool:
    """Whether most of the signal in these outputs repeats, as a tone or an idle pattern does."""
    count = len(symbols)
    sums = np.abs(fft.ifft(np.abs(fft.fft(symbols, 2 * count)) ** 2)[: count // 4])
    # At short lags, samples that are only too close together agree too.
    lags = np.arange(count // 8, count // 4)
    share = (sums[lags] / (1 - lags / count)).max()
    return bool(share > sums[0] * max(REPEATED * snr / (1 + snr), 5 / count**0.5))


class Lock:
    """Events have the numbers of outputs, and wait here until those have been delivered."""

    def __init__(self, ambiguous: bool) -> None:
        self.locked, self.ambiguous = False, ambiguous
        self.changed = 0  # the output at which `locked` last did
        self.beat: float | None = None
        self.events: list[Event] = []
        self.due = NEVER  # the output at which to test the other hypotheses
        self._since, self._rival = 0, False
        self._rival_score = -inf  # the engine's, when a rival was last seen
        self._budget = Budget(8, 1 / REST)

    def add(self, output: int, name: str) -> None:
        insort(self.events, Event(output, name), key=itemgetter(0))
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
        self._since, self._rival_score = output, -inf

    def doubt(self, output: int) -> None:
        if output > self._since + LONG_LOOK and not self._rival:
            self.begin(output)

    def update(self, driver: Driver, output: int) -> None:
        """Take the engine's lock, unless another hypothesis explains its last outputs better."""
        status, geometry, count = driver.status(), driver.layout.geometry, driver.count
        self.due = count + REST if status.locked else NEVER
        seen = driver.outputs(max(self._since, count - LONG_LOOK), count)
        locked = status.locked
        if status.locked and has_open_eye(status, geometry):
            self.beat, self._rival = None, False
        elif (
            status.locked
            and not self.locked
            and self.changed
            and 2 * FRAME <= len(seen) < SHORT_LOOK
        ):
            # Noise can hide a pattern from the engine for a moment.
            locked = not is_periodic(seen[-2 * FRAME :] - geometry.points.mean(), status.snr)
        elif status.locked and len(seen) >= SHORT_LOOK and self._budget.allows(count):
            beat = beat_of(seen, geometry, self.beat)
            found = bool(beat) or is_periodic(seen - geometry.points.mean(), status.snr)
            # A short look can miss what is there, and evidence from a rival's time is the rival's.
            proved = len(seen) == LONG_LOOK and status.score > self._rival_score + LOCK_EVIDENCE
            if found or proved:
                self.beat, self._rival = beat, found
                self._rival_score = status.score if found else -inf
            # Lock may be waiting, but a wrong rate that has lasted is likely to stay.
            waits = self._rival and not (self.beat and count > self.changed + REST)
            self._budget.spend(count, 1 / 8 if waits else 1)
        if status.locked and (self._rival or len(seen) < LONG_LOOK):
            wait = SHORT_LOOK - len(seen) if len(seen) < SHORT_LOOK else SHORT_LOOK
            # A rival that has just come may soon go. One that has lasted is looked at less often.
            lasted = min((count - self.changed) // 8, 2 * LONG_LOOK) * self._rival
            self.due = count + max(wait, lasted)
        if self.set_locked(output, locked and not self._rival) and self._rival:
            self.add(output, "ambiguous")

    def set_locked(self, output: int, locked: bool) -> bool:
        """Returns whether that is a change."""
        if locked == self.locked:
            return False
        self.locked, self.changed = locked, output
        self.add(output, "lock" if locked else "unlock")
        return True
