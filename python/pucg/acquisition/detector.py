"""Finds a training sequence at any gain, offset and carrier, through multipath.

Both thresholds and the timing come from the training's own structure, so that it may be random,
alternating, repeated or a chirp.
"""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

from pucg.engine.tools import make_correlator
from pucg.settings.constellations import power

# Of noise passing the correlators at one position and frequency, and of its passing the check too.
FALSE_ALARM, FALSE_BURST = 1e-8, 1e-13
# The same where only a word tells the training from a pattern. Less would lose true bursts.
FALSE_WORD = 1e-7
MAX_BANK = 2**23  # values in all the correlators' spectra
# Past samples from which a tone or coloured noise can be predicted.
PREDICTED_FROM = 4
MODELLED_PATHS = 12
# A side lobe with this share of the peak's power can win when the carrier is between correlators.
AMBIGUOUS_LOBE = 0.3
# A training cannot be timed if, at some shift, fewer symbols than this tell it from itself.
TELLING_SYMBOLS = 1.5
# Other timings are tried if they explain this share of what the best does: at a peak; anywhere.
RIVAL, RIDGE, MOST_RIVALS = 0.8, 0.95, 20
# Of the channel's power: more than a pulse's own side lobes have.
WEAKEST_PATH = 0.025


class Candidate(NamedTuple):
    start: int  # the sample at which the strongest path begins
    frequency: float  # cycles a symbol, to within a quarter cycle over the training
    signal: np.ndarray  # the samples in which it was clearest
    first: int  # the position of signal[0]


def noise_quantile(fitted: float, length: float, probability: float) -> float:
    """The share of `length` noise samples that `fitted` free values explain this rarely."""
    return float(1 - special.betaincinv(length - fitted, fitted, probability))


def _powers(values: np.ndarray) -> np.ndarray:
    return np.square(np.abs(values))


def _with_others_cancelled(rows: np.ndarray) -> list[np.ndarray]:
    """Each input, and each less what the others predict of it, which is mostly any jammer."""
    reach, (inputs, count) = 4, rows.shape
    padded, width = np.zeros((inputs, count + 2 * reach), np.complex64), 2 * reach + 1
    centred = np.subtract(rows, rows.mean(axis=1, keepdims=True), padded[:, reach:-reach])
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30
    shifted = sliding_window_view(padded, count, axis=1).reshape(inputs * width, count)
    gram = (shifted.conj() @ shifted.T).astype(complex) + 1e-5 * np.eye(len(shifted))
    weights = np.zeros((inputs, len(gram)), np.complex64)
    for own in range(inputs):
        others = np.arange(len(gram)) // width != own
        wanted = gram[others, own * width + reach]
        weights[own, others] = np.linalg.solve(gram[others][:, others], wanted)
    return [*centred, *(centred - weights @ shifted)]


class Detector:
    """A bank of correlators. Powers of neighbouring lags are added, which gathers multipath."""

    def __init__(
        self, training: np.ndarray, sps: int, max_offset: float, backend: str = "auto"
    ) -> None:
        self.length, self._sps = len(training), sps
        self._training = training.astype(np.complex128)
        self.paths = min(8, self.length // 8)
        # Samples after a position that its score depends on.
        self.reach = (self.length + self.paths - 2) * sps + 1
        # Half a cycle over the training between correlators loses at most 0.9 dB.
        steps = round(max_offset * 2 * self.length)
        self.longest_frame = max(4096, 1 << (4 * self.reach).bit_length())
        if (2 * steps + 1) * self.longest_frame > 2 * MAX_BANK:
            raise ValueError("max_offset is too wide to search with this training and sps")
        self._frequencies = np.arange(-steps, steps + 1) / (2 * self.length)
        templates = self._templates()
        # With no mean, so that they are blind to a DC offset.
        templates -= templates.mean(axis=1, keepdims=True)
        self._correlator = make_correlator(templates, sps, self.paths, backend)

        shifts = sliding_window_view(self._training, self.paths)
        spread = np.linalg.eigvalsh(shifts.conj().T @ shifts)
        dimensions = spread.sum() ** 2 / (spread @ spread)
        self.threshold = (
            noise_quantile(dimensions, self.length, FALSE_ALARM) * self.paths / dimensions
        )
        lobes = _powers(
            fft.ifft(
                fft.fft(self._templates(2), 2 * self.length)
                * fft.fft(self._training, 2 * self.length).conj()
            )
        )
        lobes[:, 0] = 0
        self.ambiguous = lobes.max() > AMBIGUOUS_LOBE * np.vdot(training, training).real
        repeats = np.flatnonzero(
            lobes[len(lobes) // 2, : MODELLED_PATHS + 1] > np.vdot(training, training).real / 2
        )
        self._period = int(repeats[0]) if len(repeats) and repeats[0] > 2 else 0
        # Samples after the first position that passes in which the true one may lie.
        self.look_ahead = (self.length if self.ambiguous else 2 * self.paths) * sps

    def check_timing(self) -> None:
        """Raise ValueError if nothing in the training says where it is."""
        t = self._training
        for period in 1, 2:
            turn = np.vdot(t[:-period], t[period:]) / np.vdot(t[period:], t[period:]).real
            if power(t[period:] - turn * t[:-period]) * self.length < TELLING_SYMBOLS * power(t):
                raise ValueError(
                    "the training is a constant or a tone, which looks the same wherever it "
                    "starts and like any carrier; add a sync word to it"
                )

    def _templates(self, widening: int = 1) -> np.ndarray:
        steps = len(self._frequencies) // 2 * widening
        cycles = np.outer(np.arange(-steps, steps + 1), np.arange(self.length) / (2 * self.length))
        return (
            self._training
            * np.exp(2j * np.pi * cycles)
            / np.sqrt(power(self._training) * self.length)
        )

    def search(self, rows: np.ndarray, first: int) -> Candidate | int:
        """The first candidate in this frame, or else the position from which to go on.

        The frame has a row for each input, starts at position `first`, and is longer than
        `reach + look_ahead`.
        """
        positions = rows.shape[1] - self.reach - self.look_ahead + 1
        signals = [rows[0]] if len(rows) == 1 else _with_others_cancelled(rows)
        results = [self._correlator.run(x) for x in signals]
        scores = reduce(np.maximum, [scores for _, scores in results])
        passed = int((scores > self.threshold).argmax())
        if passed >= positions or not scores[passed] > self.threshold:
            return first + positions
        peak = passed + int(scores[passed : passed + self.look_ahead].argmax())
        signal = max(range(len(signals)), key=lambda each: results[each][1][peak])
        near = results[signal][0][:, peak : peak + (self.paths - 1) * self._sps + 1]
        row = int(near[:, :: self._sps].sum(axis=1).argmax())
        start = peak + int(near[row].argmax())
        return Candidate(first + start, float(self._frequencies[row]), signals[signal], first)

    @cached_property
    def _shifts(self) -> np.ndarray:
        """Column k is the training through a path k symbols late, where all paths are known."""
        return sliding_window_view(self._training, min(MODELLED_PATHS, self.length // 5))[:, ::-1]

    def _model(self, frequency: float) -> np.ndarray:
        return self._shifts * np.exp(2j * np.pi * frequency * np.arange(len(self._shifts)))[:, None]

    def _windows(self, candidate: Candidate, lags: np.ndarray, past: int = 0) -> np.ndarray:
        """What the model would explain, with its middle path so many samples after the start."""
        rows, paths = self._shifts.shape
        at = (
            candidate.start - candidate.first + (paths - 1 - paths // 2) * self._sps + lags[:, None]
        )
        at = at + self._sps * np.arange(-past, rows)
        return candidate.signal.take(at, mode="clip") * ((at >= 0) & (at < len(candidate.signal)))

    def retime(self, candidate: Candidate) -> list[Candidate]:
        """Choose among the side lobes by what a channel of a few paths leaves unexplained.

        A chirp that comes late looks like one off frequency, so several may remain, best first.
        """
        lags = np.arange(-(self.length // 2), self.length // 2 + 1) * self._sps
        windows = self._windows(candidate, lags)
        windows = windows - windows.mean(axis=1, keepdims=True)
        windows /= np.linalg.norm(windows, axis=1, keepdims=True) + 1e-30
        frequencies, bases, inverses = self._bases
        projections = (windows @ bases).reshape(len(lags), len(frequencies), -1)
        shares = _powers(projections).sum(axis=2)
        best = shares.max(axis=0)
        around = np.pad(best, 1)
        local = (best >= np.maximum(around[:-2], around[2:])) & (best > RIVAL * best.max())
        on_a_ridge = (best > RIDGE * best.max()) & (np.arange(len(best)) % 2 == 0)
        peaks = np.flatnonzero(local | on_a_ridge & (on_a_ridge.sum() > 2))
        found = []
        for peak in peaks[np.argsort(-best[peaks])][:MOST_RIVALS]:
            lag = int(shares[:, peak].argmax())
            paths = np.abs(inverses[peak] @ projections[lag, peak])
            shift = int(lags[lag]) + (int(paths.argmax()) - len(paths) // 2) * self._sps
            found.append(
                candidate._replace(
                    start=candidate.start + shift, frequency=float(frequencies[peak])
                )
            )
        # The model has a path for each of a short word's copies, and cannot say which is real.
        shifts = (0, -self._period, self._period) if self._period else (0,)
        return [
            each._replace(start=each.start + shift * self._sps)
            for each in found
            for shift in shifts
        ]

    @cached_property
    def _bases(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Frequencies, the model at each made orthonormal, and what turns it back into paths."""
        frequencies = np.linspace(
            self._frequencies[0], self._frequencies[-1], 3 * len(self._frequencies) - 2
        )
        models = np.array([self._model(frequency) for frequency in frequencies])
        models -= models.mean(axis=1, keepdims=True)
        grams = models.conj().transpose(0, 2, 1) @ models + 1e-3 * np.eye(models.shape[2])
        inverses = np.linalg.inv(np.linalg.cholesky(grams)).conj().transpose(0, 2, 1)
        return frequencies, np.hstack(models @ inverses).conj().astype(np.complex64), inverses

    def first_path(self, candidate: Candidate) -> int:
        """The sample at which the earliest path that matters begins."""
        (x,), model = self._windows(candidate, np.zeros(1, int)), self._model(candidate.frequency)
        powers = _powers(np.linalg.lstsq(model - model.mean(axis=0), x - x.mean(), rcond=1e-3)[0])
        first = min(int((powers > WEAKEST_PATH * powers.sum()).argmax()), len(powers) // 2)
        return candidate.start + (first - len(powers) // 2) * self._sps

    def confirms(self, candidate: Candidate) -> bool:
        """Whether the training explains what the signal's own past cannot.

        A correlator is fooled by a tone or coloured noise that shares its spectrum; this is not.
        """
        (x,) = self._windows(candidate, np.zeros(1, int), PREDICTED_FROM).astype(np.complex128)
        x = (x - x.mean()) / (np.abs(x - x.mean()).max() or 1)
        past = sliding_window_view(x, PREDICTED_FROM + 1)
        model = self._model(candidate.frequency)
        # The main path first, then its neighbours, late before early.
        model = model[:, np.argsort(np.abs(np.arange(model.shape[1]) - model.shape[1] // 2 - 0.3))]
        columns = np.hstack([np.ones((len(past), 1)), past[:, :-1], model, past[:, -1:]])
        gram, known = columns.conj().T @ columns, PREDICTED_FROM + 1
        root = np.linalg.cholesky(gram + 1e-9 * len(past) * np.eye(len(gram)))
        # The last row of the root holds what each column explains beyond those before it.
        gains = _powers(root[-1, known:])
        shares, paths = gains.cumsum()[:-1] / gains.sum(), np.arange(1, len(gains))
        weights = np.linalg.solve(root[:known, :known].conj().T, root[-1, :known].conj())
        surprises = _powers(past[:, -1] - columns[:, :known] @ weights)
        # Real samples have half as many values to explain.
        real = abs(x @ x) > 0.8 * np.vdot(x, x).real and not self._training.imag.any()
        values, length = 0.5 if real else 1, len(past) - known
        if not shares[-1] > noise_quantile(values * paths[-1], values * length, FALSE_BURST):
            return False
        # After a pattern, or where a tone changes, the surprise lies in a few samples. Any long
        # model fits those, so one of few paths must.
        telling = min(length, 2 * surprises.sum() ** 2 / (surprises @ surprises))
        chances = special.betainc(values * (telling - paths), values * paths, 1 - shares)
        return bool((chances < FALSE_WORD).any())
