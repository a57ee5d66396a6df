"""Rates of our blocks and their peers on one signal, interleaved so that all meet the same load."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy import signal
from tqdm import tqdm

from pucg.blocks import equalizer_cc, stock, timing
from pucg.experiments.peers import time_liquid
from pucg.filters.filter import AdaptiveFilter
from pucg.receivers.equalizer import Equalizer, middle_delay
from pucg.settings.constellations import power, random_symbols
from pucg.signals import PAPER_CHANNEL, decibels, noise

PERIOD, SNR_DB = 2**16, 20
STOCK = ("stock NLMS", "stock LMS")
LIQUID = ("liquid eqlms", "liquid eqrls")


class Measurement(NamedTuple):
    rate: float  # symbols a second
    mse_db: float


def cyclic(taps: np.ndarray | Sequence[float], x: np.ndarray) -> np.ndarray:
    """Filtered as if it repeated for ever, so that repeating it leaves no seam."""
    return np.fft.ifft(np.fft.fft(x) * np.fft.fft(taps, len(x)))


class Link:
    """QPSK through the paper's channel at 20 dB. Contenders are named as in STOCK and LIQUID, or
    by one of our algorithm descriptions."""

    def __init__(self, num_taps: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.num_taps, self.trained = num_taps, max(2000, 20 * num_taps)
        self.sent = random_symbols(stock.POINTS, PERIOD, rng).astype(np.complex64)
        self.desired = np.roll(self.sent, middle_delay(num_taps, 1))
        clean = cyclic(PAPER_CHANNEL, self.sent)
        self.x = (clean + noise(rng, PERIOD, power(clean) / 10 ** (SNR_DB / 10))).astype(
            np.complex64
        )

    def run(self, name: str, count: int, kept: int) -> tuple[float, np.ndarray]:
        """The seconds taken, and the last `kept` squared errors relative to the symbols' power."""
        if name in LIQUID:
            seconds, y = time_liquid(
                name[-5:], self.num_taps, self.x, self.desired, self.trained, count, kept
            )
        else:
            late = self.desired[: self.trained]
            if name == "stock NLMS":
                block = stock.equalizer(self.num_taps, late)
            elif name == "stock LMS":
                block = stock.equalizer(
                    self.num_taps, late, "lms", 0.1 / (self.num_taps * power(self.x))
                )
            else:
                block = equalizer_cc(
                    self.num_taps, stock.POINTS, self.sent[: self.trained], 1, name, stock.TAG
                )
            seconds, y = timing.time_chain([stock.tagger(), block], self.x, count, count - kept)
        errors = y - self.desired[np.arange(count - kept, count) % PERIOD]
        return seconds, np.abs(errors) ** 2 / power(stock.POINTS)


def _count_for(seconds: float, run: Callable[[int], float], least: int) -> int:
    """About as many items as take that long."""
    count = least
    while (taken := run(count)) < seconds / 2 and count < 2**28:
        count *= int(np.clip(seconds / taken, 2, 8))
    return int(np.clip(count * seconds / taken, least, 2**30))


def interleaved_rates(
    runs: Sequence[Callable[[int], float]], seconds: float, rounds: int, least: int
) -> list[float]:
    """The median of each in items a second. A run returns the time that so many take."""
    counts = [_count_for(seconds, run, least) for run in runs]
    rates = [
        [count / run(count) for run, count in zip(runs, counts, strict=True)] for _ in range(rounds)
    ]
    return np.median(rates, axis=0).tolist()


def compare(
    num_taps: int, names: Sequence[str], seconds: float, rounds: int
) -> dict[str, Measurement]:
    """Median rates, training included, and the error over the last symbols."""
    link = Link(num_taps)

    def timed(name: str, count: int) -> float:
        return link.run(name, count, 1)[0]

    counts = {name: _count_for(seconds, partial(timed, name), link.trained) for name in names}
    runs: dict[str, list[Measurement]] = {name: [] for name in names}
    for name in tqdm([*names] * rounds, f"{num_taps} taps", disable=None, leave=False):
        taken, errors = link.run(name, counts[name], min(counts[name] // 4, 10000))
        runs[name].append(Measurement(counts[name] / taken, decibels(errors.mean())))
    return {name: Measurement(*np.median(found, axis=0)) for name, found in runs.items()}


def error_against_time(name: str, rate: float, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Seconds spent and MSE in dB, while 30 taps train.

    Ours are timed as fresh calls, with all their start-up work. The peers' times are the symbol
    count over their full `rate`, which favours them.
    """
    edges = np.unique(np.geomspace(20, 2000, 16).astype(int))
    links = [Link(30, seed) for seed in range(runs)]
    errors = np.mean([link.run(name, edges[-1], edges[-1])[1] for link in links], axis=0)
    levels = decibels(np.add.reduceat(errors, edges[:-1]) / np.diff(edges))
    if name in STOCK + LIQUID:
        return edges[1:] / rate, levels

    def fresh_call(link: Link, count: int) -> float:
        equalizer = Equalizer(30, stock.POINTS, link.sent[: link.trained], algorithm=name)
        started = perf_counter()
        equalizer.process(link.x[:count])
        return perf_counter() - started

    return np.array([np.median([fresh_call(link, n) for link in links]) for n in edges[1:]]), levels


def filter_rates(seconds: float, rounds: int) -> dict[str, float]:
    """Samples a second, over all its copies, of the settled default adaptive filter."""
    rng = np.random.default_rng(0)

    def case(
        num_taps: int, real: bool = False, level: float = 1, copies: int = 1
    ) -> Callable[[int], float]:
        x = noise(rng, PERIOD, real=real)
        d = cyclic(noise(rng, num_taps, 1 / num_taps, real), x) + noise(rng, PERIOD, 1e-4, real)
        x, d = (
            (level * v.real).astype(np.float32) if real else (level * v).astype(np.complex64)
            for v in (x, d)
        )
        return lambda count: timing.time_filters(num_taps, x, d, count // copies, copies)

    cases = {
        "64 complex taps": case(64),
        "640 complex taps": case(640),
        "512 real taps": case(512, real=True),
        "64 complex taps, silence": case(64, level=0),
        "64 complex taps, level 1e-20": case(64, level=1e-20),
        "64 complex taps, denormal input": case(64, level=1e-40),
        "640 complex taps, two filters": case(640, copies=2),
    }
    return dict(
        zip(cases, interleaved_rates(list(cases.values()), seconds, rounds, PERIOD), strict=True)
    )


def starting_rate(num_taps: int, rounds: int) -> float:
    """Samples a second over the first 24 N of coloured real input, through the class."""
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -1.6, 0.9], rng.standard_normal(24 * num_taps))
    d = signal.fftconvolve(x, rng.standard_normal(num_taps))[: len(x)]
    d += noise(rng, len(d), 1e-4 * power(d), real=True)
    times = []
    for _ in range(rounds):
        started = perf_counter()
        AdaptiveFilter(num_taps, dtype=np.float32).process(x, d)
        times.append(perf_counter() - started)
    return len(x) / float(np.median(times))
