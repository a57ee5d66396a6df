"""Chooses between the C++ kernel and the NumPy reference."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pucg.engine.interface import Engine, Layout
from pucg.engine.reference.stream import Stream
from pucg.settings.algorithms import CG, METHODS, NLMS, Algorithm
from pucg.settings.selection import RULES

native: Any = import_module("pucg._native") if find_spec("pucg._native") else None


def kernel() -> str:
    """The kernel that new filters use: "native (avx2)" or the like, or "numpy"."""
    return f"native ({native.instruction_set()})" if native else "numpy"


def instruction_sets() -> list[str]:
    """The values that the environment variable PUCG_ISA may take here, widest first."""
    return native.instruction_sets() if native else []


@cache
def _report_numpy_once() -> None:
    logging.getLogger("pucg").warning(
        "pucg: the C++ kernel is not built, so filters run on NumPy; see `pucg doctor`"
    )


def _has_native_rule(algorithm: Algorithm) -> bool:
    return algorithm.selection is None or type(algorithm.selection) in RULES.values()


def _native_settings(algorithm: Algorithm) -> Any:
    rule = algorithm.selection
    if not _has_native_rule(algorithm):
        raise ValueError(f"the Python rule {type(rule).__name__} needs backend='numpy'")
    step = algorithm.eta if isinstance(algorithm, CG) else getattr(algorithm, "step", NLMS.step)
    return native.Algorithm(
        list(METHODS.values()).index(type(algorithm)),
        1 + list(RULES.values()).index(type(rule)) if rule else 0,
        rule.m if rule else 0,
        getattr(rule, "seed", 0),
        getattr(algorithm, "forgetting", None) or 0,
        step,
        getattr(algorithm, "loading", 0),
        getattr(algorithm, "interval", None) or 0,
    )


class _NativeEngine:
    """The compiled engine, taking this package's settings objects."""

    def __init__(self, layout: Layout, algorithm: Algorithm) -> None:
        points = [] if layout.points is None else [complex(point) for point in layout.points]
        shape = native.Layout(
            layout.forward_taps, layout.feedback_taps, layout.sps, layout.guard, points
        )
        self._engine = getattr(native, layout.dtype.name)(shape, _native_settings(algorithm))

    def configure(self, algorithm: Algorithm) -> None:
        self._engine.configure(_native_settings(algorithm))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_engine"), name)


def make_engine(layout: Layout, algorithm: Algorithm, backend: str) -> tuple[Engine, str]:
    """Return an engine and the name of its kernel."""
    if backend not in ("auto", "native", "numpy"):
        raise ValueError(f"backend must be 'auto', 'native' or 'numpy', not {backend!r}")
    if backend == "numpy" or (backend == "auto" and not _has_native_rule(algorithm)):
        return Stream(layout, algorithm), "numpy"
    if native:
        return _NativeEngine(layout, algorithm), kernel()
    if backend == "native":
        raise ValueError("backend is 'native', but the C++ kernel is not built; see `pucg doctor`")
    _report_numpy_once()
    return Stream(layout, algorithm), "numpy"
