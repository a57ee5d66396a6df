"""An equalizer's carrier loop and lock detector, which act once for each group of symbols."""

from cmath import exp
from math import tau

import numpy as np

from pucg.engine.interface import Flag, Target
from pucg.settings.constellations import power, spacing

GROUP_LENGTH = 16
# A second-order loop with a noise bandwidth near 0.01 of the symbol rate.
PHASE_GAIN, FREQUENCY_GAIN = 0.4, 0.04


class Tracker:
    def __init__(self, points: np.ndarray) -> None:
        self.power = power(points)
        # Decisions on noise miss by about a sixth of the squared spacing.
        self.lock_level = min(0.08 * spacing(points) ** 2, 0.18 * self.power)
        self.phase = 0.0  # cycles, at the group's first symbol
        self.frequency = 0.0  # cycles a symbol
        self.mse, self.locked = self.power, False
        self.symbols, self.targets = np.zeros((2, GROUP_LENGTH), points.dtype)

    def rotor(self, slot: int) -> complex:
        return exp(1j * tau * (self.phase + slot * self.frequency))

    def steer(self, phase: float, frequency: float, slot: int) -> None:
        self.phase += phase + (self.frequency - frequency) * slot
        self.frequency = frequency

    def end_group(self, target: Target, track: bool) -> Flag:
        error = power(self.targets - self.symbols)
        # Also true of a NaN. Such a group says nothing about the phase.
        lost = target in (Target.NONE, Target.MODULUS) or not error < self.power
        self.phase += self.frequency * GROUP_LENGTH
        if lost:
            error = self.power
        elif track:
            radians = float(np.vdot(self.targets, self.symbols).imag) / GROUP_LENGTH / self.power
            self.phase += PHASE_GAIN * radians / tau
            self.frequency += FREQUENCY_GAIN * radians / tau / GROUP_LENGTH
        self.phase -= round(self.phase)

        self.mse += (error - self.mse) * (0.5 if self.mse > 2 * self.lock_level else 0.125)
        was_locked = self.locked
        self.locked = self.mse < self.lock_level * (1.5 if was_locked else 1)
        if self.locked == was_locked:
            return Flag(0)
        return Flag.LOCK if self.locked else Flag.UNLOCK
