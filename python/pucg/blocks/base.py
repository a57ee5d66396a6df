"""What every block needs in order to be fast and safe under GNU Radio's Python gateway."""

import ctypes
import inspect
import logging
from collections.abc import Sequence
from threading import get_ident
from time import monotonic, sleep
from typing import Any

import numpy as np
import pmt

from gnuradio import gr
from pucg.blocks.radio_tags import RadioTags

log = logging.getLogger("pucg")

# A call of a Python block costs as much as equalizing thousands of symbols, so each carries many.
ITEMS_A_CALL = 32768
# Seconds that a subscriber has to read the last messages, before it hears that they have ended.
LAST_WORD = 0.02
# Waking a Python block costs more than its work, so small packets gather: for so many seconds at
# most, or until there are about so many items.
GATHERING, GATHERED = 0.002, 2048
LONG_LIMIT = 2 ** (8 * ctypes.sizeof(ctypes.c_long) - 1)

_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_hold_thread_state = ctypes.PYFUNCTYPE(ctypes.c_int)(("PyGILState_Ensure", ctypes.pythonapi))
_free_thread_state = ctypes.PYFUNCTYPE(None, ctypes.c_int)(("PyGILState_Release", ctypes.pythonapi))
_memory_at: Any = (ctypes.c_char * (2**31 - 1)).from_address


def keep_alive(block: Any) -> None:
    """Tie a block's life to the flowgraphs that are connecting it.

    The scheduler holds no reference to a Python block, and crashes once Python drops its own.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if "self" in frame.f_code.co_varnames[:1]:
            owner = frame.f_locals.get("self")
            if isinstance(owner, gr.hier_block2 | gr.top_block) and owner is not block:
                vars(owner).setdefault("_pucg_blocks", {})[id(block)] = block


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
        self._called_at = self._pause = 0.0
        self._thread_states: dict[int, int] = {}
        self._granule = max(1, round(1 / decimation))
        self._decimation, self._needed = decimation, [1] * len(inputs)
        self._input_types, self._output_types = (
            list(map(np.dtype, each)) for each in (inputs, outputs)
        )
        # Bound once, since the gateway forwards each use slowly.
        for method in (
            "consume_each",
            "nitems_read",
            "nitems_written",
            "get_tags_in_window",
            "add_item_tag",
        ):
            setattr(self, method, getattr(self.gateway, method))
        self._results = {port: pmt.intern(port) for port in results}
        self._subscribers: dict[str, list[Any]] = {}
        for port in self._results.values():
            self.message_port_register_out(port)
        self.set_tag_propagation_policy(gr.TPP_DONT)
        for index, item in enumerate(self._output_types):
            if item.shape == ():
                self.set_min_output_buffer(index, 2 * ITEMS_A_CALL)
        self._ask_for_large_input_buffers()

    def _ask_for_large_input_buffers(self) -> None:
        # The scheduler sizes upstream buffers by this rate. start() restores the true one, so,
        # unlike an output multiple, it adds no latency and drops nothing at the end of a stream.
        self.set_relative_rate(1 / ITEMS_A_CALL)
        self._set_multiple(self._granule)

    def start(self) -> bool:
        # Otherwise Python makes and destroys one for each call from the scheduler's thread, at the
        # cost of mapping memory and interrupting the other cores.
        self._thread_states[get_ident()] = _hold_thread_state()
        self.set_relative_rate(1 / self._decimation)
        self.renumber(self._read)
        # The scheduler tells subscribers to exit before it calls stop(), so we hide them.
        for name, port in self._results.items():
            found = self.message_subscribers(port)
            self._subscribers[name] = [pmt.nth(k, found) for k in range(pmt.length(found))]
            self._subscribe(name, False)
        return True

    def stop(self) -> bool:
        if (state := self._thread_states.pop(get_ident(), None)) is not None:
            _free_thread_state(state)
        ended, self._read = self.detail().done(), self.nitems_read(0) if self._needed else 0
        if self.error is None:
            try:
                self.finish(ended)
            except Exception as error:
                self._fail(error)
        if ended and any(self._subscribers.values()):
            sleep(LAST_WORD)
            for name in self._subscribers:
                self._subscribe(name, True)
            self.notify_msg_neighbors()
        self._subscribers = {}
        self._ask_for_large_input_buffers()
        return True

    def to_basic_block(self) -> Any:
        keep_alive(self)
        return super().to_basic_block()

    def handle_forecast(self, outputs: int, inputs: int) -> list[int]:
        """Take whatever there is. Asking for more makes the scheduler try ever smaller calls."""
        if self._pause:  # here, since the last call's outputs have now been passed on
            sleep(self._pause)
            self._pause = 0.0
        return self._needed

    def handle_general_work(
        self, room: int, counts: list[int], inputs: list[Any], outputs: list[Any]
    ) -> int:
        """In place of the gateway's, which defines a class for each array of each call."""
        try:
            count = min(counts) if counts else 0
            taken, made = self.process(
                [
                    np.frombuffer(_memory_at(_address_in(at, None)), item, count)
                    for at, item in zip(inputs, self._input_types, strict=True)
                ],
                [
                    np.frombuffer(_memory_at(_address_in(at, None)), item, room)
                    for at, item in zip(outputs, self._output_types, strict=False)
                ],
            )
        except Exception as error:  # one that reached the scheduler would hang the flowgraph
            self._fail(error)
            return -1
        self.consume_each(taken)
        now, before = monotonic(), self._called_at
        self._called_at = now
        if 0 < count == taken < GATHERED * 3 // 4:
            self._pause = min(GATHERING, (now - before) * GATHERED / count)
        if outputs and inputs:
            # With no input, the scheduler halves its request down to this, with a forecast each
            # time. So much room is there already, so the block never waits for it.
            multiple = self._granule << max(0, ((room - made) // self._granule).bit_length() - 1)
            if multiple != self._multiple:
                self._set_multiple(multiple)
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
        self._subscribe(port, True)
        self.gateway.message_port_pub(pmt.intern(port), message)
        self._subscribe(port, False)

    def _set_multiple(self, multiple: int) -> None:
        self._multiple = multiple
        self.gateway.set_output_multiple(multiple)

    def _subscribe(self, name: str, wanted: bool) -> None:
        change = self.gateway.message_port_sub if wanted else self.gateway.message_port_unsub
        for subscriber in self._subscribers.get(name, ()):
            change(self._results[name], subscriber)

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
