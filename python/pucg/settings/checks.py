"""Checks of users' settings and signals, with errors that name the cause."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

MAX_TAPS = 4096
MAX_SPS = 64
DTYPES = ("float32", "float64", "complex64", "complex128")


def whole_number(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    """Floats such as 4.0 pass, since that is what arithmetic in a GRC field gives."""
    if not isinstance(value, Real) or isinstance(value, bool) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = int(value)  # type: ignore[call-overload]
    if number < lowest or (highest is not None and number > highest):
        bounds = f"at least {lowest}" if highest is None else f"between {lowest} and {highest}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def sample_type(dtype: DTypeLike) -> np.dtype:
    checked = np.dtype(dtype)
    if checked.name not in DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {checked.name}")
    return np.dtype(checked.name)


def signal(name: str, values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Return `values` as a contiguous, aligned, one-dimensional array of `dtype`."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but its shape is {array.shape}")
    if array.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        raise TypeError(f"{name} is complex, but the filter's dtype is {np.dtype(dtype).name}")
    return np.ascontiguousarray(array, dtype) if array.flags.aligned else array.astype(dtype)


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
