"""The taps, their learner, and the block of outputs that it has yet to learn from."""

import numpy as np

from pucg.engine.interface import Layout
from pucg.engine.reference.learner import Learner
from pucg.engine.reference.learners import learner_for
from pucg.engine.reference.learners.long_cg import LongCGLearner
from pucg.engine.reference.lines import Block, Lines
from pucg.settings.algorithms import Algorithm
from pucg.settings.checks import MAX_INPUTS
from pucg.settings.tuning import ANCHOR, GROUP, MOST_STORED_EQUALIZER_TAPS


def filtered(regressors: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose rounding depends on how many rows there are."""
    return np.einsum("nk,k->n", np.ascontiguousarray(regressors), taps)


def scrubbed(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(np.abs(values) ** 2), values, 0)


class Adapter:
    learner: Learner

    def __init__(self, size: int, dtype: np.dtype) -> None:
        self.taps, self.length = np.zeros(size, dtype), 1
        self.drop()

    def replace(self, learner: Learner) -> None:
        """A new learner starts from the present taps."""
        self.learner = learner
        learner.restart(ANCHOR * len(self.taps) if self.taps.any() else 0)

    def configure(self, algorithm: Algorithm, layout: Layout) -> None:
        """For an equalizer."""
        by_fft = (
            algorithm.suits_fft
            and layout.size > MOST_STORED_EQUALIZER_TAPS
            and not layout.feedback_taps
            and layout.sps * layout.inputs <= MAX_INPUTS
        )
        learner = LongCGLearner(Lines(layout, 0)) if by_fft else learner_for(algorithm, layout.size)
        if type(learner) is not type(getattr(self, "learner", None)):
            self.replace(learner)
        self.learner.configure(algorithm, False)
        self.drop()

    def restart(self, weight: float) -> None:
        self.learner.restart(weight)
        self.drop()

    def drop(self) -> None:
        self.filled = 0
        self.pending: list[tuple[np.ndarray, np.ndarray]] = []

    def open(self, length: int, slot: int) -> None:
        """End on a group boundary where the length allows. `slot` is the place in the group."""
        if length % GROUP == 0 or length & (length - 1) == 0:
            length -= slot % min(length, GROUP)
        self.length = length

    def record(self, targets: np.ndarray, errors: np.ndarray) -> None:
        self.pending.append((targets, errors))
        self.filled += len(targets)

    def close(self, lines: Lines, clock: int) -> Block:
        targets, errors = (
            self.pending[0]
            if len(self.pending) == 1
            else map(np.concatenate, zip(*self.pending, strict=True))
        )
        self.drop()
        return Block(lines, clock, targets, errors)
