"""A recording's spectrum, and where in it a signal of a given symbol rate may lie."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.recording import Recording, finite
from pucg.signals import wrapped

BINS_A_SYMBOL_RATE = 64
# FFTs in one spectrum. A bin then scatters by 1 dB, and a packet fills much of it.
AVERAGED = 16
# In symbol rates from the centre: where any pulse is flat, and where usual ones have ended.
FLAT, EDGE, BEYOND = 0.4, 0.6, 0.8
# Decibels by which the flat part must stand above the edges.
LEAST_STEP, MOST_CENTRES = 0.7, 6
# Decibels below the top down to which the flanks show where the middle is.
DEPTH = 12
# A sample of this many times the mean magnitude round it would fill the spectrum, and is left out.
IMPULSE = 10


class Spectrum(NamedTuple):
    """Power in FFT order: averaged, and the most that any look found."""

    mean: np.ndarray
    peak: np.ndarray


def spectrum_of(recording: Recording, sps: float, most_samples: int) -> Spectrum:
    """From looks that are spread evenly over the recording."""
    size = 1 << min(int(BINS_A_SYMBOL_RATE * sps), max(2, recording.count // 4)).bit_length() - 1
    length = min(AVERAGED, max(1, recording.count // size)) * size
    length *= max(1, min(recording.count, 2**15) // length)
    looks = max(1, min(-(-recording.count // length), most_samples // length))
    window = np.hanning(size + 2)[1:-1].astype(np.float32)
    mean, peak = np.zeros((2, size))
    for start in np.linspace(0, max(0, recording.count - length), looks).astype(np.int64):
        frames = finite(recording.read(int(start), length)).reshape(-1, size)
        with np.errstate(all="ignore"):
            sizes = np.abs(frames)
            frames[sizes > IMPULSE * sizes.mean(axis=1, keepdims=True)] = 0
            frames -= frames.mean()
            powers = np.square(np.abs(fft.fft(frames * window)), dtype=float)
        powers = finite(powers.reshape(-1, min(AVERAGED, len(frames)), size).mean(axis=1))
        mean, peak = mean + powers.mean(axis=0) / looks, np.maximum(peak, powers.max(axis=0))
    return Spectrum(mean, peak)


def likely_centres(spectrum: Spectrum, sps: float, real: bool) -> list[float]:
    """In cycles a sample, the likeliest first.

    A signal stands above both of its edges, which a receiver's own filter does not. Averaging
    decibels suppresses a DC spike or a tone. A neighbour may score too, so each must be tried.
    """
    frequencies = fft.fftfreq(len(spectrum.mean))
    away = frequencies * sps
    flat, edge = np.abs(away) < FLAT, (away > EDGE) & (away < BEYOND)
    if not edge.any() or not spectrum.mean.any():
        return []
    levels = np.mean([10 * np.log10(powers + 1e-7 * powers.max()) for powers in spectrum], axis=0)
    top, below, above = (
        fft.ifft(fft.fft(levels) * fft.fft(over / over.sum())).real
        for over in (flat, edge, np.roll(edge[::-1], 1))
    )
    steps = top - np.maximum(below, above)
    centres: list[float] = []
    while len(centres) < MOST_CENTRES and steps.max() > LEAST_STEP:
        best = int(steps.argmax())
        depth, centre = min(steps[best], DEPTH), float(frequencies[best])
        weights = np.clip(levels - top[best] + depth, 0, depth / 2)
        for _ in range(8):
            away = wrapped(frequencies - centre)
            near = weights * (np.abs(away) * sps < BEYOND)
            centre = wrapped(centre + float(away @ near / near.sum()))
        centres.append(abs(centre) if real else centre)
        for done in {centre, frequencies[best], -centre if real else centre}:
            steps[np.abs(wrapped(frequencies - done)) * sps < EDGE] = 0
    return centres
