"""System identification and interference cancellation."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.engine.interface import FilterEngine, Layout
from pucg.filters.adaptive import Adaptive, Event, events_of
from pucg.settings import checks
from pucg.settings.algorithms import Algorithm


class AdaptiveFilter(Adaptive):
    """An FIR filter that learns to turn x into d.

    With several `inputs`, x has a row for each, and each has `num_taps` taps.
    """

    _engine: FilterEngine

    def __init__(
        self,
        num_taps: int,
        algorithm: Algorithm | str | None = None,
        dtype: DTypeLike = np.complex64,
        guard: bool = True,
        backend: str = "auto",
        *,
        inputs: int = 1,
    ) -> None:
        num_taps = checks.whole_number("num_taps", num_taps, 1, checks.MAX_LONG_TAPS)
        inputs = checks.whole_number("inputs", inputs, 1, checks.MAX_INPUTS)
        layout = Layout(checks.sample_type(dtype), num_taps, bool(guard), inputs)
        super().__init__(layout, algorithm, backend)

    def process(self, x: ArrayLike, d: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return y and e = d - y. Each y comes from taps that have not yet seen its d."""
        d = checks.signal("d", d, self.dtype)
        y, e = np.empty_like(d), np.empty_like(d)
        self.process_into(x, d, y, e)
        return y, e

    def process_into(
        self,
        x: ArrayLike,
        d: ArrayLike,
        y: np.ndarray,
        e: np.ndarray | None = None,
        taps: np.ndarray | None = None,
    ) -> list[Event]:
        """Fill the caller's arrays, `taps` with one row a sample, and return the guard's events."""
        rows, d = checks.signals("x", x, self.inputs, self.dtype), checks.signal("d", d, self.dtype)
        checks.same_length(x=rows[0], d=d)
        checks.outputs(self.dtype, d.shape, y=y, e=e)
        checks.outputs(self.dtype, (len(d), self._layout.size), taps=taps)
        return self.run(rows, d, y, e, taps)

    def run(
        self,
        x: list[np.ndarray],
        d: np.ndarray,
        y: np.ndarray,
        e: np.ndarray | None = None,
        taps: np.ndarray | None = None,
    ) -> list[Event]:
        """As `process_into`, for a caller whose arrays are known to be right."""
        rows, at, events = x[0] if len(x) == 1 else np.array(x), 0, []
        with self._lock:
            while at < len(d):
                made, flags = self._engine.filter(
                    rows, d, not self._frozen, y, e, taps, at, len(d) - at
                )
                at += made
                if flags:
                    events += events_of(flags, at - 1)
            self._count(events)
        return events

    def _start_over(self) -> None:
        self._engine.reset()
