"""Exact-statistics conjugate gradient: all the data enter R and g; only the steps are thinned."""

from typing import Any

import numpy as np

from pucg.engine.reference.direct import DirectSolver
from pucg.engine.reference.equations import Equations
from pucg.engine.reference.learner import Learner
from pucg.engine.reference.lines import Block, energy, longest_block
from pucg.engine.reference.memory import Memory, cosine
from pucg.settings import tuning as t


class ExactCGLearner(Learner):
    """Single-precision samples get equations in double precision while R needs them."""

    equations: Equations

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.memory, self.started = Memory(size, t.TUNING_RATE), False

    def configure(self, settings: Any, robust: bool) -> None:
        super().configure(settings, robust)
        self.memory.configure(settings.forgetting, robust)
        self.canceller = robust
        if self.started and settings.selection:
            self.equations.use_double(False)

    def restart(self, weight: float) -> None:
        super().restart(weight)
        self.memory.restart(weight)
        self.direct = DirectSolver(self.size)
        self.mass = 0.0  # how many of the present block's kind R holds, in its units
        self.targets = 0.0  # their energy, while the fit is young

    @property
    def lagging(self) -> bool:  # type: ignore[override]
        return self.memory.lagging

    def heed(self) -> None:
        self.memory.lag = 0.0

    def settle(self) -> None:
        if self.started:
            self.equations.settle()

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
        count, memory, lines, rule = block.count, self.memory, block.lines, self.settings.selection
        heads = lines.forward_size
        if count > 1:
            heads = min(heads, lines.forward.sps * lines.forward.inputs)
        power = energy(block.regressors[:, :heads]) / heads
        error, target = energy(block.errors), energy(block.targets)
        if not self.started and power == 0:
            return
        if memory.young:
            # Taps that were fitted to the first, faint samples can be absurdly large.
            self.targets += target
            if error > t.OUTLIER * self.targets > 0:
                w[:] = 0
                return self.restart(0)
        anchor = 0.0 if self.started else memory.age / count
        if not self.started:
            doubled = self.canceller and not rule and self.size <= t.MOST_FACTORED_TAPS
            self.equations, self.started = Equations(lines.sources, w.dtype, doubled), True
        equations = self.equations
        weight = memory.weigh(error, target, count) if memory.robust else block.weight
        amount = power if memory.robust else count

        equations.take(block)
        lag_cosine = 0.0
        if memory.tuned and self.mass > 0:
            along, moved = equations.against_motion()
            moved *= amount / (1 if memory.robust else self.mass)
            lag_cosine = -1.0 if block.exact else cosine(along, error, moved)
        memory.information += weight * power * anchor
        decay = memory.forget(count, weight * power, lag_cosine, block.least_memory)
        self.mass = decay * self.mass + weight * amount * (1 + anchor)
        equations.add(decay, weight, anchor, min(self.direct.ridge, self.settings.loading))

        self._take_steps(count, weight * error)
        doubled = equations.doubled
        if not rule and self.direct.due(count, weight * error):
            least_pivot, starved = self.direct.solve(
                equations, memory.length, self.settings.loading
            )
            # An oversampled signal makes R singular too, but an equalizer seldom gains by it.
            doubled = least_pivot < t.SINGLE_PIVOT * (10 if doubled else 1) and (
                doubled or self.canceller or starved
            )
        # A canceller's weights change R's size many times over while a step is remembered.
        mass = self.mass if memory.robust and self.mass > 0 else 1
        w += equations.close(memory.fade_of_motion(count), weight, mass).astype(w.dtype)
        equations.use_double(doubled)

    def _take_steps(self, count: int, error: float) -> None:
        """One round is enough unless the solution has just moved far. While the data are few,
        stopping early keeps the taps from fitting noise."""
        memory, rule = self.memory, self.settings.selection
        period = rule.period(self.size) if rule else 1
        settling = count >= 4 and period == 1 and memory.age < t.SETTLING * self.size
        least = t.SETTLING_STEPS if settling else 1
        share = t.WORTHWHILE_STEP if count > 1 else t.WORTHWHILE_SINGLE_STEP
        worthwhile = error * (1 if memory.young else share)
        for done in range(t.MOST_STEPS if count >= period and memory.age > 2 * self.size else 1):
            fall = sum(self.equations.step(self.select) for _ in range(min(count, period)))
            if not fall > worthwhile and done + 1 >= least:
                break
