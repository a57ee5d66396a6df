"""The symbol error rate sink."""

from dataclasses import asdict
from time import monotonic
from typing import Any

import numpy as np
import pmt

from pucg.blocks.base import Block, pdu
from pucg.measure.ser import SerMeter, SerReport
from pucg.settings.checks import whole_number

SECONDS_BETWEEN_MESSAGES = 0.25


class ser_sink_c(Block):
    """Inputs: sent, received. The first `skip` sent symbols are not counted, nor are
    `settle` symbols after a reset, which may have been on their way in the buffers before it.

    The `stats` port sends a PDU whose one value is the SER, which a Qt time sink plots, with the
    other figures as metadata. The `ser` port sends ("ser" . value) for Qt widgets that take pairs.
    """

    def __init__(
        self, constellation: Any, skip: int = 0, max_delay: int = 4096, settle: int = 0
    ) -> None:
        core, settle = SerMeter(constellation, skip, max_delay), whole_number("settle", settle, 0)
        super().__init__("ser_sink_c", [np.complex64, np.complex64], results=("stats", "ser"))
        self.core = core
        self._published_at = -np.inf
        self._settle, self._seen, self._settled_at = settle, 0, 0

    def report(self) -> SerReport:
        return self.core.report()

    def errors(self) -> int:
        return self.report().errors

    def count(self) -> int:
        return self.report().count

    def ser(self) -> float:
        """NaN until the streams are aligned."""
        return self.report().ser

    def interval(self) -> tuple[float, float]:
        return self.report().interval

    def evm(self) -> float:
        return self.report().evm

    def delay(self) -> int | None:
        return self.report().delay

    def status(self) -> str:
        return self.report().status

    def summary(self) -> str:
        return str(self.report())

    def reset(self, _trigger: object = None) -> None:
        """Clear the counts and align anew. GRC passes the value whose change asked for it."""
        self._settled_at = self._seen + self._settle
        self.core.reset()

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        self.core.update(*inputs)
        if self._seen < self._settled_at:
            self.core.reset()
        self._seen += len(inputs[0])
        if monotonic() - self._published_at >= SECONDS_BETWEEN_MESSAGES:
            self._publish()
        return len(inputs[0]), 0

    def finish(self, ended: bool) -> None:
        self.core.finish()
        self._publish()

    def _publish(self) -> None:
        self._published_at, report = monotonic(), self.report()
        low, high = report.interval
        metadata = asdict(report) | {"ser": report.ser, "ser_low": low, "ser_high": high}
        self.publish(
            "stats", pdu(metadata, np.array([report.ser] if report.count else [1], np.float32))
        )
        self.publish("ser", pmt.cons(pmt.intern("ser"), pmt.from_double(report.ser)))
