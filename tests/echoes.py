"""Signals for the tests of conditioning, disturbances and drift."""

import numpy as np
from scipy import interpolate, signal

from pucg.signals import noise


def through(taps, x):
    return signal.fftconvolve(x, taps)[: len(x)]


def coloured(rng, count):
    """Of about unit power, with 30 dB between its strongest and weakest band."""
    return signal.lfilter([1], [1, -1.5, 0.7], rng.standard_normal(count)) / 3


def band_limited(rng, count, share, real=False):
    x = signal.lfilter(signal.firwin(101, share), 1, noise(rng, count + 100, real=real))[100:]
    return x / x.std()


def drifted(y, frequency=0.0, ppm=0.0):
    """As a receiver with its own oscillator and clock records it, by none of the product's code."""
    n = np.arange(len(y))
    if ppm:
        pulse = signal.firwin(385, 1 / 4, window=("kaiser", 10))
        fine = signal.resample_poly(np.pad(y, (0, 400)), 4, 1, window=pulse)
        y = interpolate.CubicSpline(np.arange(len(fine)) / 4, fine)(n * (1 - ppm * 1e-6))
    return y * np.exp(2j * np.pi * frequency * n) if frequency else y
