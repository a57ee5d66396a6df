"""Ambiguity resolution: the slip and the rotation under which outputs are some known symbols."""

from cmath import phase
from math import log, tau
from typing import NamedTuple

import numpy as np

from pucg.engine.interface import Estimate, Layout


class Alignment(NamedTuple):
    lag: int  # outputs by which the symbols come later than expected
    turn: float  # cycles by which they are rotated: a symmetry of the constellation
    evidence: float  # -ln of the chance that data would agree as well


def evidence_of(share: float, count: float, layout: Layout) -> float:
    """Of a squared correlation over so many symbols. Data, too, can be the very same symbols."""
    geometry = layout.geometry
    gaussian = -geometry.dimensions / 2 * log(max(1 - share, 1e-9))
    return count * min(gaussian, share * log(len(geometry.points)))


def nearest_turn(match: complex, symmetry: int) -> tuple[float, float]:
    """The symmetry nearest to a correlation's phase, in cycles, and its size along that."""
    turn = round(phase(match) / tau * symmetry) / symmetry
    return turn, max(0.0, (match * np.exp(-1j * tau * turn)).real)


def align(
    outputs: np.ndarray, known: np.ndarray, reach: int, layout: Layout, symmetry: int
) -> Alignment:
    """known[0] is expected at outputs[reach]. Known symbols past the outputs' end are left out."""
    known, there = known[: len(outputs)], outputs[reach:][: len(known)]
    # Most often they are just where they were expected.
    expected, match = known[: len(there)], complex(np.vdot(known[: len(there)], there))
    energies = float(np.vdot(there, there).real) * float(np.vdot(expected, expected).real)
    if match.real > (0.9 * energies) ** 0.5 > 0 and abs(match.imag) * symmetry < match.real:
        return Alignment(0, 0.0, evidence_of(match.real**2 / energies, len(there), layout))
    padded = np.zeros(len(known) + 2 * reach, np.complex128)
    padded[: len(outputs)] = outputs[: len(padded)]
    matches = np.correlate(padded, known)
    index = int((np.abs(matches) * (1 - np.abs(np.arange(-reach, reach + 1)) / 64)).argmax())
    there = outputs[index:][: len(known)]
    energies = np.vdot(there, there).real * np.vdot(known[: len(there)], known[: len(there)]).real
    if not 0 < energies < np.inf:
        return Alignment(0, 0.0, 0.0)
    turn, size = nearest_turn(complex(matches[index]), symmetry)
    return Alignment(index - reach, turn, evidence_of(size**2 / energies, len(there), layout))


def advanced(layout: Layout, taps: np.ndarray, lag: int) -> np.ndarray:
    """With the forward taps moved so that they give each symbol `lag` outputs sooner."""
    forward, margin = layout.inputs * layout.forward_taps, abs(lag) * layout.sps
    padded = np.pad(taps[:forward].reshape(layout.inputs, -1), ((0, 0), (margin, margin)))
    return np.append(
        padded[:, margin + lag * layout.sps :][:, : layout.forward_taps], taps[forward:]
    )


def realigned(layout: Layout, estimate: Estimate, lag: int, turn: float) -> Estimate:
    """So that symbols that came late and rotated come on time and unrotated."""
    assert estimate.taps is not None
    phase = estimate.phase + turn + lag * estimate.frequency
    return estimate._replace(taps=advanced(layout, estimate.taps, lag), phase=phase)
