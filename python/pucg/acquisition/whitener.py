"""Takes steady interference out of a search's way: carriers, coloured noise and jammers."""

import numpy as np
from scipy import fft, special

# Past symbols from which an input predicts itself. A notch then takes an eighth of the band.
ORDER = 8
# Samples on either side, of the inputs before it, from which an input is also predicted.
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
    """The frequency of the strongest bin, if it stands clear of those round it."""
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
    # A carrier's level and phase are followed by a line between knots this far apart.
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
    work alone, and from the inputs before it, which cancels a jammer that they share.
    """

    def __init__(self, inputs: int, sps: int) -> None:
        own = sps * np.arange(ORDER + 1)
        cross = np.arange(-CROSS_LAGS, CROSS_LAGS + 1) if inputs > 1 else own[:1]
        self._lags = np.union1d(own, cross)
        # Samples that an output needs on either side.
        self.before, self.after = int(self._lags[-1]), -int(self._lags[0])
        source, lag = np.divmod(np.arange(inputs * len(self._lags)), len(self._lags))
        lag = self._lags[lag]
        self._targets, self._own = np.flatnonzero(lag == 0), np.searchsorted(self._lags, own)
        self._predictors = [
            np.flatnonzero(np.where(source == k, np.isin(lag, own[1:]), source < k))
            for k in range(inputs)
        ]
        self._sps, self._part = sps, max(64, len(lag))
        self.memory = PARTS * self._part * sps  # samples that `learn` takes, beside those margins
        self.filters: np.ndarray | None = None

    def _lagged(self, rows: np.ndarray, step: int) -> np.ndarray:
        stop = rows.shape[1] - self.after
        copies = np.empty(
            (len(rows), len(self._lags), len(range(self.before, stop, step))), rows.dtype
        )
        for column, lag in enumerate(self._lags.tolist()):
            copies[:, column] = rows[:, self.before - lag : stop - lag : step]
        return copies.reshape(len(rows) * len(self._lags), -1)

    def _powers(self, rows: np.ndarray) -> np.ndarray:
        """Of each input in each part, about its mean."""
        parts = rows[:, self.before : rows.shape[1] - self.after : self._sps].astype(complex)
        parts = parts.reshape(len(rows), PARTS, -1)
        parts -= np.add.reduce(parts, 2, keepdims=True) / self._part
        return np.add.reduce(np.square(parts.view(float)), 2) / self._part

    def learn(self, rows: np.ndarray, spared: np.ndarray) -> None:
        """`spared` has a sequence of symbols in each row, and no notch may take most of one."""
        self.filters = None
        powers = self._powers(rows)
        if not (heard := powers.any(axis=0)).any():
            return
        gains = 1 / np.sqrt(powers.mean(axis=1) + 1e-12 * powers.max())
        levels = gains**2 @ powers[:, heard]
        # What is steady is there in the quietest parts too, so those count most.
        trust = 1 / (levels / levels.max() + 1e-6)
        count = self._part * trust.sum() ** 2 / (trust @ trust)
        x = self._lagged((rows * gains[:, None]).astype(np.complex64), self._sps)
        parts = x.reshape(len(x), PARTS, -1)[:, heard]
        parts -= np.add.reduce(parts, 2, keepdims=True) / self._part
        x = (parts * trust.astype(np.float32)[:, None]).reshape(len(x), -1)
        gram = (x.conj() @ x.T).astype(complex)
        gram.flat[:: len(gram) + 1] += 1e-5 * gram.diagonal().real + 1e-9
        filters = np.zeros((len(rows), len(gram)), complex)
        for row, target, used in zip(filters, self._targets, self._predictors, strict=True):
            weights = np.linalg.solve(gram.take(used, 0).take(used, 1), gram[used, target])
            share = (gram[target, used] @ weights).real / gram[target, target].real
            row[target] = 1
            if count > len(used) and share > noise_quantile(len(used), count, FALSE_COLOUR):
                row[used] = -weights
                taps = row[target - self._own[0] + self._own]
                passed = fft.fft(spared) * fft.fft(taps, spared.shape[1])
                if np.square(np.abs(passed)).mean(axis=1).min() < 1 / 4:
                    row[target - self._own[0] + self._own[1:]] = 0
        if np.count_nonzero(filters) > len(rows):
            self.filters = (filters * gains.repeat(len(self._lags))).astype(np.complex64)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Of all but the first `before` samples and the last `after`."""
        if self.filters is None:
            return rows[:, self.before : rows.shape[1] - self.after]
        return self.filters @ self._lagged(rows, 1)
