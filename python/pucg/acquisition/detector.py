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
from scipy import fft

from pucg.acquisition.path_model import MOST_PATHS, PathModel, clipped, powers_of, tones_at
from pucg.acquisition.whitener import noise_quantile
from pucg.engine.tools import make_correlator
from pucg.settings.constellations import power

# The probability that noise passes any correlator at one position.
FALSE_ALARM = 3e-6
EVIDENCE = -log(1e-13)  # that confirms a candidate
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


def _centred(rows: np.ndarray) -> np.ndarray:
    """Each with no mean and unit energy."""
    rows = rows - np.add.reduce(rows, 1, keepdims=True) / rows.shape[1]
    return (
        rows
        * (np.add.reduce(powers_of(rows), 1, keepdims=True) + np.finfo(rows.dtype).tiny) ** -0.5
    )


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
        if (2 * steps + 1) * max(4096, 4 * self.reach) > MAX_BANK:
            raise ValueError("max_offset is too wide to search with this training and sps")
        self._frequencies = np.arange(-2 * steps - 2, 2 * steps + 3) / (4 * length)
        self._fine = self._templates(self._frequencies).conj().T.copy()
        self.templates = self._templates(self._frequencies[2 : -2 : 1 if length <= SHORT else 2])

        shifted = symbols * tones_at(np.arange(-2 * steps, 2 * steps + 1) / (2 * length), length)
        lobes = fft.ifft(fft.fft(shifted, 2 * length) * fft.fft(symbols, 2 * length).conj())
        heights = powers_of(lobes[:, 1:]).max(axis=0)
        # After silence, the part of a training that a side lobe matches is all the power there is.
        overlaps = np.maximum(np.abs(np.arange(1, 2 * length) / length - 1), 1 / length)
        passable = noise_quantile(1, length, FALSE_ALARM / len(heights) / len(lobes))
        self.ambiguous = bool((heights > np.minimum(AMBIGUOUS_LOBE, passable * overlaps)).any())
        # Samples over which one training makes scores pass, and twice that.
        self.spread = (length if self.ambiguous else self.paths) * sps
        self.look_ahead = 2 * self.spread + sps
        self.longest_frame = max(8192, 1 << (2 * (self.reach + self.look_ahead)).bit_length())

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

        self._model = model = PathModel(symbols)
        self._rows = sps * np.arange(-model.order, length)
        # Samples before and after a position that `examine` reads.
        side = (length // 2 if self.ambiguous else 1) * sps
        self.before, self.after = side + model.order * sps, side + self.reach
        stop = self.before + self.after - (length - 1) * sps - self._pulse + 1
        timings = 2 if side > 2 * SHORT * sps else 8  # in a symbol
        self._lags = range(model.order * sps, stop, max(1, sps // timings))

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
        tones = tones_at(frequencies, self.length)
        templates = np.concatenate([each * tones for each in self._senses])
        return _centred(templates).astype(np.complex64)

    def smoothed(self, rows: np.ndarray) -> np.ndarray:
        """The mean of the samples of nearly a symbol, from each on: a rough matched filter."""
        if self._pulse == 1:
            return rows
        sums = np.zeros((len(rows), rows.shape[1] + 1), np.complex128)
        np.cumsum(_despiked(rows), 1, np.complex128, sums[:, 1:])
        means = (sums[:, self._pulse :] - sums[:, : -self._pulse]) / self._pulse
        return means.astype(np.complex64)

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
        rows = _despiked(self.smoothed(rows[:, : self.before + self.after]))
        rows = _centred(rows.astype(np.complex128))
        singles = rows.astype(np.complex64)
        size, shape = singles.itemsize, (len(rows), len(lags), length)
        strides = singles.strides[0], lags.step * size, sps * size
        windows: np.ndarray = np.ndarray(shape, singles.dtype, singles, lags.start * size, strides)
        windows = _centred(windows.reshape(-1, length))
        shares = powers_of(windows @ self._fine)
        # Where side lobes are low, the best correlation is the strongest path.
        tried = np.arange(len(shares))
        if not self.ambiguous:
            peaks = shares.reshape(len(rows), -1).argmax(axis=1)
            tried = tried[:: len(lags)] + peaks // shares.shape[1]
        frequencies, inverted = self._carriers(shares[tried])
        surprises = self._model.surprises(windows[tried], frequencies, inverted)
        if self.ambiguous:  # other paths pull the correlation's peak off the carrier
            rivals = np.argsort(-surprises.max(axis=1))[:RIVALS].repeat(len(DETUNINGS))
            tried, inverted = tried[rivals], inverted[rivals]
            frequencies = frequencies[rivals] + np.resize(DETUNINGS, len(rivals)) / length
            surprises = self._model.surprises(windows[tried], frequencies, inverted)
        best, paths = divmod(int(surprises.argmax()), surprises.shape[1])

        row, lag = divmod(int(tried[best]), len(lags))
        frequency, sense = float(frequencies[best]), bool(inverted[best])
        at, delays = lags[lag], self._model.delays[: paths + 1]
        for _ in range(2):
            x = rows[row].take(at + self._rows, mode="clip")
            channel, noise, evidence = self._model.fit(x, frequency, sense, delays)
            powers = powers_of(channel)
            strongest = int(delays[powers.argmax()])
            at, delays = at + strongest * sps, delays - strongest
            # Off the strongest path, the window leaves out one end of a sync word.
            if not strongest or self._model.word.all():
                break
        start = position - self.before + at + self._pulse // 2
        earliest = int(delays[powers >= WEAKEST_PATH * powers.sum()].min())
        return Candidate(start, frequency, sense, evidence, start + earliest * sps, row, noise)

    def _carriers(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row: the frequency at the top of a parabola, and whether it is inverted."""
        count = len(self._frequencies)
        sense, column = np.divmod(shares.argmax(axis=1), count)
        column = clipped(column, 1, count - 2)
        columns = (sense * count + column)[:, None] + (-1, 0, 1)
        below, top, above = shares[np.arange(len(shares))[:, None], columns].T
        step = (above - below) / np.maximum(4 * top - 2 * (above + below), 1e-9)
        return self._frequencies[column] + clipped(step, -1, 1) / (4 * self.length), sense > 0
