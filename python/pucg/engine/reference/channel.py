"""Follows a moving channel and solves for its equalizer.

A channel moves smoothly and its inverse does not. So each sample phase of each input is predicted
from the decisions by a few LMS filters with a level and a slope, and the best of them is turned
into the MMSE equalizer by CG steps from the last solution. That takes the noise as white, so it
leads only while its errors are smaller than the direct form's.
"""

from math import inf, isfinite, log, tau

import numpy as np

from pucg.engine.interface import Layout
from pucg.engine.reference.learner import ConjugateSteps
from pucg.engine.reference.lines import Line, energy
from pucg.settings import tuning as t
from pucg.settings.tuning import GROUP

STEPS = t.SLOWEST_TRACKER * t.TRACKER_RATIO ** np.arange(t.TRACKERS)[:, None, None]


def can_track(layout: Layout) -> bool:
    inside = (
        layout.delay * layout.sps < layout.forward_taps and layout.forward_taps >= 3 * layout.sps
    )
    return (
        inside
        and not layout.offset
        and layout.sps * layout.inputs <= t.MOST_TRACKED_PHASES
        and layout.size <= t.MOST_TRACKED_TAPS
    )


class ChannelTracker:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.power = layout, layout.geometry.power
        self.phases, self.forward = layout.sps * layout.inputs, layout.size - layout.feedback_taps
        # Symbols in the model, and how many of them come after the main one.
        self.span = span = min(
            t.CHANNEL_SPAN, layout.forward_taps // layout.sps + layout.feedback_taps
        )
        self.early = max(1, span * 3 // 8)
        # Regressor entry i is `phase` of the samples that were modelled `ages` outputs ago.
        base = ((layout.delay + self.early - 1) * layout.sps + 1) * layout.inputs
        ages, self.phase = np.divmod(np.arange(self.forward) - base, self.phases)
        self.lags = np.arange(ages[0], max(layout.feedback_taps, ages[-1] + span - 1, 0) + 1)
        self.entries = np.clip(self.lags[:, None] - ages, -1, span)
        self.uncancelled = (self.lags < 1) | (self.lags > layout.feedback_taps)
        squares = np.mean(layout.geometry.points**2)
        self.on_a_line = layout.dtype.kind == "c" and abs(squares) ** 2 > 0.99 * self.power**2

        self.levels, self.slopes = np.zeros((2, t.TRACKERS, self.phases, span), layout.dtype)
        self.errors = np.zeros((t.TRACKERS, self.phases))
        self.profile, self.speeds, self.bends = np.zeros((3, span))
        self.shares, self.taps = np.ones(span), np.zeros(layout.size, layout.dtype)
        self.decided = np.zeros(span + GROUP, layout.dtype)  # newest first
        self.own_errors, self.direct_errors = np.zeros((2, GROUP))
        self.age = self.fresh = self.best = self.idle = self.groups = 0
        self.interval = GROUP // 2  # outputs between solutions
        self.own = self.direct = self.rotation = 0.0
        self.leading = self.has_led = self.troubled = False
        self.rotating = 0.0  # the share of its recent motion that is a rotation of the whole

    @property
    def hurried(self) -> bool:
        return self.leading and self.best > 0 and self.age > t.TRACKER_WINDOW

    def doubt(self) -> None:
        """What wrong decisions have taught is to be replaced quickly. The profile still holds."""
        self.fresh = 0
        self.slopes[:] = 0

    def observe(self, slot: int, targets: np.ndarray, own: np.ndarray, direct: np.ndarray) -> None:
        self.decided = np.concatenate([targets[::-1], self.decided[: -len(targets)]])
        self.own_errors[slot : slot + len(targets)] = np.abs(own) ** 2
        self.direct_errors[slot : slot + len(targets)] = np.abs(direct) ** 2

    def advance(self, line: Line, frequency: float) -> bool:
        """After every `interval` outputs that may be learned from. False if it has broken down."""
        modelled = line.last((self.layout.delay + self.early + self.interval) * line.sps)
        for k in range(self.interval):
            samples = modelled[k * line.sps : (k + 1) * line.sps][::-1].ravel()
            self._follow(self.decided[self.interval - 1 - k :][: self.span], samples)
        self.best = int(
            (self.errors / (self.errors[0] + np.finfo(self.taps.dtype).tiny)).sum(axis=1).argmin()
        )
        if self.age % (2 * GROUP) < self.interval:
            self._share_steps()
        self._solve(frequency)
        return isfinite(energy(self.taps))

    def _follow(self, decided: np.ndarray, samples: np.ndarray) -> None:
        start = 2 / (self.fresh + 2 * self.span)  # nearly least squares, while there are few data
        errors = samples - self.levels @ decided
        self.errors += (np.abs(errors) ** 2 - self.errors) / min(
            self.fresh // 2 + 2, t.TRACKER_WINDOW
        )
        move = (
            errors[:, :, None]
            * (decided.conj() * self.shares / self.power)
            * np.maximum(STEPS, start)
        )
        self.levels += self.slopes + move
        self.slopes += move * (self.shares * STEPS / 2 * (start <= 2 * STEPS))
        self.slopes -= self.levels * np.minimum(self.bends, t.MOST_BEND * STEPS**2)
        self.age, self.fresh = self.age + 1, self.fresh + 1

    def _share_steps(self) -> None:
        """Weak delays take smaller steps, so that a generous span costs little."""
        share = 2 * GROUP / min(self.age, t.PROFILE_WINDOW)
        self.profile += ((np.abs(self.levels[self.best]) ** 2).sum(axis=0) - self.profile) * share
        self.speeds += ((np.abs(self.slopes[self.best]) ** 2).sum(axis=0) - self.speeds) * share
        self.bends = np.where(self.profile > 0, self.speeds / self.profile, 0)
        if self.profile.max() > 0 and self.age > 4 * self.span:
            self.shares = (self.profile / self.profile.max() + 1e-5) ** 0.25

    def _solve(self, frequency: float) -> None:
        slopes = self.slopes[self.best]
        ahead = self.levels[self.best] + slopes * (self.early + self.interval // 2)
        scale = energy(ahead)
        if not scale > np.finfo(self.taps.dtype).tiny:
            return
        turning, speed = float(np.vdot(ahead, slopes).imag), energy(slopes)
        self.rotation, share = turning / (scale * tau), turning**2 / (speed * scale or inf)
        self.rotating += (share - self.rotating) * self.interval / t.TRACKER_WINDOW
        # Row k is what the symbol `lags[k]` before the wanted one adds to the regressor.
        mixing = np.hstack([ahead, np.zeros((self.phases, 1), ahead.dtype)])[
            self.phase, self.entries
        ]
        noises = self.errors[self.best, self.phase] / self.power
        # For points on a line, errors across it matter less than those along it.
        mirrors = (
            np.exp(2j * tau * frequency * self.lags) * t.IMAGINARY_DISCOUNT
            if self.on_a_line and self.troubled
            else 0
        )

        def multiply(w: np.ndarray, wanted: float = 0) -> np.ndarray:
            left = (mixing @ w - wanted * (self.lags == 0)) * self.uncancelled
            return ((left + left.conj() * mirrors) @ mixing.conj() + noises * w).astype(w.dtype)

        w = self.taps[: self.forward]
        cg = ConjugateSteps(-multiply(w, 1), real_steps=True)
        for _ in range(t.SOLVE_STEPS):
            cg.step(w, cg.residual / scale, multiply)
        self.taps[self.forward :] = -mixing[~self.uncancelled] @ w

    def end_group(self, hurried: bool) -> None:
        if self.age < GROUP:
            return
        young, power = self.age < 2 * t.TRACKER_WINDOW, self.power
        self.interval = GROUP // 2 if young or self.best == t.TRACKERS - 1 else GROUP
        self.groups = min(self.groups + 1, t.LAG_UPDATES)
        # Errors count by their logarithms, or one bad start would outweigh all that follows.
        own, direct = (
            log(np.fmin(each.mean(), 4 * power) + 1e-6 * power)
            for each in (self.own_errors, self.direct_errors)
        )
        self.own += (own - self.own) / self.groups
        self.direct += (direct - self.direct) / self.groups
        self.troubled = (hurried or young) and self.direct > log(
            self.layout.geometry.cell * t.TROUBLED_ERROR
        )
        sound = (self.leading and not young) or self.own < log(power * t.TRACKER_ENTRY)
        margin = (t.TRACKER_YIELDS if self.leading else t.TRACKER_LEADS) * (
            t.TRACKER_FAVOUR if self.troubled else 1
        )
        self.leading = sound and self.own - self.direct < log(margin)

    def end_frame(self, hurried: bool, jitters: bool) -> bool:
        """Returns whether it is still needed.

        `jitters` says that the carrier has phase noise. A channel that only rotates is then the
        carrier's to follow, and a tracker that led would keep its loop too narrow.
        """
        self.has_led |= self.leading
        rival = self.has_led or self.own - self.direct < log(t.TRACKER_HOPELESS)
        needed = (hurried and rival) or self.leading
        needed &= not (jitters and self.rotating > t.MOSTLY_ROTATION)
        self.idle = max(0, self.idle - t.FRAME) if needed else self.idle + t.FRAME
        return self.idle < t.TRACKER_PATIENCE
