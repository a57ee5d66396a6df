"""What every block needs in order to be fast and safe under GNU Radio's Python gateway."""

import inspect
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pmt

from gnuradio import gr

log = logging.getLogger("pucg")

# A call of a Python block costs as much as equalizing thousands of symbols, so each carries many.
ITEMS_A_CALL = 32768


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


class Block(gr.decim_block):
    """Subclasses write `process`. If it raises, the flowgraph ends and `error` holds the cause."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any] = (),
        required_outputs: int = 0,
        decimation: int = 1,
    ) -> None:
        signature = gr.gateway.py_io_signature(required_outputs, len(outputs), outputs)
        super().__init__(name, list(inputs), signature, decimation)
        self.error: Exception | None = None
        self._decimation = decimation
        self.set_tag_propagation_policy(gr.TPP_DONT)
        for port, item in enumerate(outputs):
            if np.dtype(item).shape == ():
                self.set_min_output_buffer(port, 2 * ITEMS_A_CALL)
        self._ask_for_large_input_buffers()

    def _ask_for_large_input_buffers(self) -> None:
        # The scheduler sizes upstream buffers by this rate. start() restores the true one, so,
        # unlike an output multiple, it adds no latency and drops nothing at the end of a stream.
        self.set_relative_rate(1 / ITEMS_A_CALL)

    def start(self) -> bool:
        self.set_relative_rate(1 / self._decimation)
        return True

    def stop(self) -> bool:
        if self.error is None:
            self._guarded(self.finish)
        self._ask_for_large_input_buffers()
        return True

    def to_basic_block(self) -> Any:
        keep_alive(self)
        return super().to_basic_block()

    def work(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> int:
        if not self._guarded(self.process, inputs, outputs):
            return -1
        return len(inputs[0]) // self._decimation

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Called when the flowgraph stops."""

    def publish(self, port: str, message: Any) -> None:
        self.message_port_pub(pmt.intern(port), message)

    def _guarded(self, action: Any, *arguments: Any) -> bool:
        try:
            action(*arguments)
        except Exception as error:  # one that reached the scheduler would hang the flowgraph
            self.error = error
            log.error("%s stopped the flowgraph: %s: %s", self.name(), type(error).__name__, error)
            return False
        return True


def pdu(metadata: dict[str, Any], data: np.ndarray) -> Any:
    return pmt.cons(pmt.to_pmt(metadata), pmt.to_pmt(data))
