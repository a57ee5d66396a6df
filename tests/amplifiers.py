"""Amplifiers, feedback paths and a measure of ACLR that share no code with the product's."""

from functools import cache

import numpy as np
from scipy import signal

from helpers import RECORDINGS, mse_db, recording, rotated
from pucg.signals import noise


def band_limited(count, seed=0, width=0.2):
    """Gaussian, at 0.3 rms."""
    white = noise(np.random.default_rng(seed), count)
    x = np.fft.ifft(np.fft.fft(white) * (np.abs(np.fft.fftfreq(count)) < width / 2))
    return 0.3 * x / x.std()


def rapp(x):
    """A smooth limiter with AM/PM, which no polynomial matches exactly."""
    return x / (1 + np.abs(x / 0.8) ** 4) ** 0.25 * np.exp(0.4j * np.abs(x) ** 2)


def with_memory(x):
    cubic = x * np.abs(x) ** 2
    return x + 0.1j * np.roll(x, 2) - (0.2 - 0.1j) * cubic + 0.05j * np.roll(cubic, 1)


def late(x, delay):
    return np.fft.ifft(np.fft.fft(x) * np.exp(-2j * np.pi * delay * np.fft.fftfreq(len(x))))


def noisy(d, snr_db, seed=1):
    variance = np.var(d) * 10 ** (-snr_db / 10)
    return d + noise(np.random.default_rng(seed), len(d), variance, np.isrealobj(d))


def fed_back(y, seed=0, snr_db=45):
    """Late, weak and rotated, with a carrier offset, DC and noise."""
    y = rotated(late(np.pad(y, (137, 50)), 0.3), 1e-4) * 0.1 * np.exp(2j * seed + 1j)
    return noisy(y, snr_db, seed) + 0.001


def nmse_db(y, d, margin=64):
    return mse_db((y - d)[margin:-margin]) - mse_db(d[margin:-margin])


def aclr_db(y, width=0.2, carriers=1, guard=0.02):
    """The worse side's power over the strongest carrier's; with no guard, OpenDPD's measure."""
    frequencies, powers = signal.welch(y[64:-64], nperseg=4096, return_onesided=False)
    step = width / carriers
    channels = [
        powers[np.abs(frequencies - centre) < step * (0.5 - guard)].sum()
        for centre in step * (np.arange(carriers + 2) - (carriers + 1) / 2)
    ]
    return 10 * np.log10(max(channels[0], channels[-1]) / max(channels[1:-1]))


@cache
def measured(name):
    """OpenDPD's training input and output, and then its test input and output."""
    parts = "input", "output"
    return [recording(f"amplifier_{name}.train_{part}") for part in parts] + [
        np.loadtxt(RECORDINGS / f"amplifier_{name}.{part}.csv", delimiter=",", skiprows=1) @ [1, 1j]
        for part in parts
    ]
