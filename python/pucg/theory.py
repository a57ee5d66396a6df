"""What the filters should reach: the paper's analysis (eq. 26-44) and the MMSE equalizer."""

from collections.abc import Iterator, Sequence
from math import ceil, log2
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import linalg, special

from pucg.settings.algorithms import CG, EDS, NLMS, RLS, Algorithm
from pucg.settings.checks import MAX_TAPS, finite_copy, same_length, whole_number
from pucg.settings.constellations import as_points, is_psk, nearest, power, spacing
from pucg.settings.selection import (
    MMax,
    Periodic,
    Selection,
    Sequential,
    Stochastic,
    selection_mask,
)
from pucg.signals import noise


def regressors(x: np.ndarray, num_taps: int) -> np.ndarray:
    """Row n is [x(n), x(n-1), ...], with zeros before the start."""
    padded = np.concatenate([np.zeros(num_taps - 1, x.dtype), x])
    return sliding_window_view(padded, num_taps)[:, ::-1]


def _weighted(
    x: np.ndarray,
    num_taps: int,
    selection: Selection | None,
    forgetting: float,
    ends: Sequence[int],
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For the data before each end: the sample numbers, u, and the columns λ^(n-i) conj(û).

    Skipped samples neither count nor age; those whose weight is below rounding are left out.
    """
    CG(selection, forgetting, eta=forgetting).check(num_taps)
    u = regressors(x, num_taps)
    masks = [selection_mask(selection, row, step) for step, row in enumerate(u)]
    used = np.flatnonzero([mask is not None for mask in masks])
    thinned = u[used].conj() * np.array([masks[step] for step in used])
    weights = forgetting ** np.arange(len(used))
    weights = weights[weights > 1e-18]
    for stop in np.searchsorted(used, ends):
        start = max(0, stop - len(weights))
        yield (
            used[start:stop],
            u[used[start:stop]],
            thinned[start:stop].T * weights[: stop - start][::-1],
        )


def cross_correlation(
    x: ArrayLike, d: ArrayLike, num_taps: int, selection: Selection | None, forgetting: float
) -> tuple[np.ndarray, np.ndarray]:
    """R̃ = Σ λ^(n-i) conj(û) uᵀ and b̂ = Σ λ^(n-i) conj(û) d, at the end of the data."""
    x, d = np.asarray(x), np.asarray(d)
    same_length(x=x, d=d)
    ((samples, u, weighted),) = _weighted(x, num_taps, selection, forgetting, [len(x)])
    return weighted @ u, weighted @ d[samples]


def mean_taps(
    x: ArrayLike, d: ArrayLike, num_taps: int, selection: Selection | None, forgetting: float
) -> np.ndarray:
    """R̃⁻¹ b̂, which the mean taps of partial-update CG converge to (eq. 36)."""
    return np.linalg.solve(*cross_correlation(x, d, num_taps, selection, forgetting))


def largest_stable_step(correlation: ArrayLike, beta: float) -> float:
    """The mean recursion is stable for 0 <= α <= (2β + 2) / λmax(R̃), given |β| < 1."""
    if not abs(beta) < 1:
        raise ValueError(f"no step is stable unless |beta| < 1, and beta is {beta}")
    return float((2 * beta + 2) / np.abs(np.linalg.eigvals(np.asarray(correlation))).max())


def run_mse(
    x: ArrayLike,
    num_taps: int,
    selection: Selection | None,
    forgetting: float,
    noise_variance: float,
) -> np.ndarray:
    """Eq. 44 on one run's own matrices, at up to 100 instants after its first quarter.

    Take the median, over instants and runs: now and then R̃ is near singular.
    """
    x = np.asarray(x)
    ends = range(len(x), len(x) // 4, -(len(x) // 133 + 1))
    # tr(R̃⁻¹ R̂₂ R̃⁻ᴴ), with R̂₂ = weighted · weightedᴴ
    spreads = [
        np.linalg.norm(np.linalg.inv(weighted @ u) @ weighted) ** 2
        for _, u, weighted in _weighted(x, num_taps, selection, forgetting, ends)
    ]
    return noise_variance * (1 + power(x) * np.array(spreads))


def expected_mse(
    num_taps: int,
    selection: Selection | None,
    forgetting: float,
    noise_variance: float,
    real: bool = True,
) -> float:
    """Eq. 44 on expected matrices, for white Gaussian input.

    It is close for MMax, and optimistic for the sequential and stochastic rules at small M.
    """
    CG(selection, forgetting, eta=forgetting).check(num_taps)
    if selection is None or isinstance(selection, Periodic):
        kept = 1.0
    elif isinstance(selection, Sequential | Stochastic):
        kept = selection.m / num_taps
    elif isinstance(selection, MMax):
        kept = _largest_share(num_taps, selection.m, real)
    else:
        raise ValueError(f"no closed form is known for {type(selection).__name__}; use run_mse")
    return noise_variance * (1 + num_taps * (1 - forgetting) / ((1 + forgetting) * kept))


def _largest_share(num_taps: int, m: int, real: bool) -> float:
    """The expected share of a Gaussian regressor's power in its m largest entries."""
    if m == num_taps:
        return 1.0
    quantile = (np.arange(20000) + 0.5) / 20000
    sample_power = 2 * special.erfinv(quantile) ** 2 if real else -np.log1p(-quantile)
    # An entry is kept when fewer than m of the others are larger.
    return float(np.mean(sample_power * special.bdtr(m - 1, num_taps - 1, 1 - quantile)))


def multiplications(algorithm: Algorithm, num_taps: int) -> int:
    """Real multiplications a sample, with MMax's comparisons, once the filter has converged.

    CG's and RLS's are the paper's formulas, and the others are counted in the same way.
    """
    algorithm.check(num_taps)
    rule, n = algorithm.selection, num_taps
    m, period = (rule.m, rule.period(n)) if rule else (n, 1)
    sorting = 2 + 2 * log2(n) if isinstance(rule, MMax) else 0
    if not isinstance(algorithm, CG | RLS | EDS | NLMS):
        # ExactCG in its matrix form. Each sample adds to the output, g and one row of R. Each block
        # renews R, and makes a round of steps; MMax must rank the residual afresh for each.
        steps = 1 if isinstance(rule, Periodic) else period
        block = min(4 * n, getattr(algorithm, "interval", None) or 4 * n)
        return ceil(3 * n + (2 * n**2 + steps * (n**2 + 6 * n + n * sorting / 2)) / block)
    if isinstance(rule, Periodic):
        full = multiplications(type(algorithm)(), n)
        # CG and RLS divide the whole count. In the cheap ones the output is too large a part.
        return round(full / period if isinstance(algorithm, CG | RLS) else n + (full - n) / period)
    if isinstance(algorithm, CG):
        return ceil(2 * n**2 + m**2 + 9 * n + m + 3 + sorting)
    if isinstance(algorithm, RLS):
        return ceil(2 * n**2 + 2 * n * m + 3 * n + m + 1 + sorting)
    if isinstance(algorithm, EDS):
        return ceil(2 * n**2 + m**2 + 3 * n + m + sorting)
    # The output, the update, the input's energy as a running sum, and the step.
    return ceil(n + m + 4 + sorting)


def counted_by_paper(algorithm: Algorithm) -> bool:
    """Whether the paper itself gives the formula that `multiplications` uses."""
    if isinstance(algorithm, CG):
        return not isinstance(algorithm.selection, Periodic)
    return isinstance(algorithm, RLS) and isinstance(algorithm.selection, MMax)


class Mmse(NamedTuple):
    taps: np.ndarray
    delay: int  # symbols
    mse: float  # relative to the symbols' power
    ser: float


def mmse_equalizer(
    channel: ArrayLike,
    num_taps: int,
    snr_db: float,
    constellation: Any = "qpsk",
    delay: int | None = None,
    sps: int = 1,
) -> Mmse:
    """The best linear equalizer in white noise, at the best delay unless one is given.

    `channel` is the response to one symbol, at `sps` samples a symbol. `snr_db` is received symbol
    energy over noise density. The SER takes the residual as Gaussian.
    """
    response = finite_copy("channel", channel, np.complex128)
    num_taps = whole_number("num_taps", num_taps, 1, MAX_TAPS)
    if not response.any():
        raise ValueError("channel has no tap that is not zero")
    # Row k holds what the symbol sent k symbols ago adds to the regressor.
    mixing = linalg.convolution_matrix(response, num_taps)[::sps]
    variance = np.vdot(response, response).real / 10 ** (snr_db / 10)
    correlation = mixing.conj().T @ mixing + variance * np.eye(num_taps)
    taps = linalg.solve(correlation, mixing.conj().T, assume_a="her")
    errors = 1 - np.einsum("kn,nk->k", mixing, taps).real
    if delay is None:
        delay = int(errors.argmin())
    delay = whole_number("delay", delay, 0, len(errors) - 1)
    mse = float(max(errors[delay], 1e-30))
    return Mmse(taps[:, delay], delay, mse, symbol_error_rate(constellation, (1 - mse) / mse))


def symbol_error_rate(constellation: Any, snr: float) -> float:
    """SER in complex Gaussian noise; `snr` is a plain ratio.

    Exact for PSK and square QAM. Other constellations are simulated, down to about 1e-5.
    """
    points = as_points(constellation)
    order, points = len(points), points / power(points) ** 0.5
    if snr <= 0:
        return 1 - 1 / order
    if is_psk(points):
        # Craig's integral.
        reach = np.pi * (order - 1) / order
        angle = (np.arange(2000) + 0.5) / 2000 * reach
        return float(
            np.exp(-snr * (np.sin(np.pi / order) / np.sin(angle)) ** 2).mean() * reach / np.pi
        )
    side = round(order**0.5)
    if side**2 == order and np.isclose(spacing(points) ** 2, 6 / (order - 1)):
        axis = (1 - 1 / side) * special.erfc(np.sqrt(1.5 * snr / (order - 1)))
        return float(2 * axis - axis**2)
    rng = np.random.default_rng(0)
    sent = rng.integers(order, size=1_000_000)
    return float(np.mean(nearest(points[sent] + noise(rng, len(sent), 1 / snr), points) != sent))
