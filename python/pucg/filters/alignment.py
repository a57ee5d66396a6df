"""Finds where, in time, a filter from one recording to another should sit."""

import numpy as np
from scipy import ndimage

from pucg.filters.normal import Pair, Transform, settled
from pucg.recording import PIECE

MOST_PIECES = 12
# The peak's power over that of the lags round it. Unrelated signals stay below.
CLEAR_PEAK = 42
# Places of the filter are as good as the best if they leave this much more of the residual.
AS_GOOD = 1.01
TRIED_AT_ONCE = 8


def _lively_pieces(pair: Pair, max_delay: int, which: int) -> np.ndarray:
    x, d = pair.recordings[which], pair.recordings[-1]
    starts = np.arange(0, min(x.count, d.count + max_delay), PIECE)
    if len(starts) <= MOST_PIECES:
        return starts
    energies = np.array([np.linalg.norm(pair.read(which, start, PIECE)) ** 2 for start in starts])
    lively = starts[energies >= 0.01 * energies.max()]
    return lively[np.unique(np.linspace(0, len(lively) - 1, MOST_PIECES).astype(int))]


def strongest_path(pair: Pair, max_delay: int, which: int = 0) -> int | None:
    """Its delay from one input: negative if d comes first, and None if they are unrelated."""
    length = min(PIECE, pair.recordings[which].count)
    transform = Transform(length + 2 * max_delay, pair.dtype.kind != "c")
    cross, powers = np.zeros((2, 1))
    # Files that begin or end together would match there, in the bands that x leaves empty.
    inside = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))
    taper = np.sin(np.pi / 2 * np.minimum(1, inside / 32)) ** 2
    for start in _lively_pieces(pair, max_delay, which):
        x = transform.forward(pair.read(which, start, length) * taper)
        d = transform.forward(pair.read(-1, start - max_delay, length + 2 * max_delay))
        cross, powers = cross + x.conj() * d, powers + np.abs(x) ** 2
    # Whitened, since the correlation of speech or a sweep is too broad to show a path.
    powers = ndimage.uniform_filter1d(powers, len(powers) // 512 + 8, mode="nearest")
    strength = np.abs(transform.back(cross / (powers + 1e-3 * powers.mean() + 1e-300))) ** 2
    searched = strength[: 2 * max_delay + 1]
    # A stimulus that repeats matches at many delays: take the strongest near the shortest.
    matches = np.flatnonzero(searched >= 0.8 * searched.max())
    near = matches[np.abs(matches - max_delay) <= 2 * np.abs(matches - max_delay).min() + 16]
    peak = int(near[searched[near].argmax()])
    around = strength.take(peak + np.arange(-2048, 2048)[:: 1 + 4096 // len(strength)], mode="wrap")
    floor = min(strength.mean() * len(strength) / min(len(strength), length), around.mean())
    return peak - max_delay if strength[peak] > CLEAR_PEAK * floor else None


def best_first_tap(pair: Pair, num_taps: int, delay: int) -> int:
    """Of the places that hold the strongest path, the middle one of those that fit about best."""
    earliest = delay - num_taps + 1
    try:
        wide, taps = settled(pair, 2 * num_taps - 1, earliest)
    except ValueError:  # too short to choose
        return delay - num_taps // 2
    left: dict[int, float] = {}
    low, high = 0, num_taps - 1
    while True:
        for place in np.unique(np.linspace(low, high, TRIED_AT_ONCE + 1).round().astype(int)):
            if place not in left:
                left[place] = wide.left_over(
                    wide.solve(taps, slice(place, place + num_taps), tolerance=2e-3)
                )
        places, bound = sorted(left), AS_GOOD * min(left.values()) + 1e-10 * wide.energy
        good = [at for at, place in enumerate(places) if left[place] <= bound]
        if len(good) > 1 or high - low <= TRIED_AT_ONCE:
            return earliest + int(places[good[len(good) // 2]])
        low, high = places[max(0, good[0] - 1)], places[min(len(places) - 1, good[0] + 1)]
