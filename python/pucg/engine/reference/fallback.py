"""The last state that proved good. One is kept only when it has gone on working for a while, so
that it predates any trouble."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from pucg.engine.reference.carrier import Carrier
from pucg.engine.reference.level import Setting
from pucg.settings.tuning import MOST_EVIDENCE, PROOF_FRAMES, STEP_VARIANCES


class Kept(NamedTuple):
    taps: np.ndarray
    carrier: Carrier
    level: list[Setting]
    clock: int
    step: float
    still: bool  # the channel did not fade, so this will be as good later

    def carrier_at(self, clock: int) -> Carrier:
        carrier = deepcopy(self.carrier)
        # Over a long gap, a ramp that is only noise does more harm than none.
        carrier.ramp *= not carrier.ramp**2 < STEP_VARIANCES * carrier.covariance[2, 2]
        carrier.coast(clock - self.clock)
        return carrier


class Fallback:
    def __init__(self) -> None:
        self.kept: Kept | None = None
        self.after_bad_frame()

    def after_bad_frame(self) -> None:
        self.next: Kept | None = None
        self.proof = 0.0  # evidence since `next`

    def turn(self, phase: float) -> None:
        for each in filter(None, (self.kept, self.next)):
            each.carrier.phase += phase

    def after_good_frame(self, evidence: float, describe: Callable[[], Kept]) -> None:
        self.proof += min(evidence, MOST_EVIDENCE / PROOF_FRAMES)
        if self.kept is None:
            self.kept = describe()
        elif self.proof >= MOST_EVIDENCE:
            self.kept, self.next, self.proof = self.next or self.kept, describe(), 0.0
