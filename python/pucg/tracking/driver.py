"""The one driver of an engine, for streams, bursts and trial runs alike."""

from math import ceil, floor

import numpy as np

from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import NEVER, EqualizerEngine, Estimate, Layout, Status, Target
from pucg.frontend.history import History
from pucg.settings.tuning import CHANNEL_SPAN, LARGEST_CLOCK_ERROR
from pucg.tracking.reference import Reference


def lead_in(layout: Layout) -> int:
    """Outputs that fill an engine's delay lines before its first real one."""
    return layout.span + CHANNEL_SPAN // 2


def look_back(layout: Layout, outputs: int) -> int:
    """Input samples that a fit or a new start over so many past outputs may read."""
    width = 0 if layout.pulse is None else layout.pulse.shape[1]
    reach = outputs + 2 * lead_in(layout) + layout.span
    return ceil(reach * layout.input_sps * (1 + 3 * LARGEST_CLOCK_ERROR)) + 2 * width


class Driver:
    """Runs an engine over a history of samples, and can start it again at an earlier output.

    Outputs are numbered from the stream's start, and the last `kept` of them can be read again.
    """

    def __init__(
        self, layout: Layout, engine: EqualizerEngine, samples: History, kept: int
    ) -> None:
        self.layout, self.engine, self.samples, self.kept = layout, engine, samples, kept
        self._outputs = History(1, layout.dtype, 0)
        self.position, self.step = 0.0, float(layout.input_sps)
        self.count = 0  # the engine's next output
        self.starved = False  # the last run fell short
        self._first = 0  # outputs before this only fill the delay lines after a start
        self.aimed_from = 0  # those before this are compared with nothing

    def status(self) -> Status:
        return Status._make(self.engine.status())

    def estimate(self, kept: bool = False) -> Estimate:
        return Estimate(*self.engine.estimate(kept))

    def outputs(self, start: int, stop: int) -> np.ndarray:
        """A view, which begins later if the first have been dropped."""
        outputs = self._outputs
        return outputs.samples[0, max(0, start - outputs.first) : max(0, stop - outputs.first)]

    def stretch(self, start: float) -> Stretch:
        """The input behind the outputs from this position up to the engine's."""
        first = max(0, floor(start) - look_back(self.layout, 0) // 2)
        core = max(0, floor(start - self.layout.delay * self.step))
        samples = self.samples.view(first, max(first + 1, floor(self.position)))
        return Stretch(self.layout, samples, first, core)

    def start(self, estimate: Estimate, output: int, stretch: Stretch | None = None) -> None:
        """Restart, with this as the estimate for that output."""
        lead = lead_in(self.layout)
        estimate = estimate.after(-lead)
        if stretch is not None:  # what the estimate did not see must not upset the engine either
            offsets = 0 if estimate.offsets is None else estimate.offsets[:, None]
            before = self.samples.view(self.samples.first, max(self.samples.first, 0))
            np.copyto(before, offsets, casting="unsafe")
            if stretch.damaged is not None:
                seen = self.samples.view(stretch.first, stretch.first + stretch.damaged.shape[1])
                np.copyto(seen, offsets, where=stretch.damaged, casting="unsafe")
        self.engine.start(estimate)
        self.position, self.step = estimate.position, estimate.step
        self.count, self._first, self.aimed_from = output - lead, output, output
        if not self._outputs.first <= output <= self._outputs.end:
            self._outputs.first = self._outputs.end = output

    def run(
        self,
        stop: int,
        reference: Reference | None,
        adapt: bool = True,
        track_carrier: bool = True,
        track_clock: bool = True,
        until: int = NEVER,
        error: np.ndarray | None = None,
        taps: np.ndarray | None = None,
        end: int = NEVER,
    ) -> int:
        """Go towards output `stop`, as far as an event, whose flags it returns.

        With no reference, no symbol is known. No output is made from position `until` on,
        and no sample is read from `end` on.
        """
        count, samples, outputs = self.count, self.samples, self._outputs
        target, known, known_at = Target.NONE, None, 0
        if count < self.aimed_from:
            stop = min(stop, self.aimed_from)
        elif reference:
            target, known, known_at, stop = reference.at(count, stop)
        stop = min(stop, count + int((samples.end - self.position) / self.step * 1.05) + 2)
        if count < self._first:
            stop = min(stop, self._first)
            into, at = np.empty(stop - count, outputs.samples.dtype), 0
        else:
            if stop > outputs.end:
                outputs.extend(stop - outputs.end, count - self.kept)
            into, at = outputs.samples[0], count - outputs.first
            if error is not None or taps is not None:
                into, at = into[at:], 0
        made, flags, self.position, self.step = self.engine.equalize(
            samples.samples, samples.first, min(end, samples.end), until, known, known_at,
            target, adapt, track_carrier, track_clock, into, error, taps, at, max(0, stop - count),
        )  # fmt: skip
        self.count, self.starved = count + made, made < stop - count
        return flags
