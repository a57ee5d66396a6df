"""The experiments of Xie and Bose (2011), run on this package's filters."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pucg.experiments.equalization import Equalization, SerPoint
from pucg.experiments.identification import Identification
from pucg.settings.algorithms import CG, EDS, NLMS, RLS, Algorithm, ExactCG
from pucg.settings.selection import MMax, Periodic, Selection, Sequential, Stochastic
from pucg.signals import decibels
from pucg.theory import expected_mse

FORGETTING, EQUALIZER_FORGETTING, PLOTTED, STEADY_FROM = 0.9, 0.999, 1200, 2000

# Steady-state MSE in dB, simulated and theoretical, from the paper's Table 1. None: no convergence.
TABLE_1: dict[Selection, tuple[float, float] | None] = {
    MMax(12): (-37.3869, -37.6732),
    MMax(8): (-37.1362, -36.7467),
    MMax(4): (-35.4003, -35.7671),
    Sequential(12): (-36.2177, -36.3857),
    Sequential(8): (-30.3635, -30.2404),
    Sequential(4): None,
    Stochastic(12): (-36.3456, -35.9052),
    Stochastic(8): (-30.8199, -30.1339),
    Stochastic(4): None,
}


class TableRow(NamedTuple):
    rule: Selection
    paper: tuple[float, float] | None
    simulated: float  # dB
    theory: float
    closed_form: float

    @property
    def converged(self) -> bool:
        """To at least 10 dB below the signal."""
        return bool(self.simulated < -10)


@dataclass(frozen=True)
class Reproduction:
    """Curves are the MSE at each sample, by the algorithm's label."""

    identification: Identification
    equalization: Equalization
    correlated: dict[str, np.ndarray]  # Figure 2
    white: dict[str, np.ndarray]  # Figure 3
    taps: dict[str, np.ndarray]  # Figure 4
    methods: dict[str, np.ndarray]  # Figure 5
    ser: dict[str, list[SerPoint]]  # Figure 6
    table: list[TableRow]
    exact_identification: dict[str, np.ndarray]
    exact_equalization: dict[str, np.ndarray]


def steady_db(mse: np.ndarray) -> float:
    return float(decibels(mse[STEADY_FROM:].mean()))


def _six_algorithms(m: int, forgetting: float) -> list[Algorithm]:
    return [method(rule, forgetting) for method in (CG, RLS, EDS) for rule in (None, MMax(m))]


def reproduce(quick: bool = False, seed: int = 0, executor: Executor | None = None) -> Reproduction:
    """Run everything. `quick` shortens Figure 6, which takes nearly all of the time."""
    white = Identification(seed=seed)
    correlated = replace(white, pole=0.8)
    link = Equalization(seed=seed, runs=10 if quick else 50)

    def curves(experiment: Identification, algorithms: list[Algorithm]) -> dict[str, np.ndarray]:
        return {each.label: experiment.learn(each, executor).mse for each in algorithms}

    rules = [None, Periodic(8), MMax(8), Sequential(8), Stochastic(8)]
    by_rule: list[Algorithm] = [CG(rule, FORGETTING) for rule in rules]
    table = [
        TableRow(
            rule,
            paper,
            steady_db(white.learn(CG(rule, FORGETTING), executor).mse),
            decibels(white.predicted_mse(CG(rule, FORGETTING), executor)) if paper else np.nan,
            decibels(expected_mse(len(white.system), rule, FORGETTING, white.noise_variance)),
        )
        for rule, paper in TABLE_1.items()
    ]
    taps = {
        "true": np.array(white.system),
        "simulated": white.learn(CG(MMax(8), FORGETTING), executor).taps,
        "theory": white.predicted_taps(CG(MMax(8), FORGETTING), executor),
    }
    snrs = [5, 7, 9, 11, 13] if quick else [*range(5, 15), 14.5, 15]
    ser = {
        each.label: link.ser_curve(each, snrs, 2 * 10**6 if quick else 6 * 10**7, executor)
        for each in _six_algorithms(15, EQUALIZER_FORGETTING)
    }

    def beside_exact(m: int, forgetting: float) -> list[Algorithm]:
        papers = _six_algorithms(m, forgetting)[:3]
        return [ExactCG(None, forgetting), ExactCG(MMax(m), forgetting), *papers, NLMS()]

    return Reproduction(
        white,
        link,
        curves(correlated, by_rule),
        curves(white, by_rule),
        taps,
        curves(white, _six_algorithms(8, FORGETTING)),
        ser,
        table,
        curves(correlated, beside_exact(8, FORGETTING)),
        {
            each.label: replace(link, runs=200).learning_curve(each, 20, 400, executor)
            for each in beside_exact(15, EQUALIZER_FORGETTING)
        },
    )
