"""Known symbols through a channel of a few paths, and how unlikely noise is to fit as well."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import special

from pucg.settings.constellations import power

# The probability that random symbols after a pattern fit as well as its sync word must.
FALSE_WORD = 1e-3
# For each symbol of a sync word, the share of its energy that a channel of few paths may miss. A
# short word must fit closely to be told from another; a long one can bear echoes and fading.
MODEL_ERROR = 1 / 200
MOST_PATHS = 9


def powers_of(values: np.ndarray) -> np.ndarray:
    return (values * values.conj()).real


def clipped(values: np.ndarray, least: ArrayLike, most: float) -> np.ndarray:
    """np.clip takes ten times as long on small arrays."""
    return np.minimum(np.maximum(values, least), most)


def tones_at(frequencies: np.ndarray, length: int) -> np.ndarray:
    angles = (2 * np.pi * frequencies[:, None] * np.arange(length)).astype(np.float32)
    tones = np.empty(angles.shape, np.complex64)
    tones.real, tones.imag = np.cos(angles), np.sin(angles)
    return tones


def _surprise(share: np.ndarray, fitted: np.ndarray | int, length: int) -> np.ndarray:
    """Chernoff's bound on -ln P(so many free values explain this share of noise)."""
    share, free = clipped(share, fitted / length, 1 - 1e-5), length - fitted
    return -free * np.log((1 - share) * length / free) - fitted * np.log(share * length / fitted)


def pattern_of(symbols: np.ndarray) -> np.ndarray:
    """Marks the longest stretch that a few tones make up, such as an alternating preamble."""
    longest = np.zeros(len(symbols), bool)
    for period in 1, 2, 4:
        turns = symbols[period:] * symbols[:-period].conj()
        steady = np.abs(np.diff(turns)) < 1e-3 * power(symbols)
        edges = np.flatnonzero(np.diff(steady, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in edges.tolist():
            # Shorter runs come by chance.
            if stop - start >= 12 and stop + period + 1 - start > longest.sum():
                longest[:] = False
                longest[start : stop + period + 1] = True
    return longest


class PathModel:
    """`symbols` have unit energy. Samples are one a symbol, from the main path's first on."""

    def __init__(self, symbols: np.ndarray) -> None:
        self.length = length = len(symbols)
        self.word = ~pattern_of(symbols)
        # Each path's delay in symbols: the main one, then its neighbours, late before early.
        order = np.arange(1, min(MOST_PATHS, max(1, length // 3)) + 1)
        self.delays = order // 2 * (1 - order % 2 * 2)
        padded = np.pad(symbols, MOST_PATHS)
        self._shifts = sliding_window_view(padded, length)[::-1].T.copy()  # a column for each delay
        basis = np.linalg.qr(self._shifts[:, MOST_PATHS + self.delays])[0]
        self._basis = basis.conj().astype(np.complex64)
        # Past symbols from which a tone or coloured noise can be predicted.
        self.order = min(4, length // 16)
        self._past = np.arange(length)[:, None] + np.arange(self.order + 1)

    def surprises(
        self, windows: np.ndarray, frequencies: np.ndarray, inverted: np.ndarray
    ) -> np.ndarray:
        """For each window, of what a DC offset and 1, 2, ... paths explain."""
        constants = tones_at(-frequencies, self.length)
        both = np.array([windows * constants, constants])
        both[:, inverted] = both[:, inverted].conj()
        signal, constant = both @ self._basis
        rest = np.maximum(self.length - powers_of(constant).cumsum(axis=1), 1e-3)
        overlap = (signal * constant.conj()).cumsum(axis=1)
        shares = powers_of(signal).cumsum(axis=1) + powers_of(overlap) / rest
        return _surprise(shares, np.arange(1, shares.shape[1] + 1), self.length - 1)

    def fit(
        self, x: np.ndarray, frequency: float, inverted: bool, delays: np.ndarray
    ) -> tuple[np.ndarray, float, float]:
        """The channel, the share of noise, and the evidence. `x` begins `order` symbols early."""
        model = self._shifts[:, MOST_PATHS + delays]
        model = (model.conj() if inverted else model) * tones_at(
            np.array([frequency]), self.length
        ).T
        (length, paths), order = model.shape, self.order
        columns = np.ones((length, paths + order + 2), complex)
        columns[:, :paths], columns[:, paths + 1 :] = model, x[self._past]
        gram = columns.conj().T @ columns + 1e-12 * np.eye(columns.shape[1])
        *channel, offset = np.linalg.solve(gram[: paths + 1, : paths + 1], gram[: paths + 1, -1])

        # A correlator is fooled by a tone or coloured noise that shares its spectrum, so the model
        # must add to what the samples' own past predicts. Real samples have half as many values.
        with_model, without = (
            np.linalg.cholesky(g)[-1, -1].real for g in (gram, gram[paths:, paths:])
        )
        share, free = 1 - (with_model / without) ** 2, length - order - 1
        values = 1 if x.imag.any() else 1 / 2
        evidence = values * float(_surprise(share, paths, free))
        x = x[order:] - offset
        powers, errors = powers_of(x), powers_of(x - model @ channel)
        if paths < self.word.sum() < length:
            # Early paths bring unknown symbols into the last samples.
            unknown = powers_of(np.array(channel)) @ np.maximum(-delays, 0) / length
            errors[-1] = max(0, errors[-1] - 2 * unknown)
            evidence *= self._is_our_word(powers, errors, paths)
        noise = errors.sum() / (powers.sum() + 1e-30) * length / (length - paths - 1)
        return np.array(channel), float(noise), evidence

    def _is_our_word(self, powers: np.ndarray, errors: np.ndarray, paths: int) -> bool:
        """A pattern fits tones and other links too. The rest must fit as well, and not by luck."""
        word = self.word
        count, error, energy = word.sum(), errors[word].sum(), powers[word].sum()
        luck = special.betainc(count - paths, paths, min(1, error / energy))
        # The pattern fixes one sum of the paths. Each other one absorbs a symbol's worth of error.
        free = count - paths + 1
        noise = errors[~word].mean() * special.gammainccinv(free, FALSE_WORD)
        return bool(luck < FALSE_WORD and error < noise + MODEL_ERROR * energy * free)
