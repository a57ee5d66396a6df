"""Bits to symbols, and symbols to hard or soft bits."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.settings import checks
from pucg.settings.constellations import Geometry, as_points, is_psk, power

# Symbols from which the noise is measured, and the rounds that it takes at an SER of 0.2.
MEASURED, ROUNDS = 2048, 12
# Soft bits go no further than about this, which single precision can still take the exponent of.
SUREST = 80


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
        self._bits = (np.arange(len(points))[:, None] & self._weights > 0).astype(np.uint8)

    def symbols(self, bits: ArrayLike) -> np.ndarray:
        """Zeros fill up the last symbol."""
        bits = np.asarray(bits)
        if bits.ndim != 1 or ((bits != 0) & (bits != 1)).any():
            raise ValueError("bits must be a row of zeros and ones; numpy.unpackbits makes one")
        whole = np.zeros(-(-len(bits) // self.bits_per_symbol) * self.bits_per_symbol, np.intp)
        whole[: len(bits)] = bits
        return self.points[whole.reshape(-1, self.bits_per_symbol) @ self._weights]

    def bits(self, symbols: ArrayLike) -> np.ndarray:
        nearest = self._geometry.nearest(checks.signal("symbols", symbols, np.complex64))
        return self._bits.take(nearest, axis=0).ravel()

    def soft_bits(self, symbols: ArrayLike, noise_power: float | None = None) -> np.ndarray:
        """ln P(1)/P(0) for each bit, as float32. The noise is measured unless it is given."""
        symbols = checks.signal("symbols", symbols, np.complex64)
        known = np.isfinite(symbols)
        symbols = symbols if known.all() else np.where(known, symbols, 0)
        if noise_power is None:
            noise_power = self.noise_power(symbols)
        noise_power = checks.number("noise_power", noise_power, 1e-30, 1e30)
        soft, piece = (
            np.empty((len(symbols), self.bits_per_symbol), np.float32),
            max(16, 2**15 // len(self.points)),
        )
        ones = self._bits.T.astype(np.float32)
        # Log-likelihoods less the part that all points share.
        plane = self.points.view(np.float32).reshape(-1, 2) * np.float32(2 / noise_power)
        offsets = np.abs(self.points[:, None]) ** 2 * np.float32(1 / noise_power)
        for at in range(0, len(symbols), piece):
            scores = plane @ symbols[at : at + piece].view(np.float32).reshape(-1, 2).T - offsets
            scores -= scores.max(axis=0)
            weights = np.exp(np.fmax(scores, -SUREST, scores), scores)
            soft[at : at + piece] = np.log((ones @ weights) / ((1 - ones) @ weights)).T
        soft[~known] = 0
        return soft.ravel()

    def noise_power(self, symbols: np.ndarray) -> float:
        """The most likely one, in both directions together. Decisions alone would understate it."""
        some = symbols[:: len(symbols) // MEASURED + 1]
        least = 1e-6 * self._geometry.power
        found = power(some - self._geometry.decide(some)) + least
        distances = np.abs(some - self.points[:, None]) ** 2
        for _ in range(ROUNDS if found > 0.03 * self._geometry.cell else 0):
            weights = np.exp((distances.min(axis=0) - distances) / np.float32(found))
            found = float(((weights * distances).sum(axis=0) / weights.sum(axis=0)).mean())
        return found
