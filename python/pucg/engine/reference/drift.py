"""Follows a carrier offset and a clock error between x and d.

With y the filter's output, y' its slope and e = d - y, a phase error φ and a delay δ show as
e ≈ jφy - δy'. Each frame gives their least-squares estimates to a second-order loop, weighted by
one over its error energy. A loop sleeps until window after window votes for the same sign.
"""

from math import isfinite

import numpy as np

from pucg.engine.reference.lines import energy, inner
from pucg.engine.reference.narrowing import Narrowing, clamp
from pucg.settings import tuning as t


class DriftLoop:
    def __init__(self, taps: int, votes_to_wake: int) -> None:
        self.window, self.votes_to_wake = max(t.DRIFT_WINDOW, taps // 4) // t.FRAME, votes_to_wake
        self.widest = min(t.WIDEST_DRIFT, t.DRIFT_POLE / taps**0.5)
        self.value = self.mark = 0.0  # at the start of this frame, and at the last review
        self.sums, self.frames = np.zeros(3), 0
        self.locked = False  # it has just had time to lock
        self.sleep()

    def sleep(self) -> None:
        self.awake, self.rate, self.votes = False, 0.0, 0

    def wake(self) -> None:
        self.narrowing = Narrowing(t.NARROWEST_DRIFT, self.widest, self.widest / 2)
        self.awake, self.windows, self.mark = True, 0, self.value
        self.weight = self.variance = 0.0

    def shift(self, by: float) -> None:
        self.value, self.mark = self.value + by, self.mark + by

    def update(self, gradient: float, curvature: float, error: float, estimate: float) -> None:
        """`gradient / curvature` is the frame's error; the others are the energies of e and y."""
        if not (error > 0 and curvature > 0):
            return
        if self.awake:
            self._steer(gradient / error, curvature / error * (1 + error / estimate))
        self.sums += (gradient / error, curvature / error, estimate / error)
        self.frames += 1
        if self.frames == self.window:
            self._end_window()

    def _steer(self, gradient: float, weight: float) -> None:
        # A frame counts by its weight against those before it, so the loop coasts through talk.
        pole = self.narrowing.pole
        self.weight = self.weight + (weight - self.weight) * pole if self.weight > 0 else weight
        error = clamp(gradient / max(self.weight, 2 * pole * weight), 1)
        self.value, self.rate = self.value + 2 * pole * error, self.rate + pole**2 * error
        self.variance += ((error - self.narrowing.mean) ** 2 - self.variance) / (2 * t.LAG_UPDATES)
        self.narrowing.update(error, self.variance)

    def _end_window(self) -> None:
        gradient, curvature, estimate = self.sums.tolist()
        self.sums, self.frames, sign = np.zeros(3), 0, 1 if gradient > 0 else -1
        # The energy that a shift would take off the error, if each frame's error had unit energy.
        if gradient**2 / curvature > max(t.DRIFT_SHARE * self.window, t.LEAST_DRIFT * estimate):
            self.votes = sign if self.votes * sign < 0 else self.votes + sign
        else:
            self.votes -= int(np.sign(self.votes))
        if not self.awake and abs(self.votes) >= self.votes_to_wake:
            self.wake()
        if self.awake:
            self.windows += 1
            self.locked = self.windows == t.LOCK_WINDOWS
            if self.windows % t.DRIFT_REVIEW == 0:
                if abs(self.value - self.mark) < t.STILL_DRIFT:
                    self.sleep()
                self.mark = self.value


class Drift:
    def __init__(self, taps: int) -> None:
        self.carrier = DriftLoop(taps, t.CARRIER_VOTES)  # radians
        votes = t.CARRIER_VOTES if taps > 4 * t.DRIFT_WINDOW else t.CLOCK_VOTES
        self.clock = DriftLoop(taps, votes)  # samples by which x is delayed

    def update(self, targets: np.ndarray, y: np.ndarray) -> None:
        """From a frame of d and y."""
        e, fall = targets - y, (y[:-2] - y[2:]) / 2
        of_y, of_e = energy(y), energy(e)
        if not (of_y > 0 and isfinite(of_y + of_e)):
            return
        gradient, curvature = inner(fall, e[1:-1]), energy(fall)
        if y.dtype.kind == "c":
            # Off the centre of the band a delay also turns y, and that part is the carrier's.
            turned, common = float(np.vdot(y, e).imag), float(np.vdot(y[1:-1], fall).imag)
            self.carrier.update(turned, of_y, of_e, of_y)
            gradient, curvature = gradient - common * turned / of_y, curvature - common**2 / of_y
        self.clock.update(gradient, curvature, of_e, of_y)
