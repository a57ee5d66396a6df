"""A stream through a polyphase filter, at any ratio of rates and with no delay."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from pucg.engine.interface import ONE_SAMPLE
from pucg.engine.tools import make_interpolator
from pucg.frontend.history import History


class Resampler:
    """Output k is the filtered input at sample k · `step`. It comes once the filter is full."""

    def __init__(self, pulse: np.ndarray, step: float, inputs: int, backend: str) -> None:
        self._interpolator, self._half = make_interpolator(pulse, backend), pulse.shape[1] // 2
        self._step, self._inputs = round(step * ONE_SAMPLE), inputs
        self.step = self._step / ONE_SAMPLE
        self.reset()

    def reset(self) -> None:
        self._tape, self.count = History(self._inputs, np.dtype(np.complex64), self._half), 0

    def take(self, rows: Sequence[np.ndarray]) -> None:
        self._tape.append(rows, self._needed_from())

    def room(self, count: int) -> np.ndarray:
        """As `take`, for a caller that fills in the new samples itself."""
        return self._tape.extend(count, self._needed_from())

    def _needed_from(self) -> int:
        return self.count * self._step // ONE_SAMPLE - self._half

    def available(self) -> int:
        """The number of outputs that the input so far allows, counted from the first."""
        return max(self.count, -((self._half - self._tape.end) * ONE_SAMPLE // self._step))

    def give(self) -> np.ndarray:
        """The new outputs, with a row for each input."""
        outputs = np.empty((self._inputs, self.available() - self.count), np.complex64)
        if outputs.size:
            sample, fraction = divmod(self.count * self._step, ONE_SAMPLE)
            rows = self._tape.view(sample + 1 - self._half, self._tape.end)
            for row, values in zip(rows, outputs, strict=True):
                self._interpolator.run(row, fraction, self._step, values)
            self.count += outputs.shape[1]
        return outputs

    def flush(self, end: float | None = None) -> np.ndarray:
        """The outputs that lie before the end of the input, which may be given more exactly."""
        left = ceil((self._tape.end if end is None else end) / self.step - 1e-3) - self.count
        self.take(list(self._tape.rest(self._half + 1)))
        return self.give()[:, :left]
