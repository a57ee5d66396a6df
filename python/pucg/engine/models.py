"""The loops of a nonlinear model. include/pucg/models.hpp is the C++ side, and defines the terms.

Signals and coefficients are contiguous complex64.
"""

from typing import Protocol

import numpy as np

from pucg.engine.tools import _make

KINDS = ("sample", "conjugate", "power", "ramp")
# For each term, each factor's place in KINDS, its value and its position.
Products = list[list[tuple[int, float, int]]]


class Basis(Protocol):
    def evaluate(self, x: np.ndarray, coefficients: np.ndarray, y: np.ndarray) -> None:
        """y = U · coefficients, where U has a column for each term."""

    def correlate(self, x: np.ndarray, d: np.ndarray) -> np.ndarray:
        """[U d]ᴴ [U d]"""

    def follow(
        self,
        gain: complex,
        frequency: float,
        step: float,
        plain: np.ndarray,
        d: np.ndarray,
        y: np.ndarray,
        error: np.ndarray,
    ) -> tuple[complex, float]:
        """y = gain · plain and error = (d - y) / gain.

        Returns the gain and the radians a sample after the last whole GAIN_INTERVAL.
        """


def make_basis(products: Products, pulse: np.ndarray, ceiling: float, backend: str) -> Basis:
    """Not thread safe."""
    return _make("Basis", backend, products, pulse.astype(np.float32), ceiling)
