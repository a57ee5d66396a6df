"""The adaptive filter block, float and complex."""

from typing import Any, ClassVar

import numpy as np

from pucg.blocks.control import ControlledBlock
from pucg.blocks.radio_tags import KEYS
from pucg.filters.filter import AdaptiveFilter
from pucg.settings.algorithms import Algorithm


class _AdaptiveFilterBlock(ControlledBlock):
    ITEM: ClassVar[Any]
    core: AdaptiveFilter
    _drifted = False

    def __init__(
        self,
        num_taps: int,
        algorithm: Algorithm | str | None = None,
        guard: bool = True,
        backend: str = "auto",
        *,
        inputs: int = 1,
        follow_drift: bool = True,
        keep_above: float | None = None,
    ) -> None:
        item = self.ITEM
        core = AdaptiveFilter(
            num_taps,
            algorithm,
            item,
            guard,
            backend,
            inputs=inputs,
            follow_drift=follow_drift,
            keep_above=keep_above,
        )
        outputs = [item, item, (item, (core.num_taps * core.inputs,))]
        super().__init__(type(self).__name__, core, [item] * (core.inputs + 1), outputs, 1)

    def frequency(self) -> float:
        return self.core.frequency

    def clock_ppm(self) -> float:
        return self.core.clock_ppm

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        count = min(len(inputs[0]), len(outputs[0]))
        *x, d = inputs if count == len(inputs[0]) else [row[:count] for row in inputs]
        events = self.core.run(x, d, *outputs)
        of_x = self.get_tags_in_window(0, 0, count)
        for tag in of_x:
            self.tag_outputs(len(outputs), tag.offset, tag.key, tag.value, tag.srcid)
        for tag in self.get_tags_in_window(len(x), 0, count):
            # A radio with two channels tags both.
            if str(tag.key) not in KEYS or (tag.offset, str(tag.key)) not in (
                (each.offset, str(each.key)) for each in of_x
            ):
                self.tag_outputs(len(outputs), tag.offset, tag.key, tag.value, tag.srcid)
        if events:
            self.report(events, len(outputs))
            if self.core.interventions["drift"] and not self._drifted:
                self._drifted = True
                self.warn("a clock error has moved the delay outside the filter; delay d")
        return count, count


class adaptive_filter_cc(_AdaptiveFilterBlock):
    """Inputs: each x, then d. Outputs: y, then optionally e = d - y and the taps."""

    ITEM = np.complex64


class adaptive_filter_ff(_AdaptiveFilterBlock):
    """Inputs: each x, then d. Outputs: y, then optionally e = d - y and the taps."""

    ITEM = np.float32
