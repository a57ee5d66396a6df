"""NumPy's and MATLAB's files."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pucg.files.columns import choose, choose_unnamed, combine
from pucg.recording import Recording

_RATES = ("fs", "samplerate", "samprate", "samplingrate")
_FREQUENCIES = ("fc", "centerfrequency", "centrefrequency", "centerfreq")


def _table(array: np.ndarray) -> np.ndarray:
    """With time down the rows."""
    if array.dtype.kind not in "iufc" or not 1 <= array.ndim <= 2:
        raise ValueError(f"needs a row of numbers or I,Q pairs, not {array.dtype} {array.shape}")
    if array.ndim == 1:
        return array[:, None]
    return array.T if array.shape[1] > max(2, len(array)) else array


def _recording(load: Callable[[], np.ndarray], wanted: str | None) -> Recording:
    table = _table(load())
    chosen = choose_unnamed(max(1, table.shape[1]), table.dtype.kind == "c", wanted)
    return Recording(
        len(table) if table.size else 0,
        lambda start, count: combine(_table(load())[start : start + count], chosen).copy(),
    )


def open_npy(path: Path, wanted: str | None) -> Recording:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            array = np.lib.format.open_memmap(path, "r")
    except OSError:
        raise
    except Exception as error:  # damage surfaces as almost any type
        cause = " ".join(str(error).split())[:100]
        raise ValueError(f"truncated, or not a plain .npy array ({cause})") from error
    if more := path.stat().st_size - array.offset - array.nbytes:
        raise ValueError(f"has {more} bytes after its array: it is damaged, or holds several")
    # Mapped anew each time, so that the pages already read leave memory.
    return _recording(lambda: np.lib.format.open_memmap(path, "r"), wanted)


def _numbers(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif not isinstance(value, list) and np.asarray(value).dtype.kind in "iufc":
            yield prefix + name, np.asarray(value)


def open_mat(path: Path, wanted: str | None) -> Recording:
    from scipy.io import loadmat

    try:
        with path.open("rb") as file:
            variables = dict(_numbers(loadmat(file, simplify_cells=True)))
    except NotImplementedError as error:
        raise ValueError("is in MATLAB's v7.3 format; save it with -v7") from error
    except Exception as error:  # damage surfaces as almost any type
        raise ValueError(f"truncated, or not a MATLAB file ({error})") from error
    names = [name for name, value in variables.items() if value.size > 1]
    if not names:
        raise ValueError("holds no samples")
    variable, _, column = (wanted or "").partition(":")
    arrays = [variables[names[at]] for at in choose(names, variable or None)]
    if len({array.shape for array in arrays}) > 1:
        raise ValueError("its I and Q have unequal lengths")
    array = arrays[0] if len(arrays) == 1 else np.column_stack(arrays)
    scalars = {
        name.rpartition(".")[2].lower().replace("_", ""): float(value.real)
        for name, value in variables.items()
        if value.size == 1
    }
    rate, frequency = (
        next(filter(None, map(scalars.get, keys)), None) for keys in (_RATES, _FREQUENCIES)
    )
    return replace(_recording(lambda: array, column or None), rate=rate, frequency=frequency)
