"""The paper's claims, each put as a test on the measured curves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pucg.experiments.equalization import Equalization, SerPoint
from pucg.experiments.paper import Reproduction, steady_db
from pucg.signals import decibels


class Claim(NamedTuple):
    source: str
    statement: str  # with the test in brackets
    measured: str
    holds: bool


def settling_time(mse: np.ndarray) -> int:
    """The first sample from which ten in a row average within 3 dB of the steady state."""
    smooth = decibels(np.convolve(mse, np.ones(10) / 10, "valid"))
    return int(np.argmax(smooth < steady_db(mse) + 3))


def loss_db(point: SerPoint, experiment: Equalization) -> float:
    """How much more SNR this took than the MMSE equalizer needs for the same SER."""
    grid = np.arange(-20, 20, 0.25)
    needed = np.interp(
        -np.log(point.ser or point.interval[1]),
        [-np.log(experiment.mmse(snr).ser) for snr in grid],
        grid,
    )
    return float(point.snr_db - needed)


def _rule_claims(source: str, curves: dict[str, np.ndarray]) -> Iterator[Claim]:
    full, periodic, mmax, *windows = (steady_db(mse) for mse in curves.values())
    t_full, t_periodic, t_mmax, *t_windows = (settling_time(mse) for mse in curves.values())
    yield Claim(
        source,
        "Periodic ends where full does (0.5 dB) and takes about twice as long (1.5 to 2.5 times)",
        f"{periodic:.1f} and {full:.1f} dB; {t_periodic} and {t_full} samples",
        abs(periodic - full) < 0.5 and 1.5 < t_periodic / t_full < 2.5,
    )
    yield Claim(
        source,
        "MMax is faster than periodic and ends near full (1 dB)",
        f"{t_mmax} samples; {mmax:.1f} dB",
        t_mmax < t_periodic and abs(mmax - full) < 1,
    )
    yield Claim(
        source,
        "Sequential and stochastic are slower than both and end higher (1 dB)",
        f"{t_windows[0]} and {t_windows[1]} samples; {windows[0]:.1f} and {windows[1]:.1f} dB",
        min(t_windows) > max(t_mmax, t_periodic) and min(windows) > max(mmax, periodic) + 1,
    )


def _method_claims(curves: dict[str, np.ndarray]) -> Iterator[Claim]:
    _, mmax_cg, _, mmax_rls, _, mmax_eds = (steady_db(mse) for mse in curves.values())
    t_cg, t_mmax_cg, t_rls, t_mmax_rls, _, _ = (settling_time(mse) for mse in curves.values())
    yield Claim(
        "Fig. 5", "Full RLS converges before full CG", f"{t_rls} and {t_cg} samples", t_rls < t_cg
    )
    yield Claim(
        "Fig. 5",
        "MMax CG and MMax RLS are alike (1 dB; 1.5 times)",
        f"{mmax_cg:.1f} and {mmax_rls:.1f} dB; {t_mmax_cg} and {t_mmax_rls} samples",
        abs(mmax_cg - mmax_rls) < 1 and 1 / 1.5 < t_mmax_cg / t_mmax_rls < 1.5,
    )
    yield Claim(
        "Fig. 5", "MMax EDS ends far higher (10 dB)", f"{mmax_eds:.1f} dB", mmax_eds > mmax_cg + 10
    )


def _ser_claims(result: Reproduction) -> Iterator[Claim]:
    *others, mmax_eds = (
        [loss_db(point, result.equalization) for point in points if 7 <= point.snr_db <= 13]
        for points in result.ser.values()
    )
    worst = np.abs(others).max()
    yield Claim(
        "Fig. 6",
        "All but MMax EDS are close together (0.5 dB from MMSE, from 7 to 13 dB)",
        f"at most {worst:.2f} dB",
        worst < 0.5,
    )
    yield Claim(
        "Fig. 6",
        "MMax EDS is worse (at each of those SNRs)",
        f"at least {min(mmax_eds):.1f} dB from MMSE",
        bool((np.array(mmax_eds) > np.max(others, axis=0)).all()),
    )
    close = list(result.ser.values())[:-1]
    if close[0][-1].snr_db >= 15:
        lowest = max(min(point.ser for point in points if point.errors >= 10) for points in close)
        statement = "Those five reach 1e-6 (on 10 errors or more)"
        yield Claim("Fig. 6", statement, f"{lowest:.1e} or lower", lowest <= 1e-6)


def _table_claims(result: Reproduction) -> Iterator[Claim]:
    gaps = np.abs(
        [
            (row.simulated - row.paper[0], row.theory - row.paper[1])
            for row in result.table
            if row.paper
        ]
    )
    simulated, theory = gaps.max(axis=0)
    yield Claim(
        "Table 1", "Simulated entries (0.7 dB)", f"within {simulated:.2f} dB", simulated < 0.7
    )
    yield Claim("Table 1", "Theoretical entries (1 dB)", f"within {theory:.2f} dB", theory < 1)
    converged = [row.converged for row in result.table if not row.paper]
    yield Claim(
        "Table 1",
        "Sequential and stochastic do not converge at M=4 (to -10 dB)",
        f"{sum(converged)} of {len(converged)} converge",
        not any(converged),
    )


def claims(result: Reproduction) -> list[Claim]:
    gap = np.ptp(list(result.taps.values()), axis=0).max()
    return [
        *_rule_claims("Fig. 2", result.correlated),
        *_rule_claims("Fig. 3", result.white),
        Claim(
            "Fig. 4",
            "True, simulated and theoretical taps agree (0.01)",
            f"within {gap:.4f}",
            gap < 0.01,
        ),
        *_method_claims(result.methods),
        *_ser_claims(result),
        *_table_claims(result),
    ]
