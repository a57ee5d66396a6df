"""Carrier estimates that start the loop off: from training symbols, or blindly for PSK."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pucg.settings.constellations import power

MOST_FIT_TAPS = 128


class Fit(NamedTuple):
    frequency: float  # cycles a symbol; 0 unless the data clearly say otherwise
    explained: float  # the share of the training's power that the fit reproduces
    taps: int


def fit_length(num_taps: int, training_length: int) -> int:
    """Training symbols that the frequency is estimated over."""
    return min(training_length, max(128, 4 * min(num_taps, MOST_FIT_TAPS)))


@lru_cache(maxsize=8)
def _search_grid(length: int, max_offset: float) -> tuple[np.ndarray, np.ndarray]:
    steps = int(np.ceil(max_offset * 8 * length))
    frequencies = np.arange(-steps, steps + 1) / (8 * length)
    return frequencies, np.exp(2j * np.pi * np.outer(np.arange(length), frequencies))


def _peak(values: np.ndarray, index: int) -> float:
    """How far from `index` the top of a parabola through its neighbours lies."""
    if not 0 < index < len(values) - 1:
        return 0.0
    before, top, after = values[index - 1 : index + 2]
    return float((after - before) / (2 * (2 * top - before - after) or 1))


def fit_training(
    x: np.ndarray, training: np.ndarray, num_taps: int, sps: int, delay: int, max_offset: float
) -> Fit:
    """Find the carrier frequency at which a least-squares equalizer best gives `training`.

    `x` ends with the samples of the output that should be the last training symbol.
    """
    length = len(training)
    taps = max(1, min(num_taps, length // 2, MOST_FIT_TAPS))
    x = np.nan_to_num(x.astype(np.complex128), posinf=0, neginf=0)
    regressors = sliding_window_view(x[: len(x) - sps + 1], num_taps)[::-sps, ::-1][:length][::-1]
    first = int(np.clip(delay * sps - taps // 2, 0, num_taps - taps))
    regressors = regressors[:, first : first + taps]
    level = power(regressors)
    if length < 8 or level == 0:
        return Fit(0.0, 0.0, taps)

    loading = 1e-3 * np.sqrt(level * length) * np.eye(taps)
    basis = np.linalg.qr(np.vstack([regressors, loading]))[0][:length]
    frequencies, rotors = _search_grid(length, max_offset)
    projections = (basis.conj() * training[:, None]).T @ rotors
    explained = (np.abs(projections) ** 2).sum(axis=0) / (power(training) * length)
    best, at_zero = int(explained.argmax()), explained[len(explained) // 2]
    frequency = frequencies[best] + _peak(explained, best) / (8 * length)
    rotated = training * np.exp(2j * np.pi * frequency * np.arange(length))
    at_peak = power(basis.conj().T @ rotated) * taps / (power(training) * length)
    # Three standard deviations: below that, the estimate's own noise would do more harm.
    significant = (length - taps) * (at_peak - at_zero) > 4.5 * (1 - at_peak)
    return Fit(float(frequency) if significant else 0.0, float(at_peak), taps)


class Tone(NamedTuple):
    frequency: float  # cycles a symbol
    phase: float  # cycles, at the symbol after the last
    coherence: float  # 1 for clean PSK, near 0 for noise
    spread: float  # the variance of the magnitudes, as a share of the power


def psk_carrier(symbols: np.ndarray, points: np.ndarray, max_offset: float) -> Tone:
    """Raise M-PSK to the M-th power, which leaves a tone at M times the carrier offset."""
    order, length = len(points), len(symbols)
    raised = np.exp(1j * order * (np.angle(symbols) - np.angle(points[0]))) * (symbols != 0)
    frequencies, rotors = _search_grid(length, min(0.5, order * max_offset))
    strengths = np.abs(raised.conj() @ rotors)
    best = int(strengths.argmax())
    frequency = frequencies[best] + _peak(strengths, best) / (8 * length)
    tone = np.mean(raised * np.exp(-2j * np.pi * frequency * np.arange(-length, 0)))
    spread = float(np.var(np.abs(symbols))) / (power(symbols) or 1)
    phase = float(np.angle(tone)) / (2 * np.pi * order)
    return Tone(frequency / order, phase, float(abs(tone)), spread)
