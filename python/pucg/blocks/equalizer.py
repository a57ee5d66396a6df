"""The equalizer blocks."""

from math import ceil
from time import monotonic
from typing import Any

import numpy as np
import pmt
from numpy.typing import ArrayLike

from pucg.blocks.control import ControlledBlock
from pucg.receivers.equalizer import Equalizer, Events
from pucg.settings.algorithms import Algorithm
from pucg.settings.constellations import power
from pucg.tracking.tracker import State

PATIENCE_SECONDS, PATIENCE_SYMBOLS = 5, 1_000_000
# Correlation Estimator's tag. A Costas Loop jumps to that phase, which the output no longer has.
PHASE = pmt.intern("phase_est")


class _EqualizerBlock(ControlledBlock):
    """Outputs: symbols, then optionally error, taps and state.

    `training_tag` marks the first sample of each training sequence; with none, the training
    starts with the stream. Further keywords are those of pucg.Equalizer.
    """

    ITEM: type
    core: Equalizer

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike | None = None,
        sps: float = 1,
        algorithm: Algorithm | str | None = None,
        training_tag: str = "",
        **options: Any,
    ) -> None:
        item = self.ITEM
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
        super().__init__(type(self).__name__, core, [item] * core.inputs, outputs, 1, core.sps)
        if len(core.training):
            self.ACTIONS = (*self.ACTIONS, "retrain")
        self._training_key = pmt.intern(training_tag) if training_tag else None
        self._tag_is_missing = bool(training_tag)
        self._holds_back = bool(options.get("latency"))
        self._started_at = monotonic()

    def retrain(self) -> None:
        """The training sequence starts with the next input sample."""
        self.core.retrain()

    def delay(self) -> int:
        return self.core.delay

    def locked(self) -> bool:
        return self.core.locked

    def snr_db(self) -> float:
        return self.core.snr_db

    def ambiguous(self) -> bool:
        return self.core.ambiguous

    def inverted(self) -> bool:
        return self.core.inverted

    def frequency(self) -> float:
        return self.core.frequency

    def clock_ppm(self) -> float:
        return self.core.clock_ppm

    def lost(self) -> int:
        """Samples that the radio has dropped."""
        return self.radio.lost

    def evm(self) -> float:
        """Recent rms error as a fraction of the constellation's rms."""
        return (self.core.mse / power(self.core.constellation)) ** 0.5

    def start(self) -> bool:
        self._started_at = monotonic()
        return super().start()

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        core, room = self.core, len(outputs[0])
        if self._holds_back and len(outputs) > 1:
            raise ValueError("with a latency, only the symbols output may be connected")
        # While symbols wait for room, no more samples are taken.
        count = min(len(inputs[0]), ceil(room * core.sps)) if self._needed[0] else 0
        if count < len(inputs[0]):
            inputs = [row[:count] for row in inputs]
        tags = self.get_tags_in_window(0, 0, count)
        events = self._run_tagged(inputs, outputs, tags) if tags else core.run(inputs, *outputs)
        if events:
            self.report(events, len(outputs))
        if (events.filled < room) != self._needed[0]:
            self._needed = [int(events.filled < room)] * len(inputs)
        if self._tag_is_missing and (
            self.nitems_written(0) > PATIENCE_SYMBOLS
            or monotonic() - self._started_at > PATIENCE_SECONDS
        ):
            self._report_missing_tag()
        return count, events.filled

    def _run_tagged(
        self, inputs: list[np.ndarray], outputs: list[np.ndarray], tags: list[Any]
    ) -> Events:
        core, read, written = self.core, self.nitems_read(0), self.nitems_written(0)
        self.radio.note(tags)
        with core.paused():
            taken, given = core.counts
            for tag in tags:
                if self._training_key is not None and pmt.eq(tag.key, self._training_key):
                    core.retrain(tag.offset - read)
                    self._tag_is_missing = False
                if self.radio.late(tag):
                    core.mark_gap(tag.offset - read)
            events = core.run(inputs, *outputs)
            places = [core.locate(taken + tag.offset - read) for tag in tags]
        for tag, (output, later) in zip(tags, places, strict=True):
            value = self.radio.resampled(tag, core.sps, later)
            if pmt.eq(tag.key, PHASE):
                value = pmt.from_double(0)
            self.tag_outputs(
                len(outputs), written + max(0, output - given), tag.key, value, tag.srcid
            )
        return events

    def finish(self, ended: bool) -> None:
        self._report_missing_tag()

    def _report_missing_tag(self) -> None:
        if self._tag_is_missing and self.core.state == State.WAITING:
            self._tag_is_missing = False
            self.warn(f"no training tag '{self._training_key}' has arrived, so the output is zero")


class equalizer_cc(_EqualizerBlock):
    __doc__ = _EqualizerBlock.__doc__
    ITEM = np.complex64


class equalizer_ff(_EqualizerBlock):
    """As equalizer_cc, for real samples and real points, such as PAM on a cable."""

    ITEM = np.float32
