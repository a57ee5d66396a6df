"""Finds a repeating frame of known symbols in equalized outputs, with or without their carrier."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.acquisition.spectral_lines import BAND_ERROR, CLEAR_LINE, peak_of
from pucg.engine.reference.posterior import Model, posterior
from pucg.settings.constellations import Geometry
from pucg.signals import wrapped

# Multiples of the known symbols' usual spacing over which their phases are compared.
SPACINGS = 4
# Frequencies with the closest decisions, whose likelihoods are then compared.
FINALISTS = 6


class Framing(NamedTuple):
    origin: int  # the output at which a frame begins
    mirrored: bool  # the outputs are the symbols' conjugates


def _folded(values: np.ndarray, period: int) -> np.ndarray:
    return np.pad(values, (0, -len(values) % period)).reshape(-1, period).sum(axis=0)


def circular_match(outputs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each origin of a frame, the sum of the outputs times its symbols' conjugates."""
    return fft.ifft(fft.fft(_folded(outputs, len(known))) * fft.fft(known).conj())


def find_framing(y: np.ndarray, frame: np.ndarray) -> Framing | None:
    """At any carrier, from how the phase turns between known symbols. `frame` has NaN for data."""
    known, places = np.nan_to_num(frame), np.flatnonzero(~np.isnan(frame))
    spacing = int(np.bincount(np.diff(places, append=places[0] + len(frame))).argmax())
    scores = np.zeros((2, len(frame)))
    for lag in range(spacing, min(len(y) // 2, SPACINGS * spacing + 1), spacing):
        turns, expected = y[:-lag].conj() * y[lag:], known.conj() * np.roll(known, -lag)
        noise = np.vdot(turns, turns).real * np.vdot(expected, expected).real / len(frame) + 1e-30
        for row, sense in zip(scores, (expected, expected.conj()), strict=True):
            row += np.abs(circular_match(turns, sense)) ** 2 / noise
    scores[1] *= 0.99  # real symbols look the same in a mirror
    mirrored, origin = np.unravel_index(scores.argmax(), scores.shape)
    clear = scores.max() > CLEAR_LINE + 2 * SPACINGS + np.log(scores.size)
    return Framing(int(origin), bool(mirrored)) if clear else None


def pilot_carrier(
    y: np.ndarray,
    known: np.ndarray,
    geometry: Geometry,
    share: float,
    expected: float,
    reach: float,
) -> tuple[float, float]:
    """The phase and the frequency, within `reach` of the expected one. `known` has NaN for data.

    Evenly spaced pilots leave several frequencies open, and the data choose among them. `share` of
    the outputs' power is signal.
    """
    products, n = y * np.nan_to_num(known).conj(), np.arange(len(y))
    size = fft.next_fast_len(4 * len(y))
    away = wrapped(fft.fftfreq(size) - expected)
    sizes = np.abs(fft.fft(products, size)) * (np.abs(away) <= reach + 1 / size)
    peaks = (sizes > 0.9 * sizes.max()) & (
        sizes >= np.maximum(np.roll(sizes, 1), np.roll(sizes, -1))
    )
    nearest = sorted(np.flatnonzero(peaks), key=lambda bin: abs(away[bin]))[:64]
    gaps = np.diff(np.flatnonzero(products))
    width = min(
        len(y), int(max(8 * gaps.mean(), 2 * gaps.max()))
    )  # over which the phase is averaged
    some = slice(min(len(y), max(2048, 3 * width)))
    rivals = []
    for bin in nearest:
        near = sizes.take([bin - 1, bin, bin + 1], mode="wrap") ** 2
        frequency = expected + away[bin] + (peak_of(near) - 1) / size
        back = np.exp(-2j * np.pi * frequency * n[some])
        sums = np.pad(np.cumsum(products[some] * back), (width // 2 + 1, 0))
        sums = np.pad(sums, (0, width // 2), "edge")
        # The whole sum's small share gives the phase where no pilot is near.
        phases = np.angle(sums[-len(back) :] - sums[: len(back)] + sums[-1] / 64)
        turned = (y[some] * back * np.exp(-1j * phases)).astype(np.complex64)
        rivals.append((geometry.evm(turned), bin, turned, phases[0], frequency))
    gain, variance = share**0.5, (1 - share) * geometry.power / 2
    model, points = Model(gain, variance), geometry.points.astype(np.complex64)

    def likelihood(rival: tuple[float, int, np.ndarray, float, float]) -> float:
        _, bin, turned, _, _ = rival
        data = posterior(turned, points, model).log_likelihood.sum()
        # The data's symmetry makes some equal, and then the nearest is to win.
        return float(data + gain * sizes[bin] / variance - (away[bin] / BAND_ERROR) ** 2 / 2)

    *_, phase, frequency = max(
        sorted(rivals, key=lambda rival: rival[0])[:FINALISTS], key=likelihood
    )
    return float(phase) / (2 * np.pi), float(frequency)
