"""The steady part of what d holds besides the echo: DC, and tones such as mains hum.

Each is followed by a phase-locked loop on the residual, and taken off what the learners and the
tests see, but not off the output. A line that x has too is left to the taps.
"""

from cmath import phase
from dataclasses import dataclass
from math import pi, remainder

import numpy as np
from scipy import fft

from pucg.engine.reference.lines import energy, inner
from pucg.settings import tuning as t

INTERVAL = t.TONE_INTERVAL


@dataclass
class Tone:
    frequency: float = 0.0  # radians a sample
    phase: float = 0.0
    amplitude: complex = 0j  # in d
    echo: complex = 0j  # its mean amplitude in y
    echo_power: float = 0.0
    scatter: float = 0.0  # of the amplitude's changes
    held: int = 0  # intervals on end in which it stood out
    used: bool = False

    def rotors(self) -> np.ndarray:
        return np.exp(1j * (self.phase + self.frequency * np.arange(INTERVAL)))


class Disturbance:
    def __init__(self, taps: int, inputs: int, dtype: np.dtype) -> None:
        # Intervals. The error of the taps is itself a line for about as long as they are.
        self.trial = t.TONE_TRIAL + 2 * taps // INTERVAL
        self.steady, self.estimates = np.zeros((2, INTERVAL), dtype)
        self.residuals, self.real = np.zeros(t.TONE_SEARCH, dtype), dtype.kind == "f"
        self.tones = [Tone()]  # the first is DC
        self.means = np.zeros(inputs, dtype)
        self.clean, self.search_at, self.constant_input = 0, 0, False

    def see_inputs(self, means: np.ndarray, levels: np.ndarray) -> None:
        """For each frame: a constant input is there to cancel DC."""
        self.means += (means - self.means) * (t.FRAME / INTERVAL)
        self.constant_input |= bool((np.abs(self.means) ** 2 > levels / 4).any())

    def see_frame(self, clock: int, residuals: np.ndarray, estimates: np.ndarray) -> None:
        """d - steady - y, and y, of the frame that ends at `clock`."""
        self.residuals[(clock - t.FRAME) % t.TONE_SEARCH :][: t.FRAME] = residuals
        self.estimates[(clock - t.FRAME) % INTERVAL :][: t.FRAME] = estimates

    def end_interval(self, clock: int, clean: bool) -> bool:
        """Only a `clean` interval is learned from. Returns whether a line has come into use."""
        before = sum(tone.used for tone in self.tones)
        if clean:
            self._update(self.residuals[(clock - INTERVAL) % t.TONE_SEARCH :][:INTERVAL])
        self.constant_input, self.clean = False, self.clean + INTERVAL if clean else 0
        for tone in self.tones:
            tone.phase = remainder(tone.phase + tone.frequency * INTERVAL, 2 * pi)
        if clock % t.TONE_SEARCH == 0 and self.clean >= t.TONE_SEARCH and clock >= self.search_at:
            self.search_at = clock + (3 if self._search() else 8) * t.TONE_SEARCH
        waves = sum(tone.amplitude * tone.rotors() for tone in self.tones if tone.used)
        self.steady[:] = np.real(waves) if self.real else waves
        return sum(tone.used for tone in self.tones) > before

    def _update(self, left: np.ndarray) -> None:
        power = energy(left) / INTERVAL
        # Whether taking them off has made things worse, as when one has stopped.
        harmful = 2 * inner(left, self.steady) + energy(self.steady) < 0
        for k, tone in enumerate(self.tones):
            probe = tone.rotors() * (2 if k and self.real else 1) / INTERVAL
            found = complex(np.vdot(probe, left)) + tone.used * tone.amplitude
            if k and tone.amplitude:
                tone.frequency += t.TONE_GAIN**2 / 4 * phase(found / tone.amplitude) / INTERVAL
            if tone.held:
                tone.scatter += (abs(found - tone.amplitude) ** 2 - tone.scatter) * 2 / t.TONE_TRIAL
            gain = t.TONE_GAIN if tone.held and not harmful else 1
            tone.amplitude += gain * (found - tone.amplitude)
            in_input = self.constant_input
            if k:
                echo = complex(np.vdot(probe, self.estimates))
                tone.echo += (echo - tone.echo) / t.TONE_TRIAL
                tone.echo_power += (abs(echo) ** 2 - tone.echo_power) / t.TONE_TRIAL
                in_input = abs(tone.echo) ** 2 > tone.echo_power / 4
            stands = abs(tone.amplitude) ** 2 > t.TONE_SHARE * power and not harmful
            tone.held = min(tone.held + 1, self.trial) if stands else 0
            # DC needs no long trial if it is most of what is left.
            plain = k == 0 and tone.held > 1 and abs(found) ** 2 > power / 2
            steady = tone.held == self.trial and abs(tone.amplitude) ** 2 > 4 * tone.scatter
            tone.used = stands and not in_input and ((k == 0 and tone.used) or plain or steady)

    def _search(self) -> bool:
        """Give the strongest line of the residual a place, if there is one."""
        self.tones[1:] = [
            tone for tone in self.tones[1:] if tone.used or t.TONE_TRIAL <= tone.held < self.trial
        ]
        size, whole = t.TONE_SEARCH, energy(self.residuals)
        if len(self.tones) == t.MOST_TONES or not whole > 0:
            return False
        # The bins lie where the kernel's do, a quarter of one off the usual grid.
        twist = np.exp(0.5j * pi * np.arange(size) / size)
        shares = np.abs(fft.fft(self.residuals * twist)) ** 2 / (whole * size)
        frequency = remainder(2 * pi * (int(shares.argmax()) - 0.25) / size, 2 * pi)
        # Between two bins, a line shows less than half of its power.
        if not shares.max() > t.TONE_SHARE / 4 or abs(frequency) < 2 * pi / size:
            return False
        self.tones.append(Tone(frequency))
        return True
