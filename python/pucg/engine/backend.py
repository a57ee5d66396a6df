"""Chooses between the C++ kernel and the NumPy reference."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pucg.engine.interface import Layout
from pucg.settings.algorithms import METHODS, NLMS, Algorithm
from pucg.settings.selection import RULES
from pucg.version import __version__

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
    return native.Algorithm(
        list(METHODS.values()).index(type(algorithm)),
        1 + list(RULES.values()).index(type(rule)) if rule else 0,
        rule.m if rule else 0,
        getattr(rule, "seed", 0),
        getattr(algorithm, "forgetting", None) or 0,
        getattr(algorithm, "eta", getattr(algorithm, "step", NLMS.step)),
        getattr(algorithm, "loading", 0),
        getattr(algorithm, "interval", None) or 0,
    )


class _NativeEngine:
    """The compiled engine, taking this package's settings objects."""

    def __init__(self, layout: Layout, algorithm: Algorithm) -> None:
        shape = native.Layout(
            layout.forward_taps,
            layout.feedback_taps,
            layout.sps,
            layout.guard,
            layout.points,
            layout.inputs,
            layout.delay,
            layout.pulse,
            layout.input_sps if layout.input_sps != layout.sps else 0,
            layout.steer_clock,
            1 if layout.points is None else layout.geometry.symmetry,
            layout.turn,
            layout.offset,
        )
        self._layout, self._algorithm = layout, algorithm
        self._engine = getattr(native, layout.dtype.name)(shape, _native_settings(algorithm))
        self.kernel = kernel()

    def configure(self, algorithm: Algorithm) -> None:
        self._engine.configure(_native_settings(algorithm))
        self._algorithm = algorithm

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._engine, name)
        setattr(self, name, method)  # so that later calls go straight to it
        return method

    def __reduce__(self) -> tuple:
        return _load, (__version__, self._layout, self._algorithm, self._engine.save())


def _load(version: str, layout: Layout, algorithm: Algorithm, state: bytes) -> _NativeEngine:
    if version != __version__ or not native:
        raise ValueError(f"this pickle needs gr-pucg {version} with its C++ kernel")
    engine = _NativeEngine(layout, algorithm)
    engine.load(state)
    return engine


def is_native(backend: str) -> bool:
    if backend not in ("auto", "native", "numpy"):
        raise ValueError(f"backend must be 'auto', 'native' or 'numpy', not {backend!r}")
    if backend == "native" and not native:
        raise ValueError("backend is 'native', but the C++ kernel is not built; see `pucg doctor`")
    if backend == "auto" and not native:
        _report_numpy_once()
    return backend != "numpy" and native is not None


def make_engine(layout: Layout, algorithm: Algorithm, backend: str) -> Any:
    """An EqualizerEngine if the layout has points, or else a FilterEngine. Each has a `kernel`."""
    if is_native(backend) and (backend == "native" or _has_native_rule(algorithm)):
        return _NativeEngine(layout, algorithm)
    # The reference needs SciPy, which is slow to import.
    from pucg.engine.reference.equalizer import EqualizerLoop
    from pucg.engine.reference.filter import FilterLoop

    return (FilterLoop if layout.points is None else EqualizerLoop)(layout, algorithm)
