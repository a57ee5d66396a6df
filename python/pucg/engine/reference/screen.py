"""An impulse blanker: bars learning from samples that are not numbers or far above the level."""

import numpy as np

from pucg.engine.interface import INVALID, OUTLIER
from pucg.settings import tuning as t


class Screen:
    def __init__(self, span: int, signals: int, dtype: np.dtype) -> None:
        self.span = span  # outputs that a sample can stay in the line
        self.largest = float(np.finfo(dtype).max) / 1e8  # sums of larger powers would overflow
        self.levels, self.limits = np.zeros(signals), np.full(signals, self.largest)
        self.clean_from, self.valid_from = -(2**31), 0
        self.bad: set[int] = set()  # outputs of this frame
        self.invalid: set[int] = set()
        self.swelling = False
        self.delay = 0  # outputs that a sample takes to reach the line

    def check(self, signal: int, values: np.ndarray, slot: int, sps: int) -> np.ndarray:
        """One signal's samples from this slot on, with zeros for those that are not numbers."""
        powers = np.abs(values) ** 2
        if powers.max() < self.limits[signal]:
            return values
        self.bad.update((slot + np.flatnonzero(~(powers < self.limits[signal])) // sps).tolist())
        self.invalid.update((slot + np.flatnonzero(~(powers < self.largest)) // sps).tolist())
        return np.where(powers < self.largest, values, 0)

    def room(self, slot: int) -> int:
        """Outputs from `slot` on, up to and with the next that brings a bad sample."""
        return min((at - slot + 1 for at in self.bad if at >= slot), default=t.FRAME)

    def passed(self, clock: int) -> int:
        """After output number `clock - 1`. Returns its flag, if any."""
        slot = (clock - 1) % t.FRAME
        if slot not in self.bad:
            return 0
        first, self.clean_from = clock > self.clean_from, clock + self.span + self.delay
        if slot in self.invalid:
            self.valid_from = self.clean_from
        return 0 if not first else INVALID if slot in self.invalid else OUTLIER

    def clean_since(self, clock: int) -> bool:
        return clock >= self.clean_from

    @property
    def lasting(self) -> bool:
        """Whether this frame's outliers are no impulse but a new level."""
        return self.swelling or len(self.bad - self.invalid) > t.LASTING_OUTLIERS

    def inspect(self, signal: int, values: np.ndarray) -> None:
        """Outliers are only the peaks of a new level if much of their frame has risen too."""
        if self.bad - self.invalid and self.levels[signal] > 0:
            risen = np.abs(values) ** 2 > t.SWELL * self.levels[signal]
            self.swelling |= np.count_nonzero(risen) > t.FRAME // 4

    def follow(self, signal: int, power: float) -> None:
        level = self.levels[signal]
        if self.bad and level > 0 and not self.lasting:
            power = min(power, 2 * level)
        if power > 0:
            level = self.levels[signal] = max(power, level * t.LEVEL_DECAY)
        self.limits[signal] = min(level * t.OUTLIER, self.largest) if level > 0 else self.largest

    def end_frame(self, clock: int) -> None:
        if self.lasting:
            self.clean_from = max(clock, self.valid_from)
        self.bad, self.invalid, self.swelling = set(), set(), False

    def rescale(self, signal: int, factor: float) -> None:
        """The gain control has made the signal this many times as powerful."""
        self.levels[signal] *= factor
        self.follow(signal, 0)
