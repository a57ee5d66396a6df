"""Turns the input samples at which trainings are marked into outputs, however the clock drifts.

Frames of one length are a clock in themselves. In a moving channel they are a better one than the
engine's loop, which takes fading for drift, so there they steer in its place.
"""

from bisect import bisect_right, insort
from math import ceil, floor

from pucg.engine.interface import NEVER
from pucg.settings.tuning import LARGEST_CLOCK_ERROR
from pucg.signals import wrapped
from pucg.tracking.driver import Driver

# Symbols within which a mark is taken to come whole frames after the last: as a rule, and if the
# marks come evenly.
IN_STEP, EVEN = 0.75, 2.5
# The steering is a line fitted to so many marks: at first, or when they are out of step; at most.
FEWEST_FITTED, MOST_FITTED = 6, 48
# Frames for which the marks steer after the channel was last seen to move.
PATIENCE = 16


class FrameClock:
    def __init__(self) -> None:
        self.in_step = False  # the last mark came whole frames after the one before
        self._even = False  # it came as many samples after that as usual
        self.overrules = False  # in a moving channel, it is more reliable than the clock loop
        self.place = 0.0  # how far after its output a mark lies, in symbols
        self._last = self._length = 0  # in outputs: the last mark, and a frame
        self._sample = self._gap = 0.0  # in samples: the same
        self._marks = self._steering = self._lag = self._proofs = 0

    def count(self, driver: Driver, symbols: float) -> int:
        """The output of a mark that lies so many symbols after the engine's next."""
        status, exact = driver.status(), driver.count + symbols - self.place
        self._steering = PATIENCE if status.moving else max(0, self._steering - 1)
        frames = max(1, round((exact - self._last) / self._length)) if self._length else 1
        output = self._last + frames * self._length
        sample = driver.position + symbols * driver.step
        away = abs(sample - self._sample - frames * self._gap)
        self._even = away <= max(2, driver.step / 2) * frames
        self.in_step = self._length > 0 and abs(exact - output) < (
            EVEN if self._even or self._proofs > 1 else IN_STEP
        )
        self.overrules = self._steering > 0 and (self.in_step or abs(wrapped(exact)) < 1 - IN_STEP)
        if not self.in_step:
            following = status.resampling or status.locked or status.moving
            self.place *= following
            output = driver.count + floor(symbols - self.place + (0.499 if following else 1e-9))
            self._length, self._marks, self._proofs = max(0, output - self._last), 0, 0
        self._last, self._marks = output, self._marks + 1
        self._gap, self._sample = (sample - self._sample) / (frames if self.in_step else 1), sample
        if not (self._steering and self._marks > 2):
            self.place += (driver.count + symbols - self.place - output) / min(self._marks, 3)
        return output

    def found_late(self, driver: Driver, lag: int, moved: bool) -> bool:
        """The training lay so many outputs after its mark, and the symbols have been `moved` to the
        mark or not. Returns whether frames have been miscounted."""
        again, self._lag = lag == self._lag, lag * driver.status().locked
        if not moved:
            self._last, self.place = self._last + lag, self.place - lag
        # A fade can shift the symbols too, so a length that has worked is changed late.
        self._proofs += not lag
        if not lag or not self._length or (moved and (not again or self._proofs > FEWEST_FITTED)):
            return False
        length = self._length + lag
        if again and self._steering:  # the clock is out by as much
            step = self._gap / length
            if abs(step / driver.layout.input_sps - 1) > LARGEST_CLOCK_ERROR / 2:
                return False
            driver.engine.lead_clock(step, 0, 2 * length)
            driver.step, self._lag, self._marks = step, 0, 2
        self._length, self._proofs = length, 0
        return self.in_step or self._even

    def steer(self, driver: Driver) -> None:
        """At the output that begins a training."""
        if not (self._steering and self._marks > 2):
            return
        late = (
            (self._sample - driver.position) / driver.step + driver.count - self._last - self.place
        )
        if abs(late) > IN_STEP:
            self._marks = 3
        n = min(max(self._marks, FEWEST_FITTED), MOST_FITTED)
        share = late / (n * (n + 1) * self._length)
        outputs = min(5 * self._length // 2, 2**30)  # enough to bridge a missed mark
        driver.engine.lead_clock(driver.step * (1 + 6 * share), (4 * n - 2) * share, outputs)
        driver.step = driver.status().step


class Marks:
    """The starts of trainings: input samples until the engine is near, and then outputs."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self.clock = driver, FrameClock()
        self._samples: list[int] = []
        self._outputs: list[int] = []
        self.counted: dict[int, int] = {}  # the outputs of recent marks, by their samples
        self.offset = 0  # samples by which trainings have proved to lie after their marks

    def __bool__(self) -> bool:
        return bool(self._samples or self._outputs)

    @property
    def next_sample(self) -> int:
        """Where the engine must stop for a mark to be counted."""
        return (
            self._samples[0] + self.offset - ceil(2 * self._driver.layout.input_sps)
            if self._samples
            else NEVER
        )

    @property
    def next_output(self) -> int:
        return self._outputs[0] if self._outputs else NEVER

    def add(self, sample: int) -> None:
        insort(self._samples, sample)

    def begins_training(self, spacing: int) -> bool:
        """Whether the engine's next output should give the first symbol of one. Only every
        `spacing`-th output can."""
        driver = self._driver
        while driver.position >= self.next_sample:
            sample = self._samples.pop(0)
            symbols = (sample + self.offset - driver.position) / driver.step
            if driver.layout.steer_clock:
                output = self.clock.count(driver, symbols)
            else:
                output = driver.count + self.whole(symbols)
            output = max(driver.count, output + driver.layout.delay)
            self.counted[sample] = output + -output % spacing
            insort(self._outputs, self.counted[sample])
        if begins := driver.count >= self.next_output:
            self.clock.steer(driver)
        del self._outputs[: bisect_right(self._outputs, driver.count)]
        return begins

    def whole(self, symbols: float) -> int:
        """A symbol's own samples belong to it. Once the clock may drift, the nearest ones do."""
        status = self._driver.status()
        following = self._driver.layout.steer_clock and (status.locked or status.moving)
        return floor(
            symbols + (0.499 - self.clock.place if following or status.resampling else 1e-9)
        )
