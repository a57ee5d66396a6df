"""Bits to symbols, and symbols to hard or soft bits."""

from functools import reduce
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.tools import make_demapper
from pucg.receivers.differential import Differential
from pucg.settings import checks
from pucg.settings.constellations import Geometry, as_points, is_psk
from pucg.settings.tuning import SUREST_BIT

# Symbols from which the noise is measured, and the EM steps that it takes at an SER of 0.2.
MEASURED, ROUNDS = 2048, 12
# gr-fec's convolutional decoders turn a soft bit x into the byte 48x + 128.
LARGEST_SCALED = 2.6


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


def _steps(constellation: Any, points: np.ndarray) -> np.ndarray:
    """For each value, how far differential coding moves on through the list of points."""
    if hasattr(constellation, "apply_pre_diff_code"):
        return np.argsort(_labels(constellation, points))
    turns = points / points[0] * np.exp(-2j * np.pi * np.arange(len(points)) / len(points))
    if not np.allclose(turns, 1, atol=1e-3):
        raise ValueError(
            "differential coding needs PSK with its points listed anticlockwise, or the GNU Radio "
            "constellation object that the modulator was given"
        )
    return np.argsort(_gray(np.arange(len(points))))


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

    With `differential`, the bits are in the step from one symbol to the next, as in GRC's
    Constellation Modulator, and each method goes on from the last symbol of its last call.
    """

    def __init__(self, constellation: Any, differential: bool = False) -> None:
        points = as_points(constellation)
        self.bits_per_symbol = len(points).bit_length() - 1
        if len(points) != 2**self.bits_per_symbol:
            raise ValueError(f"bits need a power of two of points, not {len(points)}")
        self.points = points[np.argsort(_labels(constellation, points))].astype(np.complex64)
        self._geometry = Geometry(self.points)
        self.cell, parts = self._geometry.cell, _parts(self.points)  # the least squared distance
        self._demapper = make_demapper(parts, "auto")
        # Each part and its square as a polynomial in the bits' signs: a Walsh-Hadamard transform.
        signs = reduce(np.kron, [[[1, 1], [-1, 1]]] * (len(parts).bit_length() - 1), np.ones(1))
        self._polynomials = signs @ np.c_[parts, np.square(parts).sum(axis=1)] / len(parts)
        self._differential = (
            Differential(points, _steps(constellation, points)) if differential else None
        )

    def reset(self) -> None:
        """Forget the last symbols, from which differential coding goes on."""
        if self._differential:
            self._differential.reset()

    def symbols(self, bits: ArrayLike) -> np.ndarray:
        """Zeros fill up the last symbol."""
        bits = np.asarray(bits)
        if bits.ndim != 1 or (bits.dtype != bool and ((bits != 0) & (bits != 1)).any()):
            raise ValueError("bits must be a row of zeros and ones; numpy.unpackbits makes one")
        values = np.zeros(-(-len(bits) // self.bits_per_symbol), np.uint16)
        for place in range(self.bits_per_symbol):
            some = bits[place :: self.bits_per_symbol]
            values <<= 1
            values[: len(some)] |= some.astype(np.uint16)
        return (
            self._differential.symbols(values) if self._differential else self.points.take(values)
        )

    def expected(self, soft: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and the variances of symbols whose bits have these ln P(1)/P(0)."""
        polynomials = self._polynomials.astype(np.float32)
        signs = np.tanh(soft * np.float32(0.5)).reshape(-1, len(polynomials).bit_length() - 1).T
        products = np.ones((len(polynomials), signs.shape[1]), np.float32)
        for place, sign in enumerate(signs[::-1]):
            np.multiply(products[: 1 << place], sign, products[1 << place : 2 << place])
        *parts, squares = np.einsum("kj,kn->jn", polynomials, products)
        if len(parts) == 1:
            parts, squares = [parts[0][::2], parts[0][1::2]], squares[::2] + squares[1::2]
        means = np.empty(len(squares), np.complex64)
        means.real, means.imag = parts
        return means, np.maximum(0, squares - np.square(parts[0]) - np.square(parts[1]))

    def bits(self, symbols: ArrayLike) -> np.ndarray:
        symbols = checks.signal("symbols", symbols, np.complex64)
        if self._differential:
            return self._differential.bits(symbols)
        bits = np.empty(len(symbols) * self.bits_per_symbol, np.uint8)
        self._demapper.hard(symbols.view(np.float32), bits)
        return bits

    def soft_bits(
        self, symbols: ArrayLike, noise_power: float | None = None, *, scaled: bool = False
    ) -> np.ndarray:
        """ln P(1)/P(0) for each bit, as float32. The noise is measured unless it is given.

        `scaled` ones are for gr-fec: ±1 for the weakest bit of a clean symbol, and at most ±2.6.
        """
        symbols = checks.signal("symbols", symbols, np.complex64)
        if noise_power is None:
            noise_power = self.noise_power(symbols)
        soft = np.empty(len(symbols) * self.bits_per_symbol, np.float32)
        noise_power = checks.number("noise_power", noise_power, 1e-30, 1e30)
        self.write_soft_bits(symbols, noise_power, soft, scaled)
        return soft

    def write_soft_bits(
        self, symbols: np.ndarray, noise_power: float, soft: np.ndarray, scaled: bool = False
    ) -> None:
        """As `soft_bits`, for a caller whose arrays are known to be right."""
        if scaled:  # less noise would only make the ratios saturate
            noise_power = max(noise_power, self.cell * LARGEST_SCALED / SUREST_BIT)
        gain, limit = (noise_power / self.cell, LARGEST_SCALED) if scaled else (1.0, 1e30)
        if self._differential:
            ratios = self._differential.soft(symbols, noise_power)
            soft[: len(ratios)] = np.clip(ratios * gain, -limit, limit)
        else:
            self._demapper.soft(symbols.view(np.float32), noise_power, soft, gain, limit)

    def error_power(self, symbols: np.ndarray) -> float:
        """The mean squared distance from the nearest points."""
        return self._demapper.hard(symbols.view(np.float32), None) / max(1, len(symbols))

    def noise_power(self, symbols: ArrayLike) -> float:
        """The most likely one, in both directions together. Decisions alone would understate it."""
        some = checks.signal("symbols", symbols, np.complex64)
        some = some[:: len(some) // MEASURED + 1]
        some = some[np.abs(some) < checks.LARGEST_SAMPLE]
        found = self.error_power(some) + 1e-6 * self._geometry.power
        for _ in range(ROUNDS if len(some) and found > 0.03 * self.cell else 0):
            before, found = (
                found,
                self._demapper.soft(some.view(np.float32), found, None) / len(some),
            )
            if found < 1.005 * before:
                break
        return found
