"""The terms of a model, and how they are computed from a stream of samples."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pucg.engine.models import KINDS, Basis, Products, make_basis
from pucg.recording import Recording

# Samples each way that a fractional delay reads. Its error is below -85 dB up to 0.41 of the rate.
HALF_PULSE = 16
# In place of a ceiling, for a linear model.
UNLIMITED = 1e12


class Factor(NamedTuple):
    """v[n - lag], conj(v[n - lag]), |v[n - lag]|^value, or the ramp max(0, |v[n - lag]| - value)"""

    kind: str
    lag: int
    value: float = 0

    def __str__(self) -> str:
        v = f"v[n{-self.lag:+d}]" if self.lag else "v[n]"
        return {
            "sample": v,
            "conjugate": f"conj({v})",
            "power": f"|{v}|" + (f"^{self.value:g}" if self.value != 1 else ""),
            "ramp": f"max(0, |{v}| - {self.value:g})",
        }[self.kind]


class Term(NamedTuple):
    """A product of factors. With none it is the constant 1."""

    factors: tuple[Factor, ...] = ()

    @property
    def lag(self) -> int:
        return self.factors[0].lag if self.factors else 0

    @property
    def linear(self) -> bool:
        """A filter's tap or the constant."""
        return [factor.kind for factor in self.factors] in ([], ["sample"])

    def delayed(self, lag: int) -> "Term":
        return Term(tuple(each._replace(lag=each.lag + lag) for each in self.factors))

    def __str__(self) -> str:
        alike = ((str(factor), len(list(run))) for factor, run in groupby(self.factors))
        return " ".join(text + (f"^{count}" if count > 1 else "") for text, count in alike) or "1"


def product(*factors: tuple) -> Term:
    return Term(tuple(Factor(*factor) for factor in factors))


def delay_pulse(fraction: float) -> np.ndarray:
    """Weights, oldest first, that give a signal `fraction` of a sample before the middle one."""
    if not fraction:
        return np.ones(1)
    times = np.arange(-HALF_PULSE, HALF_PULSE + 1) + fraction
    return np.sinc(times) * np.i0(9 * np.sqrt(1 - (times / (HALF_PULSE + 1)) ** 2)) / np.i0(9)


class Regressors:
    """Terms of v[n] = x[n - fraction] / peak. Output n reads x[n - past] to x[n + future]."""

    def __init__(
        self, terms: Sequence[Term], peak: float, fraction: float = 0, ceiling: float = UNLIMITED
    ) -> None:
        lags = [factor.lag for term in terms for factor in term.factors] or [0]
        self.pulse, self.ceiling = delay_pulse(fraction) / peak, ceiling
        self.past, self.future = max(lags) + len(self.pulse) // 2, len(self.pulse) // 2 - min(lags)
        self.products: Products = [
            [(KINDS.index(kind), value, max(lags) - lag) for kind, lag, value in term.factors]
            for term in terms
        ]

    def basis(self, backend: str = "auto") -> Basis:
        return make_basis(self.products, self.pulse, self.ceiling, backend)

    def window(self, x: Recording, start: int, count: int) -> np.ndarray:
        """The samples behind so many outputs."""
        samples = x.read(start - self.past, count + self.past + self.future)
        return samples.astype(np.complex64, copy=False)
