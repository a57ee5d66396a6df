"""Finds known symbols at any gain, DC offset and carrier, through multipath.

A bank of correlators says where to look. There, least squares fits a channel of a few paths at
each timing, and the fit that noise is least likely to give is the detection. Every threshold is a
probability, so the symbols may be random, repeated, a chirp, or a pattern with a sync word.
"""

from functools import lru_cache, reduce
from math import log
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from pucg.acquisition.sync_word import is_our_word, pattern_of
from pucg.acquisition.whitener import noise_quantile
from pucg.engine.interface import NEVER
from pucg.engine.tools import PathFit, make_correlator, make_path_model, make_prefilter
from pucg.settings.constellations import power
from pucg.settings.tuning import MOST_PATHS

# The probability that noise passes any correlator at one position.
FALSE_ALARM = 3e-6
# A candidate is confirmed by this much evidence: -ln of the probability that noise fits as well.
EVIDENCE = -log(1e-13)
# A training of at most so many symbols has no margin for a coarse search.
SHORT = 64
MAX_BANK = 2**24  # values in all the correlators' spectra
# A side lobe with this share of the peak's power can win when the carrier is between correlators.
AMBIGUOUS_LOBE = 0.3


class Scores(NamedTuple):
    """At each position, the share of the power that the best correlator's paths explain."""

    values: np.ndarray
    first: int  # the position of the first value
    stop: int  # the first position that has none


class Candidate(NamedTuple):
    start: int  # the sample at which the strongest path begins
    frequency: float  # cycles a symbol
    inverted: bool  # the samples hold the symbols' conjugates
    evidence: float  # -ln of the probability that noise or tones give it; 0 for another sync word
    first_path: int  # the sample at which the earliest path that matters begins
    row: int  # in which it is clearest
    noise: float  # the share of that row's power that the channel leaves unexplained
    offset: complex  # its DC

    @property
    def confirmed(self) -> bool:
        return self.evidence > EVIDENCE


def _tones(frequencies: np.ndarray, length: int) -> np.ndarray:
    """In phase at the middle, so that two neighbours add up to about the tone between them."""
    angles = (2 * np.pi * np.outer(frequencies, np.arange(length) - (length - 1) / 2)).astype("f4")
    return np.cos(angles) + 1j * np.sin(angles)


@lru_cache(maxsize=16)
def _means(rows: int, count: int) -> np.ndarray:
    return (np.eye(rows)[..., None] * np.full(count, 1 / count)).astype(np.complex64)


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
        self.paths = max(1, min(MOST_PATHS - 1, length // 5))
        self._pulse = max(1, sps - 1)
        # Samples after a position that its score depends on.
        self.reach = (length + self.paths - 2) * sps + self._pulse
        # Correlators lie half a cycle over the training apart, which loses about 1 dB at most.
        steps = round(max_offset * 2 * length)
        if (2 * steps + 1) * max(4096, 4 * self.reach) > MAX_BANK:
            raise ValueError("max_offset is too wide to search with this training and sps")
        shifted = symbols * _tones(np.arange(-2 * steps, 2 * steps + 1) / (2 * length), length)
        lobes = fft.ifft(fft.fft(shifted, 2 * length) * fft.fft(symbols, 2 * length).conj())
        heights = np.abs(lobes[:, 1:]).max(axis=0) ** 2
        # After silence, the part of a training that a side lobe matches is all the power there is.
        overlaps = np.maximum(np.abs(np.arange(1, 2 * length) / length - 1), 1 / length)
        passable = noise_quantile(1, length, FALSE_ALARM / len(heights) / len(lobes))
        # Whether a side lobe can be taken for the peak.
        self.ambiguous = bool((heights > np.minimum(AMBIGUOUS_LOBE, passable * overlaps)).any())
        # Samples over which one training can pass the threshold.
        self.spread = (length if self.ambiguous else self.paths) * sps
        self.look_ahead = 2 * self.spread + sps
        self.longest_frame = max(8192, 1 << (2 * (self.reach + self.look_ahead)).bit_length())

        coarse = length > SHORT and not self.ambiguous
        senses = [symbols, symbols.conj()] if invertible and not real else [symbols]
        # Every other correlator is the sum of its neighbours (interbinning), and needs no FFT.
        each_side, density = (-(-steps // 2), 1) if coarse else (steps, 2)
        tones = _tones(np.arange(-each_side, each_side + 1) / (density * length), length)
        bank = np.vstack([each * tones for each in senses])
        bank -= bank.mean(axis=1, keepdims=True)  # which blinds them to a DC offset
        templates = np.vstack([bank, bank[1:] + bank[:-1]])
        self.templates = templates / (np.linalg.norm(templates, axis=1, keepdims=True) + 1e-9)

        # Summing the paths gathers what a poor sampling phase spreads, so one sample a symbol
        # will do for a long, white training, and two for any other.
        phases = 1 if coarse else 2
        self._stride = 1 if sps % phases else sps // phases
        self._correlator = make_correlator(bank, sps // self._stride, self.paths, backend)
        self._prefilter = make_prefilter(backend)
        shifts = sliding_window_view(symbols, self.paths)
        spread = np.linalg.eigvalsh(shifts.conj().T @ shifts)
        dimensions = spread.sum() ** 2 / (spread @ spread)
        quantile = noise_quantile(dimensions, length, FALSE_ALARM / len(bank))
        self.threshold = quantile * self.paths / dimensions

        # Past symbols from which a tone or coloured noise can be predicted.
        order, word = min(4, length // 16), ~pattern_of(symbols)
        self.word_length = int(word.sum())
        # Samples before and after a position that `examine` reads.
        side = (length // 2 if self.ambiguous else 1) * sps
        self.before, self.after = side + order * sps, side + self.reach
        # From a false alarm to the first timing that was not tried.
        self.step = side + self.paths * sps
        stop = self.before + self.after - (length - 1) * sps - self._pulse + 1
        each = 2 if side > 2 * SHORT * sps else 8  # timings in a symbol
        timings = np.arange(order * sps, stop, max(1, sps // each))
        self._model = make_path_model(
            symbols, word, 2 * steps + 2, len(senses), timings, sps, order, self.ambiguous, backend
        )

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

    def smoothed(self, rows: np.ndarray) -> np.ndarray:
        """The mean of the samples of nearly a symbol, from each on: a rough matched filter."""
        if self._pulse == 1:
            return rows
        return self._prefilter.fir(self._prefilter.despike(rows, 1), _means(len(rows), self._pulse))

    def search(self, rows: np.ndarray, first: int) -> Candidate | int:
        """The first confirmed candidate in this frame, or the likeliest. With none, the position
        from which to go on.

        The frame has a row for each input, starts at position `first`, and is longer than
        `reach + look_ahead`.
        """
        scores, found = self.scan(rows, first), []
        position, score = self.peak(scores, first, self.threshold)
        padded = np.pad(rows, ((0, 0), (self.before, self.after))) if score else rows
        while score:
            found.append(self.examine(padded[:, position - first :], position))
            if found[-1].confirmed:
                break
            position, score = self.peak(scores, position + self.step, self.threshold)
        # The last of equals, so that a caller who goes on from it examines few of them again.
        return max(found[::-1], key=lambda each: each.evidence) if found else position

    def scan(self, rows: np.ndarray, first: int) -> Scores:
        """The rows start at position `first`."""
        skipped, stop = -first % self._stride, first + rows.shape[1] - self.reach + 1
        if first + skipped >= stop:
            return Scores(np.zeros(0), first + skipped, stop)
        signals = self._prefilter.despike(self.smoothed(rows)[:, skipped:], self._stride)
        return Scores(reduce(np.maximum, map(self._correlator.run, signals)), first + skipped, stop)

    def peak(
        self, scores: Scores, start: int, threshold: float, until: int = NEVER
    ) -> tuple[int, float]:
        """The position and score of the first peak that passes; or else where to go on, and 0."""
        stride, stop = self._stride, min(until, scores.stop)
        start += -start % stride
        values, width = scores.values[(start - scores.first) // stride :], self.spread // stride + 1
        if start >= stop:
            return stop, 0.0
        peak = int((values > threshold).argmax())
        passed = start + peak * stride
        if passed >= stop or not values[peak] > threshold:
            return stop, 0.0
        for _ in range(2):  # the first may end on the flank
            if peak + width > len(values):
                return passed, 0.0
            peak += int(values[peak : peak + width].argmax())
        return start + peak * stride, float(values[peak])

    def examine(self, rows: np.ndarray, position: int) -> Candidate:
        """The likeliest timing near a peak. The rows start `before` it."""
        rows = self._prefilter.despike(self.smoothed(rows[:, : self.before + self.after]), 1)
        fit = PathFit(*self._model.locate(rows))
        evidence = fit.evidence * is_our_word(fit, self.word_length, self.length - self.word_length)
        start = position - self.before + fit.start + self._pulse // 2
        first_path = start - fit.early * self._sps
        return Candidate(
            start, fit.frequency, fit.inverted, evidence, first_path, fit.row, fit.noise, fit.offset
        )
