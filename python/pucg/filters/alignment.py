"""Finds where, in time, a filter from one recording to another should sit."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, signal

from pucg.settings.constellations import power


class Alignment(NamedTuple):
    delay: int  # of the strongest path; negative if d comes first
    first_tap: int  # the delay that tap 0 stands for


def align(x: np.ndarray, d: np.ndarray, num_taps: int, max_delay: int) -> Alignment | None:
    """`d` starts `max_delay` samples before `x`, and ends as many after. None if unrelated."""
    margin = np.zeros(num_taps, d.dtype)
    cross = signal.correlate(np.concatenate([margin, d, margin]), x, "valid", "fft")
    strength = np.abs(cross[num_taps:-num_taps])
    peak = int(strength.argmax())
    matched = power(d[peak : peak + len(x)])
    # Six standard deviations of the correlation of unrelated white signals.
    if not float(strength[peak]) ** 2 > 36 * len(x) * power(x) * matched:
        return None

    # Of the windows that hold the peak, take the middle one of those that fit about best.
    auto = signal.correlate(np.concatenate([x, margin[1:]]), x, "valid", "fft").astype(complex)
    auto[0] = auto[0].real * (1 + 1e-6)
    starts = np.unique(np.linspace(peak + 1, peak + num_taps, 64).round().astype(int))
    windows = [cross[start : start + num_taps] for start in starts]
    fitted = np.array([np.vdot(b, linalg.solve_toeplitz(auto, b)).real for b in windows])
    left_over = max(matched * len(x) - fitted.max(), 1e-6 * fitted.max())
    good = starts[fitted >= fitted.max() - 0.01 * left_over]
    return Alignment(peak - max_delay, int(good[len(good) // 2]) - num_taps - max_delay)
