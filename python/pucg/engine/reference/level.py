"""Each input's DC offset and gain, ahead of the taps.

While the link works, the offset follows the mean error, which an idle pattern or a constellation
with a mean does not cause. While it is lost, both bring the input back to what it was.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from pucg.engine.interface import Estimate
from pucg.engine.reference.lines import energy
from pucg.engine.reference.narrowing import Narrowing, lags, pole_for
from pucg.settings import tuning as t


class Moments(NamedTuple):
    mean: complex = 0
    variance: float = 0.0
    frames: int = 0

    def plus(self, frame: "Moments") -> "Moments":
        frames = min(self.frames + 1, 2 * t.LAG_UPDATES)
        return Moments(
            self.mean + (frame.mean - self.mean) / frames,
            self.variance + (frame.variance - self.variance) / frames,
            frames,
        )


class Setting(NamedTuple):
    offset: complex
    gain: float
    usual: Moments = Moments()  # of the raw input, while the link is healthy


class Level:
    def __init__(self, inputs: int, estimate: Estimate) -> None:
        offsets = np.zeros(inputs) if estimate.offsets is None else estimate.offsets
        gains = np.ones(inputs) if estimate.gains is None else estimate.gains
        self.settings = list(map(Setting, offsets.tolist(), gains.tolist()))
        self.recent = [Moments()] * inputs
        self.error: complex = 0
        self.loop = Narrowing(
            *(pole_for(each, t.FRAME, 1) for each in (t.OFFSET_NARROWEST, t.OFFSET_WIDEST))
        )

    def condition(self, index: int, x: np.ndarray) -> np.ndarray:
        offset, gain, _ = self.settings[index]
        return (x - (offset if x.dtype.kind == "c" else offset.real)) * gain

    def measure(self, index: int, mean: complex, power: float, healthy: bool) -> bool:
        """Take a frame's moments after this stage, and say whether they have stepped."""
        setting, recent = self.settings[index], self.recent[index]
        frame = Moments(
            mean / setting.gain + setting.offset, max(0, power - abs(mean) ** 2) / setting.gain**2
        )
        if healthy:
            self.settings[index] = setting._replace(usual=setting.usual.plus(frame))
        resized = frame.variance > 2 * recent.variance or 2 * frame.variance < recent.variance
        stepped = recent.frames > 0 and (
            resized or 2 * abs(frame.mean - recent.mean) ** 2 > frame.variance
        )
        # The step fell somewhere inside this frame, so the next one replaces it.
        self.recent[index] = frame if stepped else recent.plus(frame)
        return stepped

    def restore(self, index: int, kept: Setting) -> None:
        recent, (offset, gain, usual) = self.recent[index], kept
        if recent.variance > 1e-6 * abs(recent.mean) ** 2 and usual.variance > 0:
            noise = t.STEP_VARIANCES / (t.FRAME * max(1, recent.frames))
            if log(usual.variance / recent.variance) ** 2 > noise:
                gain *= sqrt(usual.variance / recent.variance)
            if abs(recent.mean - usual.mean) ** 2 > noise * recent.variance / 2:
                offset += recent.mean - usual.mean
        self.settings[index] = Setting(offset, gain, usual)

    def follow_offset(self, error: complex, variance: float, taps: np.ndarray) -> None:
        """From a frame's mean error, what noise gives it, and the forward taps."""
        self.error += (error - self.error) / t.LAG_UPDATES
        loop, power = self.loop, abs(self.error) ** 2
        if loop.pole == 0 and lags(power, variance, t.OFFSET_WAKES):
            loop.pole = loop.widest
        if loop.pole == 0:
            return
        loop.adjust(lags(power, variance))
        # Where the taps block DC the error says nothing, and the input's own mean takes over.
        sums, blocked = taps.reshape(-1, len(self.settings)).sum(axis=0), energy(taps) / 16
        norm = blocked + energy(sums)
        for index, setting in enumerate(self.settings if norm > 0 else ()):
            by_error = -error * complex(sums[index]).conjugate() / setting.gain
            by_mean = (self.recent[index].mean - setting.offset) * blocked**2 / norm
            self.settings[index] = setting._replace(
                offset=setting.offset + (by_error + by_mean) * loop.pole / norm
            )
