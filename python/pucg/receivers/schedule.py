"""When to search an input that has given nothing yet: soon after a change, then less often."""

from math import floor

import numpy as np

from pucg.receivers.link import Link
from pucg.recording import finite

# Outputs between looks at the input, and between searches of one that looks the same each time.
LOOK_INTERVAL, LONGEST_WAIT = 2048, 2**17
LOOKED_AT, LAGS = 2048, 4


class Schedule:
    """Searches come after `shortest` outputs, and then over ever longer windows up to `longest`."""

    def __init__(self, now: int, shortest: int, longest: int) -> None:
        self._longest, self._since, self.due = longest, now, now + shortest
        self._searched = self._next_search = now
        self._traits: np.ndarray | None = None

    def window(self, now: int) -> int:
        """Outputs since the input last changed, as far as they are of use."""
        return min(now - self._since, self._longest)

    def hurry(self, now: int, shortest: int) -> int:
        """The input has changed. Returns when a search is due."""
        # An input that changes all the time must not put the search off for ever.
        if now - self._searched < LOOK_INTERVAL or self.due > now + shortest:
            self._since, self.due = now, now + shortest
        self._traits, self._next_search = None, now
        return self.due

    def worth_trying(self, link: Link) -> bool:
        now = link.count
        if now - self._since >= LOOK_INTERVAL:
            traits, old = _traits(link), self._traits
            if old is not None and np.abs(traits - old).max() > 5 / LOOKED_AT**0.5:
                self._since, self._next_search = now - LOOK_INTERVAL // 2, now
            if now < self._next_search:
                return False
            self._traits = traits
        age = now - self._since
        self._searched, self._next_search = now, now + min(age // 2, LONGEST_WAIT)
        return True

    def advance(self, link: Link) -> int:
        """Returns when the next look is due."""
        self.due += min(self.due - self._since, LOOK_INTERVAL)
        return self.due


def _traits(link: Link) -> np.ndarray:
    """Correlations and kurtosis of the recent input: what tells a signal from noise as strong."""
    end, stride = floor(link.position), max(1, round(link.layout.input_sps / 2))
    start = max(0, end - min(LOOKED_AT * stride, floor(LOOK_INTERVAL * link.step) - 1))
    with np.errstate(all="ignore"):
        x = link.tape.view(start, end)[0, ::stride].astype(np.complex128)
        x -= x.mean()
        powers = x.real**2 + x.imag**2
        total = powers.sum()
        sums = [np.vdot(x[:-lag], x[lag:]) for lag in range(1, LAGS + 1)]
        traits = np.array([*sums, powers @ powers * len(x) / total / 3]) / total
    return finite(traits)
