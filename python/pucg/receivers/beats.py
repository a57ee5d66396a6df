"""Tells a wrong symbol rate from noise.

BPSK or QPSK that is sampled anywhere within its symbols stays near enough to its points to lock.
But the outputs slide past the symbols, so close calls come and go at the rates' difference.
"""

import numpy as np

from pucg.engine.interface import NEVER
from pucg.settings.constellations import Geometry

# Sliding makes an eighth of the decisions or more close calls, and their share swings by as much.
# A link that is only modulated, as by hum, has fewer unless it errs too.
FEWEST_CALLS, LEAST_BEAT = 0.06, 0.1
# A beat's power over the median of the bins round it, which noise reaches once in 1e7 bins. Also
# over any other line's, since periodic pilots or impulses make many that are equal.
CLEAR_BEAT, NEIGHBOURS, ALONE = 24, 48, 1.5
FEWEST_CYCLES = 4  # in one look; fewer may be fades
# Outputs that are looked at, at first and for a weak beat. Then the watch rests, ever longer.
FIRST_LOOK, LONG_LOOK, SHORTEST_REST, LONGEST_REST = 448, 1792, 2**13, 2**18


def close_calls(symbols: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Whether twice its error would change each decision."""
    with np.errstate(all="ignore"):
        decided = geometry.nearest(symbols)
        return geometry.nearest(2 * symbols - geometry.points[decided]) != decided


def beat_of(calls: np.ndarray) -> float | None:
    """In cycles a symbol, if there is one."""
    count = len(calls)
    powers = np.abs(np.fft.rfft(calls - calls.mean(), 2 * count) * (2 / count)) ** 2
    peak = 2 * FEWEST_CYCLES + int(powers[2 * FEWEST_CYCLES :].argmax())
    if powers[peak] < LEAST_BEAT**2:
        return None
    floor = np.median(powers[max(0, peak - NEIGHBOURS) : peak + NEIGHBOURS])
    others = np.delete(powers, slice(peak - 4, peak + 5)).max()
    return peak / (2 * count) if powers[peak] > max(CLEAR_BEAT * floor, ALONE * others) else None


class BeatWatch:
    """Wants the outputs from number `begins` on, and looks at them before number `due`."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self.beat: float | None = None
        # Larger constellations do not lock at a wrong rate.
        self._earliest, self._rest = 0 if len(geometry.points) <= 4 else NEVER, SHORTEST_REST
        self._seen_at = 0
        self._begin(NEVER)

    def _begin(self, output: int) -> None:
        self.begins, self.due = output, output + FIRST_LOOK
        self._outputs: list[np.ndarray] = []

    def hurry(self, output: int) -> None:
        """The signal may be a new one from here on."""
        if max(output, self._earliest) < self.begins:
            self._begin(max(output, self._earliest))

    def take(self, outputs: np.ndarray, count: int, locked: bool) -> None:
        """These outputs end before number `count`."""
        self._outputs.append(outputs.copy())
        if count < self.due:
            return
        calls = close_calls(np.concatenate(self._outputs), self._geometry)
        noisy = calls.mean() > FEWEST_CALLS
        if beat := beat_of(calls) if noisy else None:
            self.beat, self._rest, self._seen_at = beat, SHORTEST_REST, count
            return self._begin(count)
        if noisy and len(calls) < LONG_LOOK:
            self.due = self.begins + LONG_LOOK
            return
        if noisy and self.beat and count < self._seen_at + 2 * LONG_LOOK:
            return self._begin(count)  # a clock that tries to follow can smear the beat for a time
        self.beat = None if locked else self.beat
        self._earliest = count + SHORTEST_REST * bool(noisy and not self.beat)
        self._begin(count + self._rest if locked else NEVER)
        self._rest = min(2 * self._rest, LONGEST_REST)
