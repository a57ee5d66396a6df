"""Finds a carrier offset that is too large for the taps to converge.

The correlation of a frame of d with the regressors is the path, turned by the carrier. The inner
product of two in a row has the phase of the offset, whatever the path is: a delay-and-multiply
estimate, good for ±1/128 cycles a sample. Long filters then refine it on longer spans.
"""

from cmath import phase, rect

import numpy as np

from pucg.engine.reference.lines import Lines, energy
from pucg.settings.checks import MAX_TAPS
from pucg.settings.tuning import FRAME, OFFSET_EVIDENCE


class OffsetSearch:
    def __init__(self, taps: int) -> None:
        self.size, self.pause = taps, 0
        self.rest()

    def rest(self) -> None:
        """After a frame in which no search is wanted."""
        self.frames, self.idle, self.span, self.frequency = 0, 0, 1, 0.0

    def see(self, lines: Lines, d: np.ndarray, present: float) -> float | None:
        """Returns an offset, in radians a frame, that differs from the `present` one."""
        self.idle += 1
        if self.size > MAX_TAPS or self.idle <= self.pause + 2 * self.size // FRAME:
            return None
        before, x = np.split(lines.forward.last(2 * FRAME), 2)
        of_x, of_d = energy(x), energy(d)
        if not (of_x > 0 and of_d > 0):
            return None
        if self.frames == 0:
            self.sum, self.last = np.zeros((2, self.size), complex)
            self.terms: list[complex] = []
            self.repeats, self.energy = 0j, 0.0
        turn = rect((of_x * of_d) ** -0.5, -self.frequency * self.frames)
        self.sum = self.sum + turn * (d @ lines.regressors(FRAME).conj())
        self.repeats, self.energy = self.repeats + complex(np.vdot(before, x)), self.energy + of_x
        self.frames += 1
        if self.frames % self.span:
            return None
        self.terms.append(complex(np.vdot(self.last, self.sum)))
        self.last, self.sum = self.sum, 0 * self.sum
        return self._decide(present)

    def _decide(self, present: float) -> float | None:
        terms, total, found = np.array(self.terms), sum(self.terms), None
        # Any two tones would match at some offset.
        tone = abs(self.repeats) > self.energy / 2
        clear = abs(total) ** 2 > OFFSET_EVIDENCE * energy(terms) and not tone
        if not clear and self.frames < self.span * 4 * OFFSET_EVIDENCE + self.size // 16:
            return None
        if clear:
            self.frequency += phase(total) / self.span
            variance = energy((terms / total).imag)  # of the angle
            if ((self.frequency - present) * self.span) ** 2 > 2 * OFFSET_EVIDENCE * variance:
                found = self.frequency
        if clear and 4 * self.span * FRAME <= self.size:
            self.span, self.frames = 4 * self.span, 0
        else:
            self.pause = min(2 * self.pause + self.frames, 32 * self.frames)
            self.rest()
        return found
