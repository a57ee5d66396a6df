"""Symbols to hard or soft bits."""

from collections.abc import Iterator

import numpy as np

from pucg.settings.tuning import SUREST_BIT


class Demapper:
    def __init__(self, points: np.ndarray) -> None:
        self._points, self._count = points.astype(float), len(points).bit_length() - 1
        self._bits = np.arange(len(points))[:, None] >> np.arange(self._count)[::-1] & 1

    def _pieces(self, symbols: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Where their bits go, the symbols, and their squared distances less their own power."""
        rows, piece = symbols.reshape(-1, self._points.shape[1]), 2**15 // len(self._points)
        for at in range(0, len(rows), piece):
            some = rows[at : at + piece].astype(float)
            place = slice(at * self._count, (at + len(some)) * self._count)
            yield place, some, np.square(self._points).sum(axis=1) - 2 * some @ self._points.T

    def hard(self, symbols: np.ndarray, bits: np.ndarray | None) -> float:
        with np.errstate(all="ignore"):
            error = 0.0
            for place, some, distances in self._pieces(symbols):
                labels = distances.argmin(axis=1)
                error += np.square(some - self._points[labels]).sum()
                if bits is not None:
                    bits[place] = self._bits[labels].ravel()
            return error

    def soft(
        self,
        symbols: np.ndarray,
        noise_power: float,
        bits: np.ndarray | None,
        gain: float = 1.0,
        limit: float = 1e30,
    ) -> float:
        with np.errstate(all="ignore"):
            error = 0.0
            for place, some, distances in self._pieces(symbols):
                scores = (distances.min(axis=1, keepdims=True) - distances) / noise_power
                weights = np.exp(np.fmax(scores, -SUREST_BIT))
                error += np.square(some).sum() + np.average(distances, 1, weights).sum()
                if bits is not None:
                    ratios = np.log((weights @ self._bits) / (weights @ (1 - self._bits)))
                    bits[place] = np.where(
                        np.isfinite(some).all(1, keepdims=True),
                        (gain * ratios).clip(-limit, limit),
                        0,
                    ).ravel()
            return error
