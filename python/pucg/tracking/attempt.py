"""One blind search over one window of a stream, which is made a step at a time."""

from itertools import islice
from math import floor
from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.acquisition.alignment import align, realigned
from pucg.acquisition.blind import BlindSearch
from pucg.acquisition.budget import CALL, Steps
from pucg.acquisition.pilots import Framing
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout, Status
from pucg.recording import finite
from pucg.settings.constellations import power
from pucg.settings.tuning import HARD_EXPONENT, LOCK_EVIDENCE
from pucg.tracking.driver import Driver
from pucg.tracking.link import Link
from pucg.tracking.lock import LONG_LOOK, is_periodic
from pucg.tracking.reference import Reference

# The most operations in one step of a trial run.
LONGEST_STEP = 5e6


class Found(NamedTuple):
    estimate: Estimate
    output: int  # that the estimate is for
    stretch: Stretch
    in_place: bool  # it has the symbols where the engine has them
    framing: Framing | None
    snr: float


def is_clean(status: Status, layout: Layout) -> bool:
    """Hard decisions are as good as soft ones, so a search could gain nothing."""
    return status.mse * 4 * HARD_EXPONENT < layout.geometry.cell


def run_cost(layout: Layout, outputs: int) -> float:
    """An engine's operations for so many outputs after a start, when it adapts most often."""
    return (300 + 10 * layout.size) * (outputs + 3 * min(outputs, 512))


class Attempt:
    """Over the engine's last `window` outputs. `trial` is a second engine on the same samples.

    `cost` is that of the next step, or None once `found` is final.
    """

    def __init__(self, link: Link, trial: Driver, window: int) -> None:
        driver, self._link, self._trial = link.driver, link, trial
        self.first, self.last, self._end = driver.count - window, driver.count, driver.position
        self._now, self._present = driver.estimate(), driver.status()
        self._kept = driver.estimate(kept=True) if link.established else None
        self._outputs = driver.outputs(max(self.first, self.last - LONG_LOOK), self.last).copy()
        self._stretch = driver.stretch(self._now.after(-window).position)
        self._lacks_frame, self._started = link.reference.lacks_frame, driver.aimed_from
        self.found: Found | None = None
        self.strong = False  # a longer window would show nothing more
        self._steps: Steps[None] | None = None
        self._taken = 0
        self.cost: float | None = 70 * CALL + 50 * self._stretch.samples.size

    @property
    def outdated(self) -> bool:
        """Whether the engine has been started again since."""
        return self._link.driver.aimed_from != self._started

    def step(self) -> None:
        if self._steps is None:
            self._steps = self._search()
            list(islice(self._steps, self._taken))
        self.cost, self._taken = next(self._steps, None), self._taken + 1

    def __getstate__(self) -> dict:
        """A generator cannot be copied, so the copy takes the same steps again."""
        return vars(self) | {"_steps": None}

    def improves(self, found: Found, present: Status) -> bool:
        framed = found.framing is not None and self._lacks_frame
        return not present.locked or found.snr > 2 * present.snr or framed

    def _search(self) -> Steps[None]:
        link, self.found, self._best_score = self._link, None, 0.0
        if self._stretch.silent:
            return
        blind = BlindSearch(
            self._stretch,
            self._now,
            self.last - self.first,
            self._kept,
            link.options.reach,
            link.reference.frame,
        )
        yield from blind.run(self._judge)
        self.strong = blind.strong

    def _judge(self, estimate: Estimate, fitted: int, framing: Framing | None) -> Steps[bool]:
        reference, frame = Reference(np.zeros(0)), self._link.reference.frame
        if framing and frame is not None:
            framing = framing._replace(origin=self.first + framing.origin)
            reference.frame = frame.conj() if framing.mirrored else frame
            reference.set_origin(framing.origin)
        status = yield from self._try(estimate, reference)
        found = Found(estimate, self.first, self._stretch, False, framing, status.snr)
        # A penalty for each fitted parameter, which would raise the likelihood of noise too.
        score = status.score - 2 * fitted - LOCK_EVIDENCE
        if not (status.locked and score > self._best_score and self.improves(found, self._present)):
            return False
        yield 300 * CALL
        layout = self._link.layout
        outputs = self._trial.outputs(
            max(self.first, self._trial.count - LONG_LOOK), self._trial.count
        )
        if is_periodic(outputs - layout.geometry.points.mean(), status.snr):
            return False
        if self._kept and not framing and (placed := self._in_place(estimate, status.snr)):
            found = found._replace(estimate=placed, in_place=True)
        self.found, self._best_score = found, score
        return bool(fitted) or is_clean(status, layout)

    def _try(self, estimate: Estimate, reference: Reference) -> Steps[Status]:
        """Run the second engine over the window."""
        trial, layout, carrier = self._trial, self._link.layout, self._link.options.carrier
        trial.start(estimate, self.first, self._stretch)
        stop, paid = self.first, 0.0
        length = max(512, int(LONGEST_STEP / run_cost(layout, 1)) * 4)  # later outputs cost 1/4
        while stop < self.last:
            stop = min(self.last, stop + length)
            cost = 30 * CALL + run_cost(layout, stop - self.first)
            yield cost - paid
            paid, last = cost, None
            while trial.count != last:
                last = trial.count
                trial.run(stop, reference, True, carrier, end=floor(self._end))
        return trial.status()

    def _in_place(self, estimate: Estimate, snr: float) -> Estimate | None:
        """With the last trial's symbols where the engine's own outputs have them, if they show."""
        layout, trial, start = self._link.layout, self._trial, self.last - len(self._outputs)
        reach = layout.span // 2
        if trial.count - start < 4 * reach:
            return None
        spectrum = fft.fft(finite(self._outputs[reach : trial.count - start]))
        sizes = np.abs(spectrum) + 1e-30  # a tone would drown the symbols
        old = fft.ifft(spectrum * np.minimum(1, 3 * np.median(sizes) / sizes))
        found = align(trial.outputs(start, trial.count), old, reach, layout, self._link.symmetry)
        placed = realigned(layout, estimate, found.lag, found.turn)
        assert placed.taps is not None and estimate.taps is not None
        # Taps that the shift pushes out of the filter must cost less than the noise does.
        whole = (1 - power(placed.taps) / power(estimate.taps)) * snr < 1
        return placed if whole and found.evidence > LOCK_EVIDENCE / 2 else None
