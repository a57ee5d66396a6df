"""Exact-statistics conjugate gradient: all the data enter R and g; only the steps are thinned."""

from typing import Any

import numpy as np

from pucg.engine.reference.learner import ConjugateSteps, Learner
from pucg.engine.reference.lines import Block, energy, inner, longest_block
from pucg.engine.reference.memory import Memory, cosine
from pucg.settings import tuning as t


class ExactCGLearner(Learner):
    R: np.ndarray
    cg: ConjugateSteps
    motion: np.ndarray
    pushed: np.ndarray
    trend: np.ndarray
    mass: float
    evidence: float
    loudest: float

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.memory = Memory(size, t.TUNING_RATE, t.LAG_COSINE)

    def configure(self, settings: Any, wary: bool) -> None:
        super().configure(settings, wary)
        self.memory.configure(settings.forgetting, wary)

    def restart(self, weight: float) -> None:
        super().restart(weight)
        self.memory.restart(weight)
        self.refuted = False

    @property
    def hurried(self) -> bool:  # type: ignore[override]
        return self.memory.hurried

    def block_length(self) -> int:
        """Short while the estimate still moves fast, then a fixed share of the data it rests on."""
        memory = self.memory
        grown = self.size / 32 if memory.young else memory.age / t.BLOCKS_A_MEMORY
        length = max(1, int(min(grown, memory.reach / t.FEWEST_BLOCKS, 1e9)))
        # Powers of two and multiples of 16 keep step with the vectors and the carrier loop.
        even = length // t.GROUP * t.GROUP or 1 << length.bit_length() - 1
        return min(even, longest_block(self.size), self.settings.interval or even)

    def learn(self, block: Block, w: np.ndarray) -> None:
        U, count, memory, lines = block.regressors, block.count, self.memory, block.lines
        heads = (
            lines.forward_size
            if count == 1
            else min(lines.forward_size, lines.forward.sps * lines.forward.inputs)
        )
        power, error = energy(U[:, :heads]) / heads, energy(block.errors)
        if not self.started and power == 0:
            return
        anchor = 0.0 if self.started else memory.age / count
        if not self.started:
            self._clear(w, lines.sources.max() + 1)
        weight = memory.weigh(error, energy(block.targets), count) if memory.wary else block.weight
        pull, amount = self.pull(block), power if memory.wary else count

        if block.exact:
            self.evidence = 0.0
        elif memory.wary and count >= t.GROUP:
            self._test_trend(U, heads, pull, error)
        lean = 0.0
        if memory.tuned and not block.steady and self.mass > 0:
            lean = (
                -1.0
                if block.exact
                else cosine(
                    inner(self.motion, pull),
                    error,
                    inner(self.motion, self.pushed) * amount / self.mass,
                )
            )
        memory.information += weight * power * anchor
        decay = memory.forget(count, weight * power, lean, lean, block.least_memory)
        self.loudest = max(decay * self.loudest, power / count)
        self.mass = decay * self.mass + weight * amount * (1 + anchor)
        self.R = decay * self.R + weight * (U.conj().T @ U)
        # The taps stood still over the block, so g stays the true residual.
        self.cg.residual = before = decay * self.cg.residual + weight * pull
        self._measure_levels(lines.sources, decay, anchor)
        self.started = True

        move = self._solve(count, weight * error)
        w += move
        fade = memory.fade_of_motion(count)
        self.motion = fade * (self.motion + move / weight)
        self.pushed = fade * (self.pushed + (before - self.cg.residual) / weight)

    def _clear(self, w: np.ndarray, sources: int) -> None:
        self.R = np.zeros((self.size, self.size), w.dtype)
        self.cg = ConjugateSteps(np.zeros_like(w))
        # The recent steps, R times those, and how many blocks like the present one R holds.
        self.motion, self.pushed, self.mass = np.zeros_like(w), np.zeros_like(w), 0.0
        self.peaks, self.trend = np.zeros(sources), np.zeros_like(w)
        self.evidence = self.loudest = 0.0

    def _test_trend(self, U: np.ndarray, heads: int, pull: np.ndarray, error: float) -> None:
        """On white input, earlier pulls predict this block's error only if the taps are wrong."""
        strongest = max(U.T[:heads], key=energy)
        power, count = energy(strongest), len(U)
        spread = energy(U.conj().T @ strongest / power) if power else 0
        pull = pull / (power * error) ** 0.5 if power * error else 0 * pull
        fit = cosine(inner(self.trend, pull), energy(self.trend), 1)
        white = spread < t.WHITE + 1.5 * self.size / count
        coloured = self.peaks[0] > 0 and energy(self.R[:, 0] / self.peaks[0]) > 2 * t.WHITE - 1
        # Where the past was coloured, the pulls turn as the taps move, so each must speak alone.
        if white and coloured and power > t.THIN_DATA * self.loudest * count:
            fit = max(fit, max(0, energy(pull) - self.size / count) ** 0.5)
        telling = white and fit > t.REFUTING_COSINE
        if telling:
            self.evidence += min(count * fit**2 / 2, t.REFUTING_EVIDENCE)
        else:  # a white block may look coloured by chance
            self.evidence = (
                0.0
                if white
                else max(0, min(self.evidence, t.REFUTING_EVIDENCE) - t.REFUTING_EVIDENCE / 2)
            )
        self.trend = t.TREND_DECAY * self.trend + pull
        self.refuted = self.evidence > t.REFUTING_EVIDENCE

    def _measure_levels(self, sources: np.ndarray, decay: float, anchor: float) -> None:
        """Each source has its own level, which scales its loading and its part of each step."""
        levels = np.bincount(sources, self.R.diagonal().real) / np.bincount(sources)
        if anchor:
            self.R[np.diag_indices(self.size)] += anchor * levels[sources]
        self.peaks = np.maximum(levels, self.peaks * decay**0.5)
        self.levels = self.peaks[sources].astype(self.R.real.dtype)
        self.per_level = np.where(self.levels > np.finfo(self.R.dtype).tiny, 1 / self.levels, 0)

    def _solve(self, count: int, error: float) -> np.ndarray:
        """One round is enough unless the solution has just moved far. While the data are few,
        stopping early keeps the taps from fitting noise."""
        memory, rule = self.memory, self.settings.selection
        period, move = rule.period(self.size) if rule else 1, np.zeros_like(self.motion)
        settling = count >= 4 and period == 1 and memory.age < t.SETTLING * self.size
        least = t.SETTLING_STEPS if settling else 1
        share = t.WORTHWHILE_STEP if count > 1 else t.WORTHWHILE_SINGLE_STEP
        worthwhile = error * (1 if memory.young else share)
        for done in range(t.MOST_STEPS if count >= period and memory.age > 2 * self.size else 1):
            fall = sum(self._step(move) for _ in range(min(count, period)))
            if not fall > worthwhile and done + 1 >= least:
                break
        return move

    def _step(self, move: np.ndarray) -> float:
        z = self.cg.residual * self.per_level  # in units of taps, which single precision can hold
        mask = self.select(z)
        if mask is None:
            return 0.0
        return self.cg.step(
            move, z * mask, lambda p: self.R @ p + self.settings.loading * self.levels * p, mask
        )
