"""What the parts of a stream's tracker work on."""

from dataclasses import dataclass

import numpy as np

from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import NEVER, Estimate
from pucg.settings.tuning import FRAME
from pucg.tracking.driver import Driver
from pucg.tracking.lock import Lock
from pucg.tracking.reference import Reference

# Outputs whose input is always kept.
RECENT = 256


@dataclass(frozen=True)
class Options:
    blind: bool
    tagged: bool  # the first training is marked, too
    carrier: bool
    max_offset: float | None
    adapt_after_training: bool
    latency: int  # outputs that are held back, so that a new start can make them again
    backend: str

    @property
    def reach(self) -> float | None:
        """The carrier offset up to which a blind search goes, or None if it leaves it alone."""
        return None if not self.carrier else 0.5 if self.max_offset is None else self.max_offset


class Link:
    def __init__(self, driver: Driver, reference: Reference, options: Options) -> None:
        self.driver, self.layout = driver, driver.layout
        self.reference, self.options, self.lock = reference, options, Lock(options.blind)
        self.symmetry = driver.layout.geometry.symmetry if options.carrier else 1
        self.reached = 0  # outputs that have been made; an engine that is behind is catching up
        self.established = False  # the taps have equalized a signal at some time
        self.inverted = False  # the history holds the conjugate of the input
        self.may_learn = True
        self.takes_taps = True  # from a fit. The paper's algorithms find their own.

    @property
    def final(self) -> int:
        """The first output that may still change."""
        return self.reached - self.options.latency

    def restart(self, estimate: Estimate, output: int, stretch: Stretch | None = None) -> int:
        """Returns the first output at which users will see the change."""
        seen = max(output, self.final)
        self.lock.rewind(seen)
        self.lock.begin(output)
        self.lock.due = self.reached + 2 * FRAME  # by when the new start has had time to lock
        self.driver.start(estimate, output, stretch)
        return seen

    def invert(self, first: int) -> None:
        """Take the conjugate of the input from now on, and of the outputs from this one on."""
        samples, self.inverted = self.driver.samples, not self.inverted
        for values in samples.view(samples.first, samples.end), self.driver.outputs(first, NEVER):
            np.conjugate(values, values)
