"""What every block shares: the call from the scheduler, its errors, and PDUs."""

import ctypes
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pmt

from gnuradio import gr
from pucg.blocks.radio_tags import RadioTags
from pucg.blocks.scheduler import (
    ITEMS_A_CALL,
    Gathering,
    Subscribers,
    ThreadStates,
    arrays_at,
    connecting,
)

log = logging.getLogger("pucg")

LONG_LIMIT = 2 ** (8 * ctypes.sizeof(ctypes.c_long) - 1)


class Block(gr.basic_block):
    """Subclasses write `process`. If it raises, the flowgraph ends and `error` holds the cause.

    `results` are message ports on which `finish` may still publish when the stream has ended.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any] = (),
        required_outputs: int = 0,
        decimation: float = 1,
        results: Sequence[str] = (),
    ) -> None:
        signature = gr.gateway.py_io_signature(required_outputs, len(outputs), outputs)
        super().__init__(name, list(inputs), signature)
        self.error: Exception | None = None
        self.radio, self._read = RadioTags(), 0
        self.readers: dict[tuple[int, int], Any] = {}  # each under its id and its port
        self._thread_states, self._gathering = ThreadStates(), Gathering()
        self._subscribers = Subscribers(self.gateway, results)
        self._needed = [1] * len(inputs)
        self._input_types, self._output_types = (
            list(map(np.dtype, each)) for each in (inputs, outputs)
        )
        # Bound once, since GNU Radio's Python gateway forwards each use slowly.
        for method in (
            "consume_each",
            "nitems_read",
            "nitems_written",
            "get_tags_in_window",
            "add_item_tag",
        ):
            setattr(self, method, getattr(self.gateway, method))
        self.set_tag_propagation_policy(gr.TPP_DONT)
        self.set_relative_rate(1 / decimation)
        self.set_output_multiple(max(1, round(1 / decimation)))
        # A source's large buffer would only hold more for a restart to drop.
        for index, item in enumerate(self._output_types if inputs else ()):
            if item.shape == ():
                self.set_min_output_buffer(index, 2 * ITEMS_A_CALL)

    def start(self) -> bool:
        self._thread_states.hold()
        self._gathering = Gathering()
        self._subscribers.hide()
        self.renumber(self._read)
        return True

    def stop(self) -> bool:
        self._thread_states.free()
        ended, self._read = self.detail().done(), self.nitems_read(0) if self._needed else 0
        if self.error is None:
            try:
                self.finish(ended)
            except Exception as error:
                self._fail(error)
        self._subscribers.release(ended)
        return True

    def to_basic_block(self) -> Any:
        return connecting(self)

    def handle_forecast(self, outputs: int, inputs: int) -> list[int]:
        """Take whatever there is. Asking for more makes the scheduler try ever smaller calls."""
        self._gathering.wait()  # here, since the last call's outputs have now been passed on
        return self._needed

    def handle_general_work(
        self, room: int, counts: list[int], inputs: list[Any], outputs: list[Any]
    ) -> int:
        try:
            count = min(counts) if counts else 0
            taken, made = self.process(
                arrays_at(inputs, self._input_types, count),
                arrays_at(outputs, self._output_types, room),
            )
        except Exception as error:  # one that reached the scheduler would hang the flowgraph
            self._fail(error)
            return -1
        self.consume_each(taken)
        self._gathering.note(count, taken)
        return made

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        """Return how many items were taken from each input, and how many were made."""
        raise NotImplementedError

    def renumber(self, read: int) -> None:
        """Called at each start, when items are numbered from 0 again after so many were read."""
        self.radio.renumber(read)

    def finish(self, ended: bool) -> None:
        """Called when the flowgraph stops: because the stream has `ended`, or on request."""

    def publish(self, port: str, message: Any) -> None:
        self._subscribers.publish(port, message)

    def _fail(self, error: Exception) -> None:
        self.error = error
        log.error("%s stopped the flowgraph: %s: %s", self.name(), type(error).__name__, error)


def from_int(value: int) -> Any:
    """A PMT integer is a C long, which has 32 bits on Windows and on 32-bit systems."""
    if -LONG_LIMIT <= value < LONG_LIMIT:
        return pmt.from_long(value)
    return pmt.from_uint64(value) if value > 0 else pmt.from_double(value)


def pdu(metadata: dict[str, Any], data: np.ndarray | bytes) -> Any:
    fields = pmt.make_dict()
    for key, value in metadata.items():
        make = {float: pmt.from_double, int: from_int, str: pmt.intern}.get(type(value))
        if not isinstance(value, pmt.pmt_base):
            value = (make or pmt.to_pmt)(value)
        fields = pmt.dict_add(fields, pmt.intern(key), value)
    if isinstance(data, bytes):
        return pmt.cons(fields, pmt.init_u8vector(len(data), list(data)))
    vector = pmt.init_c32vector if data.dtype.kind == "c" else pmt.init_f32vector
    return pmt.cons(fields, vector(len(data), data.tolist()))
