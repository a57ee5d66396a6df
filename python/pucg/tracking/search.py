"""The blind search of a stream: when to search, over what window, and at what pace."""

from functools import cached_property
from math import ceil

import numpy as np

from pucg.acquisition.blind import longest_window, shortest_window
from pucg.acquisition.budget import CALL, Budget, Pace
from pucg.engine.backend import make_engine
from pucg.engine.interface import NEVER, Status
from pucg.settings.algorithms import ExactCG
from pucg.tracking.attempt import Attempt, Found, is_clean, run_cost
from pucg.tracking.backwards import run_backwards
from pucg.tracking.changes import LOOKED_AT, statistics_of, steady_outputs
from pucg.tracking.driver import Driver
from pucg.tracking.link import Link
from pucg.tracking.lock import LONG_LOOK

# The most outputs between looks at the input, and the operations of one.
LOOK_INTERVAL, LOOK_COST = 4096, 25 * CALL
# Operations for each output and tap in the long run: about an eighth of the stock NLMS's time.
# Shorter filters count as so many taps.
RATE, FEWEST_TAPS = 8, 20
# A link that a search found earns this many times as much while it holds, so that one which is
# often retuned is always found at once.
REWARD = 10
# The budget holds so many searches of the longest window. Doubling up to it takes about half.
LONGEST_SEARCHES = 10
# The most operations for so many input samples: a few milliseconds.
PEAK, PEAK_SAMPLES = 4.2e7, 4096
# Outputs in which an engine that has lost its signal may find it again by itself.
PATIENCE = 512
# A blind fit adds an error of about its taps over its symbols. Beside the noise, this is small.
MISADJUSTMENT = 1 / 16


class Search:
    """Soon after the input changes, then over windows that double, then as the budget allows.

    One budget pays for all of it. A search leaves enough there for each longer window, so an input
    that keeps changing cannot use up what a steady signal after it will need.
    """

    def __init__(self, link: Link) -> None:
        self._link, self._driver, layout = link, link.driver, link.layout
        frames = 0 if link.reference.frame is None else 2 * len(link.reference.frame)
        self.longest, self._shortest = max(longest_window(layout), frames), shortest_window(layout)
        self._rate = RATE * max(layout.size, FEWEST_TAPS)
        self._budget = Budget(LONGEST_SEARCHES * self._usual_cost(self.longest), self._rate)
        windows = (self.longest >> k for k in range((self.longest // PATIENCE).bit_length() - 1))
        self._ladder = [(window, self._usual_cost(window)) for window in windows]
        self._found_at, self._looked = NEVER, 0
        self._pace = Pace(PEAK, PEAK_SAMPLES / layout.input_sps)
        self.end()

    @cached_property
    def _trial(self) -> Driver:
        layout, backend = self._link.layout, self._link.options.backend
        return Driver(
            layout, make_engine(layout, ExactCG(), backend), self._driver.samples, LONG_LOOK
        )

    @property
    def needs(self) -> int:
        """Past outputs whose input it may read: none unless it has begun."""
        waited = self._driver.count - self._attempt.last if self._attempt else 0
        return (self.longest + max(0, waited)) * (self.due < NEVER)

    def begin(self, output: int) -> None:
        """The input has changed here."""
        if (held := output - self._found_at - self.longest // 4) > 0:
            self._budget.spend(output, -REWARD * self._rate * held)
        self._found_at = NEVER
        self._changed(output)
        self.abandon()
        self._wait(self._next)

    def _changed(self, output: int) -> None:
        self._since, self._statistics = output, np.zeros(0)
        lost = self._link.established and not self._link.lock.locked
        self._next = output + (PATIENCE if lost else self._shortest)
        self._searched = 0  # the longest window since

    def end(self) -> None:
        self.due = NEVER
        self.abandon()

    def abandon(self) -> None:
        """The engine has been told something that a search under way does not know."""
        self._attempt: Attempt | None = None
        self._windows: list[int] = []

    def hurry(self, output: int) -> None:
        # An input that changes all the time must not put the search off for ever.
        if self.due < NEVER and (self._searched or output - self._since < LOOK_INTERVAL // 4):
            self.begin(output)

    def is_settled(self, status: Status) -> bool:
        """Whether a signal in lock needs no more search. A poor local minimum can lock too, and
        without its frame so can an alias of the carrier."""
        layout = self._link.layout
        needed = min(status.snr * layout.size / MISADJUSTMENT, self.longest)
        searched = self._searched >= needed and not self._attempt
        return not self._link.reference.lacks_frame and (is_clean(status, layout) or searched)

    def review(self) -> Found | None:
        """Returns what the engine has been started from, if anything."""
        link, driver = self._link, self._driver
        if not link.may_learn or (link.established and not link.options.adapt_after_training):
            self.begin(link.reached)
            self.due += LONG_LOOK
            return None
        if self._attempt and self._attempt.outdated:
            self.abandon()
        if not self._attempt:
            self._windows = self._look()
        while self._attempt or self._windows:
            if not self._attempt:
                self._attempt = Attempt(link, self._trial, self._windows.pop(0))
            attempt = self._attempt
            while attempt.cost is not None:
                if not self._pay(attempt, attempt.cost):
                    return None
                attempt.step()
            if (found := attempt.found) and attempt.improves(found, driver.status()):
                if not self._pay(attempt, run_cost(link.layout, driver.count - attempt.first)):
                    return None
                self.abandon()
                self._plan()
                self._found_at = found.output
                return self._take(found)
            self._attempt = None
            if attempt.strong:  # the windows in between would show nothing more
                self._searched = self.longest
                self._next = max(self._next, self._since + self.longest)
        self._plan()
        return None

    def _usual_cost(self, window: int) -> float:
        layout = self._link.layout
        each = 1500 * (1 + layout.offset) + 40 * min(layout.size, 128)
        return 800 * CALL + each * window

    def _plan(self) -> None:
        """The next look is when the window can double."""
        count = self._driver.count
        doubled = self._since + (1 << max(1, self._looked - self._since).bit_length())
        due = max(doubled, self._next)
        self._wait(max(count + 1, min(due, self._looked + LOOK_INTERVAL)))

    def _wait(self, output: int) -> None:
        while output < self._since + LOOK_INTERVAL and not self._can_pay(self._shortest, output):
            output += max(output - self._since, self._shortest)
        self.due = ceil(max(output, self._budget.holds_from(self._usual_cost(self._shortest))))

    def _can_pay(self, window: int, output: int) -> bool:
        """A search that repeats the longest leaves enough for all windows."""
        age = 0 if self._searched == self.longest else output - self._since
        reserve = sum(cost for longer, cost in self._ladder if longer > age)
        return output >= self._budget.holds_from(self._usual_cost(window) + reserve)

    def _pay(self, attempt: Attempt, cost: float) -> bool:
        """Returns whether the step may be taken now. If not, it is due later."""
        count = self._driver.count
        # Outputs that are held back could be lost by waiting.
        if attempt.last - attempt.first > self._link.options.latency:
            self.due = ceil(self._pace.take(count, cost))
            if self.due > count:
                return False
        self._budget.spend(count, cost)
        return True

    def _look(self) -> list[int]:
        """The windows to search now."""
        driver, count = self._driver, self._driver.count
        self._looked = count
        self._budget.spend(count, LOOK_COST)
        now, before = statistics_of(driver, count - self._since), self._statistics
        chance = 4 / min(LOOKED_AT, count - self._since) ** 0.5
        if len(before) and np.abs(now - before).max() > 1.5 * chance:
            self._changed(max(self._since, count - LOOK_INTERVAL // 4))
        if (age := count - self._since) >= LOOKED_AT:
            self._statistics = now
        white_noise = (
            age < self.longest and not self._link.lock.locked and np.abs(now).max() < chance
        )
        if white_noise or not (windows := self._affordable()):
            return []
        if (steady := steady_outputs(driver, windows[0])) < windows[0]:
            self._changed(count - steady)
            windows = self._affordable()
        if windows:
            window = self._searched = windows[0]
            doubled = self._since + min(2 * window, self.longest)
            self._next = count + window if window == self.longest else doubled
        return windows

    def _affordable(self) -> list[int]:
        count, age = self._driver.count, self._driver.count - self._since
        if count < self._next:
            return []
        window = self.longest if age >= self.longest else 1 << age.bit_length() - 1
        short = min(window, 4 * self._shortest)
        while not self._can_pay(window, count):
            window //= 2
            if window < max(short, 4 * self._searched):  # it would add too little for its cost
                return []
        if window <= 2 * short or self._driver.status().locked:
            return [window]
        # A signal may have begun unnoticed, or its carrier may wander too much for a long window.
        return [window, max(short, window // 4)]

    def _take(self, found: Found) -> Found:
        link, lock = self._link, self._link.lock
        unbroken, estimate = found.in_place and lock.locked, found.estimate
        before = run_backwards(link, self._trial.engine, found, max(link.final, lock.changed))
        first = found.output - len(before)
        self._driver.outputs(first, found.output)[:] = before
        if found.framing and found.framing.mirrored:
            link.invert(first)
            estimate = estimate.mirrored()
        seen = link.restart(estimate, found.output, found.stretch)
        if len(before):
            lock.rewind(seen := first)
            lock.set_locked(seen, True)
        if link.established:
            lock.add(seen, "restart")
        if not unbroken:
            lock.add(seen, "ambiguous")
        link.established, link.reference.taught = True, None
        return found._replace(output=first)
