"""Checks of users' settings and signals, with errors that name the cause."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

MAX_TAPS = 4096
MAX_LONG_TAPS = 65536
MAX_SPS = 64
MAX_INPUTS = 8
DTYPES = ("float32", "float64", "complex64", "complex128")
# Larger samples would overflow when squared in single precision, and are treated like NaN.
LARGEST_SAMPLE = 1e15


def whole_number(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    """Floats such as 4.0 pass, since that is what arithmetic in a GRC field gives."""
    if not isinstance(value, Real) or isinstance(value, bool) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = int(value)  # type: ignore[call-overload]
    if number < lowest or (highest is not None and number > highest):
        bounds = f"at least {lowest}" if highest is None else f"between {lowest} and {highest}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def number(name: str, value: Any, lowest: float, highest: float) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be between {lowest:g} and {highest:g}, not {value}")
    return float(value)


def samples_a_symbol(sps: Any, highest: float = MAX_SPS) -> float:
    """An int if it is whole, as a quotient of two rates may be only to within rounding."""
    checked = number("sps", sps, 1, highest)
    return round(checked) if abs(checked - round(checked)) < 1e-9 else checked


def sample_type(dtype: DTypeLike) -> np.dtype:
    checked = np.dtype(dtype)
    if checked.name not in DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {checked.name}")
    return np.dtype(checked.name)


def signal(name: str, values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Return `values` as a contiguous, aligned, one-dimensional array of `dtype`."""
    array = np.asarray(values)
    if array.dtype == dtype and array.ndim == 1 and array.flags.carray:
        return array
    if array.dtype.kind not in "iufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but its shape is {array.shape}")
    if array.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        raise TypeError(f"{name} is complex, but the filter's dtype is {np.dtype(dtype).name}")
    return np.ascontiguousarray(array, dtype) if array.flags.aligned else array.astype(dtype)


def signals(name: str, values: Any, inputs: int, dtype: DTypeLike) -> list[np.ndarray]:
    """One signal for each input, all of one length. A single input may come bare."""
    nested = bool(np.iterable(values)) and len(values) > 0 and np.ndim(values[0]) > 0
    if inputs == 1 and not (nested and len(values) == 1):
        return [signal(name, values, dtype)]
    if not nested or len(values) != inputs:
        found = f"{len(values)} rows" if nested else "one"
        raise ValueError(f"{name} must have a row for each of the {inputs} inputs, but has {found}")
    rows = {f"{name}[{k}]": signal(f"{name}[{k}]", row, dtype) for k, row in enumerate(values)}
    same_length(**rows)
    return list(rows.values())


def finite_copy(name: str, values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    array = signal(name, values, dtype).copy()
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return array


def same_length(**signals: np.ndarray) -> None:
    if len({len(values) for values in signals.values()}) > 1:
        lengths = " and ".join(f"{name} has {len(values)}" for name, values in signals.items())
        raise ValueError(f"unequal lengths: {lengths} samples")


def outputs(dtype: DTypeLike, shape: tuple[int, ...], **arrays: np.ndarray | None) -> None:
    """Check the caller's arrays before any state changes."""
    for name, array in arrays.items():
        if array is not None and not (
            array.dtype == dtype and array.shape == shape and array.flags.carray
        ):
            raise ValueError(
                f"{name} must be a writable, contiguous {np.dtype(dtype)} array of shape {shape}"
            )
