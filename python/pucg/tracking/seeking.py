"""Looks for a training that is not where it was said to be."""

from math import ceil

from pucg.acquisition.budget import Budget
from pucg.acquisition.detector import Detector
from pucg.acquisition.fit import USUAL_OFFSET, fit_length
from pucg.engine.interface import Estimate
from pucg.tracking.link import Link

# The most outputs between looks.
LONGEST_INTERVAL = 2048
# Of a look, as a share of a failed fit.
LOOK_COST = 1 / 16
# Symbols to either side of its mark within which a training still belongs to it.
NEAR = 32


def detector_for(link: Link) -> Detector:
    layout, options, training = link.layout, link.options, link.reference.training_at(0)
    reach = USUAL_OFFSET if options.max_offset is None else options.max_offset
    known = training[: fit_length(layout, len(training))]
    marker = known * Estimate(0, 0, frequency=layout.turn).carrier(len(known))
    return Detector(marker, layout.sps, min(reach * options.carrier, 64 / len(marker)))


def lag_near(link: Link, expected: Estimate, detector: Detector) -> int | None:
    """Samples at the filter's rate by which the strongest path comes later than expected."""
    layout, reach = link.layout, min(NEAR, detector.length // 2)
    before = (reach + layout.delay) * layout.sps
    stretch = link.driver.stretch(expected.after(-reach).position)
    x = stretch.read(
        expected, -before, 2 * reach * layout.sps + detector.reach + detector.look_ahead
    )
    found = detector.search(x, 0)
    return None if isinstance(found, int) else found.start - reach * layout.sps


class TrainingSearch:
    """For a first training, in what follows its mark."""

    def __init__(self, link: Link, first: int, detector: Detector, budget: Budget) -> None:
        self._link, layout, driver = link, link.layout, link.driver
        self._detector, self._budget = detector, budget
        # In outputs: how long after its start a training can be seen.
        self._lag = ceil((self._detector.reach + self._detector.look_ahead) / layout.sps) + 1
        self._searched = max(first - layout.delay, driver.count - 2**14)
        self.due = self._paid(max(driver.count, self._searched + self._lag))
        self.history = LONGEST_INTERVAL + 2 * self._lag + driver.count - self._searched
        self._interval = 32

    def hurry(self, output: int) -> None:
        self._interval, self.due = 32, min(self.due, self._paid(output + 64))

    def _paid(self, output: int) -> int:
        """With the budget spent, it looks less often, though still at every sample."""
        latest = self._searched + self._lag + LONGEST_INTERVAL
        return max(output, ceil(min(self._budget.holds_from(1), latest)))

    def look(self) -> int | None:
        """The output that gives the training's first symbol, if it has been found."""
        driver, detector, layout = self._link.driver, self._detector, self._link.layout
        now, count = driver.estimate(), driver.count
        while self._link.may_learn and count - self._searched >= self._lag:
            symbols = min(count - self._searched, detector.longest_frame // layout.sps)
            then = now.after(self._searched - count)
            found = detector.search(
                driver.stretch(then.position).read(then, 0, symbols * layout.sps), 0
            )
            if isinstance(found, int):
                self._searched += max(1, found // layout.sps)
                continue
            first = self._searched + found.first_path // layout.sps + layout.delay
            if found.confirmed:
                return first
            self._searched += found.start // layout.sps + detector.paths
        self._searched = max(self._searched, count - self._lag)
        self._budget.spend(count, LOOK_COST)
        self.due = self._paid(count + self._interval)
        self._interval = min(self._interval * 5 // 4, LONGEST_INTERVAL)
        return None
