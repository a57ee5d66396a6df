"""The delay lines, and the blocks of outputs that learners take from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pucg.engine.interface import Layout
from pucg.settings import tuning as t


def energy(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real)


def inner(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b).real)


def longest_block(size: int) -> int:
    """The most outputs that a stored matrix learns from at once."""
    return (
        max(1, (t.LONGEST_MEMORY // t.BLOCKS_A_MEMORY * size + t.FRAME // 2) // t.FRAME) * t.FRAME
    )


class Line:
    """A row of `samples` for each moment, and a column for each input."""

    def __init__(
        self, taps_each: int, sps: int, inputs: int, history: int, dtype: np.dtype
    ) -> None:
        self.taps_each, self.sps, self.inputs = taps_each, sps, inputs
        self.kept = self.end = (history + 1) * sps + taps_each
        self.samples = np.zeros((2 * self.kept + 2 * t.FRAME * sps, inputs), dtype)

    def stage(self, rows: np.ndarray) -> None:
        """Place each input's row ahead of the current output; `advance` then moves on to them."""
        if self.end + rows.shape[1] > len(self.samples):
            self.samples[: self.kept] = self.last(self.kept)
            self.end = self.kept
        self.samples[self.end : self.end + rows.shape[1]] = rows.T

    def advance(self, outputs: int) -> None:
        self.end += outputs * self.sps

    def rewind(self, outputs: int) -> None:
        """Forget the newest samples. The oldest of the history are then stale."""
        by = outputs * self.sps
        self.last(self.kept - by)[:] = self.last(self.kept)[:-by].copy()

    def last(self, count: int) -> np.ndarray:
        return self.samples[self.end - count : self.end]

    def heads(self, count: int) -> np.ndarray:
        """The first sps · inputs entries of the last regressors: a row for each, oldest first."""
        rows = self.last((count + 1) * self.sps - 1)[: count * self.sps]
        return rows.reshape(count, self.sps, -1)[:, ::-1].reshape(count, -1).T

    def regressors(self, count: int, age: int = 0) -> np.ndarray:
        """Of `count` outputs that end `age` before the current one: newest sample first, and the
        inputs interleaved. An output sits on the first of its `sps` samples."""
        row, item = self.samples.strides
        first = self.end - (count + age) * self.sps
        shape, strides = (count, self.taps_each, self.inputs), (self.sps * row, -row, item)
        view: np.ndarray = np.ndarray(shape, self.samples.dtype, self.samples, first * row, strides)
        return view.reshape(count, self.taps_each * self.inputs)


class Lines:
    """The regressor u: the forward line followed by the line of past decisions."""

    def __init__(self, layout: Layout, history: int) -> None:
        self.size, self.forward_size = layout.size, layout.size - layout.feedback_taps
        self.forward = Line(layout.forward_taps, layout.sps, layout.inputs, history, layout.dtype)
        self.feedback = Line(layout.feedback_taps, 1, 1, history, layout.dtype)
        taps = np.arange(self.forward_size)
        # Taps of one source share a level. The sources are the inputs, and then the decisions.
        self.sources = np.append(taps % layout.inputs, np.full(layout.feedback_taps, layout.inputs))
        # Users see each input's taps together.
        self.shown = np.argsort(self.sources, kind="stable")

    def regressors(self, count: int) -> np.ndarray:
        forward = self.forward.regressors(count)
        if self.size == self.forward_size:
            return forward
        return np.hstack([forward, self.feedback.regressors(count, age=1)])


@dataclass
class Block:
    """The outputs since the algorithm last learned, oldest first. They end with the lines' last."""

    lines: Lines
    clock: int  # outputs since the start
    targets: np.ndarray
    errors: np.ndarray
    weight: float = 1.0  # below 1 if the block is in doubt
    negligible: float = t.NEGLIGIBLE_ERROR
    least_memory: float = 0.0  # outputs: a floor for a self-tuned memory, which may pass its limit
    least_energy: float = 0.0  # a floor for that of a regressor, where it divides

    @cached_property
    def exact(self) -> bool:
        return energy(self.errors) < self.negligible * energy(self.targets)

    @property
    def count(self) -> int:
        return len(self.errors)

    @cached_property
    def regressors(self) -> np.ndarray:
        return np.ascontiguousarray(self.lines.regressors(self.count))
