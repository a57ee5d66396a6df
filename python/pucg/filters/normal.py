"""The normal equations of two recordings, in O(N) memory, and their solution by CG and FFT."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import fft

from pucg.recording import PIECE, Recording, finite
from pucg.signals import spans_of

# Samples of x that are kept for the edges of runs, and as many for held-out rows.
KEPT_SAMPLES = 2**19
# The ridge, as a share of the one that a white response of the measured gain would call for. It
# keeps noise out of the bands that x leaves empty, and changes nothing elsewhere.
RIDGE = 0.03
MOST_STEPS = 400


class Transform:
    def __init__(self, length: int, real: bool) -> None:
        self.size, self._real = fft.next_fast_len(length, real), real

    def forward(self, values: np.ndarray) -> np.ndarray:
        return (fft.rfft if self._real else fft.fft)(values, self.size)

    def back(self, spectrum: np.ndarray) -> np.ndarray:
        return (fft.irfft if self._real else fft.ifft)(spectrum, self.size)


def _total(values: np.ndarray, axis: int) -> np.ndarray:
    return values.squeeze(axis) if values.shape[axis] == 1 else values.sum(axis)


class Rows:
    """The regressors in some windows of x, as a matrix that is never formed.

    `windows` and taps have a row for each input.
    """

    def __init__(self, windows: np.ndarray, num_taps: int) -> None:
        self._transform = Transform(max(num_taps, windows.shape[-1]), windows.dtype.kind != "c")
        self._spectra, self._num_taps = self._transform.forward(windows), num_taps
        self.shape = windows.shape[1], max(0, windows.shape[-1] - num_taps + 1)

    def times(self, taps: np.ndarray) -> np.ndarray:
        spectra = self._spectra * self._transform.forward(taps)[:, None]
        outputs = self._transform.back(_total(spectra, 0))
        return outputs[:, self._num_taps - 1 :][:, : self.shape[1]]

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        spectra = self._transform.forward(np.pad(values, ((0, 0), (self._num_taps - 1, 0))))
        return self._transform.back(_total(self._spectra.conj() * spectra, 1))[:, : self._num_taps]


class Pair:
    """x, which may be several inputs, and d, in double precision and less their means.

    If the system was `at_rest`, x is zero outside its recording. Otherwise it is not known there.
    """

    at_rest = False

    def __init__(
        self, x: Recording | Sequence[Recording], d: Recording, means: tuple | None = None
    ) -> None:
        self.recordings = (x, d) if isinstance(x, Recording) else (*x, d)
        self.dtype = np.result_type(*(each.dtype for each in self.recordings), np.float64)
        if means is None:
            means, self._flaws = zip(*map(self._inspect, self.recordings), strict=True)
        self.means = means

    def _inspect(self, recording: Recording) -> tuple[complex, np.ndarray]:
        """The mean, and the start and stop of each segment of NaN or infinity."""
        total, count, flaws = 0, 0, [np.zeros((0, 2), int)]
        for index, piece in enumerate(recording.pieces()):
            valid = np.isfinite(piece)
            total, count = (
                total + finite(piece).sum(dtype=self.dtype),
                count + np.count_nonzero(valid),
            )
            if not valid.all():
                flaws.append(index * PIECE + spans_of(~valid))
        return total / max(count, 1), np.concatenate(flaws)

    def read(self, which: int, start: int, count: int) -> np.ndarray:
        recording = self.recordings[which]
        samples = recording.read(start, count).astype(self.dtype)
        known = (
            slice(None) if self.at_rest else slice(max(0, -start), max(0, recording.count - start))
        )
        samples[known] -= self.means[which]
        return finite(samples)

    def inputs(self, start: int, count: int) -> np.ndarray:
        return np.array([self.read(k, start, count) for k in range(len(self.recordings) - 1)])

    def runs(self, num_taps: int, first_tap: int) -> list[tuple[int, int]]:
        """The segments of d that are valid, and for which every tap has a valid sample of x."""
        x, d = min(self.recordings[:-1], key=lambda each: each.count), self.recordings[-1]
        overhang = (num_taps - 1) * self.at_rest
        begin = max(0, first_tap + num_taps - 1 - overhang)
        end = min(d.count, x.count + first_tap + overhang)
        reached = np.vstack(self._flaws[:-1]) + np.array([first_tap, first_tap + num_taps - 1])
        flaws = np.vstack([reached, self._flaws[-1]])
        flaws = flaws[np.argsort(flaws[:, 0])]
        starts = np.maximum.accumulate(np.append(begin, flaws[:, 1]))
        stops = np.minimum(np.append(flaws[:, 0], end), end)
        longest = np.sort(np.argsort(starts - stops)[: max(8, KEPT_SAMPLES // (4 * num_taps + 64))])
        return [(int(starts[at]), int(stops[at])) for at in longest if starts[at] < stops[at]]


def pieces_of(runs: Sequence[tuple[int, int]], num_taps: int) -> Iterator[tuple[int, int]]:
    """Starts and counts that make FFTs of a good size."""
    length = max(2**15, 8 << (num_taps - 1).bit_length()) - 2 * num_taps
    for start, stop in runs:
        for at in range(start, stop, length):
            yield at, min(length, stop - at)


class NormalEquations:
    """For d[n] ≈ Σ taps[k] · x[n - first_tap - k] + a constant, over the pair's valid runs.

    R is the block Toeplitz matrix of the runs' correlations, less the rows that overhang them.
    """

    def __init__(self, pair: Pair, num_taps: int, first_tap: int) -> None:
        self.pair, self.num_taps, self.first_tap = pair, num_taps, first_tap
        self.runs, past = pair.runs(num_taps, first_tap), num_taps - 1
        self.count = sum(stop - start for start, stop in self.runs)
        inputs = len(pair.recordings) - 1
        self.size = inputs * num_taps
        if self.count < 2 * self.size:
            raise ValueError("the signals overlap by less than twice the filter's length")
        self.cross = np.zeros((inputs, num_taps), pair.dtype)
        auto = np.zeros((inputs, inputs, num_taps), pair.dtype)
        x_sums, d_sum, self.energy = np.zeros(inputs, pair.dtype), 0.0, 0.0
        for start, count in pieces_of(self.runs, num_taps):
            x, d = self.window(start, count), pair.read(-1, start, count)
            rows = Rows(x[:, None], num_taps)
            auto += np.stack([rows.adjoint(each[None, past:]) for each in x], 1)
            self.cross += rows.adjoint(d[None])
            x_sums, d_sum = x_sums + x[:, past:].sum(1), d_sum + d.sum()
            self.energy += np.vdot(d, d).real
        heads, tails = (np.stack([self.window(run[k], 0) for run in self.runs], 1) for k in (0, 1))
        heads, tails = np.concatenate([0 * heads, heads], 2), np.concatenate([tails, 0 * tails], 2)
        rows = Rows(heads, num_taps)
        auto += np.stack([rows.adjoint(each[:, past:]) for each in heads], 1)
        self._edges = Rows(np.hstack([heads, tails]), num_taps)
        overhanging = self._edges.adjoint(np.ones(self._edges.shape)).conj()
        self._sums = (x_sums + heads.sum((1, 2)))[:, None] - overhanging
        self._d_mean = d_sum / self.count
        self.cross -= self._sums.conj() * self._d_mean
        self.energy -= abs(d_sum) ** 2 / self.count
        self._transform = Transform(2 * num_taps, pair.dtype.kind != "c")
        self._toeplitz, energies = self._spectra(auto), auto[:, :, 0].diagonal().real
        # Parzen's window, whose spectrum is positive and falls off fast.
        lag = np.arange(num_taps) / num_taps
        self._smooth = self._spectra(
            auto * np.where(lag < 0.5, 1 - 6 * lag**2 * (1 - lag), 2 * (1 - lag) ** 3)
        )
        if not (energies.max() > 0 and self.energy > 0):
            raise ValueError(
                f"{'d' if energies.max() > 0 else 'x'} is silent where the signals overlap"
            )
        self._x_energies = np.where(energies > 0, energies, 1)[:, None]
        # Of each input, against its mean.
        self.spectra = self._smooth.diagonal().real.T / self._x_energies
        self.noise, self._ridge = self.energy / self.count, RIDGE

    def window(self, start: int, count: int) -> np.ndarray:
        """The samples of x behind so many of d."""
        past = self.num_taps - 1
        return self.pair.inputs(start - self.first_tap - past, count + past)

    def output(self, taps: np.ndarray, start: int, count: int) -> np.ndarray:
        return Rows(self.window(start, count)[:, None], self.num_taps).times(taps)[0]

    def offset(self, taps: np.ndarray) -> complex:
        return self._d_mean - (self._sums * taps).sum() / self.count

    def times(self, taps: np.ndarray) -> np.ndarray:
        return (
            self._by_bins(self._toeplitz, taps)
            - self._edges.adjoint(self._edges.times(taps))
            - self._sums.conj() * ((self._sums * taps).sum() / self.count)
        )

    def _by_bins(self, matrices: np.ndarray, taps: np.ndarray) -> np.ndarray:
        spectra = _total(matrices * self._transform.forward(taps), 1)
        return self._transform.back(spectra)[:, : self.num_taps]

    def left_over(self, taps: np.ndarray) -> float:
        """The energy of the residual."""
        left = self.energy - np.vdot(taps, 2 * self.cross - self.times(taps)).real
        return max(float(left), 1e-14 * self.energy)

    def residual(self, taps: np.ndarray, runs: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        for start, count in pieces_of(runs, self.num_taps):
            output = self.output(taps, start, count)
            yield self.pair.read(-1, start, count) - output - self.offset(taps)

    def settle(self) -> np.ndarray:
        """Solve, and lower the ridge for as long as the noise proves lower than was thought."""
        taps = np.zeros_like(self.cross)
        while True:
            taps, before = self.solve(taps), self.noise
            self.noise = self.left_over(taps) / (self.count - self.size)
            if self.noise > before / 2:
                break
        if len(taps) == 1 or self._ridge < RIDGE:
            return taps
        # Inputs that are nearly alike may need far larger taps than the ridge expects.
        self._ridge = RIDGE * 1e-8
        if self.left_over(self.solve(taps)) < self.left_over(taps) - 3 * self.size * self.noise:
            return self.settle()
        self._ridge = RIDGE
        return taps

    def solve(
        self,
        start: np.ndarray,
        free: slice = slice(None),
        without: tuple[Rows, np.ndarray] | None = None,
        tolerance: float | None = None,
    ) -> np.ndarray:
        """With only the `free` taps, and `without` some rows and their d.

        It stops once eight steps remove less than a share of the residual, the `tolerance`.
        """
        tolerance = tolerance or 1e-3 * self.size / self.count
        ridge = self._x_energies * (self._ridge * self.size * self.noise / self.energy + 1e-13)
        loaded = self._smooth + np.diag(ridge[:, 0])[:, :, None]
        inverse = 1 / np.abs(loaded) if len(loaded) == 1 else np.linalg.inv(loaded.T).T
        mask = np.zeros(self.num_taps)
        mask[free] = 1

        def times(taps: np.ndarray) -> np.ndarray:
            product = self.times(taps) + ridge * taps
            return mask * (
                product - without[0].adjoint(without[0].times(taps)) if without else product
            )

        taps, direction, before = start * mask, 0 * start, 1.0
        residual = mask * (self.cross - (without[0].adjoint(without[1]) if without else 0)) - times(
            taps
        )
        enough = self.left_over(taps) * tolerance
        wins: list[float] = []
        while len(wins) < MOST_STEPS and (
            len(wins) < 8 or sum(wins[-8:]) > enough - tolerance * sum(wins)
        ):
            eased = mask * self._by_bins(inverse, residual)
            # About how much the residual's energy can still fall.
            if (gain := np.vdot(residual, eased).real) < 1e-6 * self.num_taps * self.noise:
                break
            direction, before = eased + gain / before * direction, gain
            product = times(direction)
            step = gain / np.vdot(direction, product).real
            taps, residual = taps + step * direction, residual - step * product
            wins.append(step * gain)
        return taps

    def _spectra(self, auto: np.ndarray) -> np.ndarray:
        half = self._transform.forward(auto)
        return half + half.transpose(1, 0, 2).conj() - auto[:, :, :1]


def settled(pair: Pair, num_taps: int, first_tap: int) -> tuple[NormalEquations, np.ndarray]:
    """The equations and their solution, with the rows at x's ends unless they fit worse.

    A sweep that starts with the recording has its first band in those rows alone.
    """
    pair.at_rest = True
    equations = NormalEquations(pair, num_taps, first_tap)
    taps, x = equations.settle(), pair.recordings[0]
    ends = [
        (first_tap, first_tap + num_taps - 1),
        (x.count + first_tap, x.count + first_tap + num_taps - 1),
    ]
    outer = [(max(a, c), min(b, d)) for a, b in ends for c, d in equations.runs]
    errors = np.concatenate([np.zeros(0), *equations.residual(taps, outer)])
    if np.vdot(errors, errors).real <= (1.5 * len(errors) + 10) * equations.noise:
        return equations, taps
    pair.at_rest = False
    equations = NormalEquations(pair, num_taps, first_tap)
    return equations, equations.settle()
