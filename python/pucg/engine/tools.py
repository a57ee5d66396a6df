"""The loops that serve a receiver outside its engine. include/pucg/tools.hpp is the C++ side.

Each is a class of the same name in `reference` and in the kernel. Signals are contiguous complex64.
"""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from pucg.engine.backend import is_native, native


class Interpolator(Protocol):
    def run(self, x: np.ndarray, first: int, step: int, y: np.ndarray) -> None:
        """y[k] is the signal (first + k·step) / ONE_SAMPLE samples after x[width / 2 - 1]."""


class Mixer(Protocol):
    def mix(
        self, x: np.ndarray, offset: complex, tone: np.ndarray, rotor: complex, y: np.ndarray
    ) -> None:
        """y = (x - offset) · tone · rotor"""

    def moments(self, x: np.ndarray) -> tuple[complex, float]:
        """The mean and the variance."""


class DataMatrix(Protocol):
    """X, whose row n holds the samples that a filter has for output n: those of the first input,
    newest first, then those of the next."""

    def times(self, taps: np.ndarray) -> np.ndarray:
        """y = X·taps"""

    def correlate(self, values: np.ndarray) -> np.ndarray:
        """Xᴴ·values"""

    def cumulant(self, taps: np.ndarray) -> tuple[np.ndarray, float]:
        """Xᴴ·(|y|² - 2)·y, and the sum of |y|⁴."""

    def gram(self) -> np.ndarray:
        """XᴴX"""


class Prefilter(Protocol):
    """Rows may be cut from a longer array."""

    def fir(self, rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
        """y[m, k] is the sum over i and j of taps[m, i, j] · rows[i, k + j]. Zeros cost nothing."""

    def despike(self, rows: np.ndarray, step: int) -> np.ndarray:
        """Every `step`th sample, with each lone impulse replaced by the sample before it."""


class Correlator(Protocol):
    def run(self, x: np.ndarray) -> np.ndarray:
        """For each position, the share of the power that the best template explains, summed over
        the paths that begin there."""


class PathFit(NamedTuple):
    row: int  # in which the training is clearest
    start: int  # the sample at which its strongest path begins
    early: int  # symbols by which the first path that matters comes sooner
    frequency: float  # cycles a symbol
    inverted: bool  # the samples hold the symbols' conjugates
    paths: int
    evidence: float  # -ln of the probability that noise or tones fit as well
    noise: float  # the share of the power that the paths leave unexplained
    pattern_error: float  # the energy left over a periodic pattern's symbols
    word_error: float  # and over the others, the sync word
    word_energy: float
    offset: complex  # the row's DC


class PathModel(Protocol):
    """Not thread safe."""

    def locate(self, rows: np.ndarray) -> tuple:
        """The fields of a PathFit: the channel of a few paths that best explains any row."""


class Demapper(Protocol):
    """Symbols are float32 parts in turn. Both calls return the summed squared error."""

    def hard(self, symbols: np.ndarray, bits: np.ndarray | None) -> float: ...

    def soft(
        self,
        symbols: np.ndarray,
        noise_power: float,
        bits: np.ndarray | None,
        gain: float = 1.0,
        limit: float = 1e30,
    ) -> float:
        """ln P(1)/P(0) times `gain` and within ±`limit`, or zeros for a symbol that is not finite.

        The error is the expected one.
        """


class LdpcDecoder(Protocol):
    """Not thread safe."""

    def decode(
        self,
        soft: np.ndarray,
        messages: np.ndarray,
        iterations: int,
        beliefs: np.ndarray,
        failing: np.ndarray,
    ) -> None:
        """Go on with each word, a row, for which `failing` counts any checks that are not met.

        `soft` and `beliefs` are float32 ln P(1)/P(0). `messages` begin as zeros: for each word and
        shift that is not -1, the code's size rounded up to a multiple of 16.
        """


@cache
def _methods(tool: str) -> list[str]:
    return [name for name in dir(getattr(native, tool)) if name[0] != "_"]


class _NativeTool:
    """Holds no state but its arguments, so a copy is made afresh."""

    def __init__(self, name: str, arguments: tuple) -> None:
        self._made_by, tool = (name, "auto", *arguments), getattr(native, name)(*arguments)
        vars(self).update({each: getattr(tool, each) for each in _methods(name)})

    def __reduce__(self) -> tuple:
        return _make, self._made_by


def _make(name: str, backend: str, *arguments: Any) -> Any:
    if is_native(backend):
        return _NativeTool(name, arguments)
    return getattr(import_module(f"pucg.engine.reference.{name.lower()}"), name)(*arguments)


def make_interpolator(pulse: np.ndarray, backend: str = "auto") -> Interpolator:
    return _make("Interpolator", backend, pulse)


def make_mixer(backend: str) -> Mixer:
    return _make("Mixer", backend)


def make_data_matrix(x: np.ndarray, taps: int, sps: int, backend: str = "auto") -> DataMatrix:
    """`x` has a row for each input, of taps + k·sps samples."""
    return _make("DataMatrix", backend, x, taps, sps)


def make_prefilter(backend: str) -> Prefilter:
    return _make("Prefilter", backend)


def make_path_model(
    symbols: np.ndarray,
    word: np.ndarray,
    steps: int,
    senses: int,
    timings: np.ndarray,
    sps: int,
    order: int,
    ambiguous: bool,
    backend: str,
) -> PathModel:
    """The arguments are the fields of `Training` in include/pucg/tools.hpp."""
    return _make("PathModel", backend, symbols, word, steps, senses, timings, sps, order, ambiguous)


def make_correlator(templates: np.ndarray, sps: int, paths: int, backend: str) -> Correlator:
    """Each row has no mean and about unit energy. The sum of two neighbours is a template too."""
    return _make("Correlator", backend, templates.astype(np.complex64), sps, paths)


def make_demapper(points: np.ndarray, backend: str) -> Demapper:
    """Row k of `points` holds the one or two parts of the point that stands for the bits of k."""
    return _make("Demapper", backend, points.astype(np.float32))


def make_ldpc_decoder(shifts: np.ndarray, size: int, backend: str) -> LdpcDecoder:
    """Each shift stands for an identity matrix of this size, rotated right, or for zeros if -1."""
    return _make("LdpcDecoder", backend, shifts.astype(np.int32), size)
