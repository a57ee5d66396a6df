"""What the air and a receiver do to samples, made with SciPy alone."""

import numpy as np
from scipy import ndimage, signal

from helpers import rotated
from pucg.signals import fir, noise, upsample


def through_the_air(x, channel, snr_db, rng, ppm=0, offset=0.0, dc=0.0):
    """For 2 samples a symbol. `offset` is in cycles a symbol, and `dc` in the signal's rms."""
    level = np.sqrt(np.mean(np.abs(x[x != 0]) ** 2))
    x = fir(upsample(np.array(channel) / np.linalg.norm(channel), 2), np.pad(x, (0, 40)))
    times = np.arange(0, 4 * len(x) - 4, 4 * (1 + 1e-6 * ppm))
    x = ndimage.map_coordinates(
        signal.resample_poly(x, 4, 1, window=("kaiser", 8)), [times], order=3
    )
    return rotated(x, offset / 2) + level * (dc + noise(rng, len(x), 2 / 10 ** (snr_db / 10)))
