"""An engine and the tape that it reads, which can be started again from an earlier output."""

from math import ceil, floor

import numpy as np

from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import EqualizerEngine, Estimate, Layout, Status
from pucg.frontend.history import History
from pucg.settings.tuning import CHANNEL_SPAN, LARGEST_CLOCK_ERROR


def lead_in(layout: Layout) -> int:
    """Outputs that fill an engine's lines before its first real one."""
    return layout.span + CHANNEL_SPAN // 2


def look_back(layout: Layout, outputs: int) -> int:
    """Input samples that a fit or a new start over so many past outputs may read."""
    width = 0 if layout.pulse is None else layout.pulse.shape[1]
    reach = outputs + 2 * lead_in(layout) + layout.span
    return ceil(reach * layout.input_sps * (1 + 3 * LARGEST_CLOCK_ERROR)) + 2 * width


class Link:
    """What the phases of an equalizer work on. Outputs are numbered from the stream's start."""

    def __init__(
        self,
        layout: Layout,
        engine: EqualizerEngine,
        training: np.ndarray,
        max_offset: float | None,
        carrier: bool,
    ) -> None:
        self.layout, self.engine, self.training = layout, engine, training
        self.max_offset, self.carrier = max_offset, carrier
        self.tape = History(layout.inputs, layout.dtype, look_back(layout, 0))
        self.position, self.step = 0.0, float(layout.input_sps)
        self.count = 0  # the engine's next output
        self.delivered = 0  # outputs that the user has; an engine that is behind is catching up
        self.aimed_from = 0  # outputs before this only fill the lines
        self.may_learn = self.may_recover = True  # set from the user's controls before each step
        self.takes_taps = False  # from a fit. The paper's algorithms find their own.
        self.established = False  # it has worked at some time
        self.unbroken = False  # at a training: no symbol can have slipped since the last
        self.mark_lag = 0  # outputs by which trainings have proved to lie after their marks
        self.seen_lag: int | None = None  # the same for the last one, if it was met as data
        self.believes_mark = False  # although the training may be found a symbol or two from it
        self.news: list[str] = []  # events for the next output that is delivered
        engine.start(Estimate(self.position, self.step))

    def status(self) -> Status:
        return Status(*self.engine.status())

    @property
    def following(self) -> bool:
        """Whether the next training must keep the count of the symbols before it."""
        status = self.status()
        return self.established and (status.locked or status.moving)

    def estimate(self, kept: bool = False) -> Estimate:
        return Estimate(*self.engine.estimate(kept))

    def stretch(self, start: float) -> Stretch:
        """The input behind the outputs from this position up to the engine's."""
        first = floor(start) - look_back(self.layout, 0) // 2
        core = max(0, floor(start - self.layout.delay * self.step))
        samples = self.tape.view(max(first, 0), max(first, 0, floor(self.position) - 1) + 1)
        return Stretch(self.layout, samples, max(first, 0), core)

    def start(self, estimate: Estimate, output: int, stretch: Stretch | None = None) -> None:
        """Take up the signal afresh, with this as the estimate for that output."""
        lead = lead_in(self.layout)
        estimate = estimate.after(-lead)
        offsets = 0 if estimate.offsets is None else estimate.offsets[:, None]
        if self.tape.first < 0:
            self.tape.view(self.tape.first, 0)[:] = offsets
        if stretch is not None and stretch.damaged is not None:
            samples = self.tape.view(stretch.first, stretch.first + stretch.damaged.shape[1])
            np.copyto(samples, offsets, where=stretch.damaged, casting="unsafe")
        self.engine.start(estimate)
        self.position, self.step = estimate.position, estimate.step
        self.count, self.aimed_from = output - lead, output
