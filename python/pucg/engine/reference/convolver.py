"""A long FIR filter with no latency, for taps that stand still over a block.

What came before the block enters by one transform. Within it, each finished run of 64, 128, 256...
samples adds its effect on the next run of the same length. The rest is summed directly.
"""

import numpy as np
from scipy import fft, linalg

from pucg.engine.reference.lines import Line
from pucg.settings.tuning import FRAME as HEAD


class Convolver:
    def __init__(self, line: Line, taps: np.ndarray, length: int) -> None:
        self.taps, self.done = taps.reshape(-1, line.inputs).copy(), 0
        self.ahead = np.zeros(length, taps.dtype)
        self.head = np.hstack(
            [linalg.toeplitz(column, np.zeros(HEAD, taps.dtype)) for column in self.taps[:HEAD].T]
        )
        self.spectra: dict[int, np.ndarray] = {}
        self._add_run(line, 1 << (len(self.taps) - 1).bit_length(), length)

    def room(self) -> int:
        return HEAD - self.done % HEAD

    def filter(self, line: Line, count: int) -> np.ndarray:
        """The next `count` outputs, to which the line has just advanced."""
        start = self.done % HEAD
        run = np.zeros((line.inputs, HEAD), self.ahead.dtype)
        run[:, : start + count] = line.last(start + count).T
        outputs = self.ahead[self.done :][:count] + np.einsum(
            "nk,k->n", self.head[start:][:count], run.ravel()
        )
        self.done += count
        if self.done % HEAD == 0 and self.done < len(self.ahead):
            self._add_run(line, self.done & -self.done, self.done & -self.done)
        return outputs

    def _add_run(self, line: Line, run: int, count: int) -> None:
        if run not in self.spectra:
            self.spectra[run] = fft.fft(self.taps[: 2 * run], 2 * run, axis=0)
        effect = fft.ifft(
            (fft.fft(line.last(run), 2 * run, axis=0) * self.spectra[run]).sum(axis=1)
        )[run:][:count]
        self.ahead[self.done :][:count] += effect if self.ahead.dtype.kind == "c" else effect.real
