"""Monte Carlo system identification, with the bare recursions in double precision."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from pucg import theory
from pucg.algorithms import Algorithm
from pucg.checks import whole_number
from pucg.experiments.runs import reseeded, run_all
from pucg.filter import AdaptiveFilter
from pucg.selection import Selection
from pucg.signals import PAPER_SYSTEM, fir, noise


class Learning(NamedTuple):
    mse: np.ndarray  # at each sample, the mean over runs
    taps: np.ndarray  # at the end, the mean over runs


@dataclass(frozen=True)
class Identification:
    """The input is x(n) = pole·x(n-1) + unit white noise. The defaults are the paper's."""

    system: tuple[complex, ...] = PAPER_SYSTEM
    pole: float = 0.0
    noise_variance: float = 1e-4
    samples: int = 2400
    runs: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("samples", self.samples, 1, 10**7)
        whole_number("runs", self.runs, 1, 10**5)
        whole_number("seed", self.seed, 0)
        if not -1 < self.pole < 1:
            raise ValueError(f"pole must be between -1 and 1, not {self.pole}")

    def signals(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        rng, real = np.random.default_rng([self.seed, run]), np.isrealobj(self.system)
        x = lfilter([1], [1, -self.pole], noise(rng, self.samples, real=real))
        return x, fir(self.system, x) + noise(rng, self.samples, self.noise_variance, real)

    def learn(self, algorithm: Algorithm, executor: Executor | None = None) -> Learning:
        """Every algorithm sees the same signals."""
        algorithm.check(len(self.system))
        tasks = [(algorithm, run) for run in range(self.runs)]
        mse, taps = np.zeros(self.samples), np.zeros(len(self.system))
        with np.errstate(all="ignore"):
            for squared, final in run_all(self._learn_once, tasks, executor, algorithm.label):
                mse, taps = mse + squared / self.runs, taps + final / self.runs
        return Learning(mse, taps)

    def predict(
        self, selection: Selection | None, forgetting: float, executor: Executor | None = None
    ) -> tuple[float, np.ndarray]:
        """The median over runs of eq. 44, and the mean over runs of eq. 36."""
        tasks = [(selection, forgetting, run) for run in range(self.runs)]
        errors, taps = zip(*run_all(self._predict_once, tasks, executor, "theory"), strict=True)
        return float(np.median(errors)), np.mean(taps, axis=0)

    def _learn_once(self, algorithm: Algorithm, run: int) -> tuple[np.ndarray, np.ndarray]:
        x, d = self.signals(run)
        model = AdaptiveFilter(len(self.system), reseeded(algorithm, run), x.dtype, guard=False)
        with np.errstate(all="ignore"):
            return np.abs(model.process(x, d)[1]) ** 2, model.taps

    def _predict_once(
        self, selection: Selection | None, forgetting: float, run: int
    ) -> tuple[float, np.ndarray]:
        (x, d), size = self.signals(run), len(self.system)
        selection = reseeded(Algorithm(selection), run).selection
        return (
            theory.run_mse(x, size, selection, forgetting, self.noise_variance),
            theory.mean_taps(x, d, size, selection, forgetting),
        )
