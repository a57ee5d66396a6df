"""Marked trainings. Each is a hypothesis until its symbols have been found there.

A link in lock treats the first symbols as data, so that a wrong mark can do it no harm, and looks
for the training in its outputs. Failing that, the training is fitted by batch least squares.
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf, log

import numpy as np

from pucg.acquisition.alignment import Alignment, advanced, align
from pucg.acquisition.budget import Budget
from pucg.acquisition.detector import Detector
from pucg.acquisition.fit import USUAL_OFFSET, WIDEST_OFFSET, Fit, fit_known, fit_length
from pucg.acquisition.spectral_lines import band_of
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate
from pucg.settings.constellations import power
from pucg.settings.tuning import ANCHOR
from pucg.tracking.link import RECENT, Link
from pucg.tracking.lock import LONG_LOOK
from pucg.tracking.marks import Marks
from pucg.tracking.seeking import TrainingSearch, detector_for, lag_near

# Symbols of a later training that are treated as data, and how far from its mark they are sought.
CHECKED, SLACK = 16, 2
# Evidence that a training is where it was marked, beyond the log of the shifts and turns tried. If
# nothing has put the link in doubt, a shift or a turn needs the second figure more.
FOUND, CHANGED = 5.0, 7.0
# A fit is believed if noise would do as well this rarely. Below so many symbols none can be.
LOG_CHANCE, FEWEST_JUDGED = log(1e-5), 32
# The error of a fit, as a share of the symbols' power, above which decisions say little.
WEAK = 0.2
# Fits to later trainings that may fail: in a row, and for each output in the long run.
FAILURES, FAILURE_RATE = 16, 1 / 2**14


@dataclass
class Training:
    first: int  # the output that gives its first symbol, and that output's position
    position: float
    due: int
    found: bool = False
    tried: int = 0  # the output at which it was last fitted
    weak: bool = False  # the fit was, so that the carrier needs all the symbols


class Trainings:
    def __init__(self, link: Link) -> None:
        self._link, self.marks = link, Marks(link.driver)
        self._length = len(link.reference.training)
        self._fitted = fit_length(link.layout, self._length)
        self._slack = SLACK * (self._length >= CHECKED)
        self._budget, self._unproved = Budget(FAILURES, FAILURE_RATE), Alignment(0, 0, 0)
        self._firsts = (0, 0)  # of the last two
        self._least_mse = inf  # at the end of recent ones
        self._sought_from = 0  # after the last one that a search found, or it would again
        self.present: Training | None = None
        self.seeking: TrainingSearch | None = None  # for a first one that was not at its mark

    @cached_property
    def _detector(self) -> Detector:
        return detector_for(self._link)

    @property
    def recur(self) -> bool:
        """Whether another can be expected, which will do more for a link than a blind search."""
        before, last = self._firsts
        return before > 0 and self._link.driver.count - last < 8 * (last - before)

    @property
    def needs(self) -> int:
        """Past outputs whose input a review may read."""
        if self.present:
            return (
                min(self._link.driver.count - self.present.first, 2**14) + self._link.layout.delay
            )
        return self.seeking.history if self.seeking else 0

    def begin(self, first: int, position: float) -> None:
        link, status = self._link, self._link.driver.status()
        works = status.locked or status.moving or status.holding
        checks = link.established and link.layout.guard and works
        wait = min(CHECKED + SLACK, self._length - self._slack) if checks else self._fitted
        self.present, self.seeking = Training(first, position, first + wait), None
        link.reference.taught = None if checks else first
        link.lock.add(max(first, link.final), "training")

    def doubt(self) -> None:
        if self.present:
            self.present.due = min(self.present.due, self._link.driver.count + self._fitted)

    def review(self) -> bool:
        """Returns whether a training has ended, and the payload begins."""
        link, driver, training = self._link, self._link.driver, self.present
        if training is None:
            self._seek()
            return False
        count, reference = driver.count, link.reference
        whole = count >= training.first + self._fitted and training.tried < count
        if not training.found and reference.taught is None:
            # A long shift is better made by a fit, where there are enough symbols for one.
            far = whole and self._length < FEWEST_JUDGED
            self._align(training, link.layout.span // 2 if far else self._slack)
        status = driver.status()
        # Taps that have fallen behind their channel can still be in lock.
        stale = status.mse > max(4 * self._least_mse, link.layout.geometry.cell / 16)
        works = training.found and status.locked and (status.moving or not stale)
        if whole and link.may_learn and (training.weak or not works):
            self._fit(training, LONG_LOOK if training.weak else self._fitted)
            if driver.count < count:  # it has gone back, and is due here again
                return False
        if not training.found and (status.moving or not (status.locked or status.holding)):
            reference.taught = training.first
        if count >= (end := training.first + self._length):
            return self._end(training, status.mse)
        training.weak &= count < training.first + LONG_LOOK
        done = training.found and (status.locked or training.tried)
        later = end if done else max(training.first + self._fitted, 2 * count - training.first)
        training.due = min(end, training.first + LONG_LOOK if training.weak else later)
        return False

    def _end(self, training: Training, mse: float) -> bool:
        link, layout, count, self.present = (
            self._link,
            self._link.layout,
            self._link.driver.count,
            None,
        )
        learned = link.reference.taught is not None and mse < layout.geometry.power / 2
        judged = training.tried and layout.guard and self._length >= FEWEST_JUDGED
        if judged and not training.found and not learned:
            link.lock.add(count, "misfit")
            if not link.established:
                first = max(training.first, self._sought_from)
                link.reference.taught = None
                self.seeking = TrainingSearch(link, first, self._detector, self._budget)
                if link.may_learn:
                    link.driver.engine.write_taps(np.zeros(layout.size, layout.dtype), 0)
                return False
        self._firsts = self._firsts[1], training.first
        self._least_mse = min(mse, self._least_mse * (1 + 1 / FAILURES))
        link.lock.ambiguous &= not training.found
        link.lock.add(count, "payload")
        link.established = True
        return True

    def _seek(self) -> None:
        link, driver = self._link, self._link.driver
        if self.seeking and (first := self.seeking.look()) is not None:
            first += -first % (1 + link.reference.paired)
            then = driver.estimate().after(first - driver.count)
            self.begin(first, then.position)
            self._sought_from = first + self._length
            link.restart(Estimate(*then[:3], frequency=link.layout.turn), first)

    def _align(self, training: Training, reach: int) -> None:
        """Find the training in the outputs, and correct any turn or slip."""
        link, driver, layout, lock = (
            self._link,
            self._link.driver,
            self._link.layout,
            self._link.lock,
        )
        count, paired, clock = driver.count, link.reference.paired, self.marks.clock
        skipped = max(0, count - training.first - LONG_LOOK)
        outputs = driver.outputs(max(0, training.first + skipped - reach), count)
        reach = len(outputs) - (count - training.first - skipped)
        known = link.reference.training_at(training.first)[skipped:]
        lag, turn, evidence = align(outputs, known, reach, layout, link.symmetry)
        # A training that is too short to overrule the link can do so with those that follow.
        if self._unproved[:2] == (lag, turn) and evidence > FOUND:
            evidence += self._unproved.evidence
        self._unproved = Alignment(lag, turn, evidence)
        doubted, tried = lock.ambiguous or not lock.locked, log((2 * reach + 1) * link.symmetry)
        if evidence < FOUND + (tried if doubted else (tried + CHANGED) * bool(lag or turn)):
            return
        self._unproved = Alignment(0, 0, 0)
        # The clock loop is trusted, unless it may have slipped and the mark is reliable.
        sure = clock.in_step or not layout.steer_clock or abs(lag) > 1 or not lock.locked
        usable = abs(lag) <= self._slack and count <= training.first + lag + self._length
        on_time = not layout.steer_clock and training.first == 2 * self._firsts[1] - self._firsts[0]
        # Between packets there is no count to keep, and the tag that is passed on must be right.
        on_time |= link.options.tagged and layout.steer_clock and not clock.in_step
        moved = bool(lag) and (
            on_time or (doubted and sure) or clock.overrules or not usable or bool(paired * lag % 2)
        )
        if not moved:
            driver.engine.turn_carrier(turn + paired * lag / 4)
            training.first += lag
        elif not link.may_learn:
            return
        elif lock.locked and not driver.status().moving:  # else the taps adapt on the rest of it
            taps = advanced(layout, driver.engine.read_taps(), lag)
            driver.engine.write_taps(taps, ANCHOR * layout.size)
            driver.engine.turn_carrier(turn + lag * driver.status().frequency)
        training.found, link.reference.taught = not moved, training.first
        if layout.steer_clock and clock.found_late(driver, lag, moved):
            lock.add(count, "ambiguous")

    def _fit(self, training: Training, length: int) -> None:
        """Fit the last stretch of the training whole, and start again from that if it is better."""
        link, driver, layout = self._link, self._link.driver, self._link.layout
        training.tried = count = driver.count
        stop, now = min(count, training.first + self._length), driver.estimate()
        first = max(training.first, stop - length)
        known = link.reference.training_at(training.first)[
            first - training.first : stop - training.first
        ]
        position = (
            training.position if first == training.first else now.after(first - count).position
        )
        expected = Estimate(position, now.step, now.resampling, frequency=layout.turn)
        # With the budget spent, a correlator must see the training first.
        sought = first == training.first and len(known) >= FEWEST_JUDGED
        if not (
            self._budget.allows(count)
            or (sought and lag_near(link, expected, self._detector) is not None)
        ):
            return
        if link.established:
            expected = self._with_clock(
                expected._replace(frequency=driver.estimate(True).frequency)
            )
        fit, stretch = self._fit_at(expected, known)
        off_its_tag = link.options.tagged and sought and not training.found
        if off_its_tag and (found := self._fit_nearby(expected, known, fit)):
            (fit, stretch), training.position = found, found[0].estimate.position
            self.marks.offset += round(training.position - position)
            link.lock.add(count, "offset")
        if fit.chance > LOG_CHANCE and (len(known) >= FEWEST_JUDGED or link.established):
            return self._budget.spend(count, 1)

        last = known[-CHECKED:]
        outputs = driver.outputs(stop - len(last), stop) if count - stop < LONG_LOOK else 0
        error = power(outputs - last) / layout.geometry.power
        training.weak = fit.error > WEAK and not link.established
        if link.established:
            # In a moving channel the engine does better than a fit, unless its carrier is far off.
            astray = abs(fit.estimate.frequency - now.frequency) * len(known) > 0.15
            margin = 2 if astray or not driver.status().moving else 6
            better = link.reference.taught is None or margin * fit.error < error
        else:
            plain = fit.plain and first == training.first and stretch.damaged is None
            plain &= layout.size == layout.forward_taps and not (layout.offset or training.weak)
            better = not plain or (link.takes_taps and error > 4 * fit.error + 1e-3)
        training.found, link.reference.taught = True, training.first
        if better or fit.estimate.position != position or expected.step != now.step:
            bare = fit.estimate._replace(taps=None, weight=0, snr=0)
            link.restart(fit.estimate if link.takes_taps else bare, first, stretch)

    def _fit_at(self, expected: Estimate, known: np.ndarray) -> tuple[Fit, Stretch]:
        """With no `max_offset`, the usual offsets are searched first, and all if that fails."""
        options, stretch = self._link.options, self._link.driver.stretch(expected.position)
        if not options.carrier:
            return fit_known(stretch, known, expected, None), stretch
        reach = USUAL_OFFSET if options.max_offset is None else options.max_offset
        away = abs(expected.frequency - stretch.layout.turn)
        fit = fit_known(stretch, known, expected, reach + away if reach else 0.0)
        if options.max_offset is None and fit.error > 0.4 and len(known) >= FEWEST_JUDGED:
            wide = fit_known(stretch, known, expected, WIDEST_OFFSET)
            fit = wide if wide.chance < min(2 * LOG_CHANCE, 1.5 * fit.chance) else fit
        return fit, stretch

    def _fit_nearby(
        self, expected: Estimate, known: np.ndarray, fit: Fit
    ) -> tuple[Fit, Stretch] | None:
        """A far better fit a little off the mark, if the strongest path lies there."""
        layout = self._link.layout
        if self._link.established and fit.error < WEAK:
            return None
        lag = lag_near(self._link, expected, self._detector)
        if lag is None or abs(lag) <= layout.forward_taps / 4:
            return None
        # Within a short filter, the strongest path is not always best under the middle tap.
        # With feedback it is, since that takes the echoes.
        short = layout.span < 8 and not layout.feedback_taps
        fits = []
        for shift in range(lag - 2 * layout.sps * short, lag + layout.sps * short + 1, layout.sps):
            moved = expected._replace(
                position=expected.position + shift * expected.step / layout.sps
            )
            fits.append(self._fit_at(moved, known[: len(known) - max(0, -(-shift // layout.sps))]))
        found = min(fits, key=lambda each: each[0].error)
        return found if found[0].chance < LOG_CHANCE and found[0].error < fit.error / 2 else None

    def _with_clock(self, expected: Estimate) -> Estimate:
        """With the symbol rate of the recent input, if that is clearly another. A short training
        cannot show it."""
        driver, layout = self._link.driver, self._link.layout
        if not layout.steer_clock:
            return expected
        now, samples = driver.estimate(), RECENT * layout.sps
        x = driver.stretch(now.after(-RECENT).position).read(now, -samples, samples)
        error = band_of(x, layout.sps, layout.offset).rate_error
        if abs(error) * RECENT < 0.25:  # of a symbol
            return expected
        return expected._replace(step=now.step / (1 + error), resampling=True)
