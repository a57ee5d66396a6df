"""Soft decisions.

An output is y = g·s + n: a point s, a gain g, and Gaussian noise n of variance v in each dimension.
With M points that are equally likely,

    p(y) ∝ Σ exp(-|y - g·s|² / 2v) / M          E[s | y] = Σ s·P(s | y)
"""

from typing import NamedTuple

import numpy as np


class Model(NamedTuple):
    gain: float
    variance: float


class Belief(NamedTuple):
    mean: np.ndarray  # E[s | y]
    power: np.ndarray  # E[|s|² | y]
    log_likelihood: np.ndarray  # ln p(y), but for a constant


def given(y: np.ndarray, points: np.ndarray, model: Model) -> Belief:
    """Of symbols that are known to be these points."""
    distances = np.abs(y - model.gain * points) ** 2
    return Belief(points, np.abs(points) ** 2, distances * (-0.5 / model.variance))


def posterior(y: np.ndarray, points: np.ndarray, model: Model) -> Belief:
    exponents = given(y[:, None], points, model).log_likelihood
    top = exponents.max(axis=1)
    weights = np.exp(np.fmax(exponents - top[:, None], -60))
    total = weights.sum(axis=1)
    # Not by BLAS, whose rounding depends on how many rows there are.
    mean, power = (
        np.einsum("nk,k->n", weights, each) / total for each in (points, np.abs(points) ** 2)
    )
    return Belief(mean, power, top + np.log(total / len(points)))
