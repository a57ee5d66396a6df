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


def root_raised_cosine(sps: int, rolloff: float = 0.35, shift: float = 0.0) -> np.ndarray:
    """A pulse of unit energy, with its peak `shift` symbols after the middle."""
    length = 2 * PULSE_HALF_LENGTH * sps + 1
    frequency = np.fft.rfftfreq(16 * length, 1 / sps)
    edge = np.clip((frequency - (1 - rolloff) / 2) / rolloff, 0, 1)
    delay = np.exp(-2j * np.pi * frequency * (PULSE_HALF_LENGTH + shift))
    pulse = np.fft.irfft(np.cos(np.pi / 2 * edge) * delay)[:length]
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


def transmit(
    symbols: np.ndarray,
    channel: ArrayLike,
    snr_db: float,
    rng: np.random.Generator,
    sps: int = 1,
) -> np.ndarray:
    """Symbols through a channel, with the first pulse's peak on sample 0.

    `snr_db` is received symbol energy over noise density, which at one sample a symbol is signal
    over noise power.
    """
    response = link_response(channel, sps)
    lead = PULSE_HALF_LENGTH * sps if sps > 1 else 0
    clean = np.convolve(upsample(symbols, sps), response)[lead:][: len(symbols) * sps]
    variance = power(symbols) * np.vdot(response, response).real / 10 ** (snr_db / 10)
    return clean + noise(rng, len(clean), variance)
