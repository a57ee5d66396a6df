"""All that reaches past GNU Radio's interface for Python blocks, each with its reason.

The figures are for the equalizer with 21 taps on GNU Radio 3.10.5: its rate when nothing holds it
back, and its share of a core behind a radio that sends 363 samples at a time at 1 MS/s. They are
75 MS/s and 4% with everything here.
"""

import ctypes
import inspect
from collections.abc import Sequence
from itertools import pairwise
from threading import get_ident
from time import monotonic, sleep
from typing import Any

import numpy as np
import pmt

from gnuradio import gr

# A call of a Python block costs as much as equalizing thousands of symbols, so each carries many.
ITEMS_A_CALL = 32768
# Seconds that another block's thread is given to act, when the flowgraph stops.
LAST_WORD = 0.02
# Small packets gather for so many seconds at most, or until there are about so many items.
GATHERING, GATHERED = 0.002, 2048

_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_hold_thread_state = ctypes.PYFUNCTYPE(ctypes.c_int)(("PyGILState_Ensure", ctypes.pythonapi))
_free_thread_state = ctypes.PYFUNCTYPE(None, ctypes.c_int)(("PyGILState_Release", ctypes.pythonapi))
_memory_at: Any = (ctypes.c_char * (2**31 - 1)).from_address


def arrays_at(capsules: Sequence[Any], items: Sequence[np.dtype], count: int) -> list[np.ndarray]:
    """The scheduler's buffers. The gateway's own way defines a class for each: 7.5% of a core."""
    return [
        np.frombuffer(_memory_at(_address_in(at, None)), item, count)
        for at, item in zip(capsules, items, strict=False)
    ]


class ThreadStates:
    """Python would make and destroy one for each call from the scheduler: 7.5% of a core."""

    def __init__(self) -> None:
        self._held: dict[int, int] = {}

    def hold(self) -> None:
        self._held[get_ident()] = _hold_thread_state()

    def free(self) -> None:
        if (state := self._held.pop(get_ident(), None)) is not None:
            _free_thread_state(state)


class Gathering:
    """A short sleep after a small call. Waking for each of a radio's packets takes 9% of a core."""

    def __init__(self) -> None:
        self._called_at = self._pause = 0.0
        self._most = 0

    def note(self, offered: int, taken: int) -> None:
        now, before = monotonic(), self._called_at
        self._called_at, self._most = now, max(self._most, offered)
        # Half of what the buffer has been seen to hold, so that the sleep never stalls its writer.
        wanted = min(GATHERED, self._most // 2)
        if 0 < offered == taken < wanted * 3 // 4:
            self._pause = min(GATHERING, (now - before) * wanted / offered)

    def wait(self) -> None:
        if self._pause:
            sleep(self._pause)
            self._pause = 0.0


class Subscribers:
    """The scheduler tells a port's subscribers to exit before it calls stop(), so the last packet
    of a file would be lost. They are hidden from it, and told afterwards.
    """

    def __init__(self, gateway: Any, ports: Sequence[str]) -> None:
        self._gateway, self._ports = gateway, {name: pmt.intern(name) for name in ports}
        self._hidden: dict[str, list[Any]] = {}
        for port in self._ports.values():
            gateway.message_port_register_out(port)

    def hide(self) -> None:
        for name, port in self._ports.items():
            found = self._gateway.message_subscribers(port)
            self._hidden[name] = [pmt.nth(k, found) for k in range(pmt.length(found))]
            self._subscribe(name, False)

    def publish(self, name: str, message: Any) -> None:
        self._subscribe(name, True)
        self._gateway.message_port_pub(pmt.intern(name), message)
        self._subscribe(name, False)

    def release(self, ended: bool) -> None:
        if ended and any(self._hidden.values()):
            sleep(LAST_WORD)
            for name in self._hidden:
                self._subscribe(name, True)
            self._gateway.notify_msg_neighbors()
        self._hidden = {}

    def _subscribe(self, name: str, wanted: bool) -> None:
        change = self._gateway.message_port_sub if wanted else self._gateway.message_port_unsub
        for subscriber in self._hidden.get(name, ()):
            change(self._ports[name], subscriber)


def connecting(block: Any) -> Any:
    """As `to_basic_block`, which a flowgraph calls as it connects or disconnects the block.

    GNU Radio tells a Python block nothing of this, so it is read from the caller's frame.
    """
    frame, connect = inspect.currentframe(), gr.hier_block2.connect.__code__
    while frame := frame and frame.f_back:
        if "self" not in frame.f_code.co_varnames[:1]:
            continue
        call = frame.f_locals
        if isinstance(owner := call.get("self"), gr.hier_block2 | gr.top_block):
            if owner is not block:
                _keep_alive(block, owner)
            if (
                isinstance(block, gr.basic_block)
                and frame.f_code is connect
                and {"func", "points"} <= set(call)
            ):
                _meet_neighbours(block, call)
    return (block.gateway if isinstance(block, gr.basic_block) else block._impl).to_basic_block()


def _keep_alive(block: Any, owner: Any) -> None:
    """The scheduler holds no reference to a Python block, and crashes once Python drops its own.

    So its owner holds it, and an owner that is a hierarchical block is held by its own in turn.
    """
    vars(owner).setdefault("_pucg_blocks", {})[id(block)] = block
    if not isinstance(owner, gr.top_block):
        owner.to_basic_block = lambda: connecting(owner)


def _meet_neighbours(block: Any, call: dict[str, Any]) -> None:
    """Ask for a large buffer upstream (57 MS/s without), and note who reads our output.

    A maximum that the user sets there, before or after, overrides this minimum.
    """
    ends = [(end, 0) if hasattr(end, "to_basic_block") else end for end in call["points"]]
    joined = call["func"].__name__ == "connect"
    for (source, output), (sink, port) in pairwise(ends):
        if sink is block and joined and hasattr(source, "expand_minmax_buffer"):
            for each in range(output + 1):
                source.expand_minmax_buffer(each)
            if source.min_output_buffer(output) <= 0:
                source.set_min_output_buffer(output, 2 * ITEMS_A_CALL)
        if source is block:
            block.readers.pop((id(sink), port), None)
            if joined:
                block.readers[id(sink), port] = sink


def read_downstream(block: Any) -> int | None:
    """The items that all of a stopping block's readers have taken; GNU Radio drops the others.

    None if one of them is a hierarchical block, which does not say.
    """
    # A sink's last call still counts. What another block makes of its last call is dropped too.
    if not all(sink.output_signature().max_streams() for sink in block.readers.values()):
        sleep(LAST_WORD)
    try:
        return min(sink.nitems_read(port) for (_, port), sink in block.readers.items())
    except (AttributeError, RuntimeError, ValueError):
        return None
