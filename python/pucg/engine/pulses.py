"""Polyphase filters for the interpolator.

Row r of each gives the signal r / (rows - 1) of a sample after sample width / 2 - 1 of the `width`
that it weights.
"""

from collections.abc import Callable
from functools import lru_cache
from math import ceil

import numpy as np

from pucg.signals import root_raised_cosine_at

# Phases in the time of one output sample. Rounding to them costs -60 dB.
PHASES = 256
# Symbols that a root-raised-cosine pulse lasts. What is cut off is 45 dB down.
PULSE_SYMBOLS = 12


def _rows(shape: Callable[[np.ndarray], np.ndarray], length: float, phases: float) -> np.ndarray:
    width = 16 * ceil(length / 16)
    times = np.arange(1 - width // 2, 1 + width // 2) - np.linspace(0, 1, ceil(phases) + 1)[:, None]
    rows = shape(times) * (np.abs(times) <= length / 2)
    rows.flags.writeable = False
    return rows


def windowed_sinc(period: float, length: float, phases: float) -> np.ndarray:
    def shape(times: np.ndarray) -> np.ndarray:
        window = np.i0(6.5 * np.sqrt(np.maximum(0, 1 - (2 * times / length) ** 2))) / np.i0(6.5)
        return np.sinc(times / period) / period * window

    return _rows(shape, length, phases)


@lru_cache(maxsize=8)
def low_pass(ratio: float) -> np.ndarray:
    """For one output in `ratio` inputs: flat to a third of the output rate, 60 dB down from two."""
    return windowed_sinc(ratio, max(16, 12 * ratio), PHASES / ratio)


@lru_cache(maxsize=8)
def decimator(ratio: int) -> np.ndarray:
    """For a whole `ratio`: flat to a quarter of the output rate, 65 dB down from three quarters."""
    return windowed_sinc(ratio, 9 * ratio, 1)


@lru_cache(maxsize=8)
def root_raised_cosine(sps: float, rolloff: float) -> np.ndarray:
    """For input at `sps` samples a symbol, with a gain of one."""
    return _rows(
        lambda times: root_raised_cosine_at(times / sps, rolloff) / sps,
        PULSE_SYMBOLS * sps,
        2 * PHASES / sps,
    )


@lru_cache(maxsize=8)
def channel_filter(sps: float) -> np.ndarray:
    """For any usual pulse: flat to 0.66 of the symbol rate, 60 dB down from 0.9."""
    return windowed_sinc(max(1.0, sps / 1.56), 17 * sps, 2 * PHASES / sps)
