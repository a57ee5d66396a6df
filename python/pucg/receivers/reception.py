"""One burst on its way through an engine."""

from math import floor

import numpy as np

from pucg.acquisition.finder import Sighting
from pucg.engine.interface import NEVER, EqualizerEngine, Layout, Status, Target
from pucg.frontend.history import History
from pucg.receivers.link import lead_in


class Reception:
    """Starts from the sighting's estimate, trains on `known`, and decides up to `goal` symbols."""

    def __init__(
        self, engine: EqualizerEngine, layout: Layout, sighting: Sighting, known: np.ndarray
    ) -> None:
        self.engine, self.sighting, self._known = engine, sighting, known
        self._lead, self._delay = lead_in(layout), layout.delay
        estimate = sighting.estimate.after(-self._lead)
        engine.start(estimate)
        self._position, self._step = estimate.position, estimate.step
        self.made, self.goal = -self._lead, len(known)
        self._outputs = np.empty(self._lead + len(known), layout.dtype)

    @property
    def symbols(self) -> np.ndarray:
        """Those after the known ones."""
        return self._outputs[self._lead + len(self._known) : self._lead + self.made]

    @property
    def end(self) -> int:
        """About the sample at which the symbol after the goal begins."""
        return floor(self._position + (self.goal - self.made - self._delay) * self._step)

    def last_before(self, skipped: int, count: int) -> np.ndarray:
        """The `count` outputs before the last `skipped`."""
        return self._outputs[: self._lead + self.made - skipped][-count:]

    def status(self) -> Status:
        return Status(*self.engine.status())

    def extend(self, count: int) -> None:
        self.goal += count
        if self._lead + self.goal > len(self._outputs):
            room = np.empty(max(count, len(self._outputs)), self._outputs.dtype)
            self._outputs = np.concatenate([self._outputs, room])

    def advance(self, tape: History) -> bool:
        """Go as far as the tape allows, and say whether that is the goal."""
        fitted, known = self.sighting.fitted, len(self._known)
        while (at := self.made) < self.goal:
            stop = 0 if at < 0 else fitted if at < fitted else known if at < known else self.goal
            target = Target.NONE if at < 0 else Target.KNOWN if at < known else Target.DECISION
            made, _, self._position, self._step = self.engine.equalize(
                tape.samples, tape.first, tape.end, NEVER,
                self._known if target == Target.KNOWN else None, at,
                target, True, at >= fitted, at >= fitted,
                self._outputs, None, None, self._lead + at, stop - at,
            )  # fmt: skip
            if not made:
                return False
            self.made += made
        return True
