"""Finds a repeating frame of known symbols in equalized outputs, with or without their carrier."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.acquisition.likelihood import JUDGED, log_likelihoods, model_of
from pucg.acquisition.spectral_lines import BAND_ERROR, CLEAR_LINE, vertex_of
from pucg.settings.constellations import Geometry

# Multiples of the known symbols' usual spacing over which their phases are compared.
SPACINGS = 4
# The most frequencies whose likelihoods are compared.
MOST_ALIASES = 64


class Framing(NamedTuple):
    origin: int  # the output at which a frame begins
    mirrored: bool  # the outputs are the symbols' conjugates


def _folded(values: np.ndarray, period: int) -> np.ndarray:
    return np.pad(values, (0, -len(values) % period)).reshape(-1, period).sum(axis=0)


def circular_match(outputs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each origin of a frame, the sum of the outputs times its symbols' conjugates."""
    return fft.ifft(fft.fft(_folded(outputs, len(known))) * fft.fft(known).conj())


def find_framing(y: np.ndarray, frame: np.ndarray) -> Framing | None:
    """At any carrier, from how the phase turns between known symbols. `frame` has NaN for data."""
    known, places = np.nan_to_num(frame), np.flatnonzero(~np.isnan(frame))
    spacing = int(np.bincount(np.diff(places, append=places[0] + len(frame))).argmax())
    scores = np.zeros((2, len(frame)))
    for lag in range(spacing, min(len(y) // 2, SPACINGS * spacing + 1), spacing):
        turns, expected = y[:-lag].conj() * y[lag:], known.conj() * np.roll(known, -lag)
        noise = np.vdot(turns, turns).real * np.vdot(expected, expected).real / len(frame) + 1e-30
        for row, sense in zip(scores, (expected, expected.conj()), strict=True):
            row += np.abs(circular_match(turns, sense)) ** 2 / noise
    scores[1] *= 0.99  # real symbols are their own conjugates
    mirrored, origin = np.unravel_index(scores.argmax(), scores.shape)
    clear = scores.max() > CLEAR_LINE + 2 * SPACINGS + np.log(scores.size)
    return Framing(int(origin), bool(mirrored)) if clear else None


def pilot_carrier(
    y: np.ndarray,
    known: np.ndarray,
    geometry: Geometry,
    share: float,
    expected: float,
    reach: float,
) -> tuple[float, float]:
    """The phase and the frequency, within `reach` of the expected one. `known` has NaN for data.

    Evenly spaced pilots leave several frequencies open, and the data choose among them. `share` of
    the outputs' power is signal.
    """
    products, size = y * np.nan_to_num(known).conj(), fft.next_fast_len(4 * len(y))
    bins = np.arange(round((expected - reach) * size) - 2, round((expected + reach) * size) + 3)
    sizes = np.abs(fft.fft(products.astype(np.complex64), size)).take(bins, mode="wrap")
    sizes[[0, -1]] = 0
    peaks = np.flatnonzero(sizes >= 0.9 * sizes.max())
    before, top, after = (sizes.take(peaks + side, mode="clip") for side in (-1, 0, 1))
    away = (bins[peaks] + vertex_of(before, top, after)) / size - expected
    nearest = np.flatnonzero(top >= np.maximum(before, after))
    nearest = nearest[np.abs(away[nearest]).argsort()[:MOST_ALIASES]]
    frequencies, places = expected + away[nearest, None], np.flatnonzero(~np.isnan(known))

    gaps = np.diff(places, append=len(y))
    half = int(max(4 * gaps.mean(), gaps.max()))  # of the time over which the phase is averaged
    n = np.arange(min(len(y), max(JUDGED, 6 * half)))
    places = places[places < len(n)]
    pilots = products[places] * np.exp(-2j * np.pi * frequencies * places)
    sums = np.hstack([np.zeros_like(frequencies), np.cumsum(pilots, axis=1)])
    first, stop = np.searchsorted(places, [n - half, n + half])
    runs = np.flatnonzero(np.diff(first + stop, prepend=-1))  # of symbols with the same pilots
    # The whole sum's small share gives the phase where no pilot is near.
    phases = np.angle(sums[:, stop[runs]] - sums[:, first[runs]] + sums[:, -1:] / 64) / (2 * np.pi)

    cycles = phases.astype(np.float32).repeat(np.diff(runs, append=len(n)), 1)
    cycles += frequencies.astype(np.float32) * n.astype(np.float32)
    model = model_of(geometry, share)
    data = log_likelihoods(y[: len(n)], cycles, geometry, model)
    # Not from the peaks' heights, which differ by more than the data do, as they fall between bins.
    turns = np.exp(-2j * np.pi * phases[:, np.searchsorted(runs, places, "right") - 1])
    of_pilots = (pilots * turns).real.sum(axis=1) * model.gain / model.variance
    # The data's symmetry makes some equal, and then the nearest is to win.
    best = (data + of_pilots - (away[nearest] / BAND_ERROR) ** 2 / 2).argmax()
    return float(phases[best, 0]), float(frequencies[best, 0])
