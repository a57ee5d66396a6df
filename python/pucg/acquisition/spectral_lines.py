"""Spectral lines that give away a signal's clock and carrier before any symbol is known."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from pucg.engine.interface import Estimate
from pucg.settings.constellations import Geometry
from pucg.settings.tuning import LARGEST_CLOCK_ERROR
from pucg.signals import wrapped

# A line's power over the noise's, beyond the log of the bins searched. Its chance is 1e-5.
CLEAR_LINE = 11.5
# Cycles a symbol squared: twice the Doppler rate of a low satellite at 1200 Bd.
STEEPEST_RAMP = 1.6e-4
MOST_RAMPS = 10
# Cycles a symbol by which a band's middle may miss the carrier.
BAND_ERROR = 0.05


def peak_of(powers: np.ndarray) -> float:
    """The index of the largest, refined by a parabola through its neighbours."""
    index = int(powers.argmax())
    before, top, after = np.sqrt(powers.take([index - 1, index, index + 1], mode="wrap"))
    return index + float((after - before) / (2 * (2 * top - before - after) or 1))


class Band(NamedTuple):
    rate_error: float  # by how much the symbols come faster than was thought; 0 if it is not clear
    centre: float | None  # cycles a symbol, to within a few hundredths


def _powers(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def band_of(x: np.ndarray, sps: int, offset: bool) -> Band:
    """Of the signal in these rows.

    Its two band edges carry the same data, one symbol rate apart. They beat at that rate through
    any multipath, and lie evenly round the carrier.
    """
    symbols = x.shape[1] // sps
    spectra = fft.fft(x[:, : symbols * sps])
    # Whitened, so that a tone or a peak of the channel cannot drown the edges.
    spectra /= np.sqrt(np.abs(spectra)) + 1e-20
    if offset:
        return _band_of_offset(spectra, symbols)
    edge = np.arange(-symbols // 4, symbols // 4)
    upper, lower = (
        fft.ifft(spectra[:, edge + middle]) for middle in (symbols // 2, symbols // 2 - symbols)
    )
    size = 4 * symbols
    powers = _powers(fft.fft(upper * lower.conj(), size)).sum(axis=0)
    # The edges are sampled once in two symbols, so a bin is an eighth of a cycle in the window.
    reach, around = int(2 * size * LARGEST_CLOCK_ERROR) + 2, max(128, symbols // 2)
    near = powers.take(np.arange(-reach, reach + 1), mode="wrap")
    noise = np.median(powers.take(np.arange(-around, around, 4), mode="wrap")) / np.log(2)
    error = (peak_of(near) - reach) / (2 * size)
    clear = near.max() > (CLEAR_LINE - 4 + np.log(reach)) * noise
    if not clear or abs(error) > 0.8 * LARGEST_CLOCK_ERROR:
        return Band(0.0, None)
    slowed = x[:, : symbols * sps] * Estimate(0, 0, frequency=-error / sps).carrier(symbols * sps)
    shifted = fft.fft(slowed)
    shifted /= np.sqrt(np.abs(shifted)) + 1e-20
    bins = np.arange(symbols // 16 * 16)
    above, below = (
        each.reshape(len(x), 16, -1) for each in (shifted[:, bins], spectra[:, bins - symbols])
    )
    # The coherence, which a channel that favours one side does not tilt.
    energies = _powers(above).sum(axis=2) * _powers(below).sum(axis=2) + 1e-30
    strengths = (_powers((above * below.conj()).sum(axis=2)) / energies).sum(axis=0)
    middles = (np.arange(16) + 0.5) * (len(bins) / 16 / symbols) - 0.5
    return Band(error, float(np.angle(strengths @ np.exp(2j * np.pi * middles)) / (2 * np.pi)))


def _band_of_offset(spectra: np.ndarray, symbols: int) -> Band:
    """Real symbols in quadrature have no such beat. Their square has lines at 2f ± 1/2."""
    wide = np.zeros((len(spectra), 2 * symbols), np.complex64)
    kept = np.arange(-symbols // 2, symbols // 2)
    wide[:, kept] = spectra[:, kept]
    powers = _powers(fft.fft(fft.ifft(wide) ** 2, 4 * symbols)).sum(axis=0)
    powers /= np.median(powers[::8]) / np.log(2) + 1e-30
    # A symbol rate is 2·symbols bins. Each side holds offsets of up to an eighth of that.
    sides = [
        powers.take(np.arange(-symbols // 2, symbols // 2) + middle, mode="wrap")
        for middle in (-symbols, symbols)
    ]
    strongest, reach = (
        int(sides[1].max() > sides[0].max()),
        int(2 * symbols * LARGEST_CLOCK_ERROR) + 2,
    )
    first = peak_of(sides[strongest])
    lowest = max(0, round(first) - reach)
    near = sides[1 - strongest][lowest : round(first) + reach + 1]
    if sides[strongest].max() + near.max() < 2 * CLEAR_LINE + np.log(symbols * reach):
        return Band(0.0, None)
    second = lowest + peak_of(near)
    error = (first - second) * (2 * strongest - 1) / (2 * symbols)
    return Band(error, ((first + second) / 2 - symbols / 2) / (4 * symbols))


class Harmonic(NamedTuple):
    """Raising symbols to this order, with a weight for each radius, leaves the strongest tone."""

    order: int
    radii: np.ndarray
    weights: np.ndarray


@lru_cache(maxsize=32)
def harmonic_of(geometry: Geometry, octaves: int) -> Harmonic:
    """For outputs at the constellation's power, of which noise has a share of 2^-octaves.

    The weight of a radius is the mean of the harmonic there, which makes the best detector.
    """
    noise = max(2.0**-octaves * geometry.power, 0.05 * geometry.cell)
    noise = min(noise, 0.7 * geometry.power)
    points = geometry.points * (1 - noise / geometry.power) ** 0.5
    rings, ring = np.unique(np.abs(points).round(6), return_inverse=True)
    radii = np.linspace(0, rings[-1] + 4 * noise**0.5, 64)
    nearness = np.exp(-((radii[:, None] - rings) ** 2) / noise)
    rice = 2 * radii[:, None] * rings / noise
    density = nearness * special.ive(0, rice) @ np.bincount(ring) + 1e-30
    best, found = 0.0, Harmonic(1, radii, radii)
    for order in range(geometry.symmetry, max(17, geometry.symmetry + 1), geometry.symmetry):
        tones = np.exp(-1j * order * np.angle(points)) @ (ring[:, None] == np.arange(len(rings)))
        weights = nearness * special.ive(order, rice) @ tones / density
        strength = float(_powers(weights) @ (density * radii))
        if strength > 1.2 * best:
            best, found = strength, Harmonic(order, radii, weights.astype(np.complex64))
    return found


class Line(NamedTuple):
    phase: float  # cycles at the first symbol, to within a turn over the harmonic's order
    frequency: float  # cycles a symbol, at the first
    ramp: float
    clear: bool  # noise would not give it
    cost: float  # multiplications


@lru_cache(maxsize=8)
def _chirps(length: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    count = min(MOST_RAMPS, int(STEEPEST_RAMP * order * length**2 / 2))
    ramps = np.arange(-count, count + 1) * 2 / length**2
    chirps = np.exp(-1j * np.pi * np.outer(ramps, (np.arange(length) - length / 2) ** 2))
    return ramps, chirps.astype(np.complex64)


def _raised(values: np.ndarray, order: int) -> np.ndarray:
    """By squaring, which is many times quicker than NumPy's power."""
    if order == 1:
        return values
    return (
        _raised(values * values, order // 2) * values
        if order % 2
        else _raised(values * values, order // 2)
    )


def carrier_line(
    symbols: np.ndarray, harmonic: Harmonic, expected: float, middle: float, max_offset: float
) -> Line:
    """The carrier of equalized symbols, within `max_offset` of the frequency `middle`.

    Frequencies 1/order apart give the same line; this is the one nearest to the `expected`.
    """
    order, length = harmonic.order, len(symbols)
    sizes = np.abs(symbols) + np.float32(1e-30)
    places = np.minimum(sizes * np.float32(1 / harmonic.radii[1]) + 0.5, len(harmonic.radii) - 1)
    raised = harmonic.weights[places.astype(np.intp)] * _raised(symbols / sizes, order)
    noise, size = np.vdot(raised, raised).real + 1e-30, fft.next_fast_len(2 * length)
    frequency, ramp, bins = order * middle, 0.0, 1
    if max_offset:
        allowed = (
            np.abs(wrapped(fft.fftfreq(size) - order * middle)) <= order * max_offset + 1 / size
        )
        ramps, chirps = _chirps(length, order)
        powers = np.abs(fft.fft(raised * chirps, size, overwrite_x=True))
        tops, bins = (
            (powers if allowed.all() else powers[:, allowed]).max(axis=1) ** 2,
            len(ramps) * np.count_nonzero(allowed),
        )
        steep = tops.max() > 1.1 * tops[len(tops) // 2] + 4 * noise
        row = int(tops.argmax()) if steep else len(tops) // 2
        ramp = ramps[row] + (peak_of(tops) - row) * 2 / length**2 * (
            steep and 0 < row < len(tops) - 1
        )
        frequency = peak_of(
            _powers(fft.fft(raised * chirps[row], 2 * size)) * allowed.repeat(2)
        ) / (2 * size)
        frequency = order * expected + wrapped(frequency - order * expected) - ramp * length / 2
    tone = np.vdot(Estimate(0, 0, frequency=frequency, ramp=ramp).carrier(length), raised)
    return Line(
        float(np.angle(tone)) / (2 * np.pi * order),
        frequency / order,
        ramp / order,
        abs(tone) ** 2 > (CLEAR_LINE + np.log(bins)) * noise,
        500 * length + 60 * bins,
    )
