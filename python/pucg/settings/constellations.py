"""Constellations: making them, checking them, and deciding on them."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.settings.checks import finite_copy, whole_number

MAX_POINTS = 4096
MAX_FRAME = 2**17


def power(values: np.ndarray) -> float:
    """The mean of |values|², summed in double precision."""
    wide = np.asarray(values, np.result_type(values, np.float64))
    return float(np.vdot(wide, wide).real / wide.size) if wide.size else 0.0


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


# DVB-S2 (ETSI EN 302 307): each point's ring and its angle in degrees, in the order of its bits.
_APSK_LABELS = {
    16: ("1111111111110000", "45 -45 135 -135 15 -15 165 -165 75 -75 105 -105 45 -45 135 -135"),
    32: (
        "11111111222222221010101022222222",
        "45 75 -45 -75 135 105 -135 -105 22.5 67.5 -45 -90 135 90 -157.5 -112.5 "
        "15 45 -15 -45 165 135 -165 -135 0 45 -22.5 -67.5 157.5 112.5 180 -135",
    ),
}
# Its outer rings' radii over the inner one's, for each code rate.
RING_RATIOS: dict[int, dict[str, tuple[float, ...]]] = {
    16: {"2/3": (3.15,), "3/4": (2.85,), "4/5": (2.75,), "5/6": (2.70,), "8/9": (2.60,),
         "9/10": (2.57,)},
    32: {"3/4": (2.84, 5.27), "4/5": (2.72, 4.87), "5/6": (2.64, 4.64), "8/9": (2.54, 4.33),
         "9/10": (2.53, 4.30)},
}  # fmt: skip


def apsk(order: int, code_rate: str = "3/4") -> np.ndarray:
    """DVB-S2's 16-APSK or 32-APSK of unit power, with the ring ratios of this code rate."""
    if order not in RING_RATIOS:
        raise ValueError(f"order must be 16 or 32, not {order}")
    if code_rate not in RING_RATIOS[order]:
        raise ValueError(f"{order}-APSK's code rate is one of {', '.join(RING_RATIOS[order])}")
    rings, degrees = _APSK_LABELS[order]
    radii = np.array([1, *RING_RATIOS[order][code_rate]])[list(map(int, rings))]
    points = radii * np.exp(1j * np.radians(list(map(float, degrees.split()))))
    return points / np.sqrt(power(points))


class Modulation(NamedTuple):
    """How symbols are sent, beside their points."""

    turn: float = 0.0  # cycles by which each is rotated from the last
    offset: bool = False  # they are real, and their pulses overlap in quadrature
    paired: bool = False  # two such real symbols make one of the user's


MODULATIONS = {
    "pi2bpsk": Modulation(1 / 4),
    "pi4qpsk": Modulation(1 / 8),
    "msk": Modulation(1 / 4, offset=True),
    "oqpsk": Modulation(1 / 4, offset=True, paired=True),
}
NAMED = (
    {"bpsk": psk(2), "qpsk": psk(4), "8psk": psk(8), "4pam": np.arange(-3, 4, 2) / 5**0.5 + 0j}
    | {f"{order}qam": qam(order) for order in (4, 16, 64, 256)}
    | {"pi2bpsk": psk(2), "pi4qpsk": psk(4), "msk": psk(2), "oqpsk": psk(4)}
    | {f"{order}apsk": apsk(order) for order in RING_RATIOS}
)


def modulation_of(constellation: Any) -> Modulation:
    name = constellation.lower() if isinstance(constellation, str) else ""
    return MODULATIONS.get(name, Modulation())


def as_points(constellation: Any, dtype: DTypeLike = np.complex128) -> np.ndarray:
    """The points of an array, a name such as "qpsk", or a GNU Radio constellation object."""
    if isinstance(constellation, str):
        name, _, code_rate = constellation.lower().partition(":")
        if name not in NAMED or (code_rate and not name.endswith("apsk")):
            raise ValueError(f"unknown constellation {constellation!r}; try {', '.join(NAMED)}")
        constellation = apsk(len(NAMED[name]), code_rate) if code_rate else NAMED[name]
    elif hasattr(constellation, "points"):
        if (dimensions := getattr(constellation, "dimensionality", lambda: 1)()) != 1:
            raise ValueError(f"constellation has dimensionality {dimensions}, but must have 1")
        constellation = constellation.points()
    points = finite_copy("constellation", np.real_if_close(constellation), dtype)
    if not 2 <= len(points) <= MAX_POINTS:
        raise ValueError(f"constellation must have 2 to {MAX_POINTS} points, not {len(points)}")
    if len(np.unique(points)) < len(points):
        raise ValueError("constellation has the same point twice")
    return points


def as_training(training: ArrayLike | None, points: np.ndarray) -> np.ndarray:
    """The known symbols, at the constellation's scale."""
    if training is None or np.size(training) == 0:
        raise ValueError("training is empty: give the known symbols, or ask for blind=True")
    symbols = finite_copy("training", np.real_if_close(training), points.dtype)
    values = np.unique(symbols[:4096])
    tolerance = 1e-3 * power(points) ** 0.5

    def lies_on_points(scale: float) -> bool:
        return bool(
            (abs(scale * values - points[nearest(scale * values, points)]) < tolerance).all()
        )

    if lies_on_points(1):
        return symbols
    if not symbols.any():
        raise ValueError("training is all zeros")
    if np.isin(symbols, np.arange(len(points))).all():
        raise ValueError("training looks like indices; give the symbols, as in points[indices]")
    radii = np.unique((np.abs(points) / tolerance).round(1), return_index=True)[1]
    scales = [s for s in np.abs(points[radii]) / np.abs(values).max() if s and lies_on_points(s)]
    ratio = power(symbols) / power(points)
    if len(scales) == 1:
        return (symbols * scales[0]).astype(points.dtype)
    # Such as PSK for a QAM payload, which is to be given at the payload's scale.
    if 0.6 < ratio < 1.6 or (not scales and 1 / 3 < ratio < 3):
        return symbols
    if is_psk(points):
        return (symbols / ratio**0.5).astype(points.dtype)
    raise ValueError(
        f"the training has {ratio:.3g} times the constellation's power, and its points do not show "
        "what scale is meant; give it at the scale of the payload"
    )


def as_frame(frame: ArrayLike, points: np.ndarray) -> np.ndarray:
    """One frame's symbols, with NaN for data. The known ones need not be among the points."""
    symbols = np.asarray(frame)
    if symbols.ndim != 1 or not 2 <= len(symbols) <= MAX_FRAME or symbols.dtype.kind not in "fc":
        raise ValueError(f"frame must be 2 to {MAX_FRAME} symbols in a row, with NaN for data")
    known = ~np.isnan(symbols)
    if not known.any():
        raise ValueError("frame has no known symbol")
    checked = np.full(len(symbols), np.nan, points.dtype)
    checked[known] = finite_copy("frame", np.real_if_close(symbols[known]), points.dtype)
    if not 0.1 < (ratio := power(checked[known]) / power(points)) < 10:
        raise ValueError(
            f"frame has {ratio:.3g} times the constellation's power; give it at the payload's scale"
        )
    return checked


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
    plane, offset = points.view(float).reshape(-1, 2).T, np.abs(points) ** 2 / 2
    indices = np.empty(len(symbols), np.intp)
    piece = max(1, 2**16 // len(points))
    for start in range(0, len(symbols), piece):
        some = np.ascontiguousarray(symbols[start : start + piece], np.complex128)
        indices[start : start + piece] = (some.view(float).reshape(-1, 2) @ plane - offset).argmax(
            1
        )
    return indices


def spacing(points: np.ndarray) -> float:
    """The least distance between two points."""
    return float(min(np.abs(points[:k] - points[k]).min() for k in range(1, len(points))))


def is_psk(points: np.ndarray) -> bool:
    """Whether the points are evenly spread round a circle."""
    raised = (points.astype(np.complex128) / points[0]) ** len(points)
    return bool(np.allclose(raised, 1, atol=1e-2))


class Geometry:
    """What a receiver needs to know of a constellation's shape."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points.astype(np.complex128)
        self.power = power(points)

    @cached_property
    def cell(self) -> float:
        """The mean squared distance from a point to its nearest neighbour."""
        gaps = [np.partition(np.abs(self.points - point), 1)[1] for point in self.points]
        return power(np.array(gaps))

    @cached_property
    def dimensions(self) -> int:
        """1 if all the points are real."""
        return 1 + bool((self.points.imag**2 > 1e-12 * self.power).any())

    @cached_property
    def symmetry(self) -> int:
        """The number of rotations that leave it looking the same."""
        moved = np.count_nonzero(self.points)

        def survives(order: int) -> bool:
            turned = self.points * np.exp(2j * np.pi / order)
            return power(turned - self.decide(turned)) < 1e-4 * self.cell

        return next(
            order for order in range(moved, 0, -1) if moved % order == 0 and survives(order)
        )

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | None:
        """For points on a full, even grid: its corner, steps and last levels, and the indices."""
        parts = self.points.view(float).reshape(-1, 2)
        lowest, extent = parts.min(axis=0), np.ptp(parts, axis=0)
        last = np.round(extent / self.cell**0.5)
        steps = np.where(last > 0, extent / np.maximum(last, 1), 1)
        levels = np.round((parts - lowest) / steps)
        if (last + 1).prod() != len(parts) or power(
            levels * steps + lowest - parts
        ) > 1e-10 * self.power:
            return None
        return lowest, steps, last, np.argsort(levels @ [last[1] + 1, 1])

    def nearest(self, symbols: np.ndarray) -> np.ndarray:
        """As `nearest`, with no search where the points form a grid."""
        if self._grid is None or len(symbols) * len(self.points) < 2048:
            return nearest(symbols, self.points)
        lowest, steps, last, indices = self._grid
        row, column = (
            np.rint(np.fmin(np.fmax((part - lowest[k]) * (1 / steps[k]), 0), last[k]))
            for k, part in enumerate((symbols.real, symbols.imag))
        )
        return indices[(row * (last[1] + 1) + column).astype(np.intp)]

    def decide(self, symbols: np.ndarray) -> np.ndarray:
        return self.points[self.nearest(symbols)]

    def evm(self, symbols: np.ndarray) -> float:
        """The rms distance from the nearest points, as a fraction of the constellation's rms."""
        return (power(symbols - self.decide(symbols)) / self.power) ** 0.5


@lru_cache(maxsize=16)
def _geometry(points: bytes) -> Geometry:
    return Geometry(np.frombuffer(points, np.complex128))


def geometry_of(points: np.ndarray) -> Geometry:
    """Shared, since its properties take longer to work out than a short burst does."""
    return _geometry(points.astype(np.complex128).tobytes())
