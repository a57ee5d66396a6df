"""A limit on the work of searching, so that no input can make a receiver fall behind."""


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
        return self._full_at - self._capacity / self._rate

    def spend(self, position: float, cost: float) -> None:
        """A search that has begun is finished, so the bucket may go into debt."""
        self._full_at = max(self._full_at, position) + cost / self._rate
