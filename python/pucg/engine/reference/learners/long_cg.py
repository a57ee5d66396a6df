"""ExactCG for long filters, in O(N) memory and with every product by FFT.

The last two or three segments of N samples are kept as they are, with a weight for each piece, so
their part of R·p is exact: filter, weight, correlate. Older data leave only their spectrum, and act
as a Toeplitz prior round the taps they led to. Every part is positive, so no pattern of weights
can make a step unstable.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from pucg.engine.reference.learner import ConjugateSteps, Learner
from pucg.engine.reference.lines import Block, Lines, energy, inner
from pucg.engine.reference.memory import Memory, cosine
from pucg.settings import tuning as t

PIECE = t.WEIGHT_PIECE


@dataclass
class Segment:
    weights: np.ndarray  # one for each piece
    exact: Any = None  # each input's spectrum
    tapered: Any = None  # the same, with the weights worked in

    def cross_spectra(self) -> np.ndarray:
        return self.tapered.conj()[:, None] * self.tapered


class LongCGLearner(Learner):
    cg: ConjugateSteps
    filled: int
    clock: int
    levels: np.ndarray
    peaks: np.ndarray
    motion: np.ndarray

    def __init__(self, lines: Lines) -> None:
        super().__init__(lines.size)
        # At several samples a symbol, each phase of each input counts as an input.
        self.inputs = lines.forward.inputs * lines.forward.sps
        self.taps = -(-lines.size // self.inputs)
        self.used = lines.size > np.arange(self.taps * self.inputs).reshape(-1, self.inputs).T
        self.span, self.real = (
            1 << (self.taps - 1).bit_length(),
            lines.forward.samples.dtype.kind == "f",
        )
        self.memory = Memory(lines.size, t.LONG_TUNING_RATE)
        # The bins lie where the kernel's do, a half or a quarter of one off the usual grid.
        self.twist = np.exp(
            1j * np.pi * np.arange(2 * self.span) / (self.span * (2 if self.real else 4))
        )

    def configure(self, settings: Any, robust: bool) -> None:
        super().configure(settings, robust)
        self.memory.configure(settings.forgetting, robust)
        self.canceller = robust

    def restart(self, weight: float) -> None:
        super().restart(weight)
        self.memory.restart(weight)

    @property
    def lagging(self) -> bool:  # type: ignore[override]
        return self.memory.lagging

    @property
    def hurried(self) -> bool:  # type: ignore[override]
        return self.memory.hurried

    def heed(self) -> None:
        self.memory.lag = 0.0

    def settle(self) -> None:
        if self.started:
            self.cg, self.motion = ConjugateSteps(0 * self.cg.residual), 0 * self.motion

    def block_length(self) -> int:
        share = min(self.memory.age, self.memory.length) / t.LONG_BLOCKS_A_MEMORY
        return max(1 << max(1, int(min(share, self.span))).bit_length() - 1, self.span // 8, PIECE)

    def _forward(self, x: np.ndarray, at: int = 0) -> np.ndarray:
        padded = np.zeros((*x.shape[:-1], 2 * self.span), complex)
        padded[..., at : at + x.shape[-1]] = x
        return fft.fft(padded * self.twist)

    def _inverse(self, spectra: np.ndarray) -> np.ndarray:
        x = fft.ifft(spectra) * self.twist.conj()
        return x.real if self.real else x

    def _to_taps(self, spectra: np.ndarray) -> np.ndarray:
        return self._inverse(spectra)[:, : self.taps] * self.used

    def gradient(self, block: Block) -> np.ndarray:
        x = self._forward(block.lines.forward.heads(self.span + block.count))
        return self._to_taps(x.conj() * self._forward(block.errors, self.span)).T.ravel()

    def learn(self, block: Block, w: np.ndarray) -> None:
        count, memory, span = block.count, self.memory, self.span
        if count % PIECE:  # cut short to get in step with the loops
            return
        anchor = 0.0 if self.started else memory.age / count
        if not self.started:
            if not block.lines.forward.last(count).any():
                return
            self._clear()
        if self.filled + count > span or block.clock - count != self.clock:
            self._open_segment()
        first, newest = self.filled, self.segments[-1]
        self.filled, self.clock, self.started = first + count, block.clock, True

        weights = self._weigh(block)
        errors = block.errors * weights.repeat(PIECE)
        error, weight = inner(block.errors, errors), float(weights.mean())
        x = block.lines.forward.heads(span + self.filled)
        newest.exact, spectrum = self._forward(x), self._forward(errors, span + first)
        energies = self._energies(x[:, first:], weights)
        lag_cosine = (
            self._cosine_with_motion(errors, first, weights, error) if memory.tuned else 0.0
        )
        if block.exact:
            lag_cosine = -1.0
        memory.information += energies.mean() * anchor
        self._fade(memory.forget(count, energies.mean(), lag_cosine, block.least_memory))

        newest.weights[first // PIECE : self.filled // PIECE] = weights
        newest.tapered = self._forward(x * self._taper(newest.weights)[: x.shape[1]])
        self.past += np.diag(energies * anchor)[:, :, None]
        self.levels += energies * (1 + anchor)
        self.peaks = np.maximum(self.peaks, self.levels)
        self.cg.residual += self._to_taps(newest.exact.conj() * spectrum)
        target = weight * energy(block.targets)
        unexplained = min(1, error / target) if target > 0 else 1
        damping = t.DAMPING if self.canceller else 1
        dampings = damping * unexplained * energies * self.taps / count
        depth = min(1, max(unexplained, t.NEGLIGIBLE_ERROR) / t.DEEP_ERROR)
        move = self._solve(error, dampings, depth)
        w += move.T.ravel()[: self.size]
        self.motion = memory.fade_of_motion(count) * (self.motion + self._forward(move) / weight)

    def _clear(self) -> None:
        kind, inputs = float if self.real else complex, self.inputs
        self.cg = ConjugateSteps(np.zeros((inputs, self.taps), kind))
        self.past = np.zeros((inputs, inputs, 2 * self.span), complex)
        self.motion = np.zeros((inputs, 2 * self.span), complex)
        self.levels, self.peaks = np.zeros((2, inputs))
        self.segments: list[Segment] = []
        self.filled, self.clock = self.span, 0

    def _open_segment(self) -> None:
        while len(self.segments) >= t.EXACT_SEGMENTS - (not self.memory.young):
            self.past += self.segments.pop(0).cross_spectra()
        self.segments.append(Segment(np.zeros(self.span // PIECE)))
        self.filled = 0

    def _weigh(self, block: Block) -> np.ndarray:
        if not self.memory.robust:
            return np.full(block.count // PIECE, block.weight)
        pieces = zip(block.errors.reshape(-1, PIECE), block.targets.reshape(-1, PIECE), strict=True)
        return np.array([self.memory.weigh(energy(e), energy(d), PIECE) for e, d in pieces])

    def _energies(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What the block adds to the mean of R's diagonal, for each input."""
        pieces = self.span // PIECE
        sums = np.cumsum(
            np.pad(
                (np.abs(x.astype(complex)) ** 2).reshape(self.inputs, -1, PIECE).sum(2),
                ((0, 0), (1, 0)),
            ),
            1,
        )
        windows = sums[:, pieces:] - sums[:, :-pieces]
        return np.maximum(0, (windows[:, 1:] + windows[:, :-1]) / 2 @ weights) / pieces

    def _cosine_with_motion(
        self, errors: np.ndarray, first: int, weights: np.ndarray, error: float
    ) -> float:
        moved = self._inverse((self.segments[-1].exact * self.motion).sum(0))[self.span + first :][
            : len(errors)
        ]
        return cosine(inner(moved, errors), inner(moved, moved * weights.repeat(PIECE)), error)

    def _fade(self, decay: float) -> None:
        for segment in self.segments:
            segment.weights *= decay
            if segment.tapered is not None:
                segment.tapered *= decay**0.5
        self.past *= decay
        self.cg.residual *= decay
        self.levels, self.peaks = decay * self.levels, decay**0.5 * self.peaks

    def _taper(self, weights: np.ndarray) -> np.ndarray:
        """For each sample, the root of the weight of the outputs that it feeds. Its ramps are
        rounded, so that strong bands do not leak into weak ones."""
        before, m = np.append(0, np.cumsum(weights.repeat(PIECE))), np.arange(2 * self.span)
        fed = before[np.minimum(m, self.span)] - before[np.maximum(m - self.span, 0)]
        ramp = np.clip(np.minimum(m, self.span + self.filled - m) / self.filled, 0, 1)
        return np.sqrt(np.maximum(0, fed) / self.span * ramp * (3 - 2 * ramp))

    def _solve(self, error: float, dampings: np.ndarray, depth: float) -> np.ndarray:
        """`depth` scales the loading, of R and of the preconditioner."""
        floors = depth * t.SPECTRUM_FLOOR * self.peaks + dampings + (self.peaks == 0)
        spectra = (
            self.past
            + sum(each.cross_spectra() for each in self.segments)
            + np.diag(floors)[:, :, None]
        )
        inverses = (
            1 / spectra
            if self.inputs == 1
            else np.linalg.inv(spectra.transpose(2, 0, 1)).transpose(1, 2, 0)
        )
        loadings = (depth * self.settings.loading * self.peaks + dampings)[:, None]

        def multiply(p: np.ndarray) -> np.ndarray:
            spectrum = self._forward(p)
            total = (self.past * spectrum).sum(1) + loadings * spectrum
            for each in self.segments:
                output = self._inverse((each.exact * spectrum).sum(0))[self.span :]
                total += each.exact.conj() * self._forward(
                    output * each.weights.repeat(PIECE), self.span
                )
            return self._to_taps(total)

        # What is left to gain is spread over all the data of the fit. Only a robust learner
        # may be so patient, since a fresh fit takes over when the path changes.
        data = min(self.memory.age, self.memory.length) / (t.YOUTH * self.size)
        worthwhile = error * t.LONG_WORTHWHILE_STEP * max(1, self.memory.robust * data)
        move, self.cg.curvature = np.zeros_like(self.cg.residual), 0.0
        # While an equalizer's data are few, stopping early keeps its taps from fitting noise.
        for k in range(1 if self.memory.young and not self.canceller else t.LONG_MOST_STEPS):
            direction = self._to_taps((inverses * self._forward(self.cg.residual)).sum(1))
            # gᴴz estimates all that is left to gain, of which one step may take very little.
            # The first step is always made, since a lag shows only against the taps' motion.
            if k and not inner(self.cg.residual, direction) > worthwhile:
                break
            self.cg.step(move, direction, multiply)
        self.cg.residual += dampings[:, None] * move  # what it held back stays in the residual
        return move
