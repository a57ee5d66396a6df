"""Live control and bookkeeping that AdaptiveFilter and Equalizer share."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.backend import make_engine
from pucg.engine.interface import EVENTS, Layout
from pucg.settings.algorithms import Algorithm, as_algorithm
from pucg.settings.checks import finite_copy
from pucg.settings.tuning import ANCHOR

INTERVENTIONS = EVENTS[:4]


class Event(NamedTuple):
    """Something that happened at output `position`, counted from the start of the call."""

    position: int
    name: str


class Lockable:
    """Has a lock for other threads, and can still be copied and pickled."""

    def __init__(self) -> None:
        self._lock = RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            # Copied here, since pickling would read the parts after the lock is let go.
            return deepcopy({name: part for name, part in vars(self).items() if name != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin


class Adaptive(Lockable):
    """Every method is safe to call from another thread while the filter runs."""

    def __init__(self, layout: Layout, algorithm: Algorithm | str | None, backend: str) -> None:
        super().__init__()
        self._layout = layout
        self._algorithm = as_algorithm(algorithm, layout.size)
        self._engine = make_engine(layout, self._algorithm, backend)
        self._frozen = False
        self._interventions = dict.fromkeys(INTERVENTIONS, 0)

    @property
    def num_taps(self) -> int:
        return self._layout.forward_taps

    @property
    def inputs(self) -> int:
        return self._layout.inputs

    @property
    def dtype(self) -> np.dtype:
        return self._layout.dtype

    @property
    def kernel(self) -> str:
        return self._engine.kernel

    @property
    def frozen(self) -> bool:
        return self._frozen

    @property
    def interventions(self) -> dict[str, int]:
        """How often the guard has acted, by kind."""
        return dict(self._interventions)

    @property
    def taps(self) -> np.ndarray:
        """A copy of each input's taps in FIR order, followed by any feedback taps."""
        with self._lock:
            return self._engine.read_taps()

    @taps.setter
    def taps(self, taps: ArrayLike) -> None:
        values = self.checked_taps(taps)
        with self._lock:
            if not np.array_equal(values, self.taps):
                self._load_taps(values)

    def checked_taps(self, taps: ArrayLike) -> np.ndarray:
        """Raise what setting these taps would raise."""
        by_input = np.shape(taps) == (self.inputs, self.num_taps)
        values = finite_copy("taps", np.ravel(taps) if by_input else taps, self.dtype)
        if len(values) != self._layout.size:
            raise ValueError(f"taps has {len(values)} entries; the filter has {self._layout.size}")
        return values

    @property
    def algorithm(self) -> Algorithm:
        """Setting it keeps the taps; a change of λ, rule or M keeps the statistics too."""
        return self._algorithm

    @algorithm.setter
    def algorithm(self, algorithm: Algorithm | str | None) -> None:
        checked = self.checked_algorithm(algorithm)
        with self._lock:
            if checked != self._algorithm:
                self._engine.configure(checked)
                self._algorithm = checked

    def checked_algorithm(self, algorithm: Algorithm | str | None) -> Algorithm:
        """Raise what setting this algorithm would raise."""
        return as_algorithm(algorithm, self._layout.size)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep other threads from running the filter, so that several changes act at once."""
        with self._lock:
            yield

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
        """Start over, as if the next sample were the first. Settings and a freeze stay."""
        with self._lock:
            self._interventions = dict.fromkeys(INTERVENTIONS, 0)
            self._start_over()

    def _start_over(self) -> None:
        raise NotImplementedError

    def _load_taps(self, taps: np.ndarray) -> None:
        self._engine.write_taps(taps, ANCHOR * len(taps) if taps.any() else 0)

    def _count(self, events: list[Event]) -> None:
        for event in events:
            if event.name in self._interventions:
                self._interventions[event.name] += 1


def events_of(flags: int, position: int) -> list[Event]:
    return [Event(position, name) for bit, name in enumerate(EVENTS) if flags >> bit & 1]
