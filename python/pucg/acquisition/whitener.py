"""Removes steady interference before a search: carriers, coloured noise and jammers."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

from pucg.engine.tools import make_prefilter

# Past symbols from which an input predicts itself. A notch then takes an eighth of the band.
ORDER = 8
# An input is also predicted from the lower-numbered inputs, at so many lags to either side.
CROSS_LAGS = 4
# Parts of the samples whose powers are compared, to tell bursts from what is steady.
PARTS = 8
# The probability that white noise is taken for interference.
FALSE_COLOUR = 1e-9
# Samples over which a carrier is measured. Subtracting it takes about 1/1000 of the band.
TONE_SAMPLES = 1024


def noise_quantile(fitted: float, length: float, probability: float) -> float:
    """The share of `length` noise samples that `fitted` free values explain this rarely."""
    return float(1 - special.betaincinv(length - fitted, fitted, probability))


def _tone(rows: np.ndarray) -> float | None:
    """The frequency of the strongest bin, if it stands clearly above its neighbours."""
    size = fft.next_fast_len(2 * rows.shape[1])
    powers = np.square(np.abs(fft.fft(rows, size))).sum(axis=0)
    line = int(powers.argmax())
    around = powers.take(line + np.arange(-size // 32, size // 32), mode="wrap")
    if not powers[line] > np.median(around) * -np.log2(FALSE_COLOUR):
        return None
    below, top, above = np.sqrt(powers.take([line - 1, line, line + 1], mode="wrap"))
    return float(line + (above - below) / (4 * top - 2 * (above + below))) / size


def without_tones(rows: np.ndarray) -> np.ndarray:
    """With steady carriers subtracted, one at a time. Unlike a notch, that adds no echoes."""
    if rows.shape[1] > 4 * TONE_SAMPLES and _tone(rows[:, : 2 * TONE_SAMPLES]) is None:
        return rows
    rows, count = rows.astype(np.complex64), rows.shape[1]
    n = np.arange(count)
    # A carrier's level and phase are interpolated linearly between these knots.
    knots = np.linspace(0, count, max(4, count // TONE_SAMPLES) + 1).astype(int)
    for _ in range(ORDER):
        if (cycles := _tone(rows)) is None:
            break
        tone = np.exp(2j * np.pi * cycles * n)
        for row in rows:
            means = np.add.reduceat(row * tone.conj(), knots[:-1]) / np.diff(knots)
            row -= tone * np.interp(n, (knots[1:] + knots[:-1]) / 2, means)
    return rows


class Whitener:
    """A prediction-error filter for each input, or none while the inputs are white.

    An input is predicted from its own past at whole symbols, which leaves a matched filter's
    work alone, and from the lower-numbered inputs, which cancels a jammer that they share.
    """

    def __init__(self, inputs: int, sps: int, spared: np.ndarray, backend: str = "auto") -> None:
        """Each row of `spared` is a sequence of symbols, of which no notch may remove most."""
        own = sps * np.arange(ORDER + 1)
        cross = np.arange(-CROSS_LAGS, CROSS_LAGS + 1) if inputs > 1 else own[:1]
        self._lags = np.union1d(own, cross)
        # Samples that an output needs on either side.
        self.before, self.after = int(self._lags[-1]), -int(self._lags[0])
        source = np.arange(inputs).repeat(len(self._lags))
        # For each input, the lagged inputs that predict it, its own past last; and then itself.
        self._columns = [
            np.r_[
                np.flatnonzero(source < k),
                k * len(self._lags) + np.searchsorted(self._lags, own[::-1]),
            ]
            for k in range(inputs)
        ]
        # Their circular autocorrelations, from which a filter's output power follows.
        self._spared = fft.ifft(np.abs(fft.fft(spared)) ** 2).take(
            range(-ORDER, ORDER + 1), 1, mode="wrap"
        )
        self._sps, self._part = sps, max(64, len(source))
        self.memory = PARTS * self._part * sps  # samples that `learn` takes, beside those margins
        self._prefilter = make_prefilter(backend)
        self.filters: np.ndarray | None = None  # by output, input and sample, the oldest first

    def learn(self, rows: np.ndarray) -> None:
        """Fit the filters by weighted least squares."""
        self.filters, inputs, sps = None, len(rows), self._sps
        peak = np.abs(rows).max() + np.float32(1e-30)
        # The axes are input and lag, part, and symbol.
        windows = sliding_window_view(rows / peak, self.memory - sps + 1, 1)[..., ::sps]
        x = windows[:, self.before - self._lags].reshape(-1, PARTS, self._part)
        # Zeros, as before a stream's start, say nothing of its colour.
        counts = np.add.reduce(x[self.after :: len(self._lags)].any(axis=0), 1)
        x -= np.add.reduce(x, 2, keepdims=True) / self._part
        grams = x.transpose(1, 0, 2).conj() @ x.transpose(1, 2, 0)
        powers = grams.diagonal(0, 1, 2).real[:, self.after :: len(self._lags)].astype(float)
        if not (loudest := powers.max()):
            return
        gains = 1 / (np.add.reduce(powers) + 1e-11 * loudest)
        levels = powers @ gains / np.maximum(counts, 1)
        # What is steady is there in the quietest parts too, so those count most.
        weights = (levels > 0) / (levels / levels.max() + 1e-6)
        count = (counts @ weights) ** 2 / (counts @ weights**2)
        gains = np.sqrt(gains * self.memory / sps).repeat(len(self._lags))
        gram = (weights**2 @ grams.reshape(PARTS, -1)).reshape(len(x), -1) * gains * gains[:, None]
        gram.flat[:: len(gram) + 1] += 1e-5 * gram.diagonal().real + 1e-9
        filters = np.zeros((inputs, len(gram)), complex)
        for row, columns in zip(filters, self._columns, strict=True):
            row[columns] = self._error_filter(gram.take(columns, 0).take(columns, 1), count)
        if np.count_nonzero(filters) > inputs:
            self.filters = np.zeros((inputs, inputs, self.before + 1 + self.after), np.complex64)
            self.filters[..., self.before - self._lags] = (filters * gains / peak).reshape(
                inputs, inputs, -1
            )

    def _error_filter(self, gram: np.ndarray, count: float) -> np.ndarray:
        """For predicting the last column from the others; a single tap if that gains nothing."""
        taps, fitted = np.zeros(len(gram), complex), len(gram) - 1
        weights, taps[-1] = np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), 1
        left = 1 - (gram[-1, :-1] @ weights).real / gram[-1, -1].real
        if count > fitted and special.betainc(count - fitted, fitted, left) < FALSE_COLOUR:
            taps[:-1], own = -weights, taps[-1 - ORDER :]
            if (self._spared @ np.correlate(own, own, "full")).real.min() < 1 / 4:
                own[:-1] = 0
        return taps

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Filter all but the first `before` samples and the last `after`."""
        if self.filters is None:
            return rows[:, self.before : rows.shape[1] - self.after]
        return self._prefilter.fir(rows, self.filters)
