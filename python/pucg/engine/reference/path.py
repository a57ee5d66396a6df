"""One estimate of the path from x to d: its taps, their learner, and their outputs."""

import numpy as np

from pucg.engine.reference.adapter import Adapter, filtered
from pucg.engine.reference.convolver import Convolver
from pucg.engine.reference.learners import learner_for
from pucg.engine.reference.learners.long_cg import LongCGLearner
from pucg.engine.reference.lines import Lines
from pucg.settings.algorithms import Algorithm
from pucg.settings.tuning import FRAME, GROUP, ONSET_SHARE


class Path(Adapter):
    def __init__(self, lines: Lines, algorithm: Algorithm, by_fft: bool) -> None:
        dtype = lines.forward.samples.dtype
        super().__init__(lines.size, dtype)
        self.by_fft, self.inputs = by_fft, lines.forward.inputs
        self.outputs = np.zeros(FRAME, dtype)  # of this frame
        self.replace(LongCGLearner(lines) if by_fft else learner_for(algorithm, lines.size))

    def open_block(self, lines: Lines, length: int, slot: int) -> None:
        self.open(length, 0 if self.by_fft else slot % GROUP)
        if self.by_fft:
            self.convolver = Convolver(lines.forward, self.taps, length)

    def room(self) -> int:
        return min(self.length - self.filled, self.convolver.room() if self.by_fft else FRAME)

    def filter(self, lines: Lines, slot: int, targets: np.ndarray) -> np.ndarray:
        """The next outputs, to which the lines have just advanced."""
        line, count = lines.forward, len(targets)
        self.outputs[slot : slot + count] = estimates = (
            self.convolver.filter(line, count)
            if self.by_fft
            else filtered(line.regressors(count), self.taps)
        )
        self.record(targets, targets - estimates)
        return estimates

    def onset(self) -> int:
        """How many of each input's first taps are all but empty."""
        sums = np.cumsum(np.abs(self.taps.astype(complex).reshape(-1, self.inputs)) ** 2, axis=0)
        return int((sums <= ONSET_SHARE * sums[-1]).sum(axis=0).min())

    def shift(self, samples: int) -> None:
        """x is now delayed by so many samples more."""
        by = min(samples * self.inputs, len(self.taps))
        self.taps[:] = np.append(self.taps[by:], np.zeros(by))
        self.learner.settle()
        self.drop()
