"""Where taps that once worked would put some symbols, so that a new start need not slip them."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout

# A correlation's power over its noise's that chance reaches once in 1e4 searches.
CLEAR_MATCH = 13


class Match(NamedTuple):
    lag: int  # outputs by which the old taps give the symbols later
    phase: float  # cycles by which they turn them
    share: float  # of their output's power that is those symbols


def linear_taps(estimate: Estimate, stretch: Stretch) -> np.ndarray:
    """For the stretch's own levels, with any feedback turned into a forward filter."""
    layout = stretch.layout
    assert estimate.taps is not None and estimate.gains is not None
    forward = layout.inputs * layout.forward_taps
    taps = (
        estimate.taps[:forward].reshape(layout.inputs, -1)
        * (estimate.gains / stretch.gains)[:, None]
    )
    for lag in range(layout.sps, layout.forward_taps if layout.feedback_taps else 0):
        earlier = taps[:, lag - layout.sps :: -layout.sps][:, : layout.feedback_taps]
        taps[:, lag] += earlier @ estimate.taps[forward:][: earlier.shape[1]]
    largest = np.abs(taps).max()
    return (taps.ravel() / (largest if 0 < largest < np.inf else np.inf)).astype(np.complex64)


def find_symbols(
    stretch: Stretch, old: Estimate, timing: Estimate, symbols: np.ndarray
) -> Match | None:
    """Look for these symbols, carrier and all, in what the old taps give from `timing` on."""
    layout, reach, count = stretch.layout, stretch.layout.span, len(symbols)
    regressors = stretch.regressors(
        timing.after(-reach), count + 2 * reach, range(layout.forward_taps)
    )
    spectrum = fft.fft(regressors @ linear_taps(old, stretch))
    if count >= 64:  # a tone would drown the symbols
        sizes = np.abs(spectrum) + 1e-30
        spectrum *= np.minimum(1, 3 * np.median(sizes) / sizes)
    outputs = fft.ifft(spectrum)
    sums = np.correlate(outputs, symbols, "valid")
    energies = np.convolve(np.abs(outputs) ** 2, np.ones(count), "valid")
    shares = np.abs(sums) ** 2 / (
        np.maximum(energies, energies.max() / 2) * np.vdot(symbols, symbols).real + 1e-30
    )
    best = int(shares.argmax())
    if not (1 - min(shares[best], 1)) ** (count - 1) < np.exp(-CLEAR_MATCH):
        return None
    return Match(best - reach, float(np.angle(sums[best])) / (2 * np.pi), float(shares[best]))


def advanced(layout: Layout, estimate: Estimate, lag: int) -> Estimate:
    """With the forward taps moved so that they give each symbol `lag` outputs sooner."""
    assert estimate.taps is not None
    forward, margin = layout.inputs * layout.forward_taps, abs(lag) * layout.sps
    padded = np.pad(estimate.taps[:forward].reshape(layout.inputs, -1), ((0, 0), (margin, margin)))
    moved = padded[:, margin + lag * layout.sps :][:, : layout.forward_taps]
    return estimate._replace(taps=np.append(moved, estimate.taps[forward:]))
