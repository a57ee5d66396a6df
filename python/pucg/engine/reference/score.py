"""The likelihood of the outputs, and all that follows from it.

SNR: the gain and the noise of posterior.py's model follow the outputs by expectation-maximisation.

Lock: two sequential tests (CUSUM) add up the log-likelihood ratio against two rivals. One is
Gaussian noise. The other is the same constellation turned by half a symmetry, which is as likely as
the unturned one if it spins or is noise. So that test holds whatever the input's level.

Clarity: the share of a known symbol's information that a soft decision still gives. The loops
divide by it, and so narrow as the signal weakens.

Doubt: a slip was plausible after a jolt, a loss of lock, an uncertain carrier, or unclear decisions
in a channel that moves.
"""

from math import log, tau

import numpy as np

from pucg.engine.interface import AMBIGUOUS, LOCK, UNLOCK, Layout, Target
from pucg.engine.reference.pattern import PatternDetector
from pucg.engine.reference.posterior import Model, given, posterior
from pucg.settings import tuning as t
from pucg.settings.tuning import FRAME, GROUP


class Outputs:
    """The update interval so far."""

    def __init__(self, dtype: np.dtype) -> None:
        self.symbols, self.decisions, self.means = np.zeros((3, FRAME), dtype)
        self.known = np.zeros(FRAME, bool)


class Score:
    def __init__(self, layout: Layout, snr: float) -> None:
        """`snr` is a ratio, or 0 if it is not known."""
        self.geometry = geometry = layout.geometry
        self.offset, self.complex = layout.offset, layout.dtype.kind == "c"
        self.pattern = PatternDetector(geometry)
        self.mse = self.error = geometry.power / (1 + snr)  # in all; in the dimensions with data
        share = snr / (1 + snr)
        self.model = Model(share, share * self.error / geometry.dimensions)
        self.clarity = self.phase_clarity = 1.0
        self.seen, self.frames = 0, 0.0
        self._settle(geometry.power * (share if snr else 0.5))
        self.snr = self._model_snr()
        # Of the link at its best lately: 0 if decisions were clear, and 2 for QPSK at 0 dB.
        self.weakness = (1 - self.tap_clarity) / self.share if snr else 0.0
        self.over_noise = self.over_spin = self.gained = self.total = self.frame_error = 0.0
        self.synchronized = self.doubt = self.reported = False
        self.jolting = self.jolted = False  # in this interval, and in the last
        self.varied = True
        self.targets: set[int] = set()  # the kinds that this interval has had

    @property
    def noise(self) -> float:
        """The recent error power, but never so small that rounding would look like a signal."""
        return max(self.mse, t.LEAST_NOISE * self.geometry.power)

    @property
    def tap_clarity(self) -> float:
        return self.clarity if self.soft else 1.0

    @property
    def share(self) -> float:
        """Of the outputs' power, that which is signal."""
        return self.snr / (1 + self.snr) if self.soft else 1.0

    @property
    def locked(self) -> bool:
        return self.synchronized and self.varied

    @property
    def refuted(self) -> bool:
        return min(self.over_noise, self.over_spin) <= 0

    def _exceeds(self, error: float, exponent: float) -> bool:
        return not error / self.geometry.dimensions * 8 * exponent < self.geometry.cell

    @property
    def unclear(self) -> bool:
        return self._exceeds(self.error, t.UNCLEAR_EXPONENT)

    @property
    def telling(self) -> bool:
        """Whether the slow loops may be steered: the link is not lost, nor far below its best."""
        return not self.refuted and (not self.unclear or self.weakness > 0.5)

    def _projected(self, y: np.ndarray) -> np.ndarray:
        return y.real if self.geometry.dimensions == 1 else y

    def expected(self, y: np.ndarray, decisions: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The filter's expected targets. With `offset`, any imaginary part is right."""
        means = decisions
        if self.soft:
            soft = posterior(
                self._projected(y), self._projected(self.geometry.points), self.model
            ).mean
            means = np.where(known, decisions, soft).astype(y.dtype)
        return means.real + 1j * y.imag if self.offset else means

    @property
    def phase_slope(self) -> float:
        """Of the log-likelihood over the phase in cycles, for each unit of Im(y·conj(mean))."""
        return tau * self.model.gain / self.model.variance

    def phase_information(self, count: int, known: int) -> float:
        """Its curvature, for so many symbols of which some are known."""
        full = self.phase_slope * tau * self.model.gain * self.geometry.power
        return full * (known + (count - known) * self.phase_clarity)

    def end_group(self, whole: float, error: float, phase: float, moving: bool) -> None:
        """From a group's mean error power, in all and in the dimensions that carry data, and its
        mean phase error in radians."""
        power, least = self.geometry.power, t.SMALLEST_JOLT * self.geometry.cell
        self.jolting |= not error < t.JOLT * self.error + least
        self.jolting |= phase**2 * power > t.JOLT**2 * self.mse / (2 * GROUP) + least
        # A channel that moves can turn a whole symmetry while one group's decisions are unclear.
        self.doubt |= moving and self._exceeds(error, t.UNCLEAR_EXPONENT)
        self.frame_error += (error if error < power else power) * GROUP / FRAME
        step = 0.5 if error * t.JOLT < self.error else 0.125
        self.mse += ((whole if whole < power else power) - self.mse) * step
        self.error += ((error if error < power else power) - self.error) * step

    def end_frame(self, outputs: Outputs, uncertain: bool) -> int:
        """Returns the flags. `uncertain` says that the carrier may be a symmetry away."""
        known, aimless = Target.KNOWN in self.targets, Target.NONE in self.targets
        was_locked, self.targets = self.locked, set()
        self.jolted, self.jolting = bool(self.jolting), False
        self.doubt |= self.jolted
        self.varied = self.pattern.looks_like_data(outputs.decisions) or known or aimless
        self.varied |= bool(outputs.known.sum() >= GROUP / 2)  # pilots need not look like data
        over_noise = over_spin = -2 * t.LOCK_EVIDENCE
        if not aimless:
            power, dimensions = self.geometry.power, self.geometry.dimensions
            if (
                self.soft
                or self.offset
                or not self.frame_error < 2 * dimensions * self.model.variance
            ):
                over_noise, over_spin = self._weigh(outputs)
            else:
                over_noise = over_spin = self._weigh_clear_decisions()
            self._settle(self.model.gain**2 * power + self.model.variance * dimensions)
            self._follow_snr()
        self.frame_error = 0.0
        over_spin -= uncertain  # a loop that knows that it is lost need not wait for proof
        self.gained = min(over_noise, over_spin)
        self.total += max(over_noise, -t.LOCK_EVIDENCE)
        most = t.EVIDENCE_AFTER_JOLT if self.jolted else t.MOST_EVIDENCE
        self.over_noise = min(max(self.over_noise + over_noise, 0), most)
        self.over_spin = min(max(self.over_spin + over_spin, 0), most)
        needed = 0 if self.synchronized else t.LOCK_EVIDENCE
        self.synchronized = min(self.over_noise, self.over_spin) > needed

        self.doubt = (self.doubt or self.refuted or uncertain) and not known
        begins_or_ends = self.locked and self.doubt != self.reported and not known
        self.reported, self.doubt = self.locked and self.doubt, self.doubt and not self.locked
        change = 0 if self.locked == was_locked else LOCK if self.locked else UNLOCK
        return change | AMBIGUOUS * begins_or_ends

    def _model_snr(self) -> float:
        (gain, variance), geometry = self.model, self.geometry
        snr = gain**2 * geometry.power / geometry.dimensions / variance - (not self.soft)
        # Real symbols in complex noise are said to meet both of its dimensions.
        return snr / 2 if self.complex and geometry.dimensions == 1 else snr

    def _weigh_clear_decisions(self) -> float:
        """As `_weigh`, where each output is near one point. Nothing that spins is."""
        geometry, variance = self.geometry, self.model.variance
        entropy = (
            (1 + log(1 + geometry.power / geometry.dimensions / variance)) * geometry.dimensions / 2
        )
        return FRAME * (entropy - log(len(geometry.points)) - self.frame_error / (2 * variance))

    def _weigh(self, outputs: Outputs) -> tuple[float, float]:
        """The interval's log-likelihood ratios: against noise, and against spinning."""
        geometry, known = self.geometry, outputs.known
        # Noise that has risen is no loss of the signal, as long as the decisions are still clear.
        clear = self.model.gain**2 * geometry.cell / 8
        risen = min(self.frame_error / geometry.dimensions, clear / t.UNCLEAR_EXPONENT)
        variance = max(self.model.variance, risen * t.SURELY_NOISE)
        self.model = model = self.model._replace(variance=variance)
        power, dimensions = geometry.power, geometry.dimensions
        points = self._projected(geometry.points)
        spread = model.variance + model.gain**2 * power / dimensions
        y = self._projected(outputs.symbols)
        turned = self._projected(outputs.symbols * np.exp(1j * np.pi / geometry.symmetry))
        sure, powers = given(y, self._projected(outputs.decisions), model), np.abs(y) ** 2
        data, spun = posterior(y, points, model), posterior(turned, points, model)
        likelihoods = np.where(known, sure.log_likelihood, data.log_likelihood)
        ratios = likelihoods + powers / (2 * spread) + log(spread / model.variance) * dimensions / 2
        ratios = np.fmax(ratios, -t.SURPRISE)
        lead = (
            data.log_likelihood
            - spun.log_likelihood
            + (powers - np.abs(turned) ** 2) / (2 * spread)
        )
        most = 1 - 2 * t.LEAST_SPIN
        odds = np.where(known, ratios, np.log1p(np.fmin(np.fmax(lead / 2, -most), most)))

        if powers.mean() < t.JOLT * power:
            means = np.where(known, sure.mean, data.mean)
            errors = means - y * (model.gain * power / dimensions / spread)
            turns = (outputs.symbols * outputs.means.conj()).imag
            self._measure_clarity(errors[~known] / (model.variance / spread) ** 0.5, turns[~known])
            if self.soft:
                size = np.where(known, sure.power, data.power).mean()
                self._fit_model(powers.mean(), (y * means.conj()).real.mean(), size, known.mean())
        return float(ratios.sum()), float((odds if self.complex else ratios).sum())

    def _measure_clarity(self, errors: np.ndarray, turns: np.ndarray) -> None:
        """Information is the variance of the score."""
        if count := len(errors):
            power, self.seen = (
                self.geometry.power,
                min(max(self.seen, FRAME) + count, t.CLARITY_WINDOW),
            )
            of_taps, of_phase = np.vdot(errors, errors).real, turns @ turns / self.model.variance
            self.clarity += (min(count, float(of_taps) / power) - count * self.clarity) / self.seen
            self.phase_clarity += (
                min(count, float(of_phase) / power) - count * self.phase_clarity
            ) / self.seen

    def _fit_model(self, energy: float, match: float, size: float, known: float) -> None:
        """One step of expectation-maximisation. Known symbols allow a longer one."""
        (gain, variance), step = self.model, FRAME / t.NOISE_WINDOW + known / 2
        residual = energy - gain * (2 * match - gain * size)
        self.model = Model(
            float(gain + (match - gain * size) / max(size, self.geometry.power / 2) * step),
            float(variance + (residual / self.geometry.dimensions - variance) * step),
        )

    def _follow_snr(self) -> None:
        """A mean that lengthens as decisions say less, but begins again after a clear change."""
        snr = self._model_snr()
        change = 2 * (snr - self.snr) / (snr + self.snr)
        self.frames = max(2, min(self.frames + 1, 1 / (2 * change**4 + 1e-30)))
        self.snr += (snr - self.snr) * max(2 / self.frames, self.tap_clarity * FRAME / t.SNR_WINDOW)
        weakness = (1 - self.tap_clarity) / self.share
        self.weakness = min(weakness, self.weakness + weakness * FRAME / t.SNR_WINDOW)

    def _settle(self, energy: float) -> None:
        """Choose hard or soft decisions, and keep the model to SNRs at which a link can be held."""
        power, cell, dimensions = self.geometry.power, self.geometry.cell, self.geometry.dimensions
        self.soft = self._exceeds(self.error, t.HARD_EXPONENT)
        gain, variance = (
            self.model if self.soft else (1, max(self.error, t.LEAST_NOISE * power) / dimensions)
        )
        noisiest = cell / (8 * t.WEAKEST_EXPONENT)
        if not (gain > t.LEAST_NOISE and variance < gain**2 * noisiest):
            gain = (max(energy, t.LEAST_NOISE) / (power + noisiest * dimensions)) ** 0.5
            variance = gain**2 * noisiest
        self.model = Model(gain, max(variance, t.LEAST_NOISE**2 * power))
        if self.seen == 0 or not (self.soft or self.offset):  # until data have shown it, QPSK's
            exponent = gain**2 * cell / (8 * self.model.variance)
            self.clarity = self.phase_clarity = 1 - 3 / (3 + exponent**2) if self.soft else 1
        self.clarity = max(self.clarity, t.LEAST_CLARITY)
        self.phase_clarity = max(self.phase_clarity, t.LEAST_CLARITY)
