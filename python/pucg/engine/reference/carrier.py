"""The carrier: a Kalman filter of phase, frequency and ramp.

Its measurement is the slope of the outputs' log-likelihood over the phase (the score), weighted by
the curvature (the Fisher information). So known symbols count more than data, and weak data less.

The process noises are learned. Each climbs the same likelihood: it grows while the score agrees
with the loop's recent corrections, which means that the loop lags, and falls while it opposes them.
Fading disturbs the symbols' size as much as their phase and is not the carrier's fault, so where
the channel is tracked, the same figure for the size is taken off.

A correction is made once a group, so that its symbols can be decided together, or at every symbol
if the phase moves too fast for that.
"""

from dataclasses import dataclass, field
from math import inf, tau

import numpy as np

from pucg.engine.reference.narrowing import clamp
from pucg.settings import tuning as t
from pucg.settings.tuning import FRAME, GROUP


def doubtful_variance(symmetry: int) -> float:
    """Of the phase in cycles. A loop slips at about exp(-2 / variance of symmetry · radians)."""
    return 2 / t.SLIP_EXPONENT / (tau * symmetry) ** 2


def _adapted(noise: float, slope: float) -> float:
    """A step up the likelihood, by about exp(ADAPTATION · slope) and at most a factor of three."""
    half = clamp(t.ADAPTATION / 2 * slope, 0.5)
    return noise * (1 + half) / (1 - half)


@dataclass
class Carrier:
    """In cycles and outputs, at the group's first output."""

    phase: float
    frequency: float
    ramp: float
    span: float = 0.0  # outputs that the first estimate rested on
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))  # zeros until tracked
    noises: np.ndarray = field(default_factory=lambda: np.zeros(3))  # variances that an output adds
    # Recent corrections, as the fast and the slow poles remember them: of the phase, and of size.
    lags: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    # The likelihood's slope over each pole's noise, summed over the `unadapted` outputs.
    slopes: np.ndarray = field(default_factory=lambda: np.zeros(2))
    unadapted: int = FRAME
    slow_pole: float = 0.0
    usual_swell: float = 0.0
    every_symbol: bool = False
    fades: bool = False

    def rotors(self, slot: int, count: int) -> np.ndarray:
        return np.exp(1j * tau * (self.phase + np.arange(slot, slot + count) * self.frequency))

    def coast(self, outputs: float) -> None:
        self.phase += (self.frequency + self.ramp * outputs / 2) * outputs
        self.phase -= round(self.phase)
        self.frequency += self.ramp * outputs

    def _begin(self, information: float, of_data: float, safe: float) -> None:
        """As after a least-squares fit to `span` known symbols. Of the noises and the ramp, no more
        is expected than decisions could follow with a phase variance that is `safe`."""
        n = max(self.span, FRAME, 2 / (information * safe))
        quickest = max(FRAME / 2, 4 / (of_data * safe))
        self.noises[0] = 16 / (of_data * max(n, quickest) ** 2)
        # A steeper ramp would have shown over the span, and a fifth of that would not.
        shown, followed = (self.span + 1) ** -2, 16 / (of_data * quickest**5)
        of_ramp = min(max(followed, min(t.USUAL_RAMP, shown / 5) ** 2), shown**2)
        self.covariance = np.diag([4 / (information * n), 24 / (information * n**3), of_ramp])

    def correct(
        self,
        score: float,
        swell: float,
        information: float,
        each: float,
        safe: float,
        slot: int,
        count: int,
    ) -> None:
        """From `count` outputs that begin at `slot`. `swell` is as `score`, but for their size, and
        `each` is the information in one symbol of data."""
        if self.covariance[0, 0] == 0:
            self._begin(information / count, each, safe)
        self.covariance[0, 0] += self.noises[0] * self.every_symbol
        measured = np.array([1, slot + (count - 1) / 2, 0])
        gains = self.covariance @ measured
        left = 1 / (1 + information * (measured @ gains))
        moves = gains * (score * left)
        self.phase, self.frequency, self.ramp = np.add(
            moves, (self.phase, self.frequency, self.ramp)
        ).tolist()
        self.covariance = self.covariance - np.outer(gains, gains) * (information * left)

        swell -= self.usual_swell
        self.usual_swell += swell * count / t.SWELL_WINDOW
        self.slopes += self.lags @ [score, -self.fades * swell] * left
        self.unadapted += count
        if self.unadapted >= FRAME or self.slopes.sum() > 1:
            self._adapt(each, safe)
        scores = np.array([score, swell])
        self.lags[0] = left * (self.lags[0] + gains[0] * scores)
        self.lags[1] += (scores / information - self.lags[1]) * self.slow_pole * count

    def _adapt(self, each: float, safe: float) -> None:
        (variance, cross), least = self.covariance[0, :2], t.CARRIER_NARROWEST**2
        # Where a slip is plausible, a wider loop would only make it certain.
        fast, slow = np.minimum(self.slopes * [1, 2], 0 if variance > 4 * safe else inf)
        floors = t.NOISE_SHARE * each * variance**2, t.NOISE_SHARE * each * cross**2
        phase_noise = max(_adapted(self.noises[0], fast), least / each, floors[0])
        phase_noise = min(phase_noise, t.MOST_PHASE_NOISE**2)
        wander = max(_adapted(self.noises[1], slow), least * phase_noise, floors[1])
        wander = min(wander, phase_noise / FRAME**2)
        self.slow_pole = min(max(cross / variance, t.CARRIER_NARROWEST), 1 / FRAME)
        self.noises = np.array([phase_noise, wander, wander * self.slow_pole**2 / 4])
        self.slopes, self.unadapted = np.zeros(2), 0

    def lean(self, rotation: float) -> None:
        """Take over, slowly, a rotation that the channel tracker has been following."""
        self.frequency += t.ROTATION_LOOP * GROUP * rotation
        if abs(self.ramp) < t.FALSE_RAMP:
            self.ramp *= 1 - GROUP / t.SWELL_WINDOW

    def end_group(self, tracked: bool, fades: bool, information: float, harmless: float) -> None:
        """`harmless` is the variance of phase that no decision would notice."""
        if not tracked and self.frequency == 0 and self.ramp == 0:
            return
        self.coast(GROUP)
        if tracked and self.covariance[0, 0] > 0:
            step = np.array([[1, GROUP, GROUP**2 / 2], [0, 1, GROUP], [0, 0, 1]])
            noises = GROUP * self.noises * [not self.every_symbol, 1, 1]
            self.covariance = step @ self.covariance @ step.T + np.diag(noises)
        # Once the phase moves more within a group than the group can measure.
        wander, self.fades = self.noises[0] * GROUP, fades
        self.every_symbol = bool(tracked and wander * information * GROUP > 1 and wander > harmless)
