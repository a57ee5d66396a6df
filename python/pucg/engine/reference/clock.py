"""The symbol clock: where in the input each sample is taken.

It sleeps until there is evidence of drift, so a synchronous link is not resampled. Then a
second-order loop follows the lag that the errors show. Taps that adapt hide some of that lag and
wander with it, so the loop also pulls them back to where they began.
"""

from math import floor, inf, nan, sqrt

import numpy as np

from pucg.engine.interface import ONE_SAMPLE, Estimate, Layout
from pucg.engine.reference.lines import energy, inner
from pucg.engine.reference.narrowing import Narrowing, clamp, pole_for
from pucg.settings import tuning as t
from pucg.settings.tuning import FRAME


def slope_of(layout: Layout) -> float:
    return t.QUADRATURE_SLOPE if layout.offset else t.TIMING_SLOPE


def lag_of(symbols: np.ndarray, targets: np.ndarray, forward: np.ndarray, layout: Layout) -> float:
    """How late a frame was sampled, in symbols times their power: the error against the slope."""
    rotor = np.exp(2j * np.pi * layout.turn)
    lag = inner((symbols - targets)[1:-1], forward[2:] * rotor - forward[:-2] / rotor) / (FRAME - 2)
    return lag / slope_of(layout)


def place_of(layout: Layout, regressors: np.ndarray, taps: np.ndarray) -> float:
    """The taps' group delay, in symbols from the decision delay; NaN if it is not clear.

    It is weighted by what comes out. Their own centre of mass would count those parts of them that
    no signal passes through.
    """
    places = np.arange(len(taps)) // layout.inputs / layout.sps - layout.delay
    output, levered = regressors @ taps, regressors @ (taps * places)
    total = energy(output) or nan
    place = inner(output, levered) / total
    return place if energy(levered) / total - place * place < t.WIDEST_SPREAD else nan


class Clock:
    def __init__(self, layout: Layout, estimate: Estimate) -> None:
        self.sps, self.nominal = layout.sps, layout.input_sps / layout.sps
        # With an offset, an output is half a symbol.
        self.slope, self.harmful = slope_of(layout), (t.HARMFUL_LAG * (1 + layout.offset)) ** 2
        self.half_width = 0 if layout.pulse is None else layout.pulse.shape[1] // 2
        # A correction takes half the filter's span to reach the output.
        widest = (
            pole_for(t.CLOCK_WIDEST, FRAME, 2) * FRAME / (FRAME + layout.forward_taps // layout.sps)
        )
        self.loop = Narrowing(
            pole_for(t.CLOCK_NARROWEST, FRAME, 2),
            widest,
            min(widest, pole_for(t.CLOCK_FIRST, FRAME, 2), 4 * FRAME / (estimate.span + 1)),
        )
        self.resampling = bool(self.half_width) and (estimate.resampling or self.nominal != 1)
        self.sample, self.fraction, self.stretch = floor(estimate.position), 0, 0.0
        if self.resampling:
            self.fraction = int((estimate.position - self.sample) * ONE_SAMPLE)
            self.stretch = estimate.step / layout.input_sps - 1
        self.awake = abs(self.stretch) > 1e-9
        self.place = self.home = self.mean_lag = self.catching_up = 0.0
        self.frames = self.lags = self.led_frames = 0
        self.coast()

    @property
    def position(self) -> float:
        return self.sample + self.fraction / ONE_SAMPLE

    @property
    def step(self) -> float:
        return self.nominal * self.sps * (1 + self.stretch)

    def outputs_before(self, end: int, until: int) -> int:
        """How many outputs have all their input before `end`, and begin before `until`."""
        arrived, begun = (
            max(0, -((self.fraction - (limit - self.sample) * ONE_SAMPLE) // self.fixed_step))
            for limit in (end - self.half_width * self.resampling, until)
        )
        return min(arrived // self.sps, -(-begun // self.sps))

    def advance(self, outputs: int) -> None:
        whole, self.fraction = divmod(
            self.fraction + outputs * self.sps * self.fixed_step, ONE_SAMPLE
        )
        self.sample += whole

    def forget_place(self) -> None:
        self.frames, self.place, self.home = 0, 0.0, 0.0

    def locate(self, place: float) -> None:
        self.frames += 1
        self.place += (place - self.place) / min(self.frames, t.LAG_UPDATES)
        if self.frames <= t.HOME_FRAMES:
            self.home = self.place

    def steer(
        self, lag: float, error: float, clarity: float, share: float, moving: bool, fades: bool
    ) -> None:
        """`error` is the error power as a share of the symbols'. In a channel that `fades`, the lag
        is mostly not the clock's."""
        moved, rms = self.place - self.home, sqrt(max(error, 1e-3))
        variance = rms**2 / (clarity * share**3 * FRAME * self.slope**2)
        lag /= clarity * share**2
        # On a weak link, drift would do harm before it showed.
        blind_to_drift = t.CLOCK_WAKES * variance > 4 * t.LAG_UPDATES * self.harmful
        if not self.awake and not moving and blind_to_drift:
            self._wake(0)
        if not self.awake:
            return self._watch(lag, moved, inf if fades else variance, fades)
        late = clamp(lag, 0.25 + 2 * sqrt(variance)) + t.TAP_PULL * rms * moved
        self.loop.update(0 if fades else late, variance)
        pole = min(self.loop.pole, self.harmful / (2 * variance))
        slow = (
            max(pole_for(t.TAP_LOOP, FRAME, 2), 2 / (self.frames + 4 * t.LAG_UPDATES))
            if moving
            else 0
        )
        self.stretch -= (pole**2 * late + slow**2 * moved) / FRAME
        return self._set_step(-(pole * (2 - pole) * late + 2 * slow * moved) / FRAME)

    def _watch(self, lag: float, moved: float, variance: float, fades: bool) -> None:
        self.lags = min(self.lags + 1, 4 * t.LAG_UPDATES)
        self.mean_lag += (lag - self.mean_lag) / self.lags
        outputs = FRAME * max(self.frames, self.lags)
        # Over the first frames, a fade that has not shown yet looks the same.
        if (
            self.mean_lag**2 * self.lags * min(1, self.lags / t.HOME_FRAMES)
            > t.CLOCK_WAKES * variance
        ):
            self._wake(-2 * self.mean_lag / min(outputs, 4 * t.LAG_UPDATES * FRAME))
        elif abs(moved) > t.TAPS_MOVED + t.FADING_WANDER * fades:
            self._wake(-moved / (outputs + 2 * t.LAG_UPDATES * FRAME))
        self.coast()

    def _wake(self, stretch: float) -> None:
        self.awake = self.resampling = True
        self.stretch += clamp(stretch, t.LARGEST_CLOCK_ERROR / 2)

    def return_to(self, step: float) -> None:
        self.stretch = step / (self.nominal * self.sps) - 1
        self.coast()

    def lead(self, step: float, catching_up: float, outputs: int) -> None:
        self.catching_up, self.led_frames = catching_up, outputs // FRAME + 1
        self.return_to(step)
        if abs(self.stretch) + abs(catching_up) > 1e-9:
            self._wake(0)

    def count_led_frame(self) -> bool:
        """Call once a frame. Says whether the loop is to rest."""
        led, self.led_frames = self.led_frames > 0, max(0, self.led_frames - 1)
        return led

    def coast(self) -> None:
        self._set_step(self.catching_up if self.led_frames else 0.0)

    def _set_step(self, catching_up: float) -> None:
        self.stretch = clamp(self.stretch, t.LARGEST_CLOCK_ERROR)
        self.fixed_step = int(
            self.nominal
            * (1 + self.stretch + clamp(catching_up, t.LARGEST_CLOCK_ERROR))
            * ONE_SAMPLE
            + 0.5
        )
