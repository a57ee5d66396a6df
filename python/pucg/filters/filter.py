"""System identification and interference cancellation."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.engine.interface import Layout, Target
from pucg.filters.adaptive import Adaptive, Event
from pucg.settings.algorithms import Algorithm
from pucg.settings.checks import MAX_TAPS, outputs, same_length, sample_type, signal, whole_number


class AdaptiveFilter(Adaptive):
    """An FIR filter that learns to turn x into d."""

    def __init__(
        self,
        num_taps: int,
        algorithm: Algorithm | str | None = None,
        dtype: DTypeLike = np.complex64,
        guard: bool = True,
        backend: str = "auto",
    ) -> None:
        num_taps = whole_number("num_taps", num_taps, 1, MAX_TAPS)
        super().__init__(Layout(sample_type(dtype), num_taps, bool(guard)), algorithm, backend)

    def process(self, x: ArrayLike, d: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return y and e = d - y. Each y comes from taps that have not yet seen its d."""
        x = signal("x", x, self.dtype)
        y, e = np.empty_like(x), np.empty_like(x)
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
        x, d = signal("x", x, self.dtype), signal("d", d, self.dtype)
        same_length(x=x, d=d)
        outputs(self.dtype, x.shape, y=y, e=e)
        outputs(self.dtype, (len(x), self.num_taps), taps=taps)
        flags = np.zeros(len(x), np.uint8)
        with self._lock:
            eventful = self._engine.run(
                x, d, Target.KNOWN, not self._frozen, False, y, e, taps, flags
            )
            return self._events(flags) if eventful else []
