"""The algorithms as immutable settings; one object can serve many filters."""

from dataclasses import dataclass, replace
from typing import Any

from pucg.settings.checks import MAX_TAPS, whole_number
from pucg.settings.selection import RULES, Selection, Stochastic
from pucg.settings.tuning import FIXED_MEMORY


@dataclass(frozen=True)
class Algorithm:
    """`selection=None` updates every tap."""

    selection: Selection | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.selection, Selection | None):
            raise TypeError(f"selection must be a rule such as MMax(8), not {self.selection!r}")

    def check(self, num_taps: int) -> None:
        """Raise ValueError if these settings do not suit a filter of this size."""
        if num_taps > MAX_TAPS and not self.suits_fft:
            raise ValueError(
                f"num_taps comes to {num_taps} in all; above {MAX_TAPS} only ExactCG with no rule "
                "and no interval will do"
            )
        if self.selection and self.selection.m > num_taps:
            raise ValueError(f"m is {self.selection.m}, more than num_taps ({num_taps})")

    @property
    def suits_fft(self) -> bool:
        return False

    def with_m(self, m: int) -> "Algorithm":
        if self.selection is None:
            raise ValueError("m cannot be set: the algorithm has no selection rule")
        return replace(self, selection=replace(self.selection, m=m))

    def with_forgetting(self, forgetting: float | None) -> "Algorithm":
        raise ValueError(f"forgetting cannot be set: {type(self).__name__} has none")

    @property
    def label(self) -> str:
        """A short name for tables and legends, such as "MMax CG, M=8"."""
        name, rule = type(self).__name__, self.selection
        return f"{type(rule).__name__} {name}, M={rule.m}" if rule else name


@dataclass(frozen=True)
class LeastSquares(Algorithm):
    """`forgetting` is λ, in (0, 1]; None gives a memory of 32 samples a tap."""

    forgetting: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.forgetting is not None and not 0 < self.forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {self.forgetting}")

    def forgetting_for(self, num_taps: int) -> float:
        return self.forgetting or 1 - 1 / (FIXED_MEMORY * num_taps)

    def with_forgetting(self, forgetting: float | None) -> Algorithm:
        return replace(self, forgetting=forgetting)


@dataclass(frozen=True)
class ExactCG(LeastSquares):
    """The default: conjugate-gradient steps on the true least-squares cost.

    With `forgetting=None` its memory tunes itself.

    `loading` is the diagonal loading as a fraction of the input's power. `interval` is the most
    samples between steps; None lets it grow from 1 to about four times the number of taps.
    """

    loading: float = 1e-5
    interval: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.loading <= 1:
            raise ValueError(f"loading must be above 0 and at most 1, not {self.loading}")
        if self.interval is not None:
            object.__setattr__(self, "interval", whole_number("interval", self.interval, 1, 2**30))

    @property
    def suits_fft(self) -> bool:
        return self.selection is None and self.interval is None


@dataclass(frozen=True)
class CG(LeastSquares):
    """The paper's recursion (eq. 11-20). It needs forgetting - 0.5 <= eta <= forgetting."""

    eta: float = 0.6

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.eta <= 1:
            raise ValueError(f"eta must be above 0 and at most 1, not {self.eta}")
        if self.forgetting is not None:
            self._check_eta(self.forgetting)

    def check(self, num_taps: int) -> None:
        super().check(num_taps)
        self._check_eta(self.forgetting_for(num_taps))

    def _check_eta(self, forgetting: float) -> None:
        if not forgetting - 0.5 - 1e-12 <= self.eta <= forgetting:
            raise ValueError(
                f"eta must be between forgetting - 0.5 and forgetting "
                f"({forgetting - 0.5:g} to {forgetting:g}), not {self.eta}"
            )


@dataclass(frozen=True)
class RLS(LeastSquares):
    """Recursive least squares."""


@dataclass(frozen=True)
class EDS(LeastSquares):
    """Euclidean direction search: one Gauss-Seidel sweep a sample."""


@dataclass(frozen=True)
class NLMS(Algorithm):
    """Normalised LMS, with `step` in (0, 2)."""

    step: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.step < 2:
            raise ValueError(f"step must be between 0 and 2, not {self.step}")


# In the order of pucg::Method.
METHODS: dict[str, type[Algorithm]] = {
    "exactcg": ExactCG,
    "cg": CG,
    "rls": RLS,
    "eds": EDS,
    "nlms": NLMS,
}


def parse_algorithm(text: str) -> Algorithm:
    """Read a description such as "rls", "cg:mmax=15" or "cg:mmax=8:forgetting=0.9"."""
    name, *fields = text.strip().lower().split(":")
    if name not in METHODS:
        raise ValueError(f"unknown algorithm {name!r}; choose from {', '.join(METHODS)}")
    known = [*RULES, *list(METHODS[name].__dataclass_fields__)[1:]]
    settings: dict[str, Any] = {}
    for key, _, value in (field.partition("=") for field in fields):
        if key not in known:
            raise ValueError(f"{name} has no setting {key!r}; it has {', '.join(known)}")
        try:
            number: Any = float(value)
        except ValueError:
            raise ValueError(f"{key} needs a number, as in {name}:{key}=NUMBER") from None
        if key in RULES:
            settings["selection"] = RULES[key](number)
        else:
            settings[key] = number
    return METHODS[name](**settings)


def make_algorithm(
    method: str,
    rule: str,
    m: int,
    forgetting: float | None = None,
    eta: float = CG.eta,
    step: float = NLMS.step,
    seed: int = 0,
) -> Algorithm:
    """Build from a form with a field for everything, as GRC's is. Unused fields are ignored."""
    if method not in METHODS or rule not in ("full", *RULES):
        raise ValueError(f"unknown method or rule: {method!r}, {rule!r}")
    settings = {"forgetting": forgetting, "eta": eta, "step": step}
    selection = None
    if rule != "full":
        selection = Stochastic(m, seed) if rule == "stochastic" else RULES[rule](m)
    fields = METHODS[method].__dataclass_fields__
    return METHODS[method](selection, **{k: v for k, v in settings.items() if k in fields})


def as_algorithm(algorithm: Algorithm | str | None, num_taps: int) -> Algorithm:
    """Resolve None and descriptions, and check the result against the filter's size."""
    if algorithm is None:
        algorithm = ExactCG()
    elif isinstance(algorithm, str):
        algorithm = parse_algorithm(algorithm)
    if type(algorithm) not in METHODS.values():
        raise TypeError(f"algorithm must be like pucg.ExactCG() or pucg.RLS(), not {algorithm!r}")
    algorithm.check(num_taps)
    return algorithm
