"""The blocks of nonlinear models: the adaptive model and the predistorter."""

import os
from threading import Thread
from time import monotonic
from typing import Any

import numpy as np
import pmt

from gnuradio import gr
from pucg.blocks.base import Block, log
from pucg.blocks.scheduler import connecting
from pucg.filters.models.adaptive import AdaptiveModel
from pucg.filters.models.loop import Capture, PredistortionLoop
from pucg.filters.models.model import Model, load_model
from pucg.filters.models.predistorter import Predistorter, Report

# After an update that changed nothing, the predistorter idles so many times as long as that took.
REST = 9


def _pass_tags(block: Block, count: int, outputs: int, delay: int) -> None:
    """Those of x, on the samples that they marked."""
    for tag in block.get_tags_in_window(0, 0, count):
        for port in range(outputs):
            block.add_item_tag(port, tag.offset + delay, tag.key, tag.value, tag.srcid)


class adaptive_model_cc(Block):
    """Inputs: x, and d unless it only `simulates`. Outputs: y, then optionally e = d - y.

    `model` is a Model, the name of its file, or nothing, to choose one from the first samples.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike | None = None,
        max_terms: int = 30,
        simulates: bool = False,
        backend: str = "auto",
    ) -> None:
        if isinstance(model, str | os.PathLike):
            model = load_model(model) if model else None
        if simulates and model is None:
            raise ValueError("a simulator needs a model, since it has no d to learn one from")
        core, ports = AdaptiveModel(model, backend, max_terms=max_terms), 1 if simulates else 2
        super().__init__("adaptive_model_cc", [np.complex64] * ports, [np.complex64] * ports, 1)
        self.core = core
        self.message_port_register_out(pmt.intern("status"))

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        count = min(len(inputs[0]), len(outputs[0]))
        x, d = inputs[0][:count], inputs[1][:count] if inputs[1:] else None
        for text in self.core.run(x, d, *(row[:count] for row in outputs)):
            self.publish("status", pmt.cons(pmt.intern("warning"), pmt.intern(text)))
        _pass_tags(self, count, len(outputs), self.core.delay)
        return count, count

    def model(self) -> Model | None:
        return self.core.model

    def set_frozen(self, frozen: bool) -> None:
        (self.core.freeze if frozen else self.core.resume)()

    def reset(self) -> None:
        self.core.reset()


class _Transmit(Block):
    def __init__(self, loop: PredistortionLoop, tell: Any) -> None:
        super().__init__("predistorter_cc", [np.complex64], [np.complex64], 1)
        self._loop, self._tell = loop, tell

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        count = min(len(inputs[0]), len(outputs[0]))
        outputs[0][:count], report = self._loop.send(inputs[0][:count])
        if report is not None:
            log.warning("predistorter: %s", report)
            self._tell(report)
        _pass_tags(self, count, 1, self._loop.predistorter.delay)
        return count, count


class _Feedback(Block):
    """Learns in a thread of its own, and meanwhile drops the feedback, so no radio overflows."""

    def __init__(self, loop: PredistortionLoop) -> None:
        super().__init__("predistorter_feedback", [np.complex64])
        self.message_port_register_out(pmt.intern("status"))
        self.report: Report | None = None
        self._loop, self._worker, self._rested_at = loop, Thread(), 0.0

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        ready = not self._worker.is_alive() and monotonic() >= self._rested_at
        if capture := self._loop.take_feedback(inputs[0], ready):
            self._worker = Thread(target=self._update, args=(capture, *self._loop.snapshot()))
            self._worker.start()
        return len(inputs[0]), 0

    def finish(self, ended: bool) -> None:
        if self._worker.is_alive():
            self._worker.join()

    def tell(self, report: Report) -> None:
        self.report = report
        self.publish("status", pmt.cons(pmt.intern(report.status), pmt.intern(str(report))))

    def _update(self, capture: Capture, *sent: Any) -> None:
        started = monotonic()
        if (report := self._loop.update(capture, *sent)) is not None:
            self.tell(report)
        if report is None or report.status != "learned":
            self._rested_at = monotonic() + REST * (monotonic() - started)


class predistorter_cc(gr.hier_block2):
    """Inputs: x, and the amplifier's feedback. Output: the drive, `core.delay` samples late.

    Inside, the two inputs go to separate blocks. So the output may reach the feedback input
    through a simulated amplifier, although a stream cannot form a loop.
    """

    def __init__(self, max_terms: int = 50, peak: float = 1.0) -> None:
        core, size = Predistorter(max_terms, peak), gr.sizeof_gr_complex
        super().__init__(
            "predistorter_cc", gr.io_signature(2, 2, size), gr.io_signature(1, 1, size)
        )
        self.core, self._loop = core, PredistortionLoop(core)
        self._feedback = _Feedback(self._loop)
        self._transmit = _Transmit(self._loop, self._feedback.tell)
        self.message_port_register_hier_out("status")
        self.connect((self, 0), self._transmit, (self, 0))
        self.connect((self, 1), self._feedback)
        self.msg_connect(self._feedback, "status", self, "status")

    def to_basic_block(self) -> Any:
        return connecting(self)

    def report(self) -> Report | None:
        """The last one."""
        return self._feedback.report

    def summary(self) -> str:
        return "waiting for feedback" if (report := self.report()) is None else str(report)

    def set_enabled(self, enabled: bool) -> None:
        """Off, it passes x within the peak, and keeps what it has learned."""
        self._loop.enabled = bool(enabled)

    def set_frozen(self, frozen: bool) -> None:
        self._loop.frozen = bool(frozen)

    def reset(self) -> None:
        self.core.reset()
