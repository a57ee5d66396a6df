"""The blind search of a stream: when to search, and which find to take."""

from math import floor
from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.acquisition.alignment import align, realigned
from pucg.acquisition.blind import BlindSearch, longest_window, shortest_window
from pucg.acquisition.budget import Budget
from pucg.acquisition.pilots import Framing
from pucg.acquisition.stretch import Stretch
from pucg.engine.backend import make_engine
from pucg.engine.interface import NEVER, Estimate, Status
from pucg.frontend.history import History
from pucg.recording import finite
from pucg.settings.algorithms import ExactCG
from pucg.settings.constellations import power
from pucg.settings.tuning import FRAME, HARD_EXPONENT, LOCK_EVIDENCE
from pucg.tracking.driver import Driver, look_back
from pucg.tracking.link import Link
from pucg.tracking.lock import LONG_LOOK, is_periodic
from pucg.tracking.reference import Reference

# Outputs between looks at the input, and the samples and lags that a look takes.
LOOK_INTERVAL, LOOKED_AT, LAGS = 4096, 2048, 4
# Outputs over which a level is measured, and the ratio of two that no steady signal shows.
LEVEL_BLOCK, LEVEL_STEP = 128, 2
# Multiplications that failed searches may take: in a row, and for each output in the long run.
# That is about a fifth of the stock NLMS's time.
CAPACITY, RATE = 2e8, 300
# Or, for each symbol of a long window, as many as let two or three of them fail in a row.
WINDOW_CAPACITY = 5e4
# The window that finds a strong signal, whatever came before it.
SHORT = 512
# A blind fit adds an error of about its taps over its symbols. Beside the noise, this is small.
MISADJUSTMENT = 1 / 16


class Found(NamedTuple):
    estimate: Estimate
    output: int  # that the estimate is for
    stretch: Stretch
    in_place: bool  # it has the symbols where the engine has them
    framing: Framing | None


class Search:
    """Soon after the input changes, then over ever longer windows, then as the budget allows."""

    def __init__(self, link: Link) -> None:
        self._link, self._driver, self._frame = link, link.driver, link.reference.frame
        reach = 0.5 if link.options.max_offset is None else link.options.max_offset
        self._max_offset = reach if link.options.carrier else None
        # No kind of search may use up what another needs: an input that stays the same, a lock
        # that may not be the best, and a new signal with each length of window.
        self._routine = Budget(0, RATE)
        self._fresh: dict[tuple[int, bool], Budget] = {}
        self._trial: Driver | None = None
        frames = 0 if self._frame is None else 2 * len(self._frame)
        self.longest, self.due = max(longest_window(link.layout), frames), NEVER

    @property
    def needs(self) -> int:
        """Past outputs whose input it may read: none unless it has begun."""
        return self.longest * (self.due < NEVER)

    def begin(self, output: int, patience: int = 0) -> None:
        """The input has changed here. The engine gets so many outputs to find its own way."""
        self._since, self._searched = output, 0
        self._traits: np.ndarray | None = None
        self.due = output + max(patience, shortest_window(self._driver.layout))

    def end(self) -> None:
        self.due = NEVER

    def hurry(self, output: int) -> None:
        # An input that changes all the time must not put the search off for ever.
        if self.needs and (self._searched or output - self._since < LOOK_INTERVAL // 4):
            self.begin(output, 4 * FRAME * self._link.established)

    def review(self) -> Found | None:
        """Returns what the engine has been started from, if anything."""
        link, lock = self._link, self._link.lock
        if not link.may_learn or (link.established and not link.options.adapt_after_training):
            self.begin(link.reached, LONG_LOOK)
            return None
        if not (found := self._look(in_place=link.established)):
            return None
        unbroken, estimate = found.in_place and lock.locked, found.estimate
        before = self._run_backwards(found, max(link.final, lock.changed))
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

    def is_settled(self, status: Status) -> bool:
        """Whether a signal in lock needs no more search. A poor local minimum can lock too."""
        needed = min(status.snr * self._driver.layout.size / MISADJUSTMENT, self.longest)
        return not self._lacks_frame() and (self.is_clean(status) or self._searched >= needed)

    def _lacks_frame(self) -> bool:
        """Such a lock may be on an alias of the carrier."""
        return self._frame is not None and self._link.reference.origin is None

    def _look(self, in_place: bool) -> Found | None:
        """With `in_place`, a find keeps the symbols where the engine has them."""
        count = self._driver.count
        traits, before = self._traits_now(), self._traits
        chance = 4 / min(LOOKED_AT, count - self._since) ** 0.5
        if before is not None and np.abs(traits - before).max() > 1.5 * chance:
            self._since, self._searched = max(self._since, count - LOOK_INTERVAL // 4), 0
        if (steady := self._steady_from()) > self._since:
            self._since, self._searched = steady, 0
        age = count - self._since
        self.due, self._traits = count + min(age, LOOK_INTERVAL), traits
        if age < LOOKED_AT:
            self._traits = None
        window = min(age, self.longest)
        white_noise = (
            np.abs(traits).max() < chance and age < self.longest and not self._link.lock.locked
        )
        too_few = max(min(2 * self._searched, self.longest), shortest_window(self._driver.layout))
        if window < too_few or white_noise:
            return None
        short, long = self._budget(SHORT), self._budget(window)
        goes_on = window > SHORT and long.allows(count)
        found = None
        if short.allows(count) and not (
            goes_on and (window < 2 * SHORT or self._driver.status().locked)
        ):
            self._searched = max(self._searched, min(window, SHORT))
            found = self._search(min(window, SHORT), in_place, short)
        if goes_on and not found:
            self._searched = window
            found = self._search(window, in_place, long)
        return found

    def _budget(self, window: int) -> Budget:
        if self._searched >= self.longest:
            return self._routine
        capacity = max(CAPACITY, WINDOW_CAPACITY * window * (1 + self._driver.layout.offset))
        kind = max(window, SHORT).bit_length(), self._link.lock.locked
        # The short search for a lost signal matters most. The dozen others share thrice as much.
        rate = RATE if window <= SHORT and not self._link.lock.locked else RATE / 4
        return self._fresh.setdefault(kind, Budget(capacity, rate))

    def _steady_from(self) -> int:
        """The output since which the input has kept its level. A blind fit needs that."""
        driver = self._driver
        blocks = min(driver.count - self._since, LOOK_INTERVAL) // LEVEL_BLOCK
        end, length = floor(driver.position), floor(LEVEL_BLOCK * driver.step)
        x = driver.samples.view(end - blocks * length, end)[0].reshape(blocks, length)
        levels = finite(np.abs(x[:, :: max(1, length // LEVEL_BLOCK)]).mean(axis=1))
        other = np.flatnonzero(
            (levels > LEVEL_STEP * levels[-1:]) | (LEVEL_STEP * levels < levels[-1:])
        )
        return driver.count - (blocks - 1 - int(other[-1])) * LEVEL_BLOCK if len(other) else 0

    def _traits_now(self) -> np.ndarray:
        """Correlations and kurtosis of the recent input. All are zero for white Gaussian noise."""
        driver = self._driver
        end, stride = floor(driver.position), max(1, round(driver.layout.input_sps / 2))
        span = min(LOOKED_AT * stride, floor((driver.count - self._since) * driver.step))
        with np.errstate(all="ignore"):
            x = finite(driver.samples.view(max(0, end - span), end)[:, ::stride]).astype(complex)
            x -= np.add.reduce(x, 1, keepdims=True) / x.shape[1]
            x = x.ravel()
            squares, gaussian = x * x, 2 if driver.layout.dtype.kind == "c" else 3
            total, *sums = (np.vdot(x[: len(x) - lag], x[lag:]) for lag in range(LAGS + 1))
            kurtosis = (np.vdot(squares, squares) * len(x) / total - gaussian * total) / 2
            return finite(np.array([*sums, kurtosis]) / total)

    def is_clean(self, status: Status) -> bool:
        geometry = self._driver.layout.geometry
        return status.mse * 4 * HARD_EXPONENT < geometry.cell

    def _search(self, window: int, in_place: bool, budget: Budget) -> Found | None:
        driver = self._driver
        now, present, first = driver.estimate(), driver.status(), driver.count - window
        stretch = driver.stretch(now.after(-window).position)
        if stretch.silent:
            return None
        kept = driver.estimate(kept=True) if in_place else None
        blind, best, most = (
            BlindSearch(stretch, now, window, kept, self._max_offset, self._frame),
            None,
            0.0,
        )
        for estimate, fitted, framing in blind.estimates():
            reference = Reference(np.zeros(0))
            if framing and self._frame is not None:
                framing = framing._replace(origin=first + framing.origin)
                reference.frame = self._frame.conj() if framing.mirrored else self._frame
                reference.set_origin(framing.origin)
            status = self._try(estimate, first, stretch, reference)
            blind.cost += 40 * window * driver.layout.size
            # A fit pays for its free values, which also gain on noise.
            score = status.score - 2 * fitted - LOCK_EVIDENCE
            if score > most and (
                not present.locked
                or status.snr > 2 * present.snr
                or (framing and self._lacks_frame())
            ):
                placed = self._in_place(estimate, first) if in_place and not framing else None
                best, most = Found(placed or estimate, first, stretch, bool(placed), framing), score
                if fitted or self.is_clean(status):
                    break
        if best is None or self._link.established:
            budget.spend(driver.count, blind.cost)
        if best is None:
            self._searched = self.longest if blind.strong else self._searched
        return best

    def _try(
        self, estimate: Estimate, first: int, stretch: Stretch, reference: Reference
    ) -> Status:
        """Run another engine over the window. Its score is 0 unless it ends in lock on data."""
        driver = self._driver
        if self._trial is None:
            self._trial = Driver(
                driver.layout,
                make_engine(driver.layout, ExactCG(), self._link.options.backend),
                driver.samples,
                LONG_LOOK,
            )
        trial, last = self._trial, None
        trial.start(estimate, first, stretch)
        while trial.count != last:
            last = trial.count
            trial.run(
                driver.count,
                reference,
                True,
                self._max_offset is not None,
                end=floor(driver.position),
            )
        status, mean = trial.status(), driver.layout.geometry.points.mean()
        outputs = trial.outputs(max(first, trial.count - LONG_LOOK), trial.count)
        is_data = status.locked and not is_periodic(outputs - mean, status.snr)
        return status._replace(score=status.score * is_data)

    def _run_backwards(self, found: Found, earliest: int) -> np.ndarray:
        """The outputs before a find, as far back as lock holds, by running in reversed time."""
        driver, layout, estimate = self._driver, self._driver.layout, found.estimate
        if found.output <= earliest or layout.feedback_taps:
            return np.zeros(0, layout.dtype)
        assert self._trial and found.estimate.taps is not None
        # It starts inside the window, so that it is in lock by the time it leaves.
        turning = min(
            driver.count - layout.span, found.output + (driver.count - found.output) * 3 // 4
        )
        estimate, end = estimate.after(turning - found.output), floor(driver.position)
        mirrored = History(layout.inputs, layout.dtype, look_back(layout, 0))
        mirrored.append(
            list(driver.samples.view(driver.samples.first, end)[:, ::-1]), mirrored.first
        )
        oldest = estimate.position - (layout.forward_taps - 1) * estimate.step / layout.sps
        trial, data, last = (
            Driver(layout, self._trial.engine, mirrored, NEVER),
            Reference(np.zeros(0)),
            None,
        )
        taps = found.estimate.taps.reshape(layout.inputs, -1)[:, ::-1].ravel()
        trial.start(
            estimate._replace(position=end - 1 - oldest, frequency=-estimate.frequency, taps=taps),
            0,
        )
        edge = held = turning + 1 - found.output
        while last != trial.count < held + 4 * FRAME:
            last = trial.count
            trial.run(
                min(turning + 1 - earliest, last + 4 * FRAME),
                data,
                True,
                self._max_offset is not None,
            )
            if trial.count > edge and not trial.status().locked and held > edge:
                held = trial.count
                break
            held = max(edge, trial.count) if trial.status().locked else held
        return trial.outputs(edge, held)[::-1]

    def _in_place(self, estimate: Estimate, first: int) -> Estimate | None:
        """With the last trial's symbols where the engine's own outputs have them, if they show."""
        driver, layout, trial = self._driver, self._driver.layout, self._trial
        assert trial is not None
        reach, start = layout.span // 2, max(first, trial.count - LONG_LOOK)
        if trial.count - start < 4 * reach:
            return None
        spectrum = fft.fft(finite(driver.outputs(start + reach, trial.count)))
        sizes = np.abs(spectrum) + 1e-30  # a tone would drown the symbols
        old = fft.ifft(spectrum * np.minimum(1, 3 * np.median(sizes) / sizes))
        found = align(trial.outputs(start, trial.count), old, reach, layout, self._link.symmetry)
        placed = realigned(layout, estimate, found.lag, found.turn)
        assert placed.taps is not None and estimate.taps is not None
        # Taps that the shift pushes out of the filter must cost less than the noise does.
        whole = (1 - power(placed.taps) / power(estimate.taps)) * trial.status().snr < 1
        return placed if whole and found.evidence > LOCK_EVIDENCE / 2 else None
