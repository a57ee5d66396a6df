"""Monte Carlo equalization at one sample a symbol, with no carrier loop and no guard."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pucg.experiments.runs import reseeded, run_all
from pucg.measure.ser import confidence_interval
from pucg.receivers.equalizer import Equalizer, middle_delay
from pucg.settings.algorithms import Algorithm
from pucg.settings.checks import whole_number
from pucg.settings.constellations import as_points, nearest, power, random_symbols
from pucg.signals import PAPER_CHANNEL, noise
from pucg.theory import Mmse, mmse_equalizer

PIECE = 20_000


class SerPoint(NamedTuple):
    snr_db: float
    errors: int
    symbols: int

    @property
    def ser(self) -> float:
        return self.errors / self.symbols

    @property
    def interval(self) -> tuple[float, float]:
        return confidence_interval(self.errors, self.symbols)


@dataclass(frozen=True)
class Equalization:
    """SNR is signal over noise power at the equalizer's input. The defaults are the paper's."""

    channel: tuple[complex, ...] = PAPER_CHANNEL
    constellation: Any = "qpsk"
    num_taps: int = 30
    delay: int | None = None
    training: int = 500
    runs: int = 50
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("training", self.training, 1, 10**6)
        whole_number("runs", self.runs, 1, 10**5)
        whole_number("seed", self.seed, 0)
        self.mmse(0)

    def mmse(self, snr_db: float) -> Mmse:
        """The best linear equalizer with the same taps and delay."""
        delay = middle_delay(self.num_taps, 1) if self.delay is None else self.delay
        return mmse_equalizer(self.channel, self.num_taps, snr_db, self.constellation, delay)

    def learning_curve(
        self, algorithm: Algorithm, snr_db: float, symbols: int, executor: Executor | None = None
    ) -> np.ndarray:
        """The MSE against the true symbols, at each symbol, relative to their power."""
        symbols = whole_number("symbols", symbols, 1, 10**7)
        tasks = [(algorithm, snr_db, symbols, run) for run in range(self.runs)]
        curves = run_all(self._squared_errors, tasks, executor, algorithm.label)
        return sum(curves, np.zeros(symbols)) / self.runs / power(as_points(self.constellation))

    def ser_curve(
        self,
        algorithm: Algorithm,
        snrs_db: Sequence[float],
        max_symbols: int = 10**7,
        executor: Executor | None = None,
    ) -> list[SerPoint]:
        """Each run counts after its training, up to 10 errors or its share of the symbols."""
        share = -(-whole_number("max_symbols", max_symbols, 1) // self.runs)
        tasks = [(algorithm, snr, share, run) for snr in snrs_db for run in range(self.runs)]
        counts = np.array(list(run_all(self._count_errors, tasks, executor, algorithm.label)))
        totals = counts.reshape(len(snrs_db), self.runs, 2).sum(axis=1).tolist()
        return [SerPoint(snr, *total) for snr, total in zip(snrs_db, totals, strict=True)]

    def _stream(
        self, algorithm: Algorithm, snr_db: float, run: int, first: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield sent symbols and their estimates for ever; the first piece has `first` or more."""
        rng, points = np.random.default_rng([self.seed, run]), as_points(self.constellation)
        channel = np.asarray(self.channel)
        variance = power(points) * np.vdot(channel, channel).real / 10 ** (snr_db / 10)
        history = len(channel) + self.num_taps
        sent = random_symbols(points, max(first, self.training) + history, rng)
        equalizer = Equalizer(
            self.num_taps,
            points,
            sent[: self.training],
            algorithm=reseeded(algorithm, run),
            delay=self.delay,
            carrier=False,
            guard=False,
        )
        past, early = np.zeros(history), equalizer.delay
        while True:
            line = np.concatenate([past, sent])
            x = np.convolve(line, channel)[history : len(line)] + noise(rng, len(sent), variance)
            yield line[history - equalizer.delay :][early : len(sent)], equalizer.process(x)[early:]
            past, early, sent = line[-history:], 0, random_symbols(points, PIECE, rng)

    def _squared_errors(
        self, algorithm: Algorithm, snr_db: float, symbols: int, run: int
    ) -> np.ndarray:
        sent, estimates = next(self._stream(algorithm, snr_db, run, symbols))
        return np.abs(sent - estimates)[:symbols] ** 2

    def _count_errors(
        self, algorithm: Algorithm, snr_db: float, most: int, run: int
    ) -> tuple[int, int]:
        points, errors, count, skip = as_points(self.constellation), 0, 0, self.training
        for sent, estimates in self._stream(algorithm, snr_db, run, skip + min(most, PIECE)):
            sent, estimates = sent[skip:][: most - count], estimates[skip:][: most - count]
            wrong = (points[nearest(estimates, points)] != sent) | ~np.isfinite(estimates)
            errors, count, skip = errors + int(wrong.sum()), count + len(sent), 0
            if errors >= 10 or count >= most:
                break
        return errors, count
