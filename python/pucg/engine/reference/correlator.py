"""A bank of correlators by fast convolution, each measured against the power that it sees."""

import numpy as np
from scipy import fft

from pucg.settings.tuning import ENERGY_MARGIN, LEAST_ENERGY
from pucg.signals import upsample


def _running_sum(values: np.ndarray, count: int, step: int) -> np.ndarray:
    """Sums of `count` values `step` apart along the last axis, by doubling."""
    length = values.shape[-1] - (count - 1) * step
    total, done, width = None, 0, 1
    while True:
        if count & width:
            part = values[..., done * step :][..., :length]
            total, done = part if total is None else total + part, done + width
        if done == count:
            return total  # type: ignore[return-value]
        values = values[..., : -width * step] + values[..., width * step :]
        width *= 2


class Correlator:
    def __init__(self, templates: np.ndarray, sps: int, paths: int) -> None:
        # The sum of two neighbours is a template too, and in the kernel needs no transform.
        templates = np.vstack([templates, templates[1:] + templates[:-1]])
        templates /= np.sqrt(np.square(np.abs(templates)).sum(axis=1, keepdims=True) + LEAST_ENERGY)
        self._templates, self._sps, self._paths = templates, sps, paths
        self._spectra: dict[int, np.ndarray] = {}

    def _bank(self, size: int) -> np.ndarray:
        if size not in self._spectra:
            templates = [upsample(each, self._sps) for each in self._templates]
            self._spectra[size] = fft.fft(templates, size).conj().astype(np.complex64)
        return self._spectra[size]

    def run(self, x: np.ndarray) -> np.ndarray:
        size, length = 1 << (len(x) - 1).bit_length(), self._templates.shape[1]
        x = x - x.mean()
        x *= np.float32(1 / (np.abs(x.view(np.float32)).max() or 1))
        energy = (
            _running_sum(np.abs(x) ** 2, length, self._sps) * (1 + ENERGY_MARGIN)
            - np.abs(_running_sum(x, length, self._sps)) ** 2 / length
            + LEAST_ENERGY
        )
        correlations = fft.ifft(self._bank(size) * fft.fft(x, size), overwrite_x=True)
        shares = np.abs(correlations[:, : len(energy)]) ** 2 / energy
        return _running_sum(shares, self._paths, self._sps).max(axis=0)
