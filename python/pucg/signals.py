"""Test signals: the paper's system and channel, noise, and a simulated link."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.settings.constellations import power

PAPER_CHANNEL = (0.5, 1.2, 1.5, -1.0)
_HALF_SYSTEM = (0.01, 0.02, -0.04, -0.08, 0.15, -0.3, 0.45, 0.6)
PAPER_SYSTEM = (*_HALF_SYSTEM, *_HALF_SYSTEM[::-1])
PULSE_HALF_LENGTH = 12  # symbols


def decibels(value: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(value)


def wrapped(cycles: Any) -> Any:
    """The same frequency or phase, from -0.5 up to 0.5."""
    return cycles - np.floor(cycles + 0.5)


def spans_of(mask: np.ndarray) -> np.ndarray:
    """A row with the start and the stop of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def noise(
    rng: np.random.Generator, count: int, variance: float = 1.0, real: bool = False
) -> np.ndarray:
    """White Gaussian noise."""
    if real:
        return np.sqrt(variance) * rng.standard_normal(count)
    return np.sqrt(variance / 2) * rng.standard_normal(2 * count).view(np.complex128)


def fir(taps: ArrayLike, x: np.ndarray) -> np.ndarray:
    """x through an FIR filter that starts empty."""
    return np.convolve(x, np.asarray(taps))[: len(x)]


def root_raised_cosine_at(times: np.ndarray, rolloff: float) -> np.ndarray:
    """The pulse of unit energy at these times, in symbols from its peak."""
    edges = sum(
        np.sinc(rolloff * times + side) * np.cos(np.pi * (times + side)) for side in (0.25, -0.25)
    )
    return (1 - rolloff) * np.sinc((1 - rolloff) * times) + rolloff * edges


def root_raised_cosine(sps: int, rolloff: float = 0.35, shift: float = 0.0) -> np.ndarray:
    """A pulse of unit energy, with its peak `shift` symbols after the middle."""
    times = np.arange(2 * PULSE_HALF_LENGTH * sps + 1) / sps - PULSE_HALF_LENGTH - shift
    pulse = root_raised_cosine_at(times, rolloff)
    return pulse / np.linalg.norm(pulse)


def link_response(channel: ArrayLike, sps: int = 1, timing: float | None = None) -> np.ndarray:
    """The sampled response to one symbol, for a channel with one tap a symbol.

    At one sample a symbol with no `timing` that is the channel itself. Otherwise pulses are
    root-raised-cosine 0.35 and peak PULSE_HALF_LENGTH + `timing` symbols late; at one sample a
    symbol they have also passed a matched filter.
    """
    channel = np.asarray(channel)
    if sps == 1 and timing is None:
        return channel
    pulse = root_raised_cosine(max(sps, 2), shift=timing or 0.0)
    if sps == 1:
        pulse = np.convolve(pulse, root_raised_cosine(2), "same")[::2]
    return np.convolve(upsample(channel, sps), pulse)


def upsample(symbols: np.ndarray, sps: int) -> np.ndarray:
    samples = np.zeros(len(symbols) * sps, symbols.dtype)
    samples[::sps] = symbols
    return samples


def fading(rng: np.random.Generator, doppler: float, times: np.ndarray) -> np.ndarray:
    """A Rayleigh gain of unit power with Jakes's spectrum. `doppler` is cycles a unit of time."""
    angles, phases = 2 * np.pi * rng.uniform(size=(2, 32))
    # Summed on a grid of 64 points a cycle, which is as good as at every sample and far quicker.
    grid = np.arange(times.min(), times.max() + 1 / (32 * doppler), 1 / (64 * doppler))
    shifts = 2 * np.pi * doppler * np.cos((angles + 2 * np.pi * np.arange(32)) / 64)
    gains = np.exp(1j * (np.outer(grid, shifts) + phases)).sum(axis=1) / np.sqrt(32)
    return np.interp(times, grid, gains)


def _shaped(symbols: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Root-raised-cosine 0.35 pulses, at any times in symbols."""
    fine = 16
    pulse = root_raised_cosine_at(
        np.arange(-PULSE_HALF_LENGTH * fine, PULSE_HALF_LENGTH * fine + 1) / fine, 0.35
    )
    from scipy import ndimage, signal

    pieces = []
    for some in np.array_split(times, len(times) // 2**16 + 1):
        first = max(0, int(some[0]) - PULSE_HALF_LENGTH - 1)
        dense = signal.upfirdn(pulse, symbols[first : int(some[-1]) + PULSE_HALF_LENGTH + 2], fine)
        pieces.append(
            ndimage.map_coordinates(dense, [(some - first + PULSE_HALF_LENGTH) * fine], order=3)
        )
    return np.concatenate(pieces)


def transmit(
    symbols: np.ndarray,
    channel: ArrayLike,
    snr_db: float,
    rng: np.random.Generator,
    sps: float = 1,
    *,
    ppm: float = 0.0,
    doppler: float = 0.0,
) -> np.ndarray:
    """Symbols through a channel with one tap a symbol, with the first pulse's peak on sample 0.

    `snr_db` is received symbol energy over noise density, which at one sample a symbol is signal
    over noise power. The symbols come `ppm` faster than `sps` says. With `doppler`, in cycles a
    symbol, each tap fades on its own, and the channel gives their rms values.
    """
    channel = np.asarray(channel)
    if sps == int(sps) and not ppm and not doppler:
        response = link_response(channel, int(sps))
        lead = PULSE_HALF_LENGTH * int(sps) if sps > 1 else 0
        clean = np.convolve(upsample(symbols, int(sps)), response)[lead:][: len(symbols) * int(sps)]
    else:
        if sps == 1 and ppm:
            raise ValueError("a clock error needs more than one sample a symbol")
        response, arriving = channel, fir(channel, symbols)
        if doppler:
            paths = (
                tap * fir(np.eye(len(channel))[lag], symbols) for lag, tap in enumerate(channel)
            )
            arriving = np.sum(
                [path * fading(rng, doppler, np.arange(len(symbols))) for path in paths], axis=0
            )
        times = np.arange(0, len(symbols), (1 + 1e-6 * ppm) / sps)
        clean = arriving if sps == 1 else _shaped(arriving, times) / np.sqrt(sps)
    variance = power(symbols) * np.vdot(response, response).real / 10 ** (snr_db / 10)
    return clean + noise(rng, len(clean), variance)
