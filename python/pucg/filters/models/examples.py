"""A made-up amplifier and a signal for it, for trying things without hardware."""

import numpy as np

from pucg.filters.models.model import Model
from pucg.filters.models.terms import product
from pucg.settings import checks
from pucg.signals import noise

# Of the multicarrier signal: 9.5 dB, as a base station's is after crest factor reduction.
PEAK_OVER_RMS = 3.0


def example_amplifier() -> Model:
    """With a gain near 1 that is compressed by 2.5 dB at an amplitude of 1, AM/PM and memory."""
    v = ("sample", 0)
    terms = {
        product(v): 1.0,
        product(v, ("power", 0, 2)): -0.36 + 0.3j,
        product(v, ("power", 0, 4)): 0.09 - 0.12j,
        product(("sample", 1)): 0.05j,
        product(("sample", 3)): -0.02,
        product(v, ("power", 1, 2)): 0.05 - 0.06j,
        product(("sample", 2), ("power", 2, 2)): -0.04 + 0.02j,
    }
    return Model(tuple(terms), np.array(list(terms.values())))


def multicarrier(count: int, bandwidth: float = 0.2, seed: int = 0) -> np.ndarray:
    """Like OFDM: noise in a band of so many cycles a sample, with a peak of 1. It can loop."""
    count = checks.whole_number("count", count, 16)
    inside = (
        np.abs(np.fft.fftfreq(count, 1.0)) <= checks.number("bandwidth", bandwidth, 1e-3, 1) / 2
    )
    x = noise(np.random.default_rng(seed), count)
    for _ in range(4):  # clipping and filtering
        x /= np.maximum(1, np.abs(x) / (0.95 * PEAK_OVER_RMS * x.std()))
        x = np.fft.ifft(np.fft.fft(x) * inside)
    return (x / (np.abs(x).max() * (1 + 2e-7))).astype(np.complex64)
