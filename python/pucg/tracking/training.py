"""One marked training: a hypothesis, until its symbols have been found there."""

from math import ceil, log

import numpy as np

from pucg.acquisition.detector import Detector
from pucg.acquisition.fit import USUAL_OFFSET, WIDEST_OFFSET, Fit, fit_known, fit_length
from pucg.acquisition.spectral_lines import band_of
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate
from pucg.tracking.driver import Driver

# A fit is believed if noise would do as well this rarely. Below so many symbols none can be.
LOG_CHANCE, FEWEST_JUDGED = log(1e-5), 32
# The most outputs between looks for a training that was not where it was said to be.
LONGEST_INTERVAL = 2048


def fit_training(
    stretch: Stretch, known: np.ndarray, expected: Estimate, max_offset: float | None, carrier: bool
) -> Fit:
    """With no `max_offset`, the usual offsets are searched first, and all if that fails."""
    if not carrier:
        return fit_known(stretch, known, expected, None)
    reach = USUAL_OFFSET if max_offset is None else max_offset
    away = abs(expected.frequency - stretch.layout.turn)
    fit = fit_known(stretch, known, expected, reach + away if reach else 0.0)
    if max_offset is None and fit.error > 0.4 and len(known) >= FEWEST_JUDGED:
        wide = fit_known(stretch, known, expected, WIDEST_OFFSET)
        return wide if wide.chance < min(2 * LOG_CHANCE, 1.5 * fit.chance) else fit
    return fit


def with_clock(driver: Driver, expected: Estimate, window: int) -> Estimate:
    """With the symbol rate of the last outputs' input, if that is clearly another. A short
    training cannot show it."""
    now, layout = driver.estimate(), driver.layout
    stretch = driver.stretch(now.after(-window).position)
    error = band_of(
        stretch.read(now, -window * layout.sps, window * layout.sps), layout.sps, layout.offset
    ).rate_error
    if abs(error) * window < 0.25:  # of a symbol
        return expected
    return expected._replace(step=now.step / (1 + error), resampling=True)


class TrainingSearch:
    """Looks for a first training in what follows the place where it was said to be."""

    def __init__(self, driver: Driver, training: np.ndarray, first: int, max_offset: float) -> None:
        layout, self._driver, self._length = driver.layout, driver, len(training)
        marker = training[: fit_length(layout, len(training))]
        marker = marker * Estimate(0, 0, frequency=layout.turn).carrier(len(marker))
        self._detector = Detector(marker, layout.sps, min(max_offset, 64 / len(marker)))
        # In outputs: how long after its start a training can be seen.
        self._lag = ceil((self._detector.reach + self._detector.look_ahead) / layout.sps) + 1
        self._searched = max(first - layout.delay, driver.count - 2**14)
        self.due = max(driver.count, self._searched + self._lag)
        self.history = LONGEST_INTERVAL + 2 * self._lag + driver.count - self._searched
        self._interval = 32

    def hurry(self, output: int) -> None:
        self._interval, self.due = 32, min(self.due, output + 64)

    def look(self, may_search: bool) -> int | None:
        """The output that gives the training's first symbol, if it has been found."""
        driver, detector, layout = self._driver, self._detector, self._driver.layout
        now, count = driver.estimate(), driver.count
        while may_search and count - self._searched >= self._lag:
            symbols = min(count - self._searched, detector.longest_frame // layout.sps)
            then = now.after(self._searched - count)
            found = detector.search(
                driver.stretch(then.position).read(then, 0, symbols * layout.sps), 0
            )
            if isinstance(found, int):
                self._searched += max(1, found // layout.sps)
                continue
            first = self._searched + found.first_path // layout.sps + layout.delay
            if found.confirmed and first + self._length > count - self._lag:
                return first
            self._searched += found.start // layout.sps + detector.paths
        self._searched = max(self._searched, count - self._lag)
        self.due = count + self._interval
        self._interval = min(self._interval * 5 // 4, LONGEST_INTERVAL)
        return None
