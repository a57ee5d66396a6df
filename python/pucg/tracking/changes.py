"""Cheap tests of a stream's recent input, which say whether a search is worth its cost."""

from math import floor

import numpy as np

from pucg.recording import finite
from pucg.tracking.driver import Driver

# The most samples and the lags that the statistics take.
LOOKED_AT, LAGS = 2048, 4
# Outputs over which a level is measured, and the ratio of two that no steady signal shows.
LEVEL_BLOCK, LEVEL_STEP = 128, 2


def statistics_of(driver: Driver, outputs: int) -> np.ndarray:
    """Correlations and kurtosis of the input behind the last outputs. All are zero for white
    Gaussian noise."""
    end, stride = floor(driver.position), max(1, round(driver.layout.input_sps / 2))
    span = min(LOOKED_AT * stride, floor(outputs * driver.step))
    with np.errstate(all="ignore"):
        x = driver.samples.view(max(0, end - span), end)[:, ::stride].astype(complex)
        if not np.isfinite(sums := np.add.reduce(x, 1, keepdims=True)).all():
            sums = np.add.reduce(x := finite(x), 1, keepdims=True)
        x -= sums / x.shape[1]
        x = x.ravel()
        squares, gaussian = x * x, 2 if driver.layout.dtype.kind == "c" else 3
        total, *lagged = (np.vdot(x[: len(x) - lag], x[lag:]) for lag in range(LAGS + 1))
        kurtosis = (np.vdot(squares, squares) * len(x) / total - gaussian * total) / 2
        return finite(np.array([*lagged, kurtosis]) / total)


def steady_outputs(driver: Driver, outputs: int) -> int:
    """For how many of the last outputs the input has kept its level. A blind fit needs that."""
    blocks, end = outputs // LEVEL_BLOCK, floor(driver.position)
    length = floor(LEVEL_BLOCK * driver.step)
    x = driver.samples.view(end - blocks * length, end)[0].reshape(blocks, length)
    levels = finite(np.abs(x[:, :: max(1, length // LEVEL_BLOCK)]).sum(axis=1))
    other = np.flatnonzero(
        (levels > LEVEL_STEP * levels[-1:]) | (LEVEL_STEP * levels < levels[-1:])
    )
    # The step may reach a little way into the block after it.
    return max(0, blocks - 2 - int(other[-1])) * LEVEL_BLOCK if len(other) else outputs
