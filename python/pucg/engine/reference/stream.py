"""The engine: filters, decides, and hands each finished block to the guard and the algorithm."""

from math import inf, isfinite
from typing import Any

import numpy as np

from pucg.engine.interface import ANCHOR_PER_TAP, Flag, Layout, Target
from pucg.engine.reference.exact_cg import ExactCGLearner, longest_block
from pucg.engine.reference.guard import Action, Guard, energy
from pucg.engine.reference.learners import (
    Block,
    CGLearner,
    EDSLearner,
    Learner,
    NLMSLearner,
    RLSLearner,
)
from pucg.engine.reference.tracker import GROUP_LENGTH, Tracker
from pucg.settings.algorithms import CG, EDS, NLMS, RLS, Algorithm, ExactCG

LEARNERS: dict[type[Algorithm], type[Learner]] = {
    ExactCG: ExactCGLearner,
    CG: CGLearner,
    RLS: RLSLearner,
    EDS: EDSLearner,
    NLMS: NLMSLearner,
}


class Stream:
    """Implements pucg.engine.Engine, one output at a time."""

    def __init__(self, layout: Layout, algorithm: Algorithm) -> None:
        self.layout = layout
        self.learner = LEARNERS[type(algorithm)](layout.size, algorithm)
        self.learning = False
        self.reset(1.0)

    def reset(self, feedback_gain: float) -> None:
        layout = self.layout
        self.history = np.zeros(layout.forward_taps - 1, layout.dtype)
        self.feedback = np.zeros(layout.feedback_taps, layout.dtype)
        self.feedback_gain = feedback_gain
        self.w = np.zeros(layout.size, layout.dtype)
        self.tracker = None if layout.points is None else Tracker(layout.points)
        self.tap_rotor: Any = 1  # the carrier when the taps last adapted
        self.guard = Guard(layout)
        self.learner.restart(0)
        self.clock = self.length = 0
        self.pending: list[tuple[np.ndarray, Any, Any]] = []
        self.pending_energy = 0.0

    def configure(self, algorithm: Algorithm) -> None:
        if type(algorithm) is not type(self.learner.settings):
            self.learner = LEARNERS[type(algorithm)](self.layout.size, algorithm)
            self.learner.restart(ANCHOR_PER_TAP * self.layout.size if self.w.any() else 0)
        self.learner.settings = algorithm
        self._drop_block()

    def read_taps(self) -> np.ndarray:
        broken = self.layout.guard and not isfinite(energy(self.w))
        return (self.guard.good_taps if broken else self.w) * self._user_scale()

    def write_taps(self, taps: np.ndarray, weight: float) -> None:
        self.w = taps / self._user_scale()
        self._drop_block()
        self.learner.restart(weight)
        self.guard.adopt(self.w)

    def steer_carrier(self, phase: float, frequency: float) -> None:
        if self.tracker:
            self.tracker.steer(phase, frequency, self.clock % GROUP_LENGTH)

    def status(self) -> tuple[float, float, bool]:
        tracker = self.tracker
        return (tracker.frequency, tracker.mse, tracker.locked) if tracker else (0.0, 0.0, False)

    @np.errstate(all="ignore")
    def run(
        self,
        x: np.ndarray,
        desired: np.ndarray | None,
        target: Target,
        adapt: bool,
        track_carrier: bool,
        output: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        flags: np.ndarray,
    ) -> bool:
        learning = adapt and target != Target.NONE
        if len(output) and learning != self.learning:
            self._drop_block()
            self.learning = learning
        line, energies = self._take_input(x)
        for n in range(len(output)):
            if not self.pending:
                self._open_block()
            start, slot, rotor = n * self.layout.sps, self.clock % GROUP_LENGTH, self._rotor()
            u = np.concatenate([line[start:][: self.layout.forward_taps][::-1], self.feedback])
            raw = u @ self.w
            output[n] = symbol = raw / rotor
            wanted = self._decide(symbol, target) if desired is None else desired[n]
            if error is not None:
                error[n] = wanted - symbol
            if self.learning:
                self.tap_rotor = rotor
            if taps is not None:
                taps[n] = self.read_taps()

            # Turning the target instead of the input keeps the shift structure of u.
            turned = wanted * rotor
            self.pending.append((u, turned, turned - raw))
            self.pending_energy += energies[n]
            if len(self.feedback):
                self.feedback = np.roll(self.feedback, 1)
                self.feedback[0] = 0 if target == Target.NONE else turned * self.feedback_gain
            self.clock += 1
            if self.tracker:
                self.tracker.symbols[slot], self.tracker.targets[slot] = symbol, wanted
                if slot == GROUP_LENGTH - 1:
                    flags[n] |= int(self.tracker.end_group(target, track_carrier))
            if len(self.pending) == self.length:
                flags[n] |= int(self._close_block(on_decisions=target != Target.KNOWN))

        if self.learning:
            self.tap_rotor = self._rotor()
        for values in (output, error):
            if self.layout.guard and values is not None:
                values[~np.isfinite(np.abs(values) ** 2)] = 0
        return bool(flags.any())

    def _take_input(self, x: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """Return x after its history, and the energy that arrives with each output."""
        powers = np.abs(x) ** 2
        usable = powers < np.finfo(x.dtype).max / 1e8  # sums of larger powers would overflow
        powers[~usable] = inf
        line = np.concatenate([self.history, np.where(usable, x, 0) if self.layout.guard else x])
        self.history = line[len(x) :].copy()
        return line, powers.reshape(-1, self.layout.sps).sum(axis=1).tolist()

    def _rotor(self) -> Any:
        rotates = self.tracker and self.layout.dtype.kind == "c"
        rotor = self.tracker.rotor(self.clock % GROUP_LENGTH) if self.tracker and rotates else 1
        return self.layout.dtype.type(rotor)

    def _user_scale(self) -> np.ndarray:
        """Users see the taps that map input and decisions straight to the output."""
        scale = np.full(self.layout.size, self.feedback_gain, self.layout.dtype)
        scale[: self.layout.forward_taps] = np.conj(self.tap_rotor)
        return scale

    def _decide(self, symbol: Any, target: Target) -> Any:
        points = self.layout.points
        if target == Target.NONE or points is None or self.tracker is None:
            return symbol
        if target == Target.MODULUS:
            # A step down Godard's cost (|y|² - power)², which lands on the circle from near it.
            return symbol * max(0.25, 1.5 - float(abs(symbol)) ** 2 / (2 * self.tracker.power))
        return points[np.argmax(2 * (points.conj() * symbol).real - np.abs(points) ** 2)]

    def _open_block(self) -> None:
        length = self.learner.block_length() if self.learning else longest_block(0)
        # End on a group boundary where the length allows.
        if length % GROUP_LENGTH == 0 or length & (length - 1) == 0:
            length -= self.clock % min(length, GROUP_LENGTH)
        self.length = length

    def _drop_block(self) -> None:
        if self.pending:
            self.guard.let_pass(len(self.pending), self.pending_energy)
        self.pending, self.pending_energy = [], 0.0

    def _close_block(self, on_decisions: bool) -> Flag:
        if not self.learning:
            self._drop_block()
            return Flag(0)
        columns = zip(*self.pending, strict=True)
        block = Block(*(np.array(column, self.layout.dtype) for column in columns))
        input_energy, self.pending, self.pending_energy = self.pending_energy, [], 0.0
        action = Action.LEARN
        if self.layout.guard:
            action = self.guard.judge(block, input_energy, on_decisions, self.w)
        if action == Action.LEARN:
            self.learner.learn(block, self.w)
        elif action != Action.SKIP:
            self._start_again(action, on_decisions)
        flags, self.guard.flags = self.guard.flags, Flag(0)
        return flags

    def _start_again(self, action: Action, on_decisions: bool) -> None:
        if on_decisions:
            # Decisions cannot train zero taps, so go back to the last good ones.
            self.w = self.guard.good_taps * self.guard.correction
            self.feedback_gain /= self.guard.correction
            self.feedback /= self.guard.correction
        elif action == Action.RECOVER or not isfinite(energy(self.w)):
            self.w[:] = 0
        self.learner.restart(ANCHOR_PER_TAP * self.layout.size if on_decisions else 0)
        self.guard.good_taps = self.w.copy()
