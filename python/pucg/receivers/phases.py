"""The phases of an equalizer. Each says what the engine aims at, and which phase comes next.

Waiting ──▶ Training ──▶ Deciding ◀──▶ Recovering ◀── (a blind equalizer starts here)
             ▲  │  ▲        │
       Seeking ◀┘  └ Checking ◀┘ (a later training)
"""

from cmath import phase, rect
from enum import IntEnum
from math import inf, log, tau
from typing import NamedTuple

import numpy as np

from pucg.acquisition.fit import USUAL_OFFSET, WIDEST_OFFSET, Fit, fit_known, fit_length
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import LOCK, NEVER, STIR, UNLOCK, Estimate, Target
from pucg.receivers.link import Link, lead_in
from pucg.receivers.schedule import Schedule
from pucg.settings.constellations import power
from pucg.settings.tuning import ANCHOR, FRAME, LOCK_ERROR

# Symbols of a later training that are decided as data, to see whether the link needs it at all.
CHECKED, FEWEST_CHECKED, SLACK = 16, 8, 2
# The share of their power that must be the training's. Chance reaches it once in 1e5 tries.
MATCHING = 0.55
# A fit is believed if noise would do as well this rarely. Below so many symbols none can be.
LOG_CHANCE, FEWEST_JUDGED = log(1e-5), 32
# Symbols that a blind search must have seen before a lock that is not clean is left alone.
SECOND_OPINION = 1024


class State(IntEnum):
    """The first three have the values of the stock equalizers' state output."""

    WAITING = 0
    TRAINING = 1
    DECISIONS = 2
    BLIND = 3


class Phase:
    state = State.DECISIONS
    target = Target.DECISION
    tracks = True  # the carrier and the clock
    due = NEVER  # the output before which `review` is called
    first = 0  # the output that gives the first known symbol
    history = 0  # past outputs whose input a review may need

    def review(self, link: Link) -> "Phase":
        return self

    def notice(self, link: Link, flags: int) -> "Phase":
        """After an output with these flags."""
        return self


class Waiting(Phase):
    """For a training. Meanwhile the clock is read from whatever signal there is."""

    state, target, tracks = State.WAITING, Target.NONE, False
    WINDOW = 2048

    def __init__(self, link: Link) -> None:
        if link.layout.steer_clock:
            self.schedule = Schedule(link.count, self.WINDOW, self.WINDOW)
            self.due, self.history = self.schedule.due, self.WINDOW

    def review(self, link: Link) -> Phase:
        from pucg.acquisition.spectral_lines import symbol_rate_error

        now, samples = link.estimate()._replace(taps=None, weight=0), self.WINDOW * link.layout.sps
        if link.may_learn and self.schedule.worth_trying(link):
            x = link.stretch(now.after(-self.WINDOW).position).read(now, -samples, samples)
            error = symbol_rate_error(x, link.layout.sps)
            if error and abs(error) * self.WINDOW > 0.1:
                link.start(now._replace(step=now.step / (1 + error), resampling=True), link.count)
        self.due = self.schedule.advance(link)
        return self


class Start(NamedTuple):
    """Where a training begins."""

    output: int
    position: float


def looked_back(link: Link) -> int:
    """Outputs before the end of a training that did not fit, in which it may have begun late."""
    return min(len(link.training) + link.layout.delay, 2**14)


def can_check(link: Link) -> bool:
    """Whether a later training can be met as data."""
    return link.established and link.layout.guard and len(link.training) >= FEWEST_CHECKED


def begin_training(link: Link) -> Phase:
    start = Start(link.count, link.position)
    link.news.append("training")
    if can_check(link) and link.following:
        return Checking(link, start)
    return Training(link, start, tracks=link.established)


class Checking(Phase):
    """A link that works meets a training as data, so that a wrong one can do it no harm."""

    state = State.TRAINING

    def __init__(self, link: Link, start: Start) -> None:
        self.start, self.history = start, 2 * CHECKED
        self.slack = SLACK if link.layout.steer_clock and len(link.training) >= CHECKED else 0
        self.due = start.output + min(CHECKED + self.slack, len(link.training))

    def review(self, link: Link) -> Phase:
        count, status, slack = self.due - self.start.output - self.slack, link.status(), self.slack
        outputs, known = link.engine.read_outputs(count + 2 * slack), link.training[:count]
        matches = np.correlate(outputs, known).tolist()
        lag = max(
            range(-slack, slack + 1),
            key=lambda lag: abs(matches[lag + slack]) * (1 - abs(lag) / 16),
        )
        match, outputs = matches[lag + slack], outputs[lag + slack :][:count]
        symmetry = link.layout.geometry.symmetry if link.carrier else 1
        turns = round(phase(match) / tau * symmetry) / symmetry
        least = MATCHING if count == CHECKED else 0.8
        along = (match * rect(1, -tau * turns)).real
        found = along > (least * np.vdot(known, known).real * np.vdot(outputs, outputs).real) ** 0.5
        link.seen_lag = lag if found else None
        if not found or (lag and link.believes_mark):
            return Training(
                link, self.start, tracks=True, taught=status.moving or not status.locked
            )
        if turns:
            link.engine.steer_carrier(turns, status.frequency)
        link.mark_lag += lag
        start = Start(self.start.output + lag, self.start.position + lag * link.step)
        return Training(link, start, tracks=True, fits=status.locked)


class Training(Phase):
    """Learns from the known symbols. Until it `fits`, each stretch of them is also fitted whole."""

    state = State.TRAINING

    def __init__(
        self, link: Link, start: Start, tracks: bool, fits: bool = False, taught: bool = True
    ) -> None:
        self.first, self.start, self.tracks, self.fits = start.output, start, tracks, fits
        self.target = Target.KNOWN if taught else Target.DECISION
        self.end = start.output + len(link.training)
        self.length = fit_length(link.layout, len(link.training))
        self.history = max(self.length, 0 if link.established else looked_back(link))
        self.tried = False
        self.due = self.end if fits else start.output + self.length

    def notice(self, link: Link, flags: int) -> Phase:
        if flags & UNLOCK and self.fits and link.established:
            self.fits, self.due = (
                False,
                max(self.start.output + self.length, min(self.end, link.count + self.length)),
            )
        return self

    def review(self, link: Link) -> Phase:
        if not self.fits and link.may_learn:
            self.tried, self.fits = True, self._acquire(link)
            if link.count < self.due:  # it has gone back, and is due here again
                return self
        self.tracks |= self.fits
        if link.count < self.end:
            self.due = self.end if self.fits else min(self.end, 2 * link.count - self.first)
            return self
        return self._finish(link)

    def _finish(self, link: Link) -> Phase:
        status = link.status()
        judged = self.tried and link.layout.guard and self.length >= FEWEST_JUDGED
        learned = self.target == Target.KNOWN and status.mse < link.layout.geometry.power / 2
        if judged and not self.fits and not learned:
            link.news.append("misfit")
            if not link.established:
                from pucg.receivers.searches import Seeking

                return Seeking(link, self.start)
        elif self.fits:
            link.news.append("aligned")
            if self.tried:  # what was kept may lie otherwise than the training, so it is dropped
                link.engine.steer_carrier(0, status.frequency)
        link.established = True
        link.news.append("payload")
        return deciding(link, status.locked)

    def _acquire(self, link: Link) -> bool:
        """Say whether the last stretch fits, having started again from it if that is better."""
        status, geometry = link.status(), link.layout.geometry
        working = link.established and self.target == Target.KNOWN
        outputs = link.engine.read_outputs(min(CHECKED, self.length))
        error = power(outputs - link.training[: link.count - self.first][-len(outputs) :])
        if working and error < 2 * LOCK_ERROR * geometry.cell:
            return True
        first = link.count - self.length
        known = link.training[first - self.first :][: self.length]
        now = link.estimate()
        then = now.after(-self.length)
        if first == self.start.output:
            then = then._replace(position=self.start.position)
        stretch = link.stretch(then.position)
        if link.established and (old := self._slipped(link, stretch, known, then)):
            return self._start_again(link, old, first, stretch)
        fit = self._fit(link, stretch, known, then)
        believed = fit.chance < LOG_CHANCE
        if not believed and (self.length >= FEWEST_JUDGED or (link.established and not working)):
            return False
        if link.established:
            # In a moving channel the tracker does better than a fit, unless it is far astray.
            wrong_carrier = abs(fit.estimate.frequency - now.frequency) * self.length > 0.15
            margin = 2 if wrong_carrier or not status.moving else 6
            better = not working or margin * fit.error * geometry.power < error
        else:
            simple = link.layout.size == link.layout.forward_taps and stretch.damaged is None
            slow = link.takes_taps and error > 4 * fit.error * geometry.power + 1e-3
            better = slow or not (fit.plain and simple and first == self.start.output)
        if better:
            self._start_again(
                link,
                fit.estimate if link.takes_taps else fit.estimate._replace(taps=None),
                first,
                stretch,
            )
        return True

    def _slipped(
        self, link: Link, stretch: Stretch, known: np.ndarray, then: Estimate
    ) -> Estimate | None:
        """The present taps, moved to where they give the training, if they do so anywhere."""
        from pucg.receivers.landmark import advanced, find_symbols

        if self.target == Target.KNOWN:
            return None
        match = find_symbols(stretch, then, then, known * then.carrier(len(known)))
        if not match or match.share < 0.7:
            return None
        return advanced(link.layout, then, match.lag)._replace(phase=then.phase + match.phase)

    def _fit(self, link: Link, stretch: Stretch, known: np.ndarray, then: Estimate) -> Fit:
        expected = Estimate(then.position, then.step, then.resampling)
        if not link.carrier:
            return fit_known(stretch, known, expected, None)
        if link.established:
            kept = link.estimate(kept=True)
            expected = expected._replace(frequency=kept.frequency)
        reach = USUAL_OFFSET if link.max_offset is None else link.max_offset
        fit = fit_known(stretch, known, expected, reach + abs(expected.frequency) if reach else 0.0)
        if link.max_offset is None and fit.error > 0.4 and len(known) >= FEWEST_JUDGED:
            wide = fit_known(stretch, known, expected, WIDEST_OFFSET)
            return wide if wide.chance < min(2 * LOG_CHANCE, 1.5 * fit.chance) else fit
        return fit

    def _start_again(self, link: Link, estimate: Estimate, first: int, stretch: Stretch) -> bool:
        self.due, self.target, self.tracks = link.count, Target.KNOWN, False
        link.established = False
        link.start(estimate, first, stretch)
        return True


class Deciding(Phase):
    """Locked. The engine needs no help until that ends."""

    def notice(self, link: Link, flags: int) -> Phase:
        return deciding(link, locked=not flags & UNLOCK) if flags & UNLOCK else self


def deciding(link: Link, locked: bool) -> Phase:
    return Deciding() if locked or not link.layout.guard else Recovering(link)


class Recovering(Phase):
    """Not locked. The engine goes on deciding while the input is searched for a better state."""

    def __init__(self, link: Link, blind: bool = False) -> None:
        from pucg.receivers.blind import longest_window, shortest_window

        if blind:
            self.state, self.target, self.tracks = State.BLIND, Target.MODULUS, False
        self.shortest, self.history = shortest_window(link.layout), longest_window(link.layout)
        if link.established:  # the engine needs some frames to try the kept state by itself
            self.shortest = max(self.shortest, 4 * FRAME)
        status = link.status()
        self.kept = link.estimate(kept=True) if link.established else None
        self.untouched = True
        self.kept_at = self.on_trial_until = link.count
        # An engine that still learns is given time to find its own way.
        self.schedule = Schedule(
            link.count, self.shortest * (1 if blind or status.holding else 2), self.history
        )
        self.due = self.schedule.due

    def notice(self, link: Link, flags: int) -> Phase:
        if flags & LOCK and (link.established or self._is_clean(link)):
            link.established = True
            return Deciding()
        if flags & STIR and link.count >= link.delivered:
            self.due = self.schedule.hurry(link.count, self.shortest)
        return self

    def review(self, link: Link) -> Phase:
        """A first lock that is not clean may be a poor local minimum, so it gets another search."""
        locked, count = link.status().locked, link.count
        due = count >= self.on_trial_until and not (locked and self._is_clean(link))
        if link.may_recover and due and self.schedule.worth_trying(link):
            self._search(link)
        if locked and link.count == count and self.schedule.window(count) >= SECOND_OPINION:
            link.established = True
            return Deciding()
        self.due = self.schedule.advance(link)
        return self

    @staticmethod
    def _is_clean(link: Link) -> bool:
        return link.status().mse < LOCK_ERROR / 5 * link.layout.geometry.cell

    def _search(self, link: Link) -> None:
        from pucg.receivers.blind import BlindSearch

        now, status, count = link.estimate(), link.status(), self.schedule.window(link.count)
        kept = self.kept and self.kept.after(link.count - self.kept_at)._replace(
            position=now.position
        )
        if self.state != State.BLIND and not kept:
            kept = now
        if (
            self.kept
            and self.untouched
            and not status.holding
            and status.mse < LOCK_ERROR * link.layout.geometry.cell / 2
        ):
            return  # an idle pattern, for which the taps are as good as ever
        stretch = link.stretch(now.after(-count).position)
        reach = (
            (0.5 if link.max_offset is None else link.max_offset * (2 if kept else 1))
            if link.carrier
            else None
        )
        found = (
            None
            if stretch.silent
            else BlindSearch(stretch, now, count, kept, reach).best(link.established)
        )
        idle = self.state == State.BLIND or status.holding
        geometry = link.layout.geometry
        # An idle engine may as well follow a PSK signal that is too noisy to lock.
        bound = inf if len(geometry.points) <= 8 else LOCK_ERROR
        if not idle:
            bound = min(LOCK_ERROR, status.mse / geometry.cell / (8 if status.locked else 3))
        if not found or not found.miss < bound:
            return
        if link.established:
            link.news.append("restart")
        link.news.append("ambiguous")
        self.untouched = False
        self.state, self.target, self.tracks = State.DECISIONS, Target.DECISION, True
        # Far enough back for the lock to be proved again on the way.
        back, self.on_trial_until = min(count, 2 * FRAME), link.count + 3 * FRAME
        link.start(
            found.estimate.after(-back)._replace(weight=ANCHOR * link.layout.size),
            link.count - back,
            stretch,
        )


def start_blind(link: Link) -> Phase:
    """From one centre tap."""
    taps = np.zeros(link.layout.size, link.layout.dtype)
    taps[link.layout.delay * link.layout.sps] = 1
    link.engine.write_taps(taps, lead_in(link.layout))
    return Recovering(link, blind=True)
