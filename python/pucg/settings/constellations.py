"""Constellations: making them, checking them, and deciding on them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.settings.checks import finite_copy, whole_number

MAX_POINTS = 4096


def power(values: np.ndarray) -> float:
    """The mean of |values|², summed in double precision."""
    return float(np.mean(np.square(np.abs(values), dtype=np.float64)))


def psk(order: int) -> np.ndarray:
    """PSK of unit power. QPSK lies on the diagonals; the others include +1."""
    order = whole_number("order", order, 2, MAX_POINTS)
    return np.exp(2j * np.pi * (np.arange(order) + 0.5 * (order == 4)) / order).round(15)


def qam(order: int) -> np.ndarray:
    """Square QAM of unit power."""
    side = round(whole_number("order", order, 4, MAX_POINTS) ** 0.5)
    if side * side != order:
        raise ValueError(f"order must be a square such as 4, 16 or 64, not {order}")
    levels = 2 * np.arange(side) - (side - 1)
    points = (levels[:, None] + 1j * levels).ravel()
    return points / np.sqrt(power(points))


NAMED = {"bpsk": psk(2), "qpsk": psk(4), "8psk": psk(8)} | {
    f"{order}qam": qam(order) for order in (4, 16, 64, 256)
}


def as_points(constellation: Any, dtype: DTypeLike = np.complex128) -> np.ndarray:
    """The points of an array, a name such as "qpsk", or a GNU Radio constellation object."""
    if isinstance(constellation, str):
        if constellation.lower() not in NAMED:
            raise ValueError(f"unknown constellation {constellation!r}; try {', '.join(NAMED)}")
        constellation = NAMED[constellation.lower()]
    elif hasattr(constellation, "points"):
        constellation = constellation.points()
    points = finite_copy("constellation", np.real_if_close(constellation), dtype)
    if not 2 <= len(points) <= MAX_POINTS:
        raise ValueError(f"constellation must have 2 to {MAX_POINTS} points, not {len(points)}")
    if len(np.unique(points)) < len(points):
        raise ValueError("constellation has the same point twice")
    return points


def as_training(training: ArrayLike | None, points: np.ndarray) -> np.ndarray:
    if training is None or np.size(training) == 0:
        raise ValueError("training is empty: give the known symbols, or for PSK ask for blind=True")
    symbols = finite_copy("training", np.real_if_close(training), points.dtype)
    if np.isin(symbols, np.arange(len(points))).all() and not np.isin(symbols, points).all():
        raise ValueError("training looks like indices; give the symbols, as in points[indices]")
    return symbols


def random_symbols(constellation: Any, count: int, seed: Any = 0) -> np.ndarray:
    """Uniformly drawn symbols, for training sequences and simulations.

    A whole-number seed gives the same symbols with every NumPy version, so a transmitter and a
    receiver on different machines agree, and a shorter sequence is the start of a longer one.
    """
    points = as_points(constellation)
    # Only the bit generator's raw stream is promised to stay the same.
    bits = np.random.default_rng(seed).bit_generator.random_raw(whole_number("count", count, 0))
    return points[np.asarray(bits) % np.uint64(len(points))]


def nearest(symbols: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The index of the point nearest to each symbol."""
    points = points.astype(np.complex128)
    plane = np.stack([points.real, points.imag])
    offset = np.abs(points) ** 2 / 2
    indices = np.empty(len(symbols), np.intp)
    piece = max(1, 2**16 // len(points))
    for start in range(0, len(symbols), piece):
        some = symbols[start : start + piece]
        scores = some.real[:, None] * plane[0] + some.imag[:, None] * plane[1] - offset
        indices[start : start + piece] = scores.argmax(axis=1)
    return indices


def spacing(points: np.ndarray) -> float:
    """The least distance between two points."""
    return float(min(np.abs(points[:k] - points[k]).min() for k in range(1, len(points))))


def is_psk(points: np.ndarray) -> bool:
    """Whether the points are evenly spread round a circle."""
    raised = (points.astype(np.complex128) / points[0]) ** len(points)
    return bool(np.allclose(raised, 1, atol=1e-2))


def decision_evm(symbols: np.ndarray, points: np.ndarray) -> float:
    """The rms distance from the nearest points, as a fraction of the constellation's rms."""
    return (power(symbols - points[nearest(symbols, points)]) / power(points)) ** 0.5
