"""The adaptive filter's loop.

    x → blanker → delay → candidate taps → carrier → limiter → y
                    ↑           ↑             ↑
    d → blanker → less DC and tones, and the carrier → learners, tests and drift loops

Only the default algorithm has several candidates, DC and tones, and drift. A frame is the 64
samples between updates of levels and loops, a group is 16, and a slot is a place in the frame.
"""

from math import isfinite, pi

import numpy as np

from pucg.engine.interface import UNLOCK, Layout, Status
from pucg.engine.reference.adapter import scrubbed
from pucg.engine.reference.candidates import Candidates
from pucg.engine.reference.delay import Delay
from pucg.engine.reference.disturbance import Disturbance
from pucg.engine.reference.drift import Drift
from pucg.engine.reference.guard import Action, Guard
from pucg.engine.reference.likelihood import Limiter
from pucg.engine.reference.lines import Lines, energy, longest_block
from pucg.engine.reference.narrowing import clamp
from pucg.engine.reference.offset_search import OffsetSearch
from pucg.engine.reference.path import Path
from pucg.engine.reference.screen import Screen
from pucg.settings import tuning as t
from pucg.settings.algorithms import Algorithm, ExactCG
from pucg.settings.checks import MAX_TAPS
from pucg.settings.tuning import FRAME, GROUP


class FilterLoop:
    """Implements pucg.engine.interface.FilterEngine."""

    kernel = "numpy"
    paths: Candidates

    def __init__(self, layout: Layout, algorithm: Algorithm) -> None:
        self.layout, self.span = layout, 1 << (layout.forward_taps - 1).bit_length()
        self.algorithm = algorithm
        self.reset()

    def reset(self) -> None:
        layout = self.layout
        history = max(longest_block(min(MAX_TAPS, layout.size)), 2 * self.span, 2 * FRAME)
        self.lines = Lines(layout, history)
        self.screen = Screen(layout.span, layout.inputs + 1, layout.dtype)
        self.guard, self.limiter = Guard(layout.size), Limiter()
        self.drift, self.search = Drift(layout.size), OffsetSearch(layout.size)
        self.delay: Delay | None = None
        # Of this frame: d; what x may explain of it, and y, both with the carrier off.
        self.desired, self.targets, self.estimates = np.zeros((3, FRAME), layout.dtype)
        self.clock, self.learning, self.learning_from = 0, False, 0
        self.form: tuple[type, bool] | None = None
        self.configure(self.algorithm)

    def configure(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.by_fft = algorithm.suits_fft and self.layout.forward_taps >= t.LONG_TAPS
        if self.form != (type(algorithm), self.by_fft):
            self._replace_paths()
        self.exact = isinstance(algorithm, ExactCG)
        self.robust = isinstance(algorithm, ExactCG) and algorithm.forgetting is None
        if not self.robust:
            self.paths.stop_trials()
        for path in self.paths.current, self.paths.fresh, self.paths.former:
            path.learner.configure(algorithm, True)
            path.drop()

    def _replace_paths(self) -> None:
        """The new learner starts from the taps in use."""
        current, fresh, former = (Path(self.lines, self.algorithm, self.by_fft) for _ in range(3))
        if self.form:
            current.taps[:] = self._taps_in_use()
            current.replace(current.learner)
        self.paths = Candidates(current, fresh, former)
        self.form, self.learning_from = (type(self.algorithm), self.by_fft), self.clock
        self.disturbance = Disturbance(
            self.layout.forward_taps, self.layout.inputs, self.layout.dtype
        )
        # Only the default algorithm follows drift. The delay that it has reached stays.
        self.drift.carrier, self.turning = Drift(self.layout.size).carrier, False
        self.rotors = np.ones(FRAME, self.layout.dtype)
        self.drift.clock.sleep()
        if self.delay:
            self.delay.set(self.drift.clock.value, 0)

    @property
    def _share(self) -> float:
        return self.paths.share if self.layout.guard else 1.0

    def _taps_in_use(self) -> np.ndarray:
        taps = self.paths.mixed(self.paths.current.taps, self.paths.fresh.taps)
        return taps * self._share * self.rotors[self.clock % FRAME]

    def read_taps(self) -> np.ndarray:
        taps = self._taps_in_use()[self.lines.shown]
        return np.zeros_like(taps) if self.layout.guard and not isfinite(energy(taps)) else taps

    def write_taps(self, taps: np.ndarray, weight: float) -> None:
        self.paths.current.taps[self.lines.shown] = taps * self.rotors[self.clock % FRAME].conj()
        self.paths.current.restart(weight)
        self.guard.reset()
        self.paths.trust(bool(taps.any()))

    def status(self) -> Status:
        clock = self.drift.clock
        return Status(**dict.fromkeys(Status._fields, 0))._replace(  # type: ignore[arg-type]
            frequency=self.drift.carrier.rate / (2 * pi * FRAME),
            resampling=clock.awake,
            position=self.clock - clock.value - clock.rate * (self.clock % FRAME) / FRAME,
            step=1 - clock.rate / FRAME,
        )

    @np.errstate(all="ignore")
    def filter(
        self,
        x: np.ndarray,
        d: np.ndarray,
        adapt: bool,
        y: np.ndarray,
        e: np.ndarray | None,
        taps: np.ndarray | None,
        at: int,
        count: int,
    ) -> tuple[int, int]:
        if count and adapt != self.learning:
            self._drop_blocks()
            self.learning, self.learning_from = adapt, self.clock
        done, flags, end = at, 0, at
        while done < at + count and not flags:
            if done == end:
                end = min(at + count, done + FRAME - self.clock % FRAME)
                self._stage(np.atleast_2d(x)[:, done:end], d[done:end])
            estimates = self._make_outputs(end - done)
            part = slice(done, done + len(estimates))
            y[part], done = estimates, part.stop
            if e is not None:
                e[part] = d[part] - estimates
            if taps is not None:
                taps[part] = self.read_taps()
            self.clock += len(estimates)
            flags = self._after_outputs()
        for values in (y, e):
            if self.layout.guard and values is not None:
                values[at:done] = scrubbed(values[at:done])
        return done - at, flags

    def _stage(self, x: np.ndarray, d: np.ndarray) -> None:
        slot, signals = self.clock % FRAME, [*x, d]
        if self.layout.guard:
            signals = [self.screen.check(k, values, slot, 1) for k, values in enumerate(signals)]
        rows, part = np.array(signals[:-1]), slice(slot, slot + len(d))
        self.lines.forward.stage(self.delay.passed(rows, slot) if self.delay else rows)
        steady = self.disturbance.steady[self.clock % t.TONE_INTERVAL :][: len(d)]
        self.desired[part] = signals[-1]
        self.targets[part] = self._turned(signals[-1] - steady, self.rotors[part].conj())

    def _turned(self, values: np.ndarray, rotors: np.ndarray) -> np.ndarray:
        """Not by NumPy's product, whose rounding depends on the place in the array."""
        return np.einsum("n,n->n", values, rotors) if self.turning else values

    def _make_outputs(self, most: int) -> np.ndarray:
        slot = self.clock % FRAME
        count = min(most, GROUP - slot % GROUP, self.screen.room(slot))
        for path in self.paths.running:
            if path.filled == 0:
                self._open_block(path)
            count = min(count, path.room())
        part = slice(slot, slot + count)
        self.lines.forward.advance(count)
        self.estimates[part] = self.paths.filter(self.lines, slot, self.targets[part].copy())
        estimates = self._turned(self.estimates[part], self.rotors[part]) * self._share
        if self.layout.guard and self.learning and (self.exact or self.guard.doubt):
            return self.limiter.limited(self.desired[part], estimates)
        return estimates

    def _learns(self, path: Path) -> bool:
        return self.learning and path is not self.paths.former

    def _clean_for(self, outputs: int) -> bool:
        start = self.clock - outputs
        return self.learning and start >= self.learning_from and self.screen.clean_since(start)

    def _drop_blocks(self) -> None:
        for path in self.paths.running:
            path.drop()

    def _open_block(self, path: Path) -> None:
        resting = self.span if self.by_fft else FRAME
        length = max(1, path.learner.block_length()) if self._learns(path) else resting
        # A surge may be the onset of x, so blocks start short again after bad samples.
        if length > FRAME and self.learning and not self.screen.clean_since(self.clock - length):
            length = min(length, max(FRAME, resting // 8))
        path.open_block(self.lines, length, self.clock % FRAME)

    def _after_outputs(self) -> int:
        flags = self.screen.passed(self.clock)
        if flags and self.learning:
            self._drop_blocks()
            if not self.exact:
                self.guard.doubt = t.YOUTH
        for path in self.paths.running:
            if path.filled == path.length:
                self._close_block(path)
        if self.clock % GROUP == 0 and (self._clean_for(GROUP) if self.exact else self.learning):
            self._end_group()
        if self.clock % FRAME == 0:
            self._end_frame()
        flags, self.guard.flags = flags | self.guard.flags, 0
        return flags

    def _close_block(self, path: Path) -> None:
        block = path.close(self.lines, self.clock)
        block.least_energy = t.FADED * self.guard.level * self.layout.forward_taps
        if not self._learns(path) or not self.screen.clean_since(self.clock - block.count):
            return
        judged = self.layout.guard and path is self.paths.current
        action = self.guard.judge(block, path.learner, self.robust) if judged else Action.LEARN
        if action == Action.LEARN:
            path.learner.learn(block, path.taps)
        elif action != Action.SKIP:
            self._act(action)

    def _act(self, action: Action) -> None:
        path = self.paths.current
        if action == Action.RECOVER or not isfinite(energy(path.taps)):
            path.taps[:] = 0
        path.restart(t.ANCHOR * self.layout.size if action == Action.ANCHOR else 0)

    def _end_group(self) -> None:
        first = (self.clock - GROUP) % FRAME
        self.limiter.end_group(self.desired[first : first + GROUP])
        if not self.exact:
            return
        changed = self.paths.end_group(self.targets, self.estimates, first, self.robust)
        if changed and self.layout.guard:
            action = self.guard.start_again(Action.RESTART)
            if not self.robust:
                self._act(action)

    def _end_frame(self) -> None:
        if self.layout.guard or self.exact:
            self._follow_levels()
        if self.exact:
            self._follow_disturbance()
            if self.layout.steer_clock:
                self._follow_drift()
        if self.drift.clock.awake or self.delay:
            self._move_delay()

    def _follow_disturbance(self) -> None:
        residuals, estimates = (self.targets - self.estimates, self.estimates) * self.rotors
        self.disturbance.see_frame(self.clock, residuals, estimates)
        if self.clock % t.TONE_INTERVAL == 0:
            found = self.disturbance.end_interval(self.clock, self._clean_for(t.TONE_INTERVAL))
            # Taps that have never reduced the error were mostly fitted to that tone.
            if found and self.robust and not self.paths.earned:
                self._act(Action.RECOVER)

    def _follow_levels(self) -> None:
        screen, x = self.screen, self.lines.forward.last(FRAME).T
        signals = list(enumerate([*x, self.desired]))
        for signal, values in signals:
            screen.inspect(signal, values)
        for signal, values in signals:
            screen.follow(signal, energy(values) / FRAME)
        self.disturbance.see_inputs(x.mean(axis=1), screen.levels[:-1])
        screen.end_frame(self.clock)
        guarded = self.exact and self.layout.guard and self.learning
        if guarded and self.paths.outgrown(float(screen.levels[:-1].sum())):
            self.guard.reset()
            self._act(Action.RECOVER)

    def _follow_drift(self) -> None:
        carrier, learning = self.drift.carrier, self._clean_for(FRAME)
        # A narrowband error keeps its sign from window to window, whatever the clock does.
        if self.disturbance.narrowband:
            self.drift.clock.votes = 0
        if learning:
            self.drift.update(self.targets, self.estimates)
        clock = self.drift.clock
        # The statistics so far are of a path that slid through the filter.
        if clock.locked and abs(clock.rate) * self.layout.size > t.SMEAR * FRAME:
            self._act(Action.RESTART)
            self.paths.trust(True)
        clock.locked = False
        if self.layout.dtype.kind != "c":
            return
        if not learning or self.paths.cancelling:
            self.search.rest()
        elif (rate := self.search.see(self.lines, self.desired, carrier.rate)) is not None:
            carrier.rate = rate
            carrier.wake()
            if self.robust:
                self.paths.try_afresh(from_current=False)
            else:
                self._act(Action.RECOVER)
        self.turning |= carrier.awake
        if self.turning:
            carrier.value += carrier.rate
            self.rotors[:] = np.exp(1j * (carrier.value + carrier.rate * np.arange(FRAME) / FRAME))

    def _move_delay(self) -> None:
        clock = self.drift.clock
        if self.delay:
            self.delay.end_frame()
        else:
            assert self.layout.pulse is not None
            self.delay = Delay(self.layout.pulse, self.lines.forward)
        clock.rate, reach = clamp(clock.rate, FRAME * t.MOST_CLOCK_ERROR), self.delay.reach
        clock.value += clock.rate
        # The interpolator needs a delay, which the empty taps before the path share with it.
        due = self.clock % (4 * FRAME) == 0 or clock.value < 1
        if clock.awake and clock.value < reach + 1 and due:
            by = int(min(reach, (self.paths.current.onset() - clock.value + 1) / 2))
            if by > 0:
                self.lines.forward.rewind(by)
                for path in self.paths.running:
                    path.shift(by)
                clock.shift(by)
        end = clock.value + clock.rate
        if min(clock.value, end) < 0 or end > t.MOST_DELAY:
            clock.value = min(max(round(clock.value), 0), t.MOST_DELAY)
            clock.sleep()
            self.guard.flags |= UNLOCK
        self.screen.delay = int(clock.value) + reach
        self.delay.set(clock.value, clock.rate)
