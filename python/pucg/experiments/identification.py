"""Monte Carlo system identification, with the guard off, in double precision."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from pucg import theory
from pucg.experiments.runs import reseeded, run_all
from pucg.filters.filter import AdaptiveFilter
from pucg.settings.algorithms import Algorithm, LeastSquares
from pucg.settings.checks import whole_number
from pucg.settings.selection import Selection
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

    def predicted_mse(self, algorithm: LeastSquares, executor: Executor | None = None) -> float:
        """The median over runs of eq. 44."""
        tasks = [(algorithm, run) for run in range(self.runs)]
        return float(np.median(list(run_all(self._run_mse, tasks, executor, "eq. 44"))))

    def predicted_taps(
        self, algorithm: LeastSquares, executor: Executor | None = None
    ) -> np.ndarray:
        """The mean over runs of eq. 36."""
        tasks = [(algorithm, run) for run in range(self.runs)]
        return np.mean(list(run_all(self._run_taps, tasks, executor, "eq. 36")), axis=0)

    def _learn_once(self, algorithm: Algorithm, run: int) -> tuple[np.ndarray, np.ndarray]:
        x, d = self.signals(run)
        model = AdaptiveFilter(len(self.system), reseeded(algorithm, run), x.dtype, guard=False)
        with np.errstate(all="ignore"):
            return np.abs(model.process(x, d)[1]) ** 2, model.taps

    def _model(self, algorithm: LeastSquares, run: int) -> tuple[int, Selection | None, float]:
        size = len(self.system)
        return size, reseeded(algorithm, run).selection, algorithm.forgetting_for(size)

    def _run_mse(self, algorithm: LeastSquares, run: int) -> np.ndarray:
        return theory.run_mse(
            self.signals(run)[0], *self._model(algorithm, run), self.noise_variance
        )

    def _run_taps(self, algorithm: LeastSquares, run: int) -> np.ndarray:
        x, d = self.signals(run)
        return theory.mean_taps(x, d, *self._model(algorithm, run))
