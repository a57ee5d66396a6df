"""Finds known symbols at any gain, DC offset and carrier, through multipath.

A bank of correlators says where to look. There, least squares fits a channel of a few paths at
each timing, and the fit that noise is least likely to give is the detection. Every threshold is a
probability, so the symbols may be random, repeated, a chirp, or a pattern with a sync word.
"""

from functools import reduce
from math import log
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft, special

from pucg.acquisition.whitener import noise_quantile
from pucg.engine.tools import make_correlator
from pucg.settings.constellations import power

# The probability that noise passes any correlator at one position.
FALSE_ALARM = 3e-6
EVIDENCE = -log(1e-13)  # that confirms a candidate
# The probability that random symbols after a pattern fit as well as its sync word must.
FALSE_WORD = 1e-3
# The share of a sync word's energy that a channel of few paths may miss, beyond the noise.
MODEL_ERROR = 1 / 16
MOST_PATHS = 9
# A training of at most so many symbols has no margin for a coarse search.
SHORT = 64
MAX_BANK = 2**24  # values in all the correlators' spectra
# A side lobe with this share of the peak's power can win when the carrier is between correlators.
AMBIGUOUS_LOBE = 0.3
# Such a training's best timings are tried again at these offsets, in cycles over its length.
RIVALS, DETUNINGS = 8, np.linspace(-0.25, 0.25, 11)
# Of the channel's power: more than a pulse's own side lobes have.
WEAKEST_PATH = 0.025
IMPULSE = 3  # times the sum of its four neighbours' magnitudes


class Candidate(NamedTuple):
    start: int  # the sample at which the strongest path begins
    frequency: float  # cycles a symbol
    inverted: bool  # the samples hold the symbols' conjugates
    evidence: float  # -ln of the probability that noise or tones give it; 0 for another sync word
    first_path: int  # the sample at which the earliest path that matters begins
    row: int  # in which it is clearest
    noise: float  # the share of that row's power that the channel leaves unexplained

    @property
    def confirmed(self) -> bool:
        return self.evidence > EVIDENCE


def _powers(values: np.ndarray) -> np.ndarray:
    return (values * values.conj()).real


def _centred(rows: np.ndarray) -> np.ndarray:
    """Each with no mean and unit energy."""
    rows = rows - np.add.reduce(rows, 1, keepdims=True) / rows.shape[1]
    return (
        rows * (np.add.reduce(_powers(rows), 1, keepdims=True) + np.finfo(rows.dtype).tiny) ** -0.5
    )


def _clipped(values: np.ndarray, least: ArrayLike, most: float) -> np.ndarray:
    """np.clip takes ten times as long on small arrays."""
    return np.minimum(np.maximum(values, least), most)


def _despiked(rows: np.ndarray) -> np.ndarray:
    """A copy in which a neighbour stands for each lone impulse, whose power would hide the rest."""
    rows = np.array(rows, np.complex64, order="C")
    parts = np.abs(rows.view(np.float32))
    sizes = parts[:, ::2] + parts[:, 1::2]
    pairs = sizes[:, :-1] + sizes[:, 1:]
    spikes = sizes[:, 2:-2] > IMPULSE * (pairs[:, :-3] + pairs[:, 3:])
    if spikes.any():
        np.copyto(rows[:, 2:-2], rows[:, 1:-3], where=spikes)
    return rows


def _tones(frequencies: np.ndarray, length: int) -> np.ndarray:
    angles = (2 * np.pi * frequencies[:, None] * np.arange(length)).astype(np.float32)
    tones = np.empty(angles.shape, np.complex64)
    tones.real, tones.imag = np.cos(angles), np.sin(angles)
    return tones


def _surprise(share: np.ndarray, fitted: np.ndarray | int, length: int) -> np.ndarray:
    """Chernoff's bound on -ln P(so many free values explain this share of noise)."""
    share, free = _clipped(share, fitted / length, 1 - 1e-5), length - fitted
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


class Detector:
    """With `invertible`, it also finds the symbols in an inverted spectrum."""

    def __init__(
        self,
        training: np.ndarray,
        sps: int,
        max_offset: float,
        backend: str = "auto",
        invertible: bool = False,
    ) -> None:
        self.length = length = len(training)
        self._sps = sps
        self._symbols = symbols = training.astype(complex) / np.sqrt(power(training) * length)
        real = abs(symbols @ symbols) > 0.999  # but for a constant phase
        self._senses = [symbols, symbols.conj()] if invertible and not real else [symbols]
        self.paths = max(1, min(MOST_PATHS - 1, length // 5))
        self._pulse = max(1, sps - 1)
        # Samples after a position that its score depends on.
        self.reach = (length + self.paths - 2) * sps + self._pulse
        # Half a cycle over the training between correlators loses at most 0.9 dB.
        steps = round(max_offset * 2 * length)
        if (2 * steps + 1) * max(4096, 8 * self.reach) > MAX_BANK:
            raise ValueError("max_offset is too wide to search with this training and sps")
        self._frequencies = np.arange(-2 * steps - 2, 2 * steps + 3) / (4 * length)
        self._fine = self._templates(self._frequencies).conj().T.copy()
        self.templates = self._templates(self._frequencies[2 : -2 : 1 if length <= SHORT else 2])

        shifted = symbols * _tones(np.arange(-2 * steps, 2 * steps + 1) / (2 * length), length)
        lobes = fft.ifft(fft.fft(shifted, 2 * length) * fft.fft(symbols, 2 * length).conj())
        self.ambiguous = bool(_powers(lobes[:, 1:]).max() > AMBIGUOUS_LOBE)
        # Samples over which one training makes scores pass, and twice that.
        self.spread = (length if self.ambiguous else self.paths) * sps
        self.look_ahead = 2 * self.spread + sps
        self.longest_frame = max(8192, 1 << (2 * (self.reach + self.look_ahead)).bit_length())
        self._word = ~pattern_of(symbols)

        # Summing the paths gathers what a poor sampling phase spreads, so one sample a symbol
        # will do for a long, white training, and two for any other.
        phases = 1 if length > SHORT and not self.ambiguous else 2
        self._stride = 1 if sps % phases else sps // phases
        self._correlator = make_correlator(self.templates, sps // self._stride, self.paths, backend)
        shifts = sliding_window_view(symbols, self.paths)
        spread = np.linalg.eigvalsh(shifts.conj().T @ shifts)
        dimensions = spread.sum() ** 2 / (spread @ spread)
        quantile = noise_quantile(dimensions, length, FALSE_ALARM / len(self.templates))
        self.threshold = quantile * self.paths / dimensions

        # Each path's delay in symbols: the main one, then its neighbours, late before early.
        order = np.arange(1, min(MOST_PATHS, max(1, length // 3)) + 1)
        self._delays = order // 2 * (1 - order % 2 * 2)
        padded = np.pad(symbols, MOST_PATHS)
        self._shifts = sliding_window_view(padded, length)[::-1].T.copy()  # a column for each delay
        self._basis = (
            np.linalg.qr(self._shifts[:, MOST_PATHS + self._delays])[0].conj().astype(np.complex64)
        )
        # Past symbols from which a tone or coloured noise can be predicted.
        self._order = min(4, length // 16)
        self._rows = sps * np.arange(-self._order, length)
        self._past = np.arange(length)[:, None] + np.arange(self._order + 1)
        # Samples before and after a position that `examine` reads.
        side = (length // 2 if self.ambiguous else 1) * sps
        self.before, self.after = side + self._order * sps, side + self.reach
        stop = self.before + self.after - (length - 1) * sps - self._pulse + 1
        self._lags = np.arange(self._order * sps, stop, max(1, sps // 8))
        self._windows = self._lags[:, None] + sps * np.arange(length)

    def check_timing(self) -> None:
        """Raise ValueError if nothing in the training says where it is."""
        t = self._symbols
        for period in 1, 2:
            turn = np.vdot(t[:-period], t[period:]) / np.vdot(t[period:], t[period:]).real
            if power(t[period:] - turn * t[:-period]) * self.length < 1.5 * power(t):
                raise ValueError(
                    "the training is a constant or a tone, which looks the same wherever it "
                    "starts and like any carrier; add a sync word to it"
                )

    def _templates(self, frequencies: np.ndarray) -> np.ndarray:
        """With unit energy, and no mean, so that they are blind to a DC offset."""
        tones = _tones(frequencies, self.length)
        return _centred(np.concatenate([each * tones for each in self._senses])).astype(
            np.complex64
        )

    def smoothed(self, rows: np.ndarray) -> np.ndarray:
        """The mean of the samples of nearly a symbol, from each on: a rough matched filter."""
        if self._pulse == 1:
            return rows
        sums = np.zeros((len(rows), rows.shape[1] + 1), np.complex128)
        np.cumsum(_despiked(rows), 1, np.complex128, sums[:, 1:])
        return ((sums[:, self._pulse :] - sums[:, : -self._pulse]) / self._pulse).astype(
            np.complex64
        )

    def search(self, rows: np.ndarray, first: int) -> Candidate | int:
        """The first candidate in this frame, or else the position from which to go on.

        The frame has a row for each input, starts at position `first`, and is longer than
        `reach + look_ahead`.
        """
        position, score = self.scan(rows, first, self.threshold, first + rows.shape[1])
        if not score:
            return position
        padded = np.pad(rows, ((0, 0), (self.before, self.after)))
        return self.examine(padded[:, position - first :], position)

    def scan(self, rows: np.ndarray, first: int, threshold: float, until: int) -> tuple[int, float]:
        """The peak after the first score that passes before `until`; or where to go on, and 0.

        A score is the share of the power that the best correlator's paths explain.
        """
        stride, stop = self._stride, min(until, first + rows.shape[1] - self.reach + 1)
        skipped, width = -first % stride, self.spread // stride + 1
        if first + skipped >= stop:
            return stop, 0.0
        signals = _despiked(self.smoothed(rows)[:, skipped::stride])
        scores = reduce(np.maximum, [self._correlator.run(x) for x in signals])
        peak = int((scores > threshold).argmax())
        passed = first + skipped + peak * stride
        if passed >= stop or not scores[peak] > threshold:
            return stop, 0.0
        for _ in range(2):  # the first may end on the flank
            if peak + width > len(scores):
                return passed, 0.0
            peak += int(scores[peak : peak + width].argmax())
        return first + skipped + peak * stride, float(scores[peak])

    def examine(self, rows: np.ndarray, position: int) -> Candidate:
        """The likeliest timing near a peak. The rows start `before` it."""
        sps, length, lags = self._sps, self.length, self._lags
        rows = _centred(
            _despiked(self.smoothed(rows[:, : self.before + self.after])).astype(np.complex128)
        )
        windows = _centred(rows.astype(np.complex64).take(self._windows, 1).reshape(-1, length))
        shares = _powers(windows @ self._fine)
        # Where side lobes are low, the best correlation is the strongest path.
        tried = np.arange(len(shares))
        if not self.ambiguous:
            tried = (
                tried[:: len(lags)]
                + shares.reshape(len(rows), -1).argmax(axis=1) // shares.shape[1]
            )
        frequencies, inverted = self._carriers(shares[tried])
        surprises = self._surprises(windows[tried], frequencies, inverted)
        if self.ambiguous:  # other paths pull the correlation's peak off the carrier
            rivals = np.argsort(-surprises.max(axis=1))[:RIVALS].repeat(len(DETUNINGS))
            tried, inverted = tried[rivals], inverted[rivals]
            frequencies = frequencies[rivals] + np.resize(DETUNINGS, len(rivals)) / length
            surprises = self._surprises(windows[tried], frequencies, inverted)
        best, paths = divmod(int(surprises.argmax()), surprises.shape[1])

        row, lag = divmod(int(tried[best]), len(lags))
        frequency, sense = float(frequencies[best]), bool(inverted[best])
        tone, at, delays = (
            _tones(frequencies[best, None], length).T,
            int(lags[lag]),
            self._delays[: paths + 1],
        )
        for _ in range(2):
            model = self._shifts[:, MOST_PATHS + delays]
            x = rows[row].take(at + self._rows, mode="clip")
            channel, noise, evidence = self._test(
                x, tone * (model.conj() if sense else model), delays
            )
            powers = _powers(channel)
            strongest = int(delays[powers.argmax()])
            at, delays = at + strongest * sps, delays - strongest
            # Off the strongest path, the window leaves out one end of a sync word.
            if not strongest or self._word.all():
                break
        start = position - self.before + at + self._pulse // 2
        earliest = int(delays[powers >= WEAKEST_PATH * powers.sum()].min())
        return Candidate(start, frequency, sense, evidence, start + earliest * sps, row, noise)

    def _carriers(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row: the frequency at the top of a parabola, and whether it is inverted."""
        count = len(self._frequencies)
        sense, column = np.divmod(shares.argmax(axis=1), count)
        column = _clipped(column, 1, count - 2)
        columns = (sense * count + column)[:, None] + (-1, 0, 1)
        below, top, above = shares[np.arange(len(shares))[:, None], columns].T
        step = (above - below) / np.maximum(4 * top - 2 * (above + below), 1e-9)
        return self._frequencies[column] + _clipped(step, -1, 1) / (4 * self.length), sense > 0

    def _surprises(
        self, windows: np.ndarray, frequencies: np.ndarray, inverted: np.ndarray
    ) -> np.ndarray:
        """For each window, of what a DC offset and 1, 2, ... paths explain."""
        constants = _tones(-frequencies, self.length)
        both = np.array([windows * constants, constants])
        both[:, inverted] = both[:, inverted].conj()
        signal, constant = both @ self._basis
        rest = np.maximum(self.length - _powers(constant).cumsum(axis=1), 1e-3)
        overlap = (signal * constant.conj()).cumsum(axis=1)
        shares = _powers(signal).cumsum(axis=1) + _powers(overlap) / rest
        return _surprise(shares, np.arange(1, shares.shape[1] + 1), self.length - 1)

    def _test(
        self, x: np.ndarray, model: np.ndarray, delays: np.ndarray
    ) -> tuple[np.ndarray, float, float]:
        """The channel, the share of noise, and the evidence for this model."""
        (length, paths), order = model.shape, self._order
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
        powers, errors = _powers(x), _powers(x - model @ channel)
        if paths < self._word.sum() < length:
            # Early paths bring unknown symbols into the last samples.
            unknown = _powers(np.array(channel)) @ np.maximum(-delays, 0) / length
            errors[-1] = max(0, errors[-1] - 2 * unknown)
            evidence *= self._is_our_word(powers, errors, paths)
        noise = errors.sum() / (powers.sum() + 1e-30) * length / (length - paths - 1)
        return np.array(channel), float(noise), evidence

    def _is_our_word(self, powers: np.ndarray, errors: np.ndarray, paths: int) -> bool:
        """A pattern fits tones and other links too. The rest must fit as well, and not by luck."""
        word = self._word
        count, error, energy = word.sum(), errors[word].sum(), powers[word].sum()
        luck = special.betainc(count - paths, paths, min(1, error / energy))
        # The pattern fixes one sum of the paths. Each other one absorbs a symbol's worth of error.
        free = count - paths + 1
        noise = errors[~word].mean() * special.gammainccinv(free, FALSE_WORD)
        return bool(luck < FALSE_WORD and error < noise + MODEL_ERROR * energy * free / count)
