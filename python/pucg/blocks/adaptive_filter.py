"""The adaptive filter block, float and complex."""

from typing import Any, ClassVar

import numpy as np

from pucg.blocks.control import ControlledBlock, optional_ports
from pucg.filters.filter import AdaptiveFilter
from pucg.settings.algorithms import Algorithm


class _AdaptiveFilterBlock(ControlledBlock):
    ITEM: ClassVar[Any]
    core: AdaptiveFilter

    def __init__(
        self,
        num_taps: int,
        algorithm: Algorithm | str | None = None,
        guard: bool = True,
        backend: str = "auto",
    ) -> None:
        item = self.ITEM
        core = AdaptiveFilter(num_taps, algorithm, item, guard, backend)
        outputs = [item, item, (item, (core.num_taps,))]
        super().__init__(type(self).__name__, core, [item, item], outputs, 1)

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        x, d = inputs
        events = self.core.process_into(x, d, *optional_ports(outputs, 3))
        for port in range(2):
            for tag in self.get_tags_in_window(port, 0, len(x)):
                self.tag_outputs(len(outputs), tag.offset, tag.key, tag.value, tag.srcid)
        self.report(events, len(outputs))


class adaptive_filter_cc(_AdaptiveFilterBlock):
    """Inputs: x, d. Outputs: y, then optionally e = d - y and the taps."""

    ITEM = np.complex64


class adaptive_filter_ff(_AdaptiveFilterBlock):
    """Inputs: x, d. Outputs: y, then optionally e = d - y and the taps."""

    ITEM = np.float32
