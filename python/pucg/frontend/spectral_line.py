"""Spectral lines that may last for only part of a sequence, or drift, against the noise near them.

The sequence is transformed whole and in ever shorter overlapping parts. Each bin is measured
against the mean of its neighbours (cell-averaging CFAR), so the spectrum may have any shape.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from pucg.signals import wrapped

# A bin's neighbours take in this share of the spectrum, and at least so many bins.
NEIGHBOURHOOD, FEWEST_NEIGHBOURS = 1 / 48, 48
# Bins on either side that the line itself may fill.
GUARD = 3


class Line(NamedTuple):
    strength: float = 0.0  # -ln of the probability that noise has one as strong in the range
    frequency: float = 0.0  # cycles a sample
    start: int = 0
    stop: int = 0
    share: float = 0.0  # its amplitude over the mean magnitude


class _Spectra:
    """Of parts of one length, from `low` to `high` cycles a sample. A row is a part."""

    def __init__(self, x: np.ndarray, length: int, low: float, high: float) -> None:
        self._starts = np.linspace(0, len(x) - length, 2 * (len(x) // length) - 1).astype(int)
        parts = np.lib.stride_tricks.sliding_window_view(x, length)[self._starts]
        self._length, self.size = length, fft.next_fast_len(length)
        side = max(FEWEST_NEIGHBOURS, int(NEIGHBOURHOOD * length)) // 2 + GUARD
        bins = np.arange(int(low * self.size) - side, int(high * self.size) + side + 1)
        self._parts = parts * np.sqrt(np.hanning(length + 2)[1:-1], dtype=np.float32)
        spectra = fft.fft(self._parts, self.size).take(bins, axis=1, mode="wrap")
        powers = np.square(np.abs(spectra), dtype=float)
        wide, near = (
            ndimage.uniform_filter1d(powers, 2 * k + 1) * (2 * k + 1) for k in (side, GUARD)
        )
        ratios = (powers / (np.maximum(wide - near, 1e-9 * near) + 1e-60))[:, side:-side]
        # The window makes neighbours alike, so they count for two thirds as many.
        self._neighbours = 4 * (side - GUARD) / 3
        self.powers = powers[:, side:-side]
        self.ratios, self.frequencies = ratios * 2 * (side - GUARD), bins[side:-side] / self.size

    def line(self, row: int, column: int) -> Line:
        surprise = self._neighbours * np.log1p(self.ratios[row, column] / self._neighbours)
        near = self.frequencies[column] + np.array([-0.5, 0, 0.5]) / self.size
        angles = (2 * np.pi * wrapped(np.outer(near, np.arange(self._length)))).astype(np.float32)
        sums = (np.cos(angles) - 1j * np.sin(angles)) @ self._parts[row]
        below, top, above = np.abs(sums).tolist()
        step = np.clip((above - below) / max(4 * top - 2 * (above + below), 1e-30), -1, 1)
        start = int(self._starts[row])
        frequency = float(near[1] + step / (2 * self.size))
        strength, share = (
            surprise - log(self.ratios.size),
            top / (np.abs(self._parts[row]).sum() + 1e-30),
        )
        return Line(float(strength), frequency, start, start + self._length, float(share))


def _spectra(x: np.ndarray, low: float, high: float, shortest: int) -> Iterator[_Spectra]:
    length = len(x)
    while length >= min(shortest, len(x)) >= 2 * FEWEST_NEIGHBOURS and low < high:
        yield _Spectra(x, length, low, high)
        length //= 4


def strongest_line(
    x: np.ndarray, low: float, high: float, shortest: int, least_share: float = 0
) -> Line:
    """From `low` to `high` cycles a sample, in parts of at least `shortest` samples."""
    lines = [
        each.line(*divmod(int(each.ratios.argmax()), each.ratios.shape[1]))
        for each in _spectra(x, low, high, shortest)
    ]
    return max((line for line in lines if line.share >= least_share), default=Line())


def line_pair(
    x: np.ndarray, low: float, high: float, error: float, shortest: int
) -> tuple[Line, Line]:
    """Lines from `low` to `high` below and above zero, whose sum is within `error` of zero.

    Both have the weaker one's strength. Two with a stronger line midway, as BPSK has, are no pair.
    """
    pairs = [(Line(), Line())]
    for each in _spectra(x, -high, high, shortest):
        ratios, frequencies = each.ratios, each.frequencies
        first = ratios.argmax(axis=1)
        mirrored = np.abs(frequencies[first, None] + frequencies) < error
        apart = np.abs(frequencies[first, None] - frequencies) > 2 * low
        partners = ratios * (mirrored & apart)
        row, second = divmod(int(partners.argmax()), ratios.shape[1])
        middle = (first[row] + second) // 2
        weaker = each.powers[row, [first[row], second]].min()
        if (
            partners[row, second]
            and each.powers[row, middle - GUARD : middle + GUARD + 1].max() < weaker
        ):
            lower, upper = (each.line(row, column) for column in sorted([first[row], second]))
            strength = min(lower.strength, upper.strength)
            pairs.append((lower._replace(strength=strength), upper._replace(strength=strength)))
    return max(pairs)
