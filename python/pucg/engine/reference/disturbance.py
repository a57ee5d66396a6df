"""The steady part of what d holds besides the echo: DC, and tones such as mains hum.

Each is followed by a Kalman filter on the residual, and taken off what the learners and the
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
    overlap: float = 0.0  # of y with the error in the amplitude
    of_phase: float = 0.0  # the Kalman filter's covariance, of phase and frequency
    of_both: float = 0.0
    of_rate: float = 0.0

    def wrongly_cancelled(self, found: complex, in_y: complex) -> complex:
        """The part of y's amplitude that is a fit to the tone, and no echo. Over a few filter
        lengths, taps can fit any tone, and the residual alone would then misjudge it."""
        self.echo += (in_y - self.echo) / t.TONE_TRIAL
        self.echo_power += (abs(in_y) ** 2 - self.echo_power) / t.TONE_TRIAL
        if self.amplitude:
            now = (in_y.conjugate() * (self.amplitude - found)).real
            self.overlap += (now - self.overlap) / t.TONE_TRIAL
        return in_y * min(max(self.overlap / self.echo_power, 0), 1) if self.echo_power > 0 else 0j

    def steer(self, found: complex, widest: float) -> float:
        """Correct the frequency, and return the gain for the amplitude. The measurement's variance
        has a floor, at which the gain settles to `widest`."""
        if not self.held:
            self.of_phase, self.of_both = 1.0, 0.0
            self.of_rate = (2 * pi * INTERVAL / t.TONE_SEARCH) ** 2 / 12
            return 1.0
        self.of_phase += 2 * self.of_both + self.of_rate
        self.of_both += self.of_rate
        self.of_rate += t.TONE_WANDER
        noise = 4 * t.TONE_WANDER / widest**4 + self.scatter / abs(self.amplitude) ** 2
        gain, rate_gain = (each / (self.of_phase + noise) for each in (self.of_phase, self.of_both))
        self.of_rate -= rate_gain * self.of_both
        self.of_phase, self.of_both = (1 - gain) * self.of_phase, (1 - gain) * self.of_both
        self.frequency += rate_gain * phase(found / self.amplitude) / INTERVAL
        return gain

    def rotors(self) -> np.ndarray:
        return np.exp(1j * (self.phase + self.frequency * np.arange(INTERVAL)))


class Disturbance:
    def __init__(self, taps: int, inputs: int, dtype: np.dtype) -> None:
        self.widest = min(t.TONE_GAIN, t.TONE_GAIN_TAPS / taps)
        self.steady, self.estimates = np.zeros((2, INTERVAL), dtype)
        self.residuals, self.real = np.zeros(t.TONE_SEARCH, dtype), dtype.kind == "f"
        self.tones = [Tone()]  # the first is DC
        self.means = np.zeros(inputs, dtype)
        self.narrowband = False  # much of the residual lies at the frequency of a tone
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
            self._search()
            self.search_at = clock + 3 * t.TONE_SEARCH
        waves = sum(tone.amplitude * tone.rotors() for tone in self.tones if tone.used)
        self.steady[:] = np.real(waves) if self.real else waves
        return sum(tone.used for tone in self.tones) > before

    def _update(self, left: np.ndarray) -> None:
        power, self.narrowband = energy(left) / INTERVAL, False
        whole = power + energy(self.estimates) / INTERVAL
        # Whether taking them off has made things worse, as when one has stopped.
        harmful = 2 * inner(left, self.steady) + energy(self.steady) < 0
        for k, tone in enumerate(self.tones):
            probe = tone.rotors() * (2 if k and self.real else 1) / INTERVAL
            unexplained = complex(np.vdot(probe, left))
            found = unexplained + tone.used * tone.amplitude
            found += tone.wrongly_cancelled(found, complex(np.vdot(probe, self.estimates)))
            widest = self.widest if tone.used else t.TONE_GAIN
            gain = tone.steer(found, widest) if k else widest
            in_input = abs(tone.echo) ** 2 > tone.echo_power / 2 if k else self.constant_input
            self.narrowband |= k > 0 and abs(unexplained) ** 2 > power / 2
            if tone.held:
                tone.scatter += (abs(found - tone.amplitude) ** 2 - tone.scatter) * 2 / t.TONE_TRIAL
            tone.amplitude += (gain if tone.held and not harmful else 1) * (found - tone.amplitude)
            stands = abs(tone.amplitude) ** 2 > t.TONE_SHARE * power and not (k == 0 and harmful)
            tone.held = min(tone.held + 1, t.TONE_TRIAL) if stands else 0
            # DC needs no long trial if it is most of d. A low-pass error can look like DC.
            plain = k == 0 and tone.held > 1 and abs(found) ** 2 > whole / 2
            steady = tone.held == t.TONE_TRIAL and abs(tone.amplitude) ** 2 > 4 * tone.scatter
            tone.used = stands and not in_input and (tone.used or plain or steady)

    def _search(self) -> None:
        """Give the strongest line of the residual a place, if there is one."""
        self.tones[1:] = [tone for tone in self.tones[1:] if tone.used]
        size, whole = t.TONE_SEARCH, energy(self.residuals)
        if len(self.tones) == t.MOST_TONES or not whole > 0:
            return
        # The bins lie where the kernel's do, a quarter of one off the usual grid.
        twist = np.exp(0.5j * pi * np.arange(size) / size)
        shares = np.abs(fft.fft(self.residuals * twist)) ** 2 / (whole * size)
        frequency = remainder(2 * pi * (int(shares.argmax()) - 0.25) / size, 2 * pi)
        # Between two bins, a line shows less than half of its power.
        if not shares.max() > t.TONE_SHARE / 4 or abs(frequency) < 2 * pi / size:
            return
        # An interval cannot tell apart two tones this close.
        images = (frequency, -frequency) if self.real else (frequency,)
        gaps = (remainder(tone.frequency - f, 2 * pi) for tone in self.tones[1:] for f in images)
        if all(abs(gap) >= pi / INTERVAL for gap in gaps):
            self.tones.append(Tone(frequency))
