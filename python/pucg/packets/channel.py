"""A channel's response at 2 samples a symbol: its fit to symbols, and the MMSE equalizer for it.

Samples have passed the matched filter, so their noise has a raised cosine's spectrum, and are
scaled to give it unit power. Spectra are those of overlapping blocks (overlap-save), and have the
axes input, block, alias and frequency; the two aliases fall together at one sample a symbol.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import fft
from scipy.linalg import lapack

from pucg.packets.format import ROLLOFF

# Symbols in a block; at each end of it, where the filter wraps round; and from one to the next.
BLOCK, GUARD = 256, 32
HOP = BLOCK - 2 * GUARD
# Symbols that a response may reach to each side, and lags beyond it at which noise is measured.
LONGEST_REACH, SPARE_LAGS = 24, 16
# The share of the noise, and of a path's power, that is allowed to lie outside the pulse's band.
OUT_OF_BAND = 0.01
# The least noise, as a share of the signal's power. Single precision still resolves it.
LEAST_NOISE = 3e-5
# Standard deviations by which a change of the clock, or the noise's colour, must stand out.
CLEAR = 3

FREQUENCIES = fft.fftfreq(2 * BLOCK, 0.5)  # cycles a symbol
PULSE = np.cos(np.pi / 2 * np.clip((np.abs(FREQUENCIES) - 0.5) / ROLLOFF + 0.5, 0, 1)) ** 2
WEIGHTS = (0.25 / (PULSE + OUT_OF_BAND)).astype(np.float32).reshape(2, BLOCK)  # 1 / noise


def windows(x: np.ndarray, count: int, step: int, length: int) -> np.ndarray:
    """So many views along the last axis."""
    assert (count - 1) * step + length <= x.shape[-1]
    strides = (*x.strides[:-1], step * x.strides[-1], x.strides[-1])
    return as_strided(x, (*x.shape[:-1], count, length), strides)


def spectra_of(x: np.ndarray, sps: int) -> np.ndarray:
    """`x` holds whole hops, with a guard before and after."""
    blocks = windows(x, (x.shape[-1] // sps - 2 * GUARD) // HOP, sps * HOP, sps * BLOCK)
    return fft.fft(blocks).reshape(*blocks.shape[:-1], sps, BLOCK)


def powers(values: np.ndarray) -> np.ndarray:
    return np.square(values.real) + np.square(values.imag)


class _Lags(NamedTuple):
    to_spectrum: np.ndarray
    from_spectrum: np.ndarray  # with the spare lags after the response's own
    pulse: np.ndarray  # column k is the response of a single path at lag k
    noise: np.ndarray  # the covariance of a measured response's errors
    slope: np.ndarray  # gives a response's derivative, by the sample


@cache
def _lags(reach: int) -> _Lags:
    own = np.arange(-2 * reach, 2 * reach + 2)
    spare = own[-1] + 1 + np.arange(SPARE_LAGS // 2)
    tones = np.exp(-1j * np.pi * np.outer(np.r_[own, spare, 1 - spare], FREQUENCIES))
    forward, back = tones[: len(own)], tones.conj().T / (2 * BLOCK)
    pulse = ((forward * 2 * PULSE) @ back).real[:, : len(own)]
    slope = ((forward * 1j * np.pi * FREQUENCIES * (PULSE > 1e-9)) @ back).real[:, : len(own)]
    noise = pulse + OUT_OF_BAND * np.eye(len(own))
    return _Lags(
        forward.astype(np.complex64), back.astype(np.complex64), pulse.copy(), noise, slope
    )


class KnownFit(NamedTuple):
    response: np.ndarray  # input, lag
    offsets: np.ndarray  # each input's DC
    whitening: np.ndarray  # makes the inputs' noise independent and of unit power
    variance: float  # of each tap, after that
    coloured: bool  # the noise is correlated from symbol to symbol, as with a carrier in the band


def fit_known(x: np.ndarray, tone: np.ndarray, known: np.ndarray, reach: int) -> KnownFit:
    """Least squares, on the samples that only known symbols reach. DC has become `tone` in `x`."""
    rows, own = len(known) - 2 * reach, slice(2 * reach, 2 * (len(known) - reach))
    model = np.empty((rows, 2 * reach + 2), complex)
    model[:, :-1], model[:, -1] = windows(known, rows, 1, 2 * reach + 1)[:, ::-1], tone[own][::2]
    wanted = x[:, own].reshape(-1, rows, 2).transpose(1, 0, 2).reshape(rows, -1).astype(complex)
    adjoint = model.conj().T
    solution = lapack.zposv(adjoint @ model + 1e-6 * np.eye(len(adjoint)), adjoint @ wanted)[1]
    left = (wanted - model @ solution).reshape(rows, -1, 2).transpose(1, 0, 2).reshape(len(x), -1)
    solution = solution.reshape(len(solution), -1, 2)
    offsets = solution[-1] @ np.array([0.5, 0.5 * tone[own][0] / tone[own][1]])
    response = solution[:-1].transpose(1, 0, 2).reshape(len(x), -1)
    noise = left @ left.conj().T / (2 * (rows - len(solution)))
    floor = LEAST_NOISE * np.vdot(response, response).real / 2 + 1e-8
    whitening = lapack.ztrtri(lapack.zpotrf(noise + floor * np.eye(len(x)), 1)[0], 1)[0]
    energy, flat = np.vdot(left, left).real + 1e-30, left.ravel()
    echoes = sum(abs(np.vdot(flat[:-lag], flat[lag:]) / energy) ** 2 for lag in (2, 4, 6))
    coloured = echoes * rows > CLEAR**2
    return KnownFit(whitening @ response, offsets, whitening, 1 / (rows - len(solution)), coloured)


class Channel:
    """`response` has the axes input, block and lag. At first, one block stands for all."""

    def __init__(self, fit: KnownFit) -> None:
        self._lags = _lags(fit.response.shape[1] // 4)
        self._set(self._sparse(fit.response, fit.variance)[:, None])

    def _set(self, response: np.ndarray) -> None:
        self.response = response.astype(np.complex64)
        self._gains = (self.response @ self._lags.to_spectrum).reshape(len(response), -1, 2, BLOCK)
        self._matched = self._gains.conj() * WEIGHTS
        self._snrs = _folded((self._matched * self._gains).real)

    def _sparse(self, measured: np.ndarray, variance: float) -> np.ndarray:
        """The Wiener estimate, if each lag's path is about as strong as it stands out here."""
        pulse, strengths = self._lags.pulse, powers(measured).sum(axis=0) / len(measured)
        paths = np.maximum(strengths / variance - 2, 0.02) / 2
        signal = (pulse * paths) @ pulse
        signal.flat[:: len(paths) + 1] += OUT_OF_BAND * paths
        parts = np.ascontiguousarray(measured.T, complex).view(float)
        return (signal @ lapack.dposv(signal + self._lags.noise, parts)[1]).view(complex).T

    def filter(self) -> tuple[np.ndarray, float]:
        """The first block's unbiased equalizer, at 4 taps a symbol; and the power of its output."""
        shrink = 1 / (1 + self._snrs[0])
        gain = float((self._snrs[0] * shrink).mean()) + 1e-9
        spectrum = np.zeros((len(self._matched), 4, BLOCK), np.complex64)
        spectrum[:, ::3] = self._matched[:, 0] * (shrink * (4 / gain))
        return fft.ifft(spectrum.reshape(len(spectrum), -1)), 1 / gain

    def equalize(
        self, spectra: np.ndarray, means: np.ndarray | None, variances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Soft interference cancellation and the MMSE filter, which give extrinsic estimates.

        `means` are the symbols' as far as known, between guards, and `variances` each block's.
        Returns a row of unbiased symbols for each block, and the power of its errors.
        """
        shrink = 1 / (1 + variances[:, None] * self._snrs)
        gains = (self._snrs * shrink).sum(axis=1) / BLOCK + np.float32(1e-9)
        errors = shrink.sum(axis=1) / BLOCK
        matched = _folded(spectra * self._matched)
        if means is not None:
            matched -= self._snrs * spectra_of(means, 1)[:, 0]
        matched *= shrink / gains[:, None]
        symbols = fft.ifft(matched, overwrite_x=True)[:, GUARD:-GUARD]
        self._error_spectrum = shrink / errors[:, None]
        if means is not None:
            symbols = symbols + means[GUARD:-GUARD].reshape(-1, HOP)
        return symbols, errors / gains

    def refit(
        self, spectra: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> tuple[float, float]:
        """A step of expectation maximization, from the symbols' posterior means and variances.

        Returns the samples by which the first block is late, and by which each further one is
        later. The caller is to take these out, since the response leaves them out.
        """
        middles, taps = means[GUARD:-GUARD].reshape(-1, HOP), self.response.shape[2]
        alone = np.zeros((len(middles), BLOCK), np.complex64)
        alone[:, GUARD:-GUARD] = middles
        alone = fft.fft(alone, overwrite_x=True).conj()
        # The symbols' uncertainty lies where the channel is weak, as the equalizer's errors do.
        expected = (
            spectra_of(means, 1)[:, 0] * alone + HOP * variances[:, None] * self._error_spectrum
        )
        cross = spectra * alone[:, None]
        cross -= self._gains * expected[:, None]
        cross = cross.reshape(len(cross), len(middles), -1) @ self._lags.from_spectrum
        energies = powers(middles).sum(axis=1) + 1e-9
        noise = powers(cross[..., taps:]).mean(axis=(0, 2)).sum() / energies.sum() + 1e-9
        # A block with little in it counts for as little.
        shares, weights = energies / energies.sum(), np.minimum(1, energies / energies.mean())
        measured = self.response + cross[..., :taps] / energies[:, None]
        mean = self._sparse(shares @ measured, noise / energies.sum())
        changes = measured - mean[:, None]

        slope = mean @ self._lags.slope
        times = np.arange(len(shares)) - (middle := shares @ np.arange(len(shares)))
        leverage = np.vdot(slope, slope).real * (energies @ times**2) + 1e-30
        drift = -np.vdot(slope, (energies * times) @ changes).real / leverage
        if drift**2 * leverage < CLEAR**2 * noise:
            drift = 0.0
        changes += drift * times[:, None] * slope[:, None]
        self._set(mean[:, None] + _fading(changes * weights[:, None], noise / energies.mean()))
        return -drift * middle, drift


def _folded(spectra: np.ndarray) -> np.ndarray:
    """Summed over inputs and aliases."""
    total = spectra[0] if len(spectra) == 1 else spectra.sum(axis=0)
    return total[:, 0] + total[:, 1]


def _fading(changes: np.ndarray, variance: float) -> np.ndarray:
    """A Wiener filter over the blocks, for a Doppler spectrum and a delay profile measured here."""
    modes = fft.dct(changes, axis=1, norm="ortho")
    modes[:, 0] = 0
    excess = powers(modes).mean(axis=0) / variance - 1
    slow = np.r_[0, 1 / np.arange(1, len(excess))]
    profile = np.maximum(0, slow @ excess - 1.5 * np.linalg.norm(slow))
    if not profile.any():
        return np.zeros((1, 1, 1))
    profile /= np.linalg.norm(profile)
    signal = np.outer(np.maximum(0, excess @ profile - 2), profile)
    return fft.idct(modes * (signal / (1 + signal)), axis=1, norm="ortho")
