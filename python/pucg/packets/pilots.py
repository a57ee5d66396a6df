"""What a frame's pilots show: the clock, the carrier, and the gain as it fades.

They are added up in cells of 64 symbols, counted from the first known symbol before the frame.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pucg.packets.channel import powers, windows
from pucg.packets.format import GROUP, PILOT

CELL = 64
# Cells over which the carrier's phase is taken to be steady but for a frequency.
COHERENT = 8
# The usual and the largest error of the clock.
USUAL_CLOCK, LARGEST_CLOCK = 1e-4, 1e-3
# A narrow search stands if it leaves the pilots this much of the known symbols' gain.
NARROW_CLOCK, FOUND_GAIN = 2.5e-4, 0.8
# In cycles a symbol: the same for the frequency that was handed on, and its largest change.
USUAL_FREQUENCY, LARGEST_FREQUENCY, LARGEST_CHANGE = 2e-4, 1e-3, 0.4 / CELL
# Samples to each side of a pilot that the equalizer weights.
FILTER_REACH = 24
# Cells over which the gain may be smoothed. With the last it is a straight line.
SMOOTHINGS = np.array([0.4, 1, 2.5, 6, 16, 50, 200])


class Correction(NamedTuple):
    """Each is right for the middle of the known symbols, and counts time in symbols."""

    stretch: float  # the clock's relative error
    frequency: float
    ramp: float


def margin(symbols: int, clock: float = LARGEST_CLOCK) -> int:
    """The samples to each side of its place in which a pilot is looked for."""
    return FILTER_REACH + ceil(2 * clock * symbols) + 1


@lru_cache(maxsize=16)
def _shifted_taps(reach: int) -> np.ndarray:
    """Which tap, of 4 a symbol, weights each sample round a pilot at each half-sample's delay."""
    delays = np.arange(2 * (FILTER_REACH - reach), 2 * (reach - FILTER_REACH) + 1)
    return delays - 2 * np.arange(-reach, reach + 1)[:, None]


class _Grids(NamedTuple):
    stretches: np.ndarray
    places: np.ndarray  # for each stretch and window, three neighbouring delays
    parabola: np.ndarray  # the weights that interpolate among those
    spectrum: np.ndarray
    frequencies: np.ndarray
    tones: np.ndarray
    ramps: np.ndarray
    chirps: np.ndarray
    prior: np.ndarray  # the log of how likely each ramp and frequency is beforehand


@lru_cache(maxsize=16)
def _grids(known: int, cells: int, delays: int, wide: bool) -> _Grids:
    times = CELL * (np.arange(-known, cells) + (known + 1) / 2)
    span = float(times[-1])
    stretches = _steps(LARGEST_CLOCK if wide else NARROW_CLOCK, 1 / (16 * span))
    middles = np.array(
        [times[known:][at : at + COHERENT].mean() for at in range(0, cells, COHERENT)]
    )
    late = 4 * np.outer(stretches, middles)
    nearest, part = late.round().astype(int), late - late.round()
    places = (np.arange(len(middles)) * delays + delays // 2 + nearest)[..., None] + [-1, 0, 1]
    parabola = np.stack([part * (part - 1) / 2, 1 - part**2, part * (part + 1) / 2], axis=2)
    frequencies = _steps(LARGEST_FREQUENCY, 1 / (8 * span))
    ramps = _steps(wide * LARGEST_CHANGE / span, 1 / span**2)
    prior = (
        -np.log1p((frequencies / USUAL_FREQUENCY) ** 2) - np.log(len(ramps)) * (ramps != 0)[:, None]
    )

    def turns(cycles: np.ndarray) -> np.ndarray:
        return np.exp(-2j * np.pi * cycles).astype(np.complex64)

    spectrum = turns(np.outer(np.arange(2 * COHERENT), np.arange(COHERENT)) / (2 * COHERENT))
    tones, chirps = turns(np.outer(times, frequencies)), turns(np.outer(ramps, times**2 / 2))
    return _Grids(
        stretches, places, parabola, spectrum, frequencies, tones, ramps, chirps, prior.astype("f4")
    )


def _steps(largest: float, step: float) -> np.ndarray:
    return step * np.arange(-int(largest / step), int(largest / step) + 1)


def search(
    x: np.ndarray, pilots: np.ndarray, known: int, taps: np.ndarray, power: float
) -> Correction:
    """The most probable clock, and then carrier, for a frame that follows `known` symbols.

    `x` has `margin` samples before the frame and after it. `taps` are the equalizer's, at 4 a
    symbol, and `power` is that of its output. A narrow search with no ramp is usually enough.
    """
    whole = (x.shape[1] - 2 * GROUP * len(pilots)) // 2
    spare = whole - margin(known + GROUP * len(pilots), NARROW_CLOCK)
    found, gain = _search(x[:, spare : x.shape[1] - spare], pilots, known, taps, power, wide=False)
    if gain > FOUND_GAIN and abs(found.stretch) < 0.8 * NARROW_CLOCK:
        return found
    return _search(x, pilots, known, taps, power, wide=True)[0]


def _search(
    x: np.ndarray, pilots: np.ndarray, known: int, taps: np.ndarray, power: float, wide: bool
) -> tuple[Correction, float]:
    """Also the pilots' mean gain with that correction."""
    reach, each = (x.shape[1] - 2 * GROUP * len(pilots)) // 2, CELL // GROUP
    cells = -(-len(pilots) // each)
    around = windows(x[:, 2 * PILOT :], len(pilots), 2 * GROUP, 2 * reach + 1)
    sums = np.zeros((len(x), -(-cells // COHERENT) * COHERENT, 2 * reach + 1), np.complex64)
    for first in range(each):
        some = pilots[first::each, None].conj()
        sums[:, : len(some)] += around[:, first::each] * some
    shifts = _shifted_taps(reach)
    outputs = (sums @ taps.take(shifts, axis=1)).sum(axis=0)
    grids = _grids(known // CELL, cells, shifts.shape[1], wide)

    spectra = grids.spectrum @ outputs.reshape(-1, COHERENT, shifts.shape[1])
    strengths = np.abs(spectra).max(axis=1) ** 2 / (COHERENT * each * power)
    scores = np.einsum("ijk,ijk->i", strengths.take(grids.places), grids.parabola)
    stretch = grids.stretches[(scores - np.log1p((grids.stretches / USUAL_CLOCK) ** 2)).argmax()]

    late = np.rint(4 * stretch * (CELL * (np.arange(cells) + 0.5) + known / 2)).astype(int)
    # The fit has made the known symbols' gain one.
    gains = np.full(known // CELL + cells, CELL, np.complex64)
    gains[known // CELL :] = outputs[np.arange(cells), late + shifts.shape[1] // 2]
    totals = np.abs((grids.chirps * gains) @ grids.tones)
    best = int((totals * np.float32(2 / power) + grids.prior).argmax())
    ramp, frequency = divmod(best, totals.shape[1])
    found = Correction(
        float(stretch), float(grids.frequencies[frequency]), float(grids.ramps[ramp])
    )
    return found, (totals.flat[best] - known) / len(pilots)


@lru_cache(maxsize=16)
def _penalties(cells: int) -> np.ndarray:
    """DᵀD for second differences D, for each smoothing in turn, as LAPACK keeps a band."""
    inner, band = np.ones(cells - 2), np.zeros((3, cells))
    band[0], band[1, :-1] = np.convolve(inner, [1, 4, 1]), np.convolve(inner, [-2, -2])
    band[2, :-2] = inner
    return np.asfortranarray(np.hstack([band * smoothing**4 for smoothing in SMOOTHINGS]))


def smoothed(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A smoothing spline through sums / weights, as stiff as the marginal likelihood chooses.

    The weights are the inverses of those values' variances.
    """
    cells, scale = len(sums), float(weights.sum()) / len(sums) + 1e-30
    band, wanted = _penalties(cells).copy("F"), np.empty((2, len(SMOOTHINGS), cells))
    wanted[0], wanted[1] = sums.real / scale, sums.imag / scale
    band.T.reshape(-1, cells, 3)[..., 0] += weights / scale + 1e-4
    root, parts, _ = lapack.dpbsv(band, wanted.reshape(2, -1).T, 1, overwrite_ab=1)
    fits = (parts[:, 0] + 1j * parts[:, 1]).reshape(-1, cells)
    roughness = 2 * np.log(root[0]).reshape(-1, cells).sum(axis=1)
    evidence = (fits @ sums.conj()).real - roughness + 4 * (cells - 2) * np.log(SMOOTHINGS)
    return fits[evidence.argmax()]


def noise_at(products: np.ndarray) -> np.ndarray:
    """The error's power at each pilot, from its output over its value. A slow gain cancels."""
    steps = powers(products[1:] - products[:-1]) / 2
    return np.append(steps, steps[-1])
