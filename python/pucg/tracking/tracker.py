"""Keeps an engine on a stream's signal.

The engine tracks while it is in lock, and holds its last good state when lock goes. The tracker
acts only at the outputs where a review is due, or where the engine reports an event. A review asks
whether anything explains the last samples better than the present state: that state shifted or
turned, a fit to known symbols, or a blind start. If so, the engine starts again from there.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from enum import IntEnum
from math import floor
from typing import Any

import numpy as np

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
from pucg.settings.tuning import FRAME, LARGEST_CLOCK_ERROR
from pucg.tracking.attempt import is_clean
from pucg.tracking.driver import Driver, look_back
from pucg.tracking.frames import FrameSynchronizer
from pucg.tracking.imbalance import Imbalance
from pucg.tracking.link import RECENT, Link, Options
from pucg.tracking.lock import LONG_LOOK, REST
from pucg.tracking.reference import Reference
from pucg.tracking.search import Search
from pucg.tracking.trainings import FEWEST_JUDGED, Trainings

# A lock whose SNR has fallen by this factor, from a best that fades, is searched beside.
FALL = 4


class State(IntEnum):
    """The first three have the values of the stock equalizers' state output."""

    WAITING = 0
    TRAINING = 1
    DECISIONS = 2
    BLIND = 3


class Tracker:
    def __init__(
        self, layout: Layout, engine: EqualizerEngine, reference: Reference, options: Options
    ) -> None:
        samples = History(layout.inputs, layout.dtype, look_back(layout, 0))
        self.driver = Driver(layout, engine, samples, options.latency + 2 * LONG_LOOK)
        self.link = link = Link(self.driver, reference, options)
        self.lock, self.trainings, self.frames = link.lock, Trainings(link), FrameSynchronizer(link)
        self._search, self._imbalance = Search(link), Imbalance(link)
        self.driver.kept += self.frames.kept
        self._gaps: list[int] = []  # samples before which some were lost
        self._passed: list[tuple[float, int]] = []  # positions of recent outputs
        self._margin = look_back(layout, RECENT + FRAME + options.latency)
        self._longest_step = layout.input_sps * (1 + 3 * LARGEST_CLOCK_ERROR)
        self._best_snr, self._best_at = 0.0, 0
        self.delivered = 0  # outputs that the user has
        engine.start(Estimate(0.0, layout.input_sps, frequency=layout.turn))
        if options.blind:
            taps = np.zeros(layout.size, layout.dtype)
            taps[layout.delay * layout.sps] = 1
            engine.write_taps(taps, 0)
            self._search.begin(0)
        elif not options.tagged:
            self.trainings.marks.add(0)

    @property
    def state(self) -> State:
        if self.trainings.present:
            return State.TRAINING
        if self.link.established:
            return State.DECISIONS
        return State.BLIND if self.link.options.blind else State.WAITING

    def take(self, rows: Sequence[np.ndarray]) -> None:
        driver, link = self.driver, self.link
        needed = self.trainings.needs + self._search.needs
        rows = [row.conj() for row in rows] if link.inverted else rows
        driver.samples.append(
            rows, floor(driver.position - needed * self._longest_step) - self._margin
        )

    def mark_gap(self, sample: int) -> None:
        insort(self._gaps, sample)

    def adopt_taps(self) -> None:
        """Taps from outside stand in for a training that has not come yet."""
        self.link.established, self.trainings.seeking = True, None
        self._search.abandon()
        self.driver.aimed_from = max(self.driver.aimed_from, self.link.layout.delay)
        self._watch_lock()

    def locate(self, sample: int) -> tuple[int, float]:
        """For a sample since `forget_positions`: its output, and how far that lies after it."""
        marks, points = self.trainings.marks, self._passed
        points = points or [self._place()]
        index = bisect_right(points, (sample, NEVER))
        (position, count), step = points[max(0, index - 1)], self.driver.step
        if 0 < index < len(points) and points[index][1] - count > FRAME:
            step = (points[index][0] - position) / (points[index][1] - count)
        whole = marks.whole((sample - position) / step)
        if sample in marks.counted:  # later marks in the call may have changed the rounding
            whole = marks.counted[sample] - self.link.layout.delay - count
        return (
            count + whole + self.link.layout.delay,
            position + whole * step - sample,
        )

    def _place(self) -> tuple[float, int]:
        """The engine's position as the marks have it, and its output."""
        return self.driver.position - self.trainings.marks.offset, self.driver.count

    def forget_positions(self) -> None:
        del self._passed[:-1]
        self.trainings.marks.counted.clear()

    def run(self, arrays: Sequence[Any], latency: int) -> list[Event]:
        """Fill the arrays for symbols, errors, taps and states, of which the last three may be
        None, until they or the samples run out. `delivered` then says how far that was."""
        symbols, error, taps, state = arrays
        driver, link, first = self.driver, self.link, self.delivered
        marks, options, limit = self.trainings.marks, link.options, first + len(symbols)
        starved = False
        while True:
            count, final, until = driver.count, link.reached - options.latency, NEVER
            ready = min(link.reached - latency, limit, max(count, final))
            if ready > (at := self.delivered):
                symbols[at - first : ready - first], self.delivered = (
                    driver.outputs(at, ready),
                    ready,
                )
            if starved:
                return self.lock.take(self.delivered)
            if not (live := count >= link.reached):
                stop = final if count < final else link.reached
            elif count >= (stop := self._due()):
                self._review()
                continue
            elif marks or self._gaps:
                if self._pass_marks():
                    continue
                stop, until = (
                    min(stop, marks.next_output),
                    min([marks.next_sample, *self._gaps[:1]]),
                )
            now, at, training = self.state, count - first, self.trainings.present
            tracks = link.established or bool(training and training.found)
            adapts = options.adapt_after_training or now != State.DECISIONS or not live
            flags = driver.run(
                min(stop, limit + latency) if live else stop,
                link.reference if link.established or training else None,
                link.may_learn and adapts,
                tracks and options.carrier,
                tracks,
                until,
                error[at:] if error is not None and live else None,
                taps[at:] if taps is not None and live else None,
            )
            if driver.count == count:
                return self.lock.take(self.delivered)
            if live:
                link.reached = driver.count
                self._passed.append(self._place())
                if state is not None:
                    state[at : driver.count - first] = now
            # With no event, a run that falls short has used up the samples.
            starved = live and not flags and until == NEVER and driver.starved
            if count < final == driver.count and driver.status().locked:
                self._update_lock(final)
            elif flags and count >= final:
                self._notice(flags, live)

    def _due(self) -> int:
        trainings = self.trainings.present or self.trainings.seeking
        return min(
            self.lock.due, self._imbalance.due, self.frames.due, (trainings or self._search).due
        )

    def _review(self) -> None:
        count, trainings = self.driver.count, self.trainings
        if count >= self.lock.due:
            self._update_lock(count)
        elif count >= self._imbalance.due:
            self._imbalance.review()
        elif count >= self.frames.due:
            self.frames.review()
        elif trainings.present or trainings.seeking:
            if trainings.review():
                self.frames.doubt(count)
                # A training that can be fitted does more than a blind search.
                if len(self.link.reference.training) >= FEWEST_JUDGED:
                    self._search.end()
                self._watch_lock()
        else:
            self._watch_lock()
            if count >= self._search.due and (found := self._search.review()):
                self._imbalance.begin()
                self.frames.begin(found.framing and found.framing.origin, found.output)

    def _pass_marks(self) -> bool:
        """Returns whether a training begins."""
        driver = self.driver
        while self._gaps and driver.position >= self._gaps[0]:
            del self._gaps[0]
            if self.link.established or self.trainings.present:
                self.lock.add(driver.count, "ambiguous")
                self.frames.doubt(driver.count)
        if begins := self.trainings.marks.begins_training(1 + self.link.reference.paired):
            self.trainings.begin(driver.count, driver.position)
            self._search.abandon()
        return begins

    def _notice(self, flags: int, live: bool) -> None:
        count = self.driver.count
        for position, name in events_of(flags & ~(LOCK | UNLOCK | STIR), count - 1):
            self.lock.add(position, name)
        if flags & (UNLOCK | AMBIGUOUS) and not flags & LOCK:
            self.lock.doubt(count)
        if flags & (LOCK | UNLOCK | AMBIGUOUS):
            self._update_lock(count - 1)
            self.frames.doubt(count)
        if flags & UNLOCK and live:
            self.trainings.doubt()
        if flags & STIR and live:
            (self.trainings.seeking or self._search).hurry(count)

    def _update_lock(self, output: int) -> None:
        self.lock.update(self.driver, output)
        self._watch_lock()

    def _watch_lock(self) -> None:
        """Out of lock, the input is searched. A lock that is new, or far worse than it was,
        may be a poor local minimum."""
        link, search = self.link, self._search
        status = self.driver.status()
        best = self._best_snr * 0.5 ** ((link.reached - self._best_at) / REST)
        if self.lock.locked and status.snr > best:
            self._best_snr, self._best_at = status.snr, link.reached
        worse = FALL * status.snr < best and not (
            is_clean(status, link.layout) or self.trainings.recur
        )
        if self.lock.locked and search.needs:
            if (search.is_settled(status) and not worse) or self.trainings.recur:
                search.end()
        elif (worse or not self.lock.locked) and not search.needs and self._may_search():
            search.begin(link.reached)

    def _may_search(self) -> bool:
        return self.link.established and self.link.layout.guard
