"""What the blocks that turn a stream into PDUs share."""

from typing import Any

import numpy as np

from pucg.blocks.base import Block, pdu
from pucg.blocks.radio_tags import RadioTags
from pucg.frontend.front_end import FrontEnd
from pucg.receivers.bursty import BurstyReceiver


class BurstyBlock(Block):
    """An optional front end, and then a receiver whose results go to one message port."""

    def __init__(
        self,
        name: str,
        port: str,
        core: BurstyReceiver,
        sps: float,
        front_end: FrontEnd | None = None,
        samp_rate: float | None = None,
    ) -> None:
        super().__init__(name, [np.complex64] * core.inputs, results=[port])
        self.core, self._port, self._sps, self._front_end = core, port, sps, front_end
        self.radio = RadioTags(samp_rate)
        self._count, self._last = 0, None
        self._first: int | None = None  # the stream's number for the receiver's sample 0

    def count(self) -> int:
        return self._count

    def last(self) -> Any:
        return self._last

    def lost(self) -> int:
        """Samples that the radio has dropped, if it sends `rx_time` tags."""
        return self.radio.lost

    def overflows(self) -> str:
        """The end of a summary."""
        return f", {self.lost()} samples lost" if self.lost() else ""

    def renumber(self, read: int) -> None:
        super().renumber(read)
        if self._first is not None:
            self._first -= read

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        count = len(inputs[0])
        if self._first is None:
            self._first = self.nitems_read(0)
        if tags := self.get_tags_in_window(0, 0, count):
            self.radio.note(tags)
        rows = [self._front_end.process(inputs[0])] if self._front_end else inputs
        self._send(self.core.run(rows))
        return count, 0

    def finish(self, ended: bool) -> None:
        if ended:
            last = self.core.process(self._front_end.flush()) if self._front_end else []
            self._send(last + self.core.flush())
            self._first = None

    def contents(self, result: Any, sample: int) -> tuple[dict[str, Any], np.ndarray | bytes]:
        """The metadata and the data of a result that starts at this input sample."""
        raise NotImplementedError

    def _send(self, results: list[Any]) -> None:
        for result in results:
            step, mixed = (
                (self._front_end.step, self._front_end.centre) if self._front_end else (1, 0)
            )
            sample = (self._first or 0) + round(result.start * step)
            metadata, data = self.contents(result, sample)
            self._count, self._last = self._count + 1, result
            self.publish(
                self._port, pdu(metadata | self.radio.metadata(sample, self._sps, mixed), data)
            )
