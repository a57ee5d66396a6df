"""Live control and bookkeeping that AdaptiveFilter and Equalizer share."""

from threading import RLock
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.backend import make_engine
from pucg.engine.interface import ANCHOR_PER_TAP, Flag, Layout
from pucg.settings.algorithms import Algorithm, as_algorithm
from pucg.settings.checks import finite_copy

INTERVENTIONS = ("invalid", "outlier", "lull", "restart")


class Event(NamedTuple):
    """Something that happened at output `position`, counted from the start of the call."""

    position: int
    name: str


class Adaptive:
    """Every method is safe to call from another thread while the filter runs."""

    def __init__(self, layout: Layout, algorithm: Algorithm | str | None, backend: str) -> None:
        self._layout = layout
        self._algorithm = as_algorithm(algorithm, layout.size)
        self._engine, self.kernel = make_engine(layout, self._algorithm, backend)
        self._lock = RLock()
        self._frozen = False
        self._interventions = dict.fromkeys(INTERVENTIONS, 0)

    @property
    def num_taps(self) -> int:
        return self._layout.forward_taps

    @property
    def dtype(self) -> np.dtype:
        return self._layout.dtype

    @property
    def frozen(self) -> bool:
        return self._frozen

    @property
    def interventions(self) -> dict[str, int]:
        """How often the guard has acted, by kind."""
        return dict(self._interventions)

    @property
    def taps(self) -> np.ndarray:
        """A copy of the taps in FIR order, followed by any feedback taps."""
        with self._lock:
            return self._engine.read_taps()

    @taps.setter
    def taps(self, taps: ArrayLike) -> None:
        values = finite_copy("taps", taps, self.dtype)
        if len(values) != self._layout.size:
            raise ValueError(f"taps has {len(values)} entries; the filter has {self._layout.size}")
        with self._lock:
            if not np.array_equal(values, self.taps):
                self._load_taps(values)

    @property
    def algorithm(self) -> Algorithm:
        """Setting it keeps the taps; a change of λ, rule or M keeps the statistics too."""
        return self._algorithm

    @algorithm.setter
    def algorithm(self, algorithm: Algorithm | str | None) -> None:
        checked = as_algorithm(algorithm, self._layout.size)
        with self._lock:
            if checked != self._algorithm:
                self._configure(checked)
                self._algorithm = checked

    def set_forgetting(self, forgetting: float | None) -> None:
        with self._lock:
            self.algorithm = self._algorithm.with_forgetting(forgetting)

    def set_m(self, m: int) -> None:
        with self._lock:
            self.algorithm = self._algorithm.with_m(m)

    def freeze(self) -> None:
        """Stop adapting, and go on filtering."""
        with self._lock:
            self._frozen = True

    def resume(self) -> None:
        with self._lock:
            self._frozen = False

    def reset(self) -> None:
        """Forget the taps, the statistics and past input. Settings and a freeze stay."""
        with self._lock:
            self._engine.reset(1.0)
            self._interventions = dict.fromkeys(INTERVENTIONS, 0)

    def _configure(self, algorithm: Algorithm) -> None:
        self._engine.configure(algorithm)

    def _load_taps(self, taps: np.ndarray) -> None:
        self._engine.write_taps(taps, ANCHOR_PER_TAP * len(taps) if taps.any() else 0)

    def _events(self, flags: np.ndarray, offset: int = 0) -> list[Event]:
        events = [
            Event(offset + int(position), name.lower())
            for position in np.flatnonzero(flags)
            for name, flag in Flag.__members__.items()
            if int(flags[position]) & flag.value
        ]
        for event in events:
            if event.name in self._interventions:
                self._interventions[event.name] += 1
        return events
