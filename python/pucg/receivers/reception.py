"""The equalization of one burst."""

from math import floor

import numpy as np

from pucg.acquisition.finder import Detection
from pucg.engine.interface import NEVER, EqualizerEngine, Layout, Status
from pucg.frontend.history import History
from pucg.tracking.driver import Driver
from pucg.tracking.reference import Reference


class Reception:
    """Starts from the detection's estimate, trains on `known`, and decides up to `goal` symbols."""

    def __init__(
        self, engine: EqualizerEngine, layout: Layout, detection: Detection, known: np.ndarray
    ) -> None:
        self.detection, self.goal, self.geometry = detection, len(known), layout.geometry
        self._reference, self._driver = (
            Reference(known),
            Driver(layout, engine, History(0, layout.dtype, 0), NEVER),
        )
        self._reference.taught = 0
        self._driver.start(detection.estimate, 0)

    @property
    def made(self) -> int:
        return self._driver.count

    @property
    def symbols(self) -> np.ndarray:
        """Those after the known ones."""
        return self._driver.outputs(len(self._reference.training), self.made)

    @property
    def end(self) -> int:
        """About the sample at which the symbol after the goal begins."""
        driver = self._driver
        return floor(driver.position + (self.goal - self.made - driver.layout.delay) * driver.step)

    def last_before(self, skipped: int, count: int) -> np.ndarray:
        """The `count` outputs before the last `skipped`."""
        return self._driver.outputs(self.made - skipped - count, self.made - skipped)

    def status(self) -> Status:
        return self._driver.status()

    def extend(self, count: int) -> None:
        self.goal += count

    def advance(self, history: History) -> bool:
        """Go as far as the samples allow, and say whether that is the goal."""
        driver, last = self._driver, None
        driver.samples = history
        while last != driver.count < self.goal:
            last = driver.count
            driver.run(self.goal, self._reference)
        return driver.count >= self.goal
