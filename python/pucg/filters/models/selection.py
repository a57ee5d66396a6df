"""Chooses few terms from many, by orthogonal least squares and then backward elimination."""

import numpy as np
from scipy import linalg

from pucg.filters.models.candidates import Candidates

# The ridge is a share of each term's energy that is added to it. It keeps nearly equal terms from
# taking large and opposite coefficients, which would magnify any signal outside the band of x. It
# is this much of the error's share of d, which costs a hundredth of a dB or less.
RIDGE, LEAST_RIDGE = 2e-3, 1e-10
# An error this far below the signal is the rounding of single precision.
EXACT = 1e-11


def forward(candidates: Candidates, count: int, ridge: np.ndarray) -> tuple[list[int], float]:
    """Each step takes the candidate that removes the most error: a pivoted Cholesky factorization.

    That is the MMax rule, applied to a model's terms. Also returns the ridge that suits the error.
    """
    energies = candidates.diagonal
    left, cross, error = energies * (1 + ridge), candidates.cross.copy(), candidates.energy
    factor = np.zeros((count, len(left)), complex)
    # Of candidates that the data cannot tell apart, the first is taken.
    preference = (1 - 1e-3 * candidates.rank) * (energies > 1e-14 * energies.max())
    chosen: list[int] = []
    while len(chosen) < count and error > EXACT * candidates.energy:
        usable = left > 100 * LEAST_RIDGE * energies
        gains = preference * usable * np.square(np.abs(cross)) / np.where(usable, left, 1)
        best = int(gains.argmax())
        # The best of many useless candidates gains more than the error of one sample.
        if not gains[best] > error / candidates.count:
            break
        done, root = factor[: len(chosen)], np.sqrt(left[best])
        row = factor[len(chosen)] = (candidates.column(best) - done[:, best].conj() @ done) / root
        error -= abs(cross[best] / root) ** 2
        cross -= row * cross[best] / root
        left -= np.square(np.abs(row))
        preference[best] = 0
        chosen.append(best)
    return chosen, max(LEAST_RIDGE, RIDGE * error / (candidates.energy + 1e-300))


def solve(gram: np.ndarray, ridge: np.ndarray, kept: list[int] | None = None) -> np.ndarray:
    """The coefficients of the kept terms. The last row and column of `gram` are those of d."""
    kept = list(range(len(gram) - 1)) if kept is None else kept
    matrix = gram[np.ix_(kept, kept)]
    added = ridge[kept] * matrix.diagonal().real + 1e-30 * matrix.diagonal().real.max() + 1e-200
    return linalg.cho_solve(linalg.cho_factor(matrix + np.diag(added)), gram[kept, -1])


def left_over(gram: np.ndarray, kept: list[int], coefficients: np.ndarray) -> float:
    """The energy of the error."""
    weights, rows = np.append(coefficients, -1), [*kept, -1]
    error = np.vdot(weights, gram[np.ix_(rows, rows)] @ weights).real
    return max(float(error), EXACT * gram[-1, -1].real)


def backward(gram: np.ndarray, ridge: np.ndarray) -> list[int]:
    """The terms from the most needed to the least: each, when removed, was the least missed."""
    scale = 1 / np.sqrt(gram.diagonal().real[:-1] + 1e-200)
    matrix, cross = gram[:-1, :-1] * np.outer(scale, scale), gram[:-1, -1] * scale
    kept, removed = list(range(len(scale))), list[int]()
    while kept:
        # Taking a term out of the inverse loses precision, so it is made afresh now and then.
        if len(removed) % 8 == 0 or len(kept) < 16:
            inverse = np.linalg.inv(matrix[np.ix_(kept, kept)] + np.diag(ridge[kept]))
        costs = np.square(np.abs(inverse @ cross[kept])) / np.abs(inverse.diagonal())
        least = int(costs.argmin())
        inverse -= np.outer(inverse[:, least], inverse[least] / inverse[least, least])
        inverse = np.delete(np.delete(inverse, least, 0), least, 1)
        removed.append(kept.pop(least))
    return removed[::-1]
