"""Reads a signal between its samples, through a polyphase filter."""

import numpy as np

from pucg.engine.interface import ONE_SAMPLE


class Interpolator:
    def __init__(self, pulse: np.ndarray) -> None:
        self.rows, self.width = pulse, pulse.shape[1]

    def read(self, x: np.ndarray, first: int, step: int, count: int) -> np.ndarray:
        """Along the last axis. Position 0 is x[width / 2 - 1]."""
        whole, fraction = np.divmod(first + step * np.arange(count), ONE_SAMPLE)
        rows = self.rows[(fraction * (len(self.rows) - 1) + ONE_SAMPLE // 2) // ONE_SAMPLE]
        windows = x[..., whole[:, None] + np.arange(self.width)]
        return np.einsum("...nk,nk->...n", windows, rows).astype(x.dtype)

    def run(self, x: np.ndarray, first: int, step: int, y: np.ndarray) -> None:
        piece = 2**16 // self.width + 1
        for at in range(0, len(y), piece):
            y[at : at + piece] = self.read(x, first + at * step, step, len(y[at : at + piece]))
