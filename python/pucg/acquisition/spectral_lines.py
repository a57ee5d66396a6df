"""Spectral lines that give away a signal's clock and carrier before any symbol is known."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.settings.constellations import Geometry
from pucg.settings.tuning import LARGEST_CLOCK_ERROR
from pucg.signals import wrapped

# A line's power over the noise's that chance reaches once in 1e6 searches of a hundred bins.
CLEAR_LINE = 18
# Cycles a symbol squared: twice the Doppler rate of a low satellite at 1200 Bd.
STEEPEST_RAMP = 1.6e-4
MOST_RAMPS = 10


def peak_of(powers: np.ndarray) -> float:
    """The index of the largest, refined by a parabola through its neighbours."""
    index = int(powers.argmax())
    before, top, after = np.sqrt(powers.take([index - 1, index, index + 1], mode="wrap"))
    return index + float((after - before) / (2 * (2 * top - before - after) or 1))


def symbol_rate_error(x: np.ndarray, sps: int) -> float | None:
    """By how much the symbols in these rows come faster than `sps` says; None if it is not clear.

    A signal's two band edges carry the same data, one symbol rate apart. They beat at that rate
    through any multipath.
    """
    symbols = x.shape[1] // sps
    spectra = fft.fft(x[:, : symbols * sps])
    # Whitened, so that a tone or a peak of the channel cannot drown the edges.
    spectra /= np.sqrt(np.abs(spectra)) + 1e-20
    edge = np.arange(-symbols // 4, symbols // 4)
    upper, lower = (
        fft.ifft(spectra[:, edge + middle], symbols)
        for middle in (symbols // 2, symbols // 2 - symbols)
    )
    powers = (np.abs(fft.fft(upper * lower.conj(), 4 * symbols)) ** 2).sum(axis=0)
    reach, around = int(4 * symbols * LARGEST_CLOCK_ERROR) + 2, max(64, symbols // 4)
    near = powers.take(np.arange(-reach, reach + 1), mode="wrap")
    if not near.max() > CLEAR_LINE * 0.75 * np.median(
        powers.take(np.arange(-around, around), mode="wrap")
    ) / np.log(2):
        return None
    error = (peak_of(near) - reach) / (4 * symbols)
    return error if abs(error) < 0.8 * LARGEST_CLOCK_ERROR else None


class Harmonic(NamedTuple):
    """Raising symbols to this order, with a weight for each radius, leaves the strongest tone."""

    order: int
    radii: np.ndarray
    weights: np.ndarray


@lru_cache(maxsize=8)
def harmonic_of(geometry: Geometry) -> Harmonic:
    points = geometry.points
    radii = np.linspace(0, 1.2 * np.abs(points).max(), 64)
    # How likely each point is at each radius, with the error that a blind filter leaves.
    nearness = np.exp(-((radii[:, None] - np.abs(points)) ** 2) / (0.08 * geometry.cell)) + 1e-30
    best, found = 0.0, Harmonic(1, radii, radii)
    for order in range(geometry.symmetry, max(17, geometry.symmetry + 1), geometry.symmetry):
        blur = np.exp(-(order**2) * 0.01 * geometry.cell / np.maximum(np.abs(points) ** 2, 1e-30))
        tones = np.exp(1j * order * np.angle(points)) * blur
        weights = (nearness @ tones / nearness.sum(axis=1)).conj()
        if len(np.unique(np.abs(points).round(3))) == 1:
            weights = weights * radii
        strength = float((np.interp(np.abs(points), radii, weights) @ tones).real)
        if strength > 1.2 * best:
            best, found = strength, Harmonic(order, radii, weights)
    return found


class Line(NamedTuple):
    phase: float  # cycles at the first symbol, to within a turn over the harmonic's order
    frequency: float  # cycles a symbol, at the first
    ramp: float
    strength: float  # over what noise gives one bin


@lru_cache(maxsize=8)
def _chirps(length: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    count = min(MOST_RAMPS, int(STEEPEST_RAMP * order * length**2 / 2))
    ramps = np.arange(-count, count + 1) * 2 / length**2
    chirps = np.exp(-1j * np.pi * np.outer(ramps, (np.arange(length) - length / 2) ** 2))
    return ramps, chirps.astype(np.complex64)


def carrier_line(
    symbols: np.ndarray, harmonic: Harmonic, expected: float, max_offset: float
) -> Line:
    """The carrier of equalized symbols, within `max_offset` of the expected frequency."""
    order, length = harmonic.order, len(symbols)
    n = np.arange(length)
    raised = np.interp(np.abs(symbols), harmonic.radii, harmonic.weights) * np.exp(
        1j * order * (np.angle(symbols) - 2 * np.pi * expected * n)
    )
    ramps, chirps = _chirps(length if max_offset else 2, order)
    size = fft.next_fast_len(4 * length)
    spectra = fft.fft(
        raised.astype(np.complex64) * (chirps if max_offset else chirps[:1, :1].real), size
    )
    powers = (spectra.real**2 + spectra.imag**2) * (np.abs(fft.fftfreq(size)) <= order * max_offset)
    noise = np.vdot(raised, raised).real + 1e-30
    tops = powers.max(axis=1)
    row = (
        int(tops.argmax())
        if tops.max() > 1.1 * tops[len(tops) // 2] + 4 * noise
        else len(tops) // 2
    )
    middle = wrapped(peak_of(powers[row]) / size) if max_offset else 0.0
    ramp = ramps[row]
    frequency = middle - ramp * length / 2
    tone = np.vdot(np.exp(2j * np.pi * (frequency + ramp / 2 * n) * n), raised)
    return Line(
        float(np.angle(tone)) / (2 * np.pi * order),
        expected + frequency / order,
        ramp / order,
        abs(tone) ** 2 / noise,
    )
