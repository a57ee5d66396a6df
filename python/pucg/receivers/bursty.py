"""What burst and packet receivers share: search, then receive, then search again."""

from math import ceil
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pucg.acquisition.finder import Detection, Finder
from pucg.engine.interface import Layout
from pucg.filters.adaptive import Lockable
from pucg.frontend.history import History
from pucg.frontend.resampler import Resampler
from pucg.settings import checks

Result = TypeVar("Result")
# Larger pieces would leave the cache, and their arrays would come fresh from the system each time.
PIECE = 15000


class Receiving(Protocol):
    """The reception of one burst. Its goal is the number of symbols to equalize before a pause."""

    @property
    def end(self) -> int:
        """About the sample at which the symbol after the goal begins."""

    def advance(self, history: History) -> bool:
        """Go as far as the samples allow, and say whether that is the goal."""


def _finite(x: np.ndarray) -> np.ndarray:
    parts = x.view(np.float32)
    if np.vdot(parts, parts) < checks.LARGEST_SAMPLE**2:
        return x
    with np.errstate(all="ignore"):
        return np.where(np.abs(x) < checks.LARGEST_SAMPLE, x, 0)


class BurstyReceiver(Lockable, Generic[Result]):
    """A subclass begins a reception for each detection, and acts when it reaches its goal."""

    def __init__(
        self,
        layout: Layout,
        training: np.ndarray,
        shortest: int,
        max_offset: float,
        resampler: Resampler | None,
        backend: str,
    ) -> None:
        super().__init__()
        self._layout, self._resampler, self.inputs = layout, resampler, layout.inputs
        max_offset = checks.number("max_offset", max_offset, 0, 0.5)
        self._finder = Finder(layout, training, max_offset, backend=backend, invertible=True)
        # No burst can be complete sooner after the place where the search stands.
        self._shortest = (shortest + layout.delay) * layout.sps * 63 // 64
        # Samples after a signal's end by which all that it holds has been seen.
        self._padding = 4 * self._finder.shortest_frame + 2 * (layout.delay + 32) * layout.sps
        self.reset()

    def reset(self) -> None:
        """Forget past input; the next sample is number 0."""
        with self._lock:
            self._finder.reset()
            if self._resampler:
                self._resampler.reset()
            self._reception: Receiving | None = None
            self._due = 0

    def process(self, x: ArrayLike) -> list[Result]:
        """Return what these samples complete."""
        return self.run(checks.signals("x", x, self.inputs, np.complex64))

    def run(self, x: list[np.ndarray]) -> list[Result]:
        """As `process`, for a caller whose arrays are known to be right."""
        results: list[Result] = []
        with self._lock:
            for at in range(0, len(x[0]), PIECE):
                rows = [_finite(row[at : at + PIECE]) for row in x]
                if self._resampler:
                    self._resampler.take(rows)
                    if self._resampler.available() < self._due:
                        continue
                    rows = list(self._resampler.give())
                self._finder.take(rows)
                if self._finder.history.end >= self._due:
                    self._work(results)
        return results

    def flush(self) -> list[Result]:
        """At the end of a signal: return what only the filter's delay holds back, and reset."""
        results: list[Result] = []
        with self._lock:
            finder, layout = self._finder, self._layout
            if self._resampler:
                finder.take(list(self._resampler.flush()))
            # The strongest path may trail the first by a few symbols.
            last = finder.history.end + ceil(finder.detector.paths / 2) * layout.sps
            finder.take(list(finder.history.rest(self._padding)))
            self._work(results, last)
            self.reset()
        return results

    def _work(self, results: list[Result], last: int | None = None) -> None:
        """`last` is where the signal ends, if it has."""
        finder = self._finder
        while True:
            if self._reception is None:
                if not (detection := finder.next()):
                    self._due = finder.searched + self._shortest
                    return
                self._reception = self._begin(detection)
            reached = self._reception.advance(finder.history)
            if last is not None and not (reached and self._reception.end <= last):
                self._give_up()
            elif not reached:
                # A little early, since the clock may run fast.
                self._due = self._reception.end - (self._reception.end - finder.history.end) // 64
                return
            elif result := self._reached(self._reception):
                results.append(result)
                finder.go_on_after(self._reception.end)
                self._reception = None

    def _input_sample(self, position: int) -> int:
        return round(position * self._resampler.step) if self._resampler else position

    def _give_up(self) -> None:
        """The search goes on from this burst's start, since another may lie inside it."""
        self._reception = None

    def _begin(self, detection: Detection) -> Receiving:
        raise NotImplementedError

    def _reached(self, reception: Any) -> Result | None:
        """Return the result, or else set a further goal or give up."""
        raise NotImplementedError
