"""Compares candidates for a carrier by the likelihood of the data under each."""

from functools import lru_cache
from math import log2

import numpy as np

from pucg.engine.reference.posterior import Model, posterior
from pucg.settings.constellations import Geometry

# A likelihood is looked up for so many radii, and so many angles in each of its symmetries.
RADII, ANGLES = 64, 64
# Symbols that are enough to choose by.
JUDGED = 4096


def model_of(geometry: Geometry, share: float) -> Model:
    """For outputs at the constellation's power, of which about this share is signal."""
    noise = 2 ** (round(4 * log2(max(1 - share, 1e-3))) / 4 - 0.01)  # few values, so few tables
    return Model((1 - noise) ** 0.5, noise * geometry.power / 2)


@lru_cache(maxsize=16)
def _table(geometry: Geometry, model: Model) -> tuple[np.ndarray, float]:
    """A row for each radius, and the step between those."""
    step = (np.abs(geometry.points).max() + 3 * model.variance**0.5) / (RADII - 1)
    turns = np.exp(2j * np.pi * np.arange(ANGLES) / (ANGLES * geometry.symmetry))
    y = np.outer(np.arange(RADII) * step, turns).astype(np.complex64).ravel()
    return posterior(y, geometry.points.astype(np.complex64), model).log_likelihood, step


def log_likelihoods(
    y: np.ndarray, phases: np.ndarray, geometry: Geometry, model: Model
) -> np.ndarray:
    """One for each row of `phases`, which has a carrier's at each output, in cycles."""
    table, step = _table(geometry, model)
    rows = np.minimum(np.abs(y) / step + 0.5, RADII - 1).astype(np.int32) * ANGLES
    angles = ((np.angle(y) / (2 * np.pi)).astype(np.float32) - phases) * (
        ANGLES * geometry.symmetry
    )
    return table.take(rows + (np.rint(angles).astype(np.int32) & ANGLES - 1)).sum(axis=1)
