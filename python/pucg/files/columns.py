"""Which of a file's columns, channels or variables are the signal."""

import re
from collections.abc import Sequence

import numpy as np

_IN_PHASE = {"i", "re", "real", "inphase"}
_QUADRATURE = {"q", "im", "imag", "imaginary", "quadrature"}


def named_pair(names: Sequence[str]) -> list[int] | None:
    """The places of I and Q, if the names show one of each, as `Real part` or `rx_q` do."""
    words = [
        set(re.findall("[a-z]+", re.sub("in.phase", "inphase", name.lower()))) for name in names
    ]
    places = [
        [at for at, some in enumerate(words) if some & kind] for kind in (_IN_PHASE, _QUADRATURE)
    ]
    pair = places[0] + places[1]
    return pair if len(places[0]) == len(places[1]) == 1 and pair[0] != pair[1] else None


def choose(names: Sequence[str], wanted: str | None) -> list[int]:
    """One place, or those of I and Q. `wanted` gives them by name or by number from 1."""
    listed = ", ".join(repr(name[:30]) for name in names[:12] if name)
    if wanted is None:
        named = [at for at, name in enumerate(names) if name]
        if found := named if len(named) == 1 else named_pair(names):
            return found
        raise ValueError(
            f"holds several signals ({listed}); add :NAME to the file's name to say which, "
            "or :NAME,NAME for I and Q"
        )
    places = {str(at + 1): at for at in range(len(names))} | {
        name: at for at, name in enumerate(names)
    }
    parts = [wanted] if wanted in places else wanted.split(",")
    if len(parts) > 2 or not all(part in places for part in parts):
        raise ValueError(f"has no signal {wanted!r}, only {listed}")
    return [places[part] for part in parts]


def choose_unnamed(count: int, is_complex: bool, wanted: str | None) -> list[int]:
    """Two real columns with no names are I and Q."""
    if count == 2 and not is_complex and wanted is None:
        return [0, 1]
    return choose([str(at + 1) for at in range(count)], wanted)


def combine(rows: np.ndarray, chosen: Sequence[int]) -> np.ndarray:
    """float32 or complex64 samples from one column, or from two."""
    if len(chosen) == 1:
        return np.array(rows[:, chosen[0]], np.complex64 if rows.dtype.kind == "c" else np.float32)
    if rows.dtype.kind == "c":
        raise ValueError("its signals are complex already, so two cannot be I and Q")
    pairs = rows if list(chosen) == [0, 1] and rows.shape[1] == 2 else rows[:, chosen]
    return np.require(pairs, np.float32, ["C", "W"]).view(np.complex64)[:, 0]
