"""Differential coding, as in GNU Radio: a value is a step through the list of points."""

import numpy as np

from pucg.engine.tools import make_demapper
from pucg.settings import checks
from pucg.settings.tuning import SUREST_BIT


class Differential:
    """Value k moves on by steps[k]. Each method starts from the first point, and then streams."""

    def __init__(self, points: np.ndarray, steps: np.ndarray) -> None:
        self._points, self._steps = points.astype(np.complex64), steps
        self._parts = self._points.view(np.float32).reshape(-1, 2)
        self._demapper = make_demapper(self._parts, "auto")
        self._places = np.arange(len(points).bit_length() - 1)[::-1]
        self._bits = (np.argsort(steps)[:, None] >> self._places & 1).astype(np.uint8)  # by step
        self.reset()

    def reset(self) -> None:
        self._sent, self._decided, self._heard = 0, 0, self._points[:1]

    def symbols(self, values: np.ndarray) -> np.ndarray:
        numbers = np.cumsum(np.r_[self._sent, self._steps[values]]) % len(self._points)
        self._sent = numbers[-1]
        return self._points[numbers[1:]]

    def bits(self, symbols: np.ndarray) -> np.ndarray:
        digits = np.empty((len(symbols), len(self._places)), np.uint8)
        self._demapper.hard(symbols.view(np.float32), digits.ravel())
        numbers = np.r_[self._decided, digits @ (1 << self._places)]
        self._decided = numbers[-1]
        return self._bits[np.diff(numbers) % len(self._points)].ravel()

    def soft(self, symbols: np.ndarray, noise_power: float) -> np.ndarray:
        """ln P(1)/P(0), from the likelihoods of all pairs of points that are each step apart."""
        order, heard = len(self._points), np.concatenate([self._heard, symbols])
        self._heard, soft = heard[-1:].copy(), np.empty((len(symbols), len(self._places)), "f4")
        known, piece = np.abs(heard) < checks.LARGEST_SAMPLE, max(64, 2**16 // order)
        ones, powers = self._bits.T.astype(np.float32), np.square(self._parts).sum(1, keepdims=True)
        for at in range(0, len(symbols), piece):
            some = np.where(known[at : at + piece + 1], heard[at : at + piece + 1], 0)
            scores = 2 * (self._parts[:, :1] * some.real + self._parts[:, 1:] * some.imag) - powers
            # Half of the range each, so that the products stay within single precision.
            scores = np.maximum(scores - scores.max(axis=0), -SUREST_BIT / 2 * noise_power)
            likely = np.exp(scores / np.float32(noise_power))
            twice = np.vstack([likely, likely])[:, 1:]
            steps = np.array(
                [np.einsum("kn,kn->n", likely[:, :-1], twice[k : k + order]) for k in range(order)]
            )
            soft[at : at + piece] = (np.log(ones @ steps) - np.log((1 - ones) @ steps)).T
        soft[~(known[1:] & known[:-1])] = 0
        return soft.ravel()
