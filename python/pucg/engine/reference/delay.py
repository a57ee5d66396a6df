"""Delays x by a time that may change from sample to sample, and never reads ahead."""

import numpy as np

from pucg.engine.interface import ONE_SAMPLE
from pucg.engine.reference.interpolator import Interpolator
from pucg.engine.reference.lines import Line
from pucg.settings.tuning import FRAME


class Delay:
    """It starts between frames, while the line holds x as it came."""

    def __init__(self, pulse: np.ndarray, line: Line) -> None:
        self.interpolator = Interpolator(pulse)
        self.reach = pulse.shape[1] // 2  # from this delay on, the interpolator has all its samples
        # The past, this frame, and zeros for what has not yet arrived.
        self.samples = np.pad(line.last(FRAME).T, ((0, 0), (FRAME, 2 * FRAME)))
        self.delay = self.growth = 0

    def end_frame(self) -> None:
        past = self.samples[:, :-FRAME][:, -(self.delay // ONE_SAMPLE + 2 * FRAME) :]
        self.samples = np.pad(past, ((0, 0), (0, 2 * FRAME)))

    def set(self, delay: float, growth: float) -> None:
        """For the next frame: the delay at its start, and how much it grows by its end."""
        self.delay, self.growth = round(delay * ONE_SAMPLE), round(growth * ONE_SAMPLE / FRAME)

    def passed(self, x: np.ndarray, slot: int) -> np.ndarray:
        """Takes each input's samples from this slot on, and returns as many."""
        frame, step, count = self.samples.shape[1] - 2 * FRAME, ONE_SAMPLE - self.growth, x.shape[1]
        position = (frame - self.reach + 1) * ONE_SAMPLE - self.delay + slot * step
        whole = min(self.delay, self.delay + FRAME * self.growth) >= self.reach * ONE_SAMPLE
        self.samples[:, frame + slot :], piece, parts = 0, count if whole else 1, []
        for at in range(0, count, piece):
            self.samples[:, frame + slot + at :][:, :piece] = x[:, at : at + piece]
            parts.append(self.interpolator.read(self.samples, position + at * step, step, piece))
        return np.hstack(parts)
