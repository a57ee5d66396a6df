"""The carrier: a third-order loop, updated once a group so that its symbols are decided together.

Fading disturbs the size of the symbols as much as their phase, and is not the carrier's fault. So
the loop widens only for a phase error that stands out from the error of size.
"""

from math import tau

import numpy as np

from pucg.engine.reference.narrowing import Narrowing, pole_for
from pucg.settings import tuning as t
from pucg.settings.tuning import GROUP


class Carrier:
    """In cycles and outputs, at the group's first output."""

    def __init__(self, phase: float, frequency: float, ramp: float) -> None:
        self.phase, self.frequency, self.ramp = phase, frequency, ramp
        bandwidths = t.CARRIER_NARROWEST, t.CARRIER_WIDEST, t.CARRIER_FIRST
        self.loop = Narrowing(*(pole_for(bandwidth, GROUP, 3) for bandwidth in bandwidths))
        self.lopsided = 0.5  # how often the phase has the larger error
        self.usual_swell = self.swell = self.fading = self.variance = 0.0

    def rotors(self, slot: int, count: int) -> np.ndarray:
        return np.exp(1j * tau * (self.phase + np.arange(slot, slot + count) * self.frequency))

    def steer(self, phase: float, frequency: float, slot: int) -> None:
        self.phase += phase + (self.frequency - frequency) * slot
        self.frequency = frequency

    def coast(self, outputs: float) -> None:
        self.phase += (self.frequency + self.ramp * outputs / 2) * outputs
        self.phase -= round(self.phase)
        self.frequency += self.ramp * outputs

    def drop_doubtful_ramp(self) -> None:
        """Over a long gap, a ramp that is only noise does more harm than none."""
        if (
            self.ramp * GROUP**2
        ) ** 2 < t.STEP_VARIANCES * 3 / 16 * self.loop.pole**5 * self.variance:
            self.ramp = 0.0

    def correct(self, error: float, swell: float, variance: float) -> None:
        """From the group's mean errors of phase and of size, both over 2π, and what noise gives."""
        self.usual_swell += (swell - self.usual_swell) / (4 * t.LAG_UPDATES)
        swell -= self.usual_swell
        self.swell += (swell - self.swell) / t.LAG_UPDATES
        self.fading += (self.swell**2 - self.fading) / (2 * t.LAG_UPDATES)
        self.lopsided += ((abs(error) > abs(swell)) - self.lopsided) / (2 * t.LAG_UPDATES)
        restless = self.lopsided > t.RESTLESS
        self.variance = (
            variance if restless else max(variance, (2 * t.LAG_UPDATES - 1) * self.fading)
        )
        self.loop.update(error, self.variance)

        pole, kept = self.loop.pole, 1 - self.loop.pole
        faster = 1.5 * pole**2 * (1 + kept) * error / GROUP
        # The error belongs to the middle of the group.
        self.phase += (1 - kept**3) * error - faster * (GROUP - 1) / 2
        self.frequency += faster
        self.ramp += pole**3 * error / GROUP**2

    def lean(self, rotation: float) -> None:
        """Take over, slowly, a rotation that the channel tracker has been following."""
        if self.lopsided <= t.RESTLESS:
            self.frequency += pole_for(t.ROTATION_LOOP, GROUP, 1) * rotation
            if abs(self.ramp) < t.FALSE_RAMP:
                self.ramp *= 1 - 1 / (4 * t.LAG_UPDATES)
