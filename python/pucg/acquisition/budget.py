"""A limit on the work of searching, so that no input can make a receiver fall behind."""

from collections import deque
from collections.abc import Generator
from typing import TypeVar

Result = TypeVar("Result")
# Work that gives the operations of each step before it takes it, so that it can be put off.
Steps = Generator[float, None, Result]
# Operations that one call of NumPy takes, however short its arrays.
CALL = 1e4


class Budget:
    """A token bucket of operations. It starts full, and refills by `rate` for each position.

    Positions count samples or symbols, never time, so the output is the same on every machine.
    """

    def __init__(self, capacity: float, rate: float) -> None:
        self._capacity, self._rate = capacity, rate
        self._full_at = -float("inf")

    def allows(self, position: float) -> bool:
        return position >= self.next_allowed

    @property
    def next_allowed(self) -> float:
        """The position from which the bucket is no longer empty."""
        return self.holds_from(0)

    def holds_from(self, cost: float) -> float:
        """The position from which the bucket holds so much, or is full."""
        return self._full_at - max(0, self._capacity - cost) / self._rate

    def spend(self, position: float, cost: float) -> None:
        """A search that has begun is finished, so the bucket may go into debt."""
        self._full_at = max(self._full_at, position) + cost / self._rate


class Pace:
    """At most `most` operations in any `span` positions, which bounds the time of a call."""

    def __init__(self, most: float, span: float) -> None:
        self._most, self._span, self._spent = most, span, 0.0
        self._steps: deque[tuple[float, float]] = deque()  # when each stops counting, and its cost

    def take(self, position: float, cost: float) -> float:
        """Spend so much and return this position, or else return a later one at which to try.
        A step that is over the limit by itself is taken alone."""
        while self._steps and self._steps[0][0] <= position:
            self._spent -= self._steps.popleft()[1]
        if self._steps and self._spent + cost > self._most:
            return self._steps[0][0]
        self._steps.append((position + self._span, cost))
        self._spent += cost
        return position
