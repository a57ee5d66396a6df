"""Scores each sample as the start of a training sequence, at any gain and carrier offset."""

import numpy as np
from scipy import fft, special

from pucg.settings.constellations import power
from pucg.signals import upsample

# Of noise passing at one position and frequency. The receiver then checks every candidate.
FALSE_ALARM = 1e-8
MAX_BANK = 2**23  # values in all the correlators' spectra


def noise_quantile(fitted: int, length: int, probability: float) -> float:
    """The share of `length` noise samples that `fitted` free values explain this rarely."""
    return float(1 - special.betaincinv(length - fitted, fitted, probability))


def _running_sum(values: np.ndarray, count: int, step: int) -> np.ndarray:
    """Sums of `count` values `step` apart along the last axis, by doubling."""
    length = values.shape[-1] - (count - 1) * step
    total, done, width = np.zeros_like(values[..., :length]), 0, 1
    while done < count:
        if count & width:
            total += values[..., done * step :][..., :length]
            done += width
        values = values[..., : -width * step] + values[..., width * step :]
        width *= 2
    return total


class Detector:
    """A bank of correlators. Powers of neighbouring lags are added, which gathers multipath."""

    def __init__(self, training: np.ndarray, sps: int, max_offset: float) -> None:
        self._length, self._sps = len(training), sps
        self.paths = min(8, self._length // 8)
        self.threshold = noise_quantile(self.paths, self._length, FALSE_ALARM)
        # Samples after a position that its score depends on.
        self.reach = (self._length + self.paths - 2) * sps
        self.frame_length = fft.next_fast_len(max(4096, 8 * self.reach))
        # Half a cycle over the training between correlators loses at most 0.9 dB.
        steps = round(max_offset * 2 * self._length)
        if (2 * steps + 1) * self.frame_length > MAX_BANK:
            raise ValueError("max_offset is too wide to search with this training and sps")
        cycles = np.outer(
            np.arange(-steps, steps + 1), np.arange(self._length) / (2 * self._length)
        )
        templates = training * np.exp(2j * np.pi * cycles) / np.sqrt(power(training) * self._length)
        spectra = fft.fft([upsample(template, sps) for template in templates], self.frame_length)
        self._spectra = spectra.conj().astype(np.complex64)

    def scan(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each position's score, and the share of its power that is on one path alone."""
        frame = frame / (np.abs(frame).max() or 1)
        # The floor is above the transform's rounding noise, which silence would otherwise magnify.
        energy = _running_sum(frame.real**2 + frame.imag**2, self._length, self._sps) + 1e-9
        spectrum = fft.fft(frame, self.frame_length)
        correlation = fft.ifft(self._spectra * spectrum, overwrite_x=True)[:, : len(energy)]
        shares = (correlation.real**2 + correlation.imag**2) / energy
        return _running_sum(shares, self.paths, self._sps).max(axis=0), shares.max(axis=0)
