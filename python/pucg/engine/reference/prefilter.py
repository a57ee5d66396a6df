"""What the search for a training does to each sample before it correlates."""

import numpy as np

from pucg.settings.tuning import SPIKE


class Prefilter:
    def fir(self, rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
        count = max(0, rows.shape[1] - taps.shape[2] + 1)
        outputs = np.zeros((len(taps), count), np.complex64)
        for output, row, lag in np.argwhere(taps).tolist():
            outputs[output] += taps[output, row, lag] * rows[row, lag : lag + count]
        return outputs

    def despike(self, rows: np.ndarray, step: int) -> np.ndarray:
        rows = rows[:, ::step].copy()
        sizes = np.abs(rows.real) + np.abs(rows.imag)
        pairs = sizes[:, :-1] + sizes[:, 1:]
        spikes = sizes[:, 2:-2] > SPIKE * (pairs[:, :-3] + pairs[:, 3:])
        np.copyto(rows[:, 2:-2], rows[:, 1:-3], where=spikes)
        return rows
