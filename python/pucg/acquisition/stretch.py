"""A stretch of input made ready for a batch fit: cleaned, centred and at the symbols' level."""

from functools import lru_cache
from math import floor

import numpy as np

from pucg.engine.interface import ONE_SAMPLE, Estimate, Layout
from pucg.engine.pulses import low_pass
from pucg.engine.tools import Interpolator, make_interpolator
from pucg.recording import finite

# Gaussian noise passes this multiple of its median power once in 1e9 samples.
IMPULSE = 30


@lru_cache(maxsize=8)
def _interpolator(ratio: float) -> Interpolator:
    return make_interpolator(low_pass(ratio))


def _typical(powers: np.ndarray) -> np.ndarray:
    """Of each row: the upper quartile, which neither impulses nor some silence can move."""
    rank = 3 * powers.shape[1] // 4
    return np.partition(powers, rank, axis=1)[:, rank, None]


class Stretch:
    """`samples` has a row for each input, from the stream's sample `first` on.

    The level and the mean are measured from sample `core` on, since what comes before a training
    may be anything.
    """

    def __init__(self, layout: Layout, samples: np.ndarray, first: int, core: int) -> None:
        self.layout, self.first = layout, first
        inside = slice(min(max(0, core - first), samples.shape[1] - 1), None)
        count = samples.shape[1] - inside.start
        with np.errstate(all="ignore"):
            x = samples.astype(np.complex128)
            x -= (means := np.add.reduce(x[:, inside], 1, keepdims=True) / count)
            powers = x.real**2 + x.imag**2
            levels = np.add.reduce(powers[:, inside], 1, keepdims=True) / count
            self.damaged = None
            if not (powers <= IMPULSE / 2 * levels).all():
                x, means, levels = self._without_impulses(samples, inside)
        gains = np.sqrt(layout.geometry.power / np.where(levels > 0, levels, layout.geometry.power))
        self.means, self.gains, self.silent = means[:, 0], gains[:, 0], not levels.any()
        self.samples = (x * gains).astype(np.complex64)

    def _without_impulses(self, samples: np.ndarray, inside: slice) -> tuple[np.ndarray, ...]:
        x = finite(samples).astype(np.complex128)
        middle = np.median(x.real[:, inside], 1, keepdims=True) + 1j * np.median(
            x.imag[:, inside], 1, keepdims=True
        )
        powers = np.abs(x - middle) ** 2
        bad = ~(powers <= IMPULSE / 2 * _typical(powers[:, inside])) | ~np.isfinite(samples)
        self.damaged = bad if bad[:, inside].any() else None
        means = np.where(bad, middle, x)[:, inside].mean(axis=1, keepdims=True)
        x = np.where(bad, 0, x - means)
        return x, means, np.mean(np.abs(x[:, inside]) ** 2, axis=1, keepdims=True)

    def read(self, timing: Estimate, first: int, count: int) -> np.ndarray:
        """Samples at the filter's rate, from number `first` after the timing's own on."""
        if not timing.resampling:
            return self._padded(round(timing.position) + first - self.first, count)
        step, ratio = (
            timing.step / self.layout.sps,
            max(1.0, self.layout.input_sps / self.layout.sps),
        )
        start, width = timing.position + first * step - self.first, low_pass(ratio).shape[1]
        rows = self._padded(floor(start) + 1 - width // 2, int(count * step) + width + 2)
        found = np.empty((len(rows), count), np.complex64)
        for row, values in zip(rows, found, strict=True):
            _interpolator(ratio).run(
                row, int(start % 1 * ONE_SAMPLE), round(step * ONE_SAMPLE), values
            )
        return found

    def behind(self, timing: Estimate, count: int, taps: range) -> np.ndarray:
        """The samples that these taps see over `count` outputs."""
        return self.read(timing, 1 - taps.stop, (count - 1) * self.layout.sps + len(taps))

    def regressors(self, timing: Estimate, count: int, taps: range) -> np.ndarray:
        """A row for each of `count` outputs: these taps of the first input, then of the next."""
        sps, x = self.layout.sps, self.behind(timing, count, taps)
        size = x.itemsize
        shape, strides = (count, len(x), len(taps)), (sps * size, x.strides[0], -size)
        return np.ndarray(shape, x.dtype, x, (len(taps) - 1) * size, strides).reshape(count, -1)

    def _padded(self, start: int, count: int) -> np.ndarray:
        rows = np.zeros((len(self.samples), count), np.complex64)
        there = self.samples[:, max(0, start) : max(0, start + count)]
        rows[:, max(0, -start) :][:, : there.shape[1]] = there
        return rows
