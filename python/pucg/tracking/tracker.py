"""Keeps an engine on a stream's signal.

The engine tracks while it is in lock, and holds its last good state when lock goes. The tracker
acts only at the outputs where a review is due, or where the engine reports an event. It then asks
whether anything explains the last samples better than the present state: the same state shifted or
turned, a fit to known symbols, or a blind start. If so it starts the engine again from there.
"""

from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import pairwise
from math import floor, log
from typing import Any

import numpy as np

from pucg.acquisition.alignment import Alignment, advanced, align, realigned
from pucg.acquisition.budget import Budget
from pucg.acquisition.fit import USUAL_OFFSET, fit_length
from pucg.acquisition.stretch import Stretch
from pucg.engine.backend import make_engine
from pucg.engine.interface import (
    AMBIGUOUS,
    LOCK,
    NEVER,
    STIR,
    UNLOCK,
    EqualizerEngine,
    Estimate,
    Layout,
)
from pucg.filters.adaptive import Event, events_of
from pucg.frontend.history import History
from pucg.settings.algorithms import ExactCG
from pucg.settings.constellations import power
from pucg.settings.tuning import ANCHOR, FRAME
from pucg.tracking.driver import Driver, look_back
from pucg.tracking.frames import FrameSynchronizer
from pucg.tracking.imbalance import WINDOW, Imbalance
from pucg.tracking.lock import LONG_LOOK, Lock
from pucg.tracking.marks import Marks
from pucg.tracking.reference import Reference
from pucg.tracking.search import Search
from pucg.tracking.training import (
    FEWEST_JUDGED,
    LOG_CHANCE,
    TrainingSearch,
    fit_training,
    with_clock,
)

# Symbols of a later training that a link meets as data, and how far from its mark they are sought.
CHECKED, SLACK = 16, 2
# Evidence that a training is where it was marked, beyond the log of the shifts and turns tried. If
# nothing has put the link in doubt, a shift or a turn needs the second figure more.
FOUND, CHANGED = 5.0, 7.0
# The error of a fit, as a share of the symbols' power, above which decisions say little.
WEAK = 0.2
# Fits to later trainings that may fail: in a row, and for each output in the long run.
FAILED_FITS, FAILED_FIT_RATE = 32, 1 / 8192


class State(IntEnum):
    """The first three have the values of the stock equalizers' state output."""

    WAITING = 0
    TRAINING = 1
    DECISIONS = 2
    BLIND = 3


@dataclass(frozen=True)
class Options:
    blind: bool
    carrier: bool
    max_offset: float | None
    adapt_after_training: bool
    latency: int  # outputs that are held back, so that a new start can make them again
    backend: str


@dataclass
class Training:
    first: int  # the output that gives its first symbol, and that output's position
    position: float
    due: int
    found: bool = False
    tried: int = 0  # the output at which it was last fitted
    weak: bool = False  # the fit was, so that the carrier needs all the symbols


class Tracker:
    def __init__(
        self, layout: Layout, engine: EqualizerEngine, reference: Reference, options: Options
    ) -> None:
        self.layout, self.reference, self.options = layout, reference, options
        samples = History(layout.inputs, layout.dtype, look_back(layout, 0))
        symmetry = layout.geometry.symmetry if options.carrier else 1
        self.frames = (
            None if reference.frame is None else FrameSynchronizer(layout, reference, symmetry)
        )
        kept = options.latency + max(
            2 * LONG_LOOK, self.frames.longest + FRAME if self.frames else 0
        )
        self.driver = driver = Driver(layout, engine, samples, kept)
        self.inverted = False  # the history holds the conjugate of the input
        self._origins: list[tuple[int, int | None]] = []  # of frames, each from an output on
        self._imbalance = Imbalance(driver)
        self.lock, self.marks = Lock(options.blind), Marks(driver)
        reach = 0.5 if options.max_offset is None else options.max_offset
        self._search = Search(
            driver,
            partial(make_engine, layout, ExactCG(), options.backend),
            reach if options.carrier else None,
            reference.frame,
        )
        self._fits = Budget(FAILED_FITS, FAILED_FIT_RATE)
        self._training: Training | None = None
        self._seeking: TrainingSearch | None = None
        self._unproved = Alignment(0, 0, 0)
        self._gaps: list[int] = []  # samples before which some were lost
        self._passed: list[tuple[float, int]] = []  # positions of recent outputs
        self._established = False  # the taps have been worth something
        self._searching = options.blind
        self.delivered = self._reached = 0  # outputs that the user has, and that have been made
        self.may_learn = self.takes_taps = True  # the paper's algorithms find their own taps
        engine.start(Estimate(0.0, layout.input_sps, frequency=layout.turn))
        if options.blind:
            taps = np.zeros(layout.size, layout.dtype)
            taps[layout.delay * layout.sps] = 1
            engine.write_taps(taps, 0)

    @property
    def state(self) -> State:
        if self._training:
            return State.TRAINING
        return (
            State.DECISIONS
            if self._established
            else State.BLIND
            if self.options.blind
            else State.WAITING
        )

    def take(self, rows: Sequence[np.ndarray]) -> None:
        driver, history = self.driver, WINDOW + FRAME + self.options.latency
        if self._seeking:
            history += self._seeking.history
        elif self._training:
            history += min(driver.count - self._training.first + self.layout.delay, 2**14 + 512)
        if self._searching:
            history += self._search.longest
        rows = [row.conj() for row in rows] if self.inverted else rows
        driver.samples.append(rows, floor(driver.position) - look_back(self.layout, history))

    def mark_gap(self, sample: int) -> None:
        insort(self._gaps, sample)

    def adopt_taps(self) -> None:
        """Taps from outside stand in for a training that has not come yet."""
        self._established, self._seeking = True, None
        self.driver.aimed_from = max(self.driver.aimed_from, self.layout.delay)
        self._watch_lock()

    def forget_positions(self) -> None:
        del self._passed[:-1]

    def locate(self, sample: int) -> tuple[int, float]:
        points = self._passed or [(self.driver.position, self.driver.count)]
        index = bisect_right(points, (sample, NEVER))
        (position, count), step = points[max(0, index - 1)], self.driver.step
        if 0 < index < len(points) and points[index][1] - count > FRAME:
            step = (points[index][0] - position) / (points[index][1] - count)
        whole = self.marks.whole((sample - position) / step)
        return count + whole + self.layout.delay, position + whole * step - sample

    def run(self, arrays: Sequence[Any], latency: int) -> list[Event]:
        """Fill the arrays for symbols, errors, taps and states, of which the last three may be
        None, until they or the samples run out. `delivered` then says how far that was."""
        symbols, error, taps, state = arrays
        driver, marks, options, first = self.driver, self.marks, self.options, self.delivered
        limit = first + len(symbols)
        while True:
            count, final = driver.count, self._reached - options.latency
            ready = min(self._reached - latency, limit, max(count, final))
            if ready > self.delivered:
                symbols[self.delivered - first : ready - first] = driver.outputs(
                    self.delivered, ready
                )
                self.delivered = ready
            stop, until, live = (
                final if count < final else self._reached,
                NEVER,
                count >= self._reached,
            )
            if live:
                if count >= (stop := self._due()):
                    self._review()
                    continue
                if marks or self._gaps:
                    if self._pass_marks():
                        continue
                    stop, until = (
                        min(stop, marks.next_output),
                        min([marks.next_sample, *self._gaps[:1]]),
                    )
                stop = min(stop, limit + latency)
            now, at = self.state, count - first
            tracks = self._established or bool(self._training and self._training.found)
            flags = driver.run(
                stop,
                self.reference if self._established or self._training else None,
                self.may_learn
                and (options.adapt_after_training or now != State.DECISIONS or not live),
                tracks and options.carrier,
                tracks,
                until,
                error[at:] if error is not None and live else None,
                taps[at:] if taps is not None and live else None,
            )
            if driver.count == count:
                return self.lock.take(self.delivered)
            if live:
                self._reached = driver.count
                self._passed.append((driver.position, driver.count))
                if state is not None:
                    state[at : driver.count - first] = now
            if count < final == driver.count:
                if driver.status().locked:
                    self._update_lock(final)
            elif flags and count >= final:
                self._notice(flags, live)

    def _due(self) -> int:
        waiting = self._training or self._seeking or (self._searching and self._search)
        frames = self.frames.due if self.frames else NEVER
        return min(self.lock.due, self._imbalance.due, frames, waiting.due if waiting else NEVER)

    def _notice(self, flags: int, live: bool) -> None:
        count, training = self.driver.count, self._training
        for position, name in events_of(flags & ~(LOCK | UNLOCK | STIR), count - 1):
            self.lock.add(position, name)
        if flags & (UNLOCK | AMBIGUOUS) and not flags & LOCK:
            self.lock.doubt(count)
        if flags & (LOCK | UNLOCK | AMBIGUOUS):
            self._update_lock(count - 1)
            if self.frames:
                self.frames.doubt(count)
        if flags & UNLOCK and training and live:
            length = fit_length(self.layout, len(self.reference.training))
            training.due = min(training.due, count + length)
        if flags & STIR and live:
            (self._seeking or self._search).hurry(count)

    def _update_lock(self, output: int) -> None:
        self.lock.update(self.driver, output)
        self._watch_lock()

    def _watch_lock(self) -> None:
        """Out of lock, the input is searched. The first lock after that may not be the best."""
        if self.lock.locked:
            status = self.driver.status()
            self._searching &= not (
                self._search.is_settled(status) or (status.moving and self.marks)
            )
        elif not self._searching and self._established and self.layout.guard:
            self._searching = True
            self._search.begin(self._reached, FRAME * (4 if self.driver.status().holding else 8))

    def _review(self) -> None:
        count = self.driver.count
        if count >= self.lock.due:
            self._update_lock(count)
        elif count >= self._imbalance.due:
            steady = count > max(self.lock.changed, self.driver.aimed_from) + WINDOW
            self._imbalance.review(
                self.lock.locked and steady and self.may_learn and self.options.adapt_after_training
            )
        elif self.frames and count >= self.frames.due:
            self._review_frames(self.frames)
        elif self._training:
            self._review_training(self._training)
        elif self._seeking:
            if (first := self._seeking.look(self.may_learn)) is not None:
                first += -first % (1 + self.reference.paired)
                now = self.driver.estimate().after(first - count)
                self._begin_training(first, now.position)
                self._restart(Estimate(*now[:3], frequency=self.layout.turn), first)
        else:
            self._review_search()

    def _restart(self, estimate: Estimate, output: int, stretch: Stretch | None = None) -> int:
        """Returns the first output at which users will see the change."""
        seen = max(output, self._reached - self.options.latency)
        self.lock.rewind(seen)
        self.lock.begin(output)
        self.lock.due = self._reached + 2 * FRAME  # by when the new start has had time to lock
        self.driver.start(estimate, output, stretch)
        return seen

    def _review_search(self) -> None:
        may_search = self.may_learn and (self.options.adapt_after_training or not self._established)
        self._watch_lock()
        if not self._searching:
            return
        if not may_search:
            return self._search.begin(self.driver.count, LONG_LOOK)
        if found := self._search.look(in_place=self._established):
            unbroken = found.in_place and self.lock.locked
            earliest = self._reached - self.options.latency
            before = self._search.run_backwards(found, max(earliest, self.lock.changed))
            self.driver.outputs(found.output - len(before), found.output)[:] = before
            estimate = found.estimate
            if found.framing and found.framing.mirrored:
                self._invert(found.output - len(before))
                estimate = estimate.mirrored()
            seen = self._restart(estimate, found.output, found.stretch)
            if self.frames:
                self._set_origin(found.framing and found.framing.origin, seen - len(before))
                self.frames.doubted, self.frames.due = found.output, self._reached
            if len(before):
                seen = found.output - len(before)
                self.lock.rewind(seen)
                self.lock.set_locked(seen, True)
            if self._established:
                self.lock.add(seen, "restart")
            if not unbroken:
                self.lock.add(seen, "ambiguous")
            self._established, self.reference.taught = True, None

    def _invert(self, first: int) -> None:
        """Take the conjugate of the input from now on, and of the outputs from this one on."""
        samples, self.inverted = self.driver.samples, not self.inverted
        for values in samples.view(samples.first, samples.end), self.driver.outputs(first, NEVER):
            np.conjugate(values, values)

    def _set_origin(self, origin: int | None, first: int) -> None:
        self.reference.set_origin(origin)
        first = max(first, self._reached - self.options.latency)
        self._origins = [each for each in self._origins if each[0] < first] + [(first, origin)]

    def frame_starts(self, first: int) -> Iterator[int]:
        """The outputs from this one on that have been delivered, and that begin a frame."""
        while len(self._origins) > 1 and self._origins[1][0] <= first:
            del self._origins[0]
        for (start, origin), (stop, _) in pairwise([*self._origins, (NEVER, None)]):
            if origin is not None and self.frames:
                start, length = max(start, first), self.frames.length
                yield from range(
                    start + (origin - start) % length, min(stop, self.delivered), length
                )

    def _review_frames(self, frames: FrameSynchronizer) -> None:
        driver, layout, count = self.driver, self.layout, self.driver.count
        first, known = count - frames.window, self.reference.origin is not None
        if first < driver.aimed_from or not self._established:
            frames.due = driver.aimed_from + frames.window if self._established else NEVER
            return
        fix = frames.find(driver.outputs(first, count), first)
        if fix is None or (
            (fix.inverted or fix.origin % 2 * self.reference.paired) and not self.may_learn
        ):
            return frames.rest(count, None)
        # Outputs that are still held back, or that the next steps read, are put right too.
        origin, since = fix.origin, max(frames.doubted * known, count - self.options.latency)
        changed, estimate = known and fix != (self.reference.origin, 0, False), None
        if fix.inverted:
            estimate = driver.estimate().mirrored()
            estimate = estimate._replace(frequency=estimate.frequency + 2 * layout.turn)
            self._invert(min(since, first))
            outputs = driver.outputs(min(since, first), count)
            outputs *= np.exp(4j * np.pi * layout.turn * np.arange(len(outputs), 0, -1))
        if self.reference.paired and origin % 2:
            estimate, origin = realigned(layout, estimate or driver.estimate(), 1, 0), origin - 1
            outputs = driver.outputs(min(since, first), count)
            outputs[:-1] = outputs[1:]
        turn, _ = frames.check(driver.outputs(first, count), first, origin)
        if turn:
            driver.outputs(since, count)[:] *= (
                np.exp(-2j * np.pi * turn) if layout.dtype.kind == "c" else -1
            )
        self._set_origin(origin, since)
        if estimate:
            estimate = estimate._replace(phase=estimate.phase + turn, span=LONG_LOOK)
            self._restart(estimate.after(-WINDOW), count - WINDOW)
        else:
            driver.engine.turn_carrier(turn)
        if changed:
            self.lock.add(count, "ambiguous")
        confirmed = (not changed and frames.doubted <= first) or not known
        self.lock.ambiguous &= not confirmed
        frames.rest(count, confirmed)

    def _pass_marks(self) -> bool:
        driver = self.driver
        while self._gaps and driver.position >= self._gaps[0]:
            del self._gaps[0]
            if self._established or self._training:
                self.lock.add(driver.count, "ambiguous")
                if self.frames:
                    self.frames.doubt(driver.count)
        begins = self.marks.begins_training(1 + self.reference.paired)
        if begins:
            self._begin_training(driver.count, driver.position)
        return begins

    def _slack(self) -> int:
        return SLACK * (len(self.reference.training) >= CHECKED)

    def _begin_training(self, first: int, position: float) -> None:
        """A link that has worked meets it as data, so that a wrong mark can do it no harm."""
        length = len(self.reference.training)
        status = self.driver.status()
        working = status.locked or status.moving or status.holding
        checks = self._established and self.layout.guard and working
        wait = (
            min(CHECKED + SLACK, length - self._slack())
            if checks
            else fit_length(self.layout, length)
        )
        self._training, self._seeking = Training(first, position, first + wait), None
        self.reference.taught = None if checks else first
        self.lock.add(max(first, self._reached - self.options.latency), "training")

    def _review_training(self, training: Training) -> None:
        driver, length = self.driver, len(self.reference.training)
        count, fitted = driver.count, fit_length(self.layout, length)
        whole = count >= training.first + fitted and training.tried < count
        if not training.found and self.reference.taught is None:
            # A long shift is better made by a fit, where there are enough symbols for one.
            far = whole and length < FEWEST_JUDGED
            self._align(training, self.layout.span // 2 if far else self._slack())
        status = driver.status()
        if whole and self.may_learn and (training.weak or not (training.found and status.locked)):
            self._fit(training, LONG_LOOK if training.weak else fitted)
            if driver.count < count:  # it has gone back, and is due here again
                return
        if not training.found and (status.moving or not (status.locked or status.holding)):
            self.reference.taught = training.first
        if count < (end := training.first + length):
            training.weak &= count < training.first + LONG_LOOK
            later = max(training.first + fitted, 2 * count - training.first)
            done = training.found and (status.locked or training.tried)
            training.due = min(
                end, training.first + LONG_LOOK if training.weak else end if done else later
            )
            return
        learned = self.reference.taught is not None and status.mse < self.layout.geometry.power / 2
        judged = training.tried and self.layout.guard and length >= FEWEST_JUDGED
        self._training = None
        if judged and not training.found and not learned:
            self.lock.add(count, "misfit")
            if not self._established:
                return self._seek(training.first)
        self.lock.ambiguous &= not training.found
        self.lock.add(count, "payload")
        self._established = True
        if self.frames:
            self.frames.due = min(self.frames.due, count)
        self._searching &= length < FEWEST_JUDGED  # a longer one does more than a blind search
        self._watch_lock()

    def _seek(self, first: int) -> None:
        options, self.reference.taught = self.options, None
        reach = USUAL_OFFSET if options.max_offset is None else options.max_offset
        self._seeking = TrainingSearch(
            self.driver, self.reference.training_at(0), first, reach * options.carrier
        )
        if self.may_learn:
            self.driver.engine.write_taps(np.zeros(self.layout.size, self.layout.dtype), 0)

    def _align(self, training: Training, reach: int) -> None:
        """Find the training in the outputs, and put right any turn or slip."""
        driver, layout, count = self.driver, self.layout, self.driver.count
        skipped = max(0, count - training.first - LONG_LOOK)
        outputs = driver.outputs(max(0, training.first + skipped - reach), count)
        reach = len(outputs) - (count - training.first - skipped)
        known = self.reference.training_at(training.first)[skipped:]
        symmetry = layout.geometry.symmetry if self.options.carrier else 1
        lag, turn, evidence = align(outputs, known, reach, layout, symmetry)
        # A training that is too short to overrule the link can do so with those that follow.
        evidence += self._unproved.evidence * (
            self._unproved[:2] == (lag, turn) and evidence > FOUND
        )
        self._unproved = Alignment(lag, turn, evidence)
        doubted = self.lock.ambiguous or not self.lock.locked
        tried = log((2 * reach + 1) * symmetry)
        if evidence < FOUND + (tried if doubted else (tried + CHANGED) * bool(lag or turn)):
            return
        clock, self._unproved = self.marks.clock, Alignment(0, 0, 0)
        # The link's own count is believed, unless it may have slipped and the mark is sure.
        sure = clock.in_step or not layout.steer_clock or abs(lag) > 1 or not self.lock.locked
        too_far = abs(lag) > self._slack() or count > training.first + lag + len(
            self.reference.training
        )
        moved = bool(lag) and (
            (doubted and sure)
            or clock.overrules
            or too_far
            or (self.reference.paired and lag % 2 == 1)
        )
        if moved and not self.may_learn:
            return
        elif moved and (driver.status().moving or not self.lock.locked):
            pass  # the rest of the training teaches it anew
        elif moved:
            driver.engine.write_taps(
                advanced(layout, driver.engine.read_taps(), lag), ANCHOR * layout.size
            )
            driver.engine.turn_carrier(turn + lag * driver.status().frequency)
        else:
            driver.engine.turn_carrier(turn + self.reference.paired * lag / 4)
            training.first += lag
        training.found, self.reference.taught = not moved, training.first
        if layout.steer_clock and clock.found_late(driver, lag, moved):
            self.lock.add(count, "ambiguous")

    def _fit(self, training: Training, length: int) -> None:
        """Fit the last stretch of the training whole, and start again from that if it is better."""
        driver, layout, count = self.driver, self.layout, self.driver.count
        training.tried, status, geometry = count, driver.status(), layout.geometry
        if self._established and not self._fits.allows(count):
            return
        stop = min(count, training.first + len(self.reference.training))
        first, now = max(training.first, stop - length), driver.estimate()
        length = stop - first
        known = self.reference.training_at(training.first)[first - training.first :][:length]
        position = (
            training.position if first == training.first else now.after(first - count).position
        )
        frequency = driver.estimate(kept=True).frequency if self._established else layout.turn
        expected = Estimate(position, now.step, now.resampling, frequency=frequency)
        if self._established and layout.steer_clock:
            expected = with_clock(driver, expected, WINDOW)
        stretch = driver.stretch(position)
        fit = fit_training(stretch, known, expected, self.options.max_offset, self.options.carrier)
        if fit.chance > LOG_CHANCE and (length >= FEWEST_JUDGED or self._established):
            return self._fits.spend(count, 1)
        last = min(CHECKED, length)
        outputs = driver.outputs(stop - last, stop) if count - stop < LONG_LOOK else 0
        error = power(outputs - known[-last:]) / geometry.power
        training.weak = fit.error > WEAK and not self._established
        if self._established:
            # In a moving channel the engine does better than a fit, unless it is far astray.
            astray = (
                abs(fit.estimate.frequency - now.frequency) * length > 0.15 or not status.moving
            )
            better = (
                self.reference.taught is None
                or (2 if astray else 6) * fit.error < error
                or expected.step != now.step
            )
        else:
            simple = layout.size == layout.forward_taps and stretch.damaged is None
            slow = self.takes_taps and error > 4 * fit.error + 1e-3
            better = (
                slow
                or not (fit.plain and simple and first == training.first)
                or layout.offset
                or training.weak
            )
        training.found, self.reference.taught = True, training.first
        if better:
            self._restart(
                fit.estimate
                if self.takes_taps
                else fit.estimate._replace(taps=None, weight=0, snr=0),
                first,
                stretch,
            )
