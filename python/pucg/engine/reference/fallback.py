"""The last state that proved good. One is kept only when it has gone on working for a while, so
that it predates any trouble."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from pucg.engine.reference.carrier import Carrier
from pucg.engine.reference.level import Setting
from pucg.settings.tuning import PROOF_FRAMES


class Kept(NamedTuple):
    taps: np.ndarray
    carrier: Carrier
    level: list[Setting]
    clock: int
    step: float
    still: bool  # the channel did not fade, so this will be as good later

    def carrier_at(self, clock: int) -> Carrier:
        carrier = deepcopy(self.carrier)
        carrier.drop_doubtful_ramp()
        carrier.coast(clock - self.clock)
        return carrier


class Fallback:
    def __init__(self) -> None:
        self.kept: Kept | None = None
        self.after_bad_frame()

    def after_bad_frame(self) -> None:
        self.next: Kept | None = None
        self.good_frames = 0

    def after_good_frame(self, describe: Callable[[], Kept]) -> None:
        if self.kept is None:
            self.kept = describe()
            return
        self.good_frames += 1
        if self.good_frames % PROOF_FRAMES == 0:
            self.kept, self.next = self.next or self.kept, describe()
