"""Bits to symbols, and symbols to hard or soft bits."""

from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.tools import make_demapper
from pucg.settings import checks
from pucg.settings.constellations import Geometry, as_points, is_psk

# Symbols from which the noise is measured, and the rounds that it takes at an SER of 0.2.
MEASURED, ROUNDS = 2048, 12


def _gray(levels: np.ndarray) -> np.ndarray:
    return levels ^ (levels >> 1)


def _labels(constellation: Any, points: np.ndarray) -> np.ndarray:
    """The value that each point stands for."""
    if hasattr(constellation, "apply_pre_diff_code"):
        mapped = constellation.apply_pre_diff_code()
        return np.argsort(constellation.pre_diff_code()) if mapped else np.arange(len(points))
    parts = (points.view(float).reshape(-1, 2) / np.abs(points).max()).round(4).T
    (rows, row), (columns, column) = (np.unique(part, return_inverse=True) for part in parts)
    if len(rows) * len(columns) == len(points):
        return _gray(row) * len(columns) + _gray(column)
    if is_psk(points):
        turns = np.angle(points / points[0]) / (2 * np.pi) * len(points)
        return _gray(turns.round().astype(int) % len(points))
    return np.arange(len(points))


def _parts(points: np.ndarray) -> np.ndarray:
    """Rows of two parts, or of one if I and Q each carry half of the bits in the same way."""
    levels = points.imag[: isqrt(len(points))]
    if np.array_equal(points, (levels[:, None] + 1j * levels).ravel()):
        return levels[:, None]
    return points.view(np.float32).reshape(-1, 2)


class BitMapping:
    """Bits come one to a byte, the most significant of each symbol first.

    PSK and rectangular QAM are Gray-mapped. A GNU Radio constellation object keeps the mapping that
    GNU Radio's modulator gives it, and any other array of points is numbered in its own order.
    """

    def __init__(self, constellation: Any) -> None:
        points = as_points(constellation)
        self.bits_per_symbol = len(points).bit_length() - 1
        if len(points) != 2**self.bits_per_symbol:
            raise ValueError(f"bits need a power of two of points, not {len(points)}")
        self.points = points[np.argsort(_labels(constellation, points))].astype(np.complex64)
        self._geometry = Geometry(self.points)
        self._weights = 1 << np.arange(self.bits_per_symbol)[::-1]
        self._demapper = make_demapper(_parts(self.points), "auto")

    def symbols(self, bits: ArrayLike) -> np.ndarray:
        """Zeros fill up the last symbol."""
        bits = np.asarray(bits)
        if bits.ndim != 1 or ((bits != 0) & (bits != 1)).any():
            raise ValueError("bits must be a row of zeros and ones; numpy.unpackbits makes one")
        whole = np.zeros(-(-len(bits) // self.bits_per_symbol) * self.bits_per_symbol, np.intp)
        whole[: len(bits)] = bits
        return self.points[whole.reshape(-1, self.bits_per_symbol) @ self._weights]

    def bits(self, symbols: ArrayLike) -> np.ndarray:
        symbols = checks.signal("symbols", symbols, np.complex64)
        bits = np.empty(len(symbols) * self.bits_per_symbol, np.uint8)
        self._demapper.hard(symbols.view(np.float32), bits)
        return bits

    def soft_bits(self, symbols: ArrayLike, noise_power: float | None = None) -> np.ndarray:
        """ln P(1)/P(0) for each bit, as float32. The noise is measured unless it is given."""
        symbols = checks.signal("symbols", symbols, np.complex64)
        if noise_power is None:
            noise_power = self.noise_power(symbols)
        soft = np.empty(len(symbols) * self.bits_per_symbol, np.float32)
        self.write_soft_bits(symbols, checks.number("noise_power", noise_power, 1e-30, 1e30), soft)
        return soft

    def write_soft_bits(self, symbols: np.ndarray, noise_power: float, soft: np.ndarray) -> None:
        """As `soft_bits`, for a caller whose arrays are known to be right."""
        self._demapper.soft(symbols.view(np.float32), noise_power, soft)

    def error_power(self, symbols: np.ndarray) -> float:
        """The mean squared distance from the nearest points."""
        return self._demapper.hard(symbols.view(np.float32), None) / max(1, len(symbols))

    def noise_power(self, symbols: ArrayLike) -> float:
        """The most likely one, in both directions together. Decisions alone would understate it."""
        some = checks.signal("symbols", symbols, np.complex64)
        some = some[:: len(some) // MEASURED + 1]
        some = some[np.abs(some) < checks.LARGEST_SAMPLE]
        found = self.error_power(some) + 1e-6 * self._geometry.power
        for _ in range(ROUNDS if len(some) and found > 0.03 * self._geometry.cell else 0):
            found = self._demapper.soft(some.view(np.float32), found, None) / len(some)
        return found
