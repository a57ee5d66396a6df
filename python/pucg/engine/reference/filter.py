"""The adaptive filter's loop: screen, filter, proof, guard and learner."""

from math import isfinite

import numpy as np

from pucg.engine.interface import Layout
from pucg.engine.reference.adapter import Adapter, filtered, scrubbed
from pucg.engine.reference.convolver import Convolver
from pucg.engine.reference.guard import Action, Guard
from pucg.engine.reference.learners import learner_for
from pucg.engine.reference.learners.long_cg import LongCGLearner
from pucg.engine.reference.lines import Lines, energy, longest_block
from pucg.engine.reference.proof import Proof
from pucg.engine.reference.screen import Screen
from pucg.settings.algorithms import Algorithm, ExactCG
from pucg.settings.checks import MAX_TAPS
from pucg.settings.tuning import ANCHOR, FRAME, GROUP, LONG_TAPS


class FilterLoop:
    """Implements pucg.engine.interface.FilterEngine."""

    kernel = "numpy"

    def __init__(self, layout: Layout, algorithm: Algorithm) -> None:
        self.layout, self.span = layout, 1 << (layout.forward_taps - 1).bit_length()
        self.adapter, self.form = Adapter(layout.size, layout.dtype), (Algorithm, False)
        self._clear()
        self.configure(algorithm)

    def _clear(self) -> None:
        layout = self.layout
        self.lines = Lines(layout, max(longest_block(min(MAX_TAPS, layout.size)), 2 * self.span))
        self.screen = Screen(layout.span, layout.inputs + 1, layout.dtype)
        self.guard, self.proof = Guard(layout.size), Proof(layout.size)
        self.desired = np.zeros(FRAME, layout.dtype)
        self.clock, self.learning = 0, False

    def reset(self) -> None:
        self._clear()
        self.adapter.taps[:] = 0
        self.adapter.restart(0)

    def configure(self, algorithm: Algorithm) -> None:
        self.by_fft = algorithm.suits_fft and self.layout.forward_taps >= LONG_TAPS
        if self.form != (type(algorithm), self.by_fft):
            self.form = type(algorithm), self.by_fft
            self.adapter.taps *= self.proof.share
            self.proof.trust()
            self.proof.earned = bool(self.adapter.taps.any())
            self.adapter.replace(
                LongCGLearner(self.lines)
                if self.by_fft
                else learner_for(algorithm, self.layout.size)
            )
        self.proving = self.layout.guard and isinstance(algorithm, ExactCG)
        self.wary = isinstance(algorithm, ExactCG) and algorithm.forgetting is None
        self.adapter.learner.configure(algorithm, wary=True)
        self.adapter.drop()

    def read_taps(self) -> np.ndarray:
        taps = self.adapter.taps
        broken = self.layout.guard and not isfinite(energy(taps))
        return np.zeros_like(taps) if broken else taps[self.lines.shown] * self.proof.share

    def write_taps(self, taps: np.ndarray, weight: float) -> None:
        self.adapter.taps[self.lines.shown] = taps
        self.adapter.restart(weight)
        self.guard.reset()
        self.proof.trust()
        self.proof.earned = bool(taps.any())

    @np.errstate(all="ignore")
    def filter(
        self,
        x: np.ndarray,
        d: np.ndarray,
        adapt: bool,
        y: np.ndarray,
        e: np.ndarray | None,
        taps: np.ndarray | None,
        at: int,
        count: int,
    ) -> tuple[int, int]:
        if count and adapt != self.learning:
            self.adapter.drop()
            self.learning = adapt
        done, flags, end = at, 0, at
        while done < at + count and not flags:
            if done == end:
                end = min(at + count, done + FRAME - self.clock % FRAME)
                self._stage(np.atleast_2d(x)[:, done:end], d[done:end])
            estimates = self._make_outputs(end - done)
            part = slice(done, done + len(estimates))
            y[part], done = estimates, part.stop
            if e is not None:
                e[part] = d[part] - estimates
            if taps is not None:
                taps[part] = self.read_taps()
            flags = self._after_outputs()
        for values in (y, e):
            if self.layout.guard and values is not None:
                values[at:done] = scrubbed(values[at:done])
        return done - at, flags

    def _stage(self, x: np.ndarray, d: np.ndarray) -> None:
        slot, signals = self.clock % FRAME, [*x, d]
        if self.layout.guard:
            signals = [self.screen.check(k, values, slot, 1) for k, values in enumerate(signals)]
        self.lines.forward.stage(np.array(signals[:-1]))
        self.desired[slot : slot + len(d)] = signals[-1]

    def _make_outputs(self, most: int) -> np.ndarray:
        adapter, line, slot = self.adapter, self.lines.forward, self.clock % FRAME
        if adapter.filled == 0:
            self._open_block()
        count = min(
            most, adapter.length - adapter.filled, GROUP - slot % GROUP, self.screen.room(slot)
        )
        count = min(count, self.convolver.room()) if self.by_fft else count
        line.advance(count)
        estimates = (
            self.convolver.filter(line, count)
            if self.by_fft
            else filtered(line.regressors(count), adapter.taps)
        )
        targets = self.desired[slot : slot + count].copy()
        adapter.record(targets, targets - estimates)
        self.clock += count
        if not self.proving:
            return estimates
        vetted = self.proof.vet(slot % GROUP, targets, estimates)
        return vetted if self.learning else estimates * self.proof.share

    def _open_block(self) -> None:
        resting = self.span if self.by_fft else FRAME
        length = max(1, self.adapter.learner.block_length()) if self.learning else resting
        # A surge may be the first word, so blocks start short again after bad samples.
        if length > FRAME and self.learning and not self.screen.clean_since(self.clock - length):
            length = min(length, max(FRAME, resting // 8))
        self.adapter.open(length, 0 if self.by_fft else self.clock % GROUP)
        if self.by_fft:
            self.convolver = Convolver(self.lines.forward, self.adapter.taps, length)

    def _after_outputs(self) -> int:
        adapter, screen, clock = self.adapter, self.screen, self.clock
        flags = screen.passed(clock)
        if flags and self.learning:
            adapter.drop()
        judged = (
            self.proving
            and self.learning
            and clock % GROUP == 0
            and screen.clean_since(clock - GROUP)
        )
        if judged and self.proof.end_group():
            self._act(self.guard.start_again(Action.RESTART))
        if adapter.filled == adapter.length:
            block = adapter.close(self.lines, clock)
            if self.learning and screen.clean_since(clock - block.count):
                action = (
                    self.guard.judge(block, adapter.learner, self.wary)
                    if self.layout.guard
                    else Action.LEARN
                )
                if action == Action.LEARN:
                    adapter.learner.learn(block, adapter.taps)
                elif action != Action.SKIP:
                    self._act(action)
        if clock % FRAME == 0 and self.layout.guard:
            self._end_frame()
        flags, self.guard.flags = flags | self.guard.flags, 0
        return flags

    def _end_frame(self) -> None:
        screen = self.screen
        signals = list(enumerate([*self.lines.forward.last(FRAME).T, self.desired]))
        for signal, values in signals:
            screen.inspect(signal, values)
        for signal, values in signals:
            screen.follow(signal, energy(values) / FRAME)
        screen.end_frame(self.clock)
        if self.proving and self.learning and self.proof.outgrown(float(screen.levels[:-1].sum())):
            self.guard.reset()
            self._act(Action.RECOVER)

    def _act(self, action: Action) -> None:
        if action == Action.RECOVER or not isfinite(energy(self.adapter.taps)):
            self.adapter.taps[:] = 0
        self.adapter.restart(ANCHOR * self.layout.size if action == Action.ANCHOR else 0)
