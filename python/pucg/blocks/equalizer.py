"""The equalizer block."""

from time import monotonic
from typing import Any

import numpy as np
import pmt
from numpy.typing import ArrayLike

from pucg.blocks.control import ControlledBlock, optional_ports
from pucg.receivers.equalizer import Equalizer, State
from pucg.settings.algorithms import Algorithm
from pucg.settings.constellations import power

PATIENCE_SECONDS, PATIENCE_SYMBOLS = 5, 1_000_000


class equalizer_cc(ControlledBlock):
    """Outputs: symbols, then optionally error, taps and state.

    `training_tag` marks the first sample of each training sequence; with none, the training
    starts with the stream. Further keywords are those of pucg.Equalizer.
    """

    ACTIONS = (*ControlledBlock.ACTIONS, "retrain")
    core: Equalizer

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike | None = None,
        sps: int = 1,
        algorithm: Algorithm | str | None = None,
        training_tag: str = "",
        **options: Any,
    ) -> None:
        item = np.complex64
        core = Equalizer(
            num_taps,
            constellation,
            training,
            sps,
            algorithm,
            wait=bool(training_tag),
            dtype=item,
            **options,
        )
        outputs = [item, item, (item, (len(core.taps),)), np.int16]
        super().__init__("equalizer_cc", core, [item], outputs, 1, core.sps)
        self._training_key = pmt.intern(training_tag) if training_tag else None
        self._tag_is_missing = bool(training_tag)
        self._started_at = monotonic()

    def retrain(self) -> None:
        """The training sequence starts with the next input sample."""
        self.core.retrain()

    def delay(self) -> int:
        return self.core.delay

    def locked(self) -> bool:
        return self.core.locked

    def frequency(self) -> float:
        return self.core.frequency

    def evm(self) -> float:
        """Recent rms error as a fraction of the constellation's rms."""
        return (self.core.mse / power(self.core.constellation)) ** 0.5

    def start(self) -> bool:
        self._started_at = monotonic()
        return super().start()

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        x, core = inputs[0], self.core
        read, written = self.nitems_read(0), self.nitems_written(0)
        for tag in self.get_tags_in_window(0, 0, len(x)):
            if self._training_key is not None and pmt.eq(tag.key, self._training_key):
                core.retrain(tag.offset - read)
                self._tag_is_missing = False
            symbol = written + (tag.offset - read) // core.sps + core.delay
            self.tag_outputs(len(outputs), symbol, tag.key, tag.value, tag.srcid)
        events = core.process_into(x, *optional_ports(outputs, 4))
        self.report([event for event in events if event.name != "training"], len(outputs))
        if written > PATIENCE_SYMBOLS or monotonic() - self._started_at > PATIENCE_SECONDS:
            self._report_missing_tag()

    def finish(self) -> None:
        self._report_missing_tag()

    def _report_missing_tag(self) -> None:
        if self._tag_is_missing and self.core.state == State.WAITING:
            self._tag_is_missing = False
            self.warn(f"no training tag '{self._training_key}' has arrived, so the output is zero")
