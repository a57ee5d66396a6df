"""A fitted model: its terms, its output, and its file."""

import json
import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.models import KINDS
from pucg.filters.drift import Drift
from pucg.filters.models.terms import UNLIMITED, Factor, Regressors, Term
from pucg.filters.normal import Pair
from pucg.recording import PIECE, Recording
from pucg.settings import checks

FORMAT, VERSION = "pucg-model", 1
MAX_TERMS = 256
MAX_LAG = 2**20
LARGEST_FILE = 2**20  # bytes; MAX_TERMS terms take a tenth of it


def rotation(frequency: float, start: int, count: int) -> np.ndarray:
    """A carrier of so many cycles a sample, from sample `start` on."""
    coarse = np.exp(2j * np.pi * (frequency * np.arange(start, start + count, 256) % 1))
    return np.outer(coarse, np.exp(2j * np.pi * frequency * np.arange(256))).ravel()[:count]


def on_clock(x: Recording, clock: float) -> Recording:
    """x as a recorder with this clock error would have sampled it."""
    return Drift(clock=clock).removed(Pair(x, x, (0, 0)), False).recordings[0] if clock else x


@dataclass(frozen=True, eq=False)
class Model:
    """d[n] ≈ exp(2πj · carrier · n) · Σ coefficient · term + offset

    The terms are products of v[n] = x[n - fraction] / peak and functions of it, at several lags.
    """

    terms: tuple[Term, ...]
    coefficients: np.ndarray
    peak: float = 1.0  # the largest amplitude of x that the model has seen
    ceiling: float = 1.0  # past the peak the gain is held, and past so many peaks the output
    fraction: float = 0.0  # of a sample
    carrier: float = 0.0  # cycles a sample
    clock: float = 0.0  # d[n] belongs to x[n · (1 - clock)]
    offset: complex = 0j  # the part of the DC offset that does not rotate with the carrier
    real: bool = False
    delay: float = 0.0  # of the strongest path, with the fraction
    rms: float | None = None  # of the x that it has seen
    nmse_db: float | None = None  # error over signal, on samples that it was not fitted to
    linear_nmse_db: float | None = None  # the same for the best linear model
    nmse_by_terms_db: tuple[float, ...] = field(default=(), repr=False)  # for 1, 2, ... terms

    def __post_init__(self) -> None:
        checks.whole_number("the number of terms", len(self.terms), 1, MAX_TERMS)
        coefficients = checks.finite_copy("coefficients", self.coefficients, np.complex128)
        if len(coefficients) != len(self.terms) or np.abs(coefficients).max() > 1e30:
            raise ValueError("each term needs one coefficient, of at most 1e30")
        coefficients.flags.writeable = False
        object.__setattr__(self, "coefficients", coefficients)
        checks.number("peak", self.peak, 1e-30, 1e30)
        checks.number("ceiling", self.ceiling, 1, UNLIMITED)
        checks.number("fraction", self.fraction, -0.5, 0.5)
        checks.number("carrier", self.carrier, -0.5, 0.5)
        checks.number("clock", self.clock, -0.01, 0.01)
        checks.number("the size of the offset", abs(self.offset), 0, 1e30)
        checks.number("delay", self.delay, -MAX_LAG, MAX_LAG)

    @property
    def linear(self) -> bool:
        return all(term.linear for term in self.terms)

    @cached_property
    def regressors(self) -> Regressors:
        return Regressors(self.terms, self.peak, self.fraction, self.ceiling)

    def predict(self, x: ArrayLike, backend: str = "auto") -> np.ndarray:
        """The output for x, aligned as d was. x is taken to be zero before and after."""
        real = self.real and not np.iscomplexobj(x)
        samples = checks.signal("x", x, np.float32 if real else np.complex64)
        y = np.empty_like(samples)
        recording = Recording(len(samples), lambda start, count: samples[start : start + count])
        for start in range(0, len(y), PIECE):
            piece = self.output(recording, start, min(PIECE, len(y) - start), backend)
            y[start : start + PIECE] = piece.real if real else piece
        return y

    def output(self, x: Recording, start: int, count: int, backend: str = "auto") -> np.ndarray:
        """A stretch of the output, as complex64."""
        y, x = np.empty(count, np.complex64), on_clock(x, self.clock)
        self.regressors.basis(backend).evaluate(
            self.regressors.window(x, start, count), self.coefficients.astype(np.complex64), y
        )
        if self.carrier:
            y *= rotation(self.carrier, start, count)
        if self.offset:
            y += self.offset
        return y

    def __str__(self) -> str:
        def number(value: complex) -> str:
            if self.real:
                return f"{'-' if value.real < 0 else '+'} {abs(value.real):.4g}"
            return f"+ ({value:.4g})"

        rows = [
            f"{number(coefficient)} {term if term.factors else ''}".rstrip()
            for coefficient, term in zip(self.coefficients, self.terms, strict=True)
        ]
        lines = [f"d[n] = {rows[0].removeprefix('+ ')}", *(f"     {row}" for row in rows[1:])]
        if self.carrier:
            lines.append(f"all times exp(2πj · {self.carrier:.6g} n)")
        if self.offset:
            lines.append(f"and then {number(self.offset)}")
        time = f"n{-self.fraction:+.4g}" if self.fraction else "n"
        lines.append(f"where v[n] = x[{time}] / {self.peak:.4g}")
        if self.clock:
            lines.append(f"with x resampled for a clock error of {1e6 * self.clock:.4g} ppm")
        if self.nmse_db is not None and self.rms is not None:
            lines.append(
                f"Held-out NMSE {self.nmse_db:.1f} dB, "
                f"for amplitudes up to {self.peak:.4g} ({self.rms:.4g} rms)"
            )
        return "\n".join(lines)

    def to_json(self) -> str:
        """With a line for each field and each term."""
        head: dict[str, Any] = {"format": FORMAT, "version": VERSION}
        head |= {each.name: getattr(self, each.name) for each in fields(self)[2:]}
        head["offset"] = [self.offset.real, self.offset.imag]
        terms = (
            json.dumps({"coefficient": [value.real, value.imag], "factors": term.factors})
            for value, term in zip(self.coefficients, self.terms, strict=True)
        )
        lines = [f'  "{name}": {json.dumps(value)},' for name, value in head.items()]
        return "\n".join(
            ["{", *lines, '  "terms": [', "    " + ",\n    ".join(terms), "  ]", "}\n"]
        )

    def save(self, path: str | os.PathLike) -> None:
        """As JSON. A file that is there stays whole until the new one is complete."""
        path = Path(path).resolve()
        if not path.parent.is_dir():
            raise ValueError(f"{path}: there is no folder {path.parent}")
        with TemporaryDirectory(prefix=".pucg-", dir=path.parent) as folder:
            Path(folder, path.name).write_text(self.to_json())
            Path(folder, path.name).replace(path)


def _complex(name: str, parts: Any) -> complex:
    if not isinstance(parts, list) or len(parts) != 2:
        raise ValueError(f"{name} must be [real, imaginary]")
    return complex(*(checks.number(name, part, -1e30, 1e30) for part in parts))


def _factor(parts: Any) -> Factor:
    if not isinstance(parts, list) or len(parts) != 3 or parts[0] not in KINDS:
        raise ValueError(f"a factor must be [kind, lag, value], of the kinds {', '.join(KINDS)}")
    kind, lag, value = parts
    check = checks.whole_number if kind == "power" else checks.number
    return Factor(
        kind,
        checks.whole_number("a lag", lag, -MAX_LAG, MAX_LAG),
        check(f"a {kind}'s value", value, 0, 64),
    )


def _from_json(stored: Any) -> Model:
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ValueError("this is not a pucg model")
    if (version := checks.whole_number("version", stored["version"], 1)) > VERSION:
        raise ValueError(f"the model has version {version}, which needs a later gr-pucg")
    terms, curve = stored["terms"], stored["nmse_by_terms_db"]
    if not isinstance(terms, list) or not all(
        isinstance(term, dict) and isinstance(term["factors"], list) and len(term["factors"]) <= 8
        for term in terms
    ):
        raise ValueError("terms must be a list, each with a coefficient and up to 8 factors")
    if not isinstance(stored["real"], bool) or not isinstance(curve, list):
        raise ValueError("real must be true or false, and nmse_by_terms_db a list")
    settings = {
        name: stored[name] for name in ("peak", "ceiling", "fraction", "carrier", "clock", "delay")
    }
    for name in "rms", "nmse_db", "linear_nmse_db":
        value = stored[name]
        settings[name] = None if value is None else checks.number(name, value, -1e30, 1e30)
    return Model(
        tuple(Term(tuple(map(_factor, term["factors"]))) for term in terms),
        np.array([_complex("a coefficient", term["coefficient"]) for term in terms], complex),
        offset=_complex("offset", stored["offset"]),
        real=stored["real"],
        nmse_by_terms_db=tuple(checks.number("an NMSE", each, -1e30, 1e30) for each in curve),
        **settings,
    )


def load_model(path: str | os.PathLike) -> Model:
    """Read what `Model.save` wrote."""
    with open(path, "rb") as file:
        text = file.read(LARGEST_FILE + 1)
    try:
        if len(text) > LARGEST_FILE:
            raise ValueError("this is too large to be a pucg model")
        return _from_json(json.loads(text))
    except KeyError as error:
        cause = f"the field {error} is missing"
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at line {error.lineno}: {error.msg}"
    except (UnicodeError, RecursionError):
        cause = "this is not a pucg model"
    except (ValueError, TypeError, OverflowError) as error:
        cause = str(error)
    raise ValueError(f"{path}: {cause}")
