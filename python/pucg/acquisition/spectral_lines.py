"""Spectral lines that show a signal's clock and carrier before any symbol is known."""

from cmath import phase
from functools import lru_cache
from math import log, tau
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
# The ramps spread a line over three blocks of so many bins. They are tried only round the few
# blocks with the most energy, on a band of ZOOM bins.
BLOCK, FINALISTS, ZOOM = 16, 7, 128
# Cycles a symbol by which a band's middle may miss the carrier.
BAND_ERROR = 0.05


def vertex_of(before: np.ndarray, top: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far from the middle one a parabola through three neighbours has its peak."""
    return (after - before) / (2 * (2 * top - before - after) + 1e-30)


def peak_of(powers: np.ndarray) -> float:
    """The index of the largest, refined by a parabola through its neighbours."""
    index = int(powers.argmax())
    sizes = np.sqrt(powers.take([index - 1, index, index + 1], mode="wrap"))
    return index + float(vertex_of(*sizes))


class Band(NamedTuple):
    rate_error: float  # by how much the symbols come faster than was thought; 0 if it is not clear
    centre: float | None  # cycles a symbol, to within a few hundredths


def _powers(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def _flattened(x: np.ndarray) -> np.ndarray:
    """The spectra, half whitened, so that a tone or a peak of the channel cannot drown the rest."""
    spectra = fft.fft(x)
    spectra *= 1 / (np.sqrt(np.abs(spectra)) + 1e-20)
    return spectra


def _around(spectra: np.ndarray, middle: int, half: int) -> np.ndarray:
    """So many bins below the middle one, and as many from it on."""
    return spectra.take(np.arange(middle - half, middle + half), axis=-1, mode="wrap")


def _noise_of(powers: np.ndarray) -> float:
    """Their mean, from their median, which a few lines cannot move."""
    return float(np.partition(powers, len(powers) // 2)[len(powers) // 2]) / log(2)


def band_of(x: np.ndarray, sps: int, offset: bool) -> Band:
    """Of the signal in these rows.

    Its two band edges carry the same data, one symbol rate apart. They beat at that rate through
    any multipath, and lie evenly round the carrier.
    """
    symbols = x.shape[1] // sps
    x = x[:, : symbols * sps]
    spectra = _flattened(x)
    if offset:
        return _band_of_offset(spectra, symbols)
    upper, lower = (
        fft.ifft(_around(spectra, middle, symbols // 4))
        for middle in (symbols // 2, symbols // 2 - symbols)
    )
    # The beat is slow, so sums of neighbours keep it.
    summed = min(8, max(1, symbols // 256))
    beat = (upper * lower.conj())[:, : upper.shape[1] // summed * summed]
    beat = np.einsum("ink->in", beat.reshape(len(x), -1, summed))
    size = 4 * symbols // summed * summed
    powers = _powers(fft.fft(beat, size // summed)).sum(axis=0)
    # The edges are sampled once in two symbols, so a bin is an eighth of a cycle in the window.
    reach, around = int(2 * size * LARGEST_CLOCK_ERROR) + 2, max(128, len(powers) // 4)
    near, noise = _around(powers, 0, reach + 1)[1:], _noise_of(_around(powers, 0, around)[::4])
    error = (peak_of(near) - reach) / (2 * size)
    clear = near.max() > (CLEAR_LINE - 4 + np.log(reach)) * noise
    if not clear or abs(error) > 0.8 * LARGEST_CLOCK_ERROR:
        return Band(0.0, None)
    shifted = _flattened(x * Estimate(0, 0, frequency=-error / sps).carrier(x.shape[1]))
    bins = symbols // 16 * 16
    above, below = (
        each[:, :bins].reshape(len(x), 16, -1) for each in (shifted, spectra[:, -symbols:])
    )
    # The coherence, which a channel that favours one side does not tilt.
    energies = _powers(above).sum(axis=2) * _powers(below).sum(axis=2) + 1e-30
    strengths = (_powers((above * below.conj()).sum(axis=2)) / energies).sum(axis=0)
    middles = (np.arange(16) + 0.5) * (bins / 16 / symbols) - 0.5
    return Band(error, float(np.angle(strengths @ np.exp(2j * np.pi * middles)) / (2 * np.pi)))


def _band_of_offset(spectra: np.ndarray, symbols: int) -> Band:
    """Real symbols in quadrature have no such beat. Their square has lines at 2f ± 1/2."""
    wide = np.zeros((len(spectra), 2 * symbols), np.complex64)
    kept = np.arange(-symbols // 2, symbols // 2)
    wide[:, kept] = spectra[:, kept]
    powers = _powers(fft.fft(fft.ifft(wide) ** 2, 4 * symbols)).sum(axis=0)
    powers /= _noise_of(powers[::8]) + 1e-30
    # A symbol rate is 2·symbols bins. Each side holds offsets of up to an eighth of that.
    sides = [_around(powers, middle, symbols // 2) for middle in (-symbols, symbols)]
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
    phase: float  # cycles at the first symbol, modulo 1 / the harmonic's order
    frequency: float  # cycles a symbol, at the first
    ramp: float
    clear: bool  # noise would not give it


@lru_cache(maxsize=32)
def _chirps(length: int, size: int, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ramps, the times of a zoomed band's samples, and a row that takes off each ramp."""
    count = min(MOST_RAMPS, int(STEEPEST_RAMP * order * length**2 / 2))
    ramps, times = np.arange(-count, count + 1) * 2 / length**2, np.arange(0, length, size / ZOOM)
    chirps = np.exp(-1j * np.pi * np.outer(ramps, (times - length / 2) ** 2))
    return ramps, times, chirps.astype(np.complex64)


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
    raised = harmonic.weights.take(places.astype(np.intp)) * _raised(symbols * (1 / sizes), order)
    noise = np.vdot(raised, raised).real + 1e-30
    if max_offset:
        tone, frequency, ramp, tried = _strongest_chirp(
            raised, noise, order, order * middle, order * max_offset
        )
        frequency = order * expected + wrapped(frequency - order * expected) - ramp * length / 2
    else:
        frequency, ramp, tried = order * middle, 0.0, 1
        tone = complex(np.vdot(Estimate(0, 0, frequency=frequency).carrier(length), raised))
    clear = abs(tone) ** 2 > (CLEAR_LINE + log(tried)) * noise
    return Line(phase(tone) / (tau * order), frequency / order, ramp / order, clear)


def _strongest_chirp(
    x: np.ndarray, noise: float, order: int, middle: float, reach: float
) -> tuple[complex, float, float, float]:
    """Its sum, its frequency halfway, its ramp, and how many it was chosen from."""
    length = len(x)
    size = BLOCK * fft.next_fast_len(max(ZOOM, 2 * length + BLOCK - 1) // BLOCK)
    spectrum, (ramps, times, chirps) = fft.fft(x, size), _chirps(length, size, order)

    def allowed(bins: np.ndarray, margin: int) -> np.ndarray | bool:
        return reach >= 0.5 or np.abs(wrapped(bins / size - middle)) <= reach + margin / size

    parts = spectrum.view(np.float32).reshape(-1, 2 * BLOCK)
    energies, centres = np.einsum("bk,bk->b", parts, parts), np.arange(BLOCK // 2, size, BLOCK)
    ring = np.concatenate([energies[-1:], energies, energies[:1]])
    near = allowed(centres, BLOCK)
    # A steady line stands out most in its own block.
    steady = (energies * near).argmax()
    count = min(FINALISTS, 2 + len(energies) // 64)
    spread = np.argpartition((ring[:-2] + energies + ring[2:]) * near, -count)[-count:]
    centres = centres[np.append(spread, steady), None]
    offsets = (np.arange(ZOOM) + ZOOM // 2) % ZOOM - ZOOM // 2
    bands = fft.ifft(spectrum.take(centres + offsets, mode="wrap"))[:, : len(times)]
    sizes = np.abs(fft.fft(bands * chirps[:, None], ZOOM)) * allowed(centres + offsets, 1)
    tops = sizes.reshape(len(ramps), -1).max(axis=1) ** 2
    steep = tops.max() > 1.1 * tops[len(tops) // 2] + 4 * noise
    row = int(tops.argmax()) if steep else len(tops) // 2
    ramp = ramps[row] + (peak_of(tops) - row) * 2 / length**2 * (steep and 0 < row < len(tops) - 1)
    band = int(sizes[row].argmax()) // ZOOM
    finer = _powers(fft.fft(bands[band] * chirps[row], 2 * ZOOM))
    offset = wrapped(peak_of(finer * (sizes[row, band] > 0).repeat(2)) / (2 * ZOOM)) * ZOOM / size
    cycles = (offset + ramp * (times - length) / 2) * times
    tone = complex(np.vdot(np.exp(2j * np.pi * cycles), bands[band]))
    tried = len(ramps) * min(size, 2 * reach * size + 2)
    return tone, float(centres[band, 0] / size + offset), float(ramp), tried
