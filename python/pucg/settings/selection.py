"""Selection rules: which M of the N taps a step updates (eq. 21-25)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import gcd

import numpy as np
from numpy.typing import ArrayLike

from pucg.settings.checks import MAX_TAPS, whole_number

_BITS = 2**64 - 1


@dataclass(frozen=True)
class Selection(ABC):
    """Subclass this and write `select` to try a rule of your own. It then runs on NumPy."""

    m: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number("m", self.m, 1, MAX_TAPS))

    @abstractmethod
    def select(self, values: np.ndarray, step: int) -> ArrayLike | None:
        """Return the indices of the taps to update at this step, or None to skip it.

        `values` has one entry a tap: the regressor, or for ExactCG the residual g.
        `step` counts from 0.
        """

    def period(self, num_taps: int) -> int:
        """S, the number of steps that together cost one full update."""
        return -(-num_taps // self.m)

    def _window(self, num_taps: int, number: int) -> np.ndarray:
        # Windows wrap round, so each holds M taps even when M does not divide N.
        windows = num_taps // gcd(num_taps, self.m)
        return (number % windows * self.m + np.arange(self.m)) % num_taps


@dataclass(frozen=True)
class Periodic(Selection):
    """All the taps, at every ceil(N/M)-th step."""

    def select(self, values: np.ndarray, step: int) -> np.ndarray | None:
        return None if step % self.period(len(values)) else np.arange(len(values))


@dataclass(frozen=True)
class Sequential(Selection):
    """Windows of M neighbouring taps, in turn."""

    def select(self, values: np.ndarray, step: int) -> np.ndarray:
        return self._window(len(values), step)


@dataclass(frozen=True)
class Stochastic(Selection):
    """One of Sequential's windows, drawn uniformly."""

    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "seed", whole_number("seed", self.seed, 0, _BITS))

    def select(self, values: np.ndarray, step: int) -> np.ndarray:
        # SplitMix64 needs no state, and the C++ kernel draws the same numbers.
        bits = (self.seed + (step + 1) * 0x9E3779B97F4A7C15) & _BITS
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _BITS
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _BITS
        return self._window(len(values), bits ^ bits >> 31)


@dataclass(frozen=True)
class MMax(Selection):
    """The M entries of largest magnitude; ties go to the lower index."""

    def select(self, values: np.ndarray, step: int) -> np.ndarray:
        return np.argsort(-(values.real**2 + values.imag**2), kind="stable")[: self.m]


# In the order of pucg::Rule, after `full`.
RULES: dict[str, type[Selection]] = {
    "periodic": Periodic,
    "sequential": Sequential,
    "stochastic": Stochastic,
    "mmax": MMax,
}


def selection_mask(rule: Selection | None, values: np.ndarray, step: int) -> np.ndarray | None:
    """The rule's choice as booleans, one a tap; None if it skips the step."""
    if rule is None:
        return np.ones(len(values), bool)
    chosen = rule.select(values.copy(), step)
    if chosen is None:
        return None
    mask = np.zeros(len(values), bool)
    try:
        mask[np.asarray(chosen) if np.size(chosen) else []] = True
    except IndexError as error:
        name = type(rule).__name__
        raise ValueError(f"{name}.select must return tap indices or None: {error}") from error
    return mask
