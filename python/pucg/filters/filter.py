"""System identification and interference cancellation."""

from math import exp, pi

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.engine.interface import UNLOCK, Layout, Status
from pucg.filters.adaptive import Adaptive, Event, events_of
from pucg.settings import checks
from pucg.settings.algorithms import Algorithm, as_algorithm

# A Doppler shift of this many times the memory's corner frequency loses 0.26 dB.
KEPT_CORNERS = 4


def forgetting_that_keeps(frequency: float) -> float:
    """The taps follow what changes more slowly than about (1 - λ) / 2π cycles a sample."""
    return exp(-2 * pi * checks.number("keep_above", frequency, 1e-12, 0.5) / KEPT_CORNERS)


class AdaptiveFilter(Adaptive):
    """An FIR filter that learns to turn x into d.

    With several `inputs`, x has a row for each, and each has `num_taps` taps.
    `keep_above` is the slowest change of the path, in cycles a sample, that must stay in e.
    """

    def __init__(
        self,
        num_taps: int,
        algorithm: Algorithm | str | None = None,
        dtype: DTypeLike = np.complex64,
        guard: bool = True,
        backend: str = "auto",
        *,
        inputs: int = 1,
        follow_drift: bool = True,
        keep_above: float | None = None,
    ) -> None:
        num_taps = checks.whole_number("num_taps", num_taps, 1, checks.MAX_LONG_TAPS)
        inputs = checks.whole_number("inputs", inputs, 1, checks.MAX_INPUTS)
        layout = Layout(
            checks.sample_type(dtype), num_taps, bool(guard), inputs, steer_clock=bool(follow_drift)
        )
        self._forgetting = None if keep_above is None else forgetting_that_keeps(keep_above)
        super().__init__(layout, self._with_memory(algorithm, layout.size), backend)
        self._samples = self._interventions["drift"] = 0

    def _with_memory(self, algorithm: Algorithm | str | None, size: int) -> Algorithm:
        checked = as_algorithm(algorithm, size)
        if self._forgetting is None or getattr(checked, "forgetting", None):
            return checked
        return checked.with_forgetting(self._forgetting)

    def checked_algorithm(self, algorithm: Algorithm | str | None) -> Algorithm:
        return self._with_memory(algorithm, self._layout.size)

    def _status(self) -> Status:
        with self._lock:
            return Status(*self._engine.status())

    @property
    def frequency(self) -> float:
        """Of d against x, in cycles a sample."""
        return self._status().frequency

    @property
    def clock_ppm(self) -> float:
        """By how much d's clock is the faster."""
        return 1e6 * (1 - self._status().step)

    @property
    def first_tap(self) -> float:
        """The delay that tap 0 stands for, which only a clock error moves from 0."""
        with self._lock:
            return self._samples - self._status().position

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
                    events += events_of(flags & ~UNLOCK, at - 1)
                    events += [Event(at - 1, "drift")] * bool(flags & UNLOCK)
            self._samples += len(d)
            self._count(events)
        return events

    def _start_over(self) -> None:
        self._engine.reset()
        self._samples = self._interventions["drift"] = 0
