"""Layered sum-product decoding of a quasi-cyclic LDPC code."""

import numpy as np

from pucg.settings.tuning import SUREST_BIT, SUREST_CHECK


class LdpcDecoder:
    def __init__(self, shifts: np.ndarray, size: int) -> None:
        self._size = size
        # For each layer, the bits that its checks join: a row for each edge of the base matrix.
        self._layers = [
            size * np.flatnonzero(row >= 0)[:, None]
            + (row[row >= 0, None] + np.arange(size)) % size
            for row in shifts
        ]

    def decode(
        self,
        soft: np.ndarray,
        messages: np.ndarray,
        iterations: int,
        beliefs: np.ndarray,
        failing: np.ndarray,
    ) -> None:
        edges = np.cumsum([len(bits) for bits in self._layers[:-1]])
        layers = list(
            zip(self._layers, np.split(messages[..., : self._size], edges, 1), strict=True)
        )
        words = np.flatnonzero(failing)
        beliefs[words] = soft[words]
        for bits, own in layers:
            beliefs[words[:, None, None], bits] += own[words]
        for left in range(iterations, -1, -1):
            failing[words] = self._unsatisfied(beliefs[words])
            words = np.flatnonzero(failing)
            if not left or not len(words):
                return
            for bits, own in layers:
                others = beliefs[words[:, None, None], bits] - own[words]
                own[words] = self._checked(others)
                beliefs[words[:, None, None], bits] = others + own[words]

    def _checked(self, others: np.ndarray) -> np.ndarray:
        """With t = P(0) - P(1) of each bit, a check tells a bit the product of the others' t."""
        t = -np.tanh(np.clip(others, -SUREST_BIT / 4, SUREST_BIT / 4) / 2)
        products = np.full_like(t, SUREST_CHECK)
        products[:, 1:] *= np.cumprod(t[:, :-1], axis=1)
        products[:, :-1] *= np.cumprod(t[:, :0:-1], axis=1)[:, ::-1]
        return -2 * np.arctanh(products)

    def _unsatisfied(self, beliefs: np.ndarray) -> np.ndarray:
        """A check on a bit of which nothing is known does not count as met."""
        signs = np.sign(-beliefs)
        return np.sum([(signs[:, bits].prod(axis=1) <= 0).sum(axis=1) for bits in self._layers], 0)
