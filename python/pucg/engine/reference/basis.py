"""A model's output, the Gram matrix of its terms, and the loop that follows its gain."""

from functools import cache

import numpy as np

from pucg.engine.models import KINDS, Products
from pucg.settings.checks import LARGEST_SAMPLE
from pucg.settings.tuning.models import GAIN_INTERVAL, GAIN_RANGE

_PIECE = 4096


def _valid(x: np.ndarray) -> np.ndarray:
    return np.where(np.abs(x) < LARGEST_SAMPLE, x, 0)


class Basis:
    def __init__(self, products: Products, pulse: np.ndarray, ceiling: float) -> None:
        self._products, self._pulse, self._ceiling = products, pulse, ceiling
        self._spread = max((factor[2] for product in products for factor in product), default=0)

    def terms(self, x: np.ndarray, count: int, dtype: type = np.complex64) -> np.ndarray:
        """A row for each term."""
        rows: np.ndarray = np.ones((len(self._products), count), dtype)
        if not any(self._products):
            return rows
        x = _valid(x[: count + self._spread + len(self._pulse) - 1]).astype(dtype)
        v = np.convolve(x, self._pulse[::-1], "valid")
        amplitude = np.abs(v)

        @cache
        def along(kind: str, value: float, limit: float) -> np.ndarray:
            if kind == "power":
                return np.minimum(amplitude, 1) ** int(value)
            if kind == "ramp":
                return np.maximum(np.minimum(amplitude, 1) - value, 0)
            held = v * (limit / np.maximum(amplitude, limit))
            return held.conj() if kind == "conjugate" else held

        for row, product in zip(rows, self._products, strict=True):
            for index, (kind, value, position) in enumerate(product):
                factor = along(KINDS[kind], value, 1 if index else self._ceiling)[position:][:count]
                np.multiply(row if index else 1, factor, row)
        return rows

    def evaluate(self, x: np.ndarray, coefficients: np.ndarray, y: np.ndarray) -> None:
        for at in range(0, len(y), _PIECE):
            some = y[at : at + _PIECE]
            some[:] = coefficients @ self.terms(x[at:], len(some))

    def correlate(self, x: np.ndarray, d: np.ndarray) -> np.ndarray:
        gram = np.zeros((len(self._products) + 1,) * 2, complex)
        for at in range(0, len(d), _PIECE):
            some = d[at : at + _PIECE]
            rows = np.vstack([self.terms(x[at:], len(some)), some.astype(complex)])
            gram += rows.conj() @ rows.T
        return gram

    def follow(
        self,
        gain: complex,
        frequency: float,
        step: float,
        plain: np.ndarray,
        d: np.ndarray,
        y: np.ndarray,
        error: np.ndarray,
    ) -> tuple[complex, float]:
        """A critically damped second-order loop. Its detector is yᴴe / (yᴴy + eᴴe), which is at
        most 1/2 whatever d holds."""
        for first in range(0, len(plain), GAIN_INTERVAL):
            some = slice(first, min(first + GAIN_INTERVAL, len(plain)))
            gains = gain * np.exp(1j * frequency * np.arange(some.stop - first))
            y[some] = output = gains * plain[some]
            e = _valid(d[some] - output)
            error[some] = e / gains
            if len(e) == GAIN_INTERVAL:
                energy = np.vdot(output, output).real + np.vdot(e, e).real
                detected = np.vdot(output, e) / (energy + 1e-37)
                level = np.clip(abs(gain) * (1 + step * detected.real), 1 / GAIN_RANGE, GAIN_RANGE)
                angle = frequency * GAIN_INTERVAL + step * detected.imag
                gain = complex(gain / abs(gain) * level * np.exp(1j * angle))
                frequency += step**2 / 4 * detected.imag / GAIN_INTERVAL
        return gain, frequency
