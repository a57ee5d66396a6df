"""The paper's question: what a partial update saves, and what it costs in error and in speed."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np

from pucg import theory
from pucg.experiments.curves import write_csv
from pucg.experiments.identification import Identification
from pucg.filters.filter import AdaptiveFilter
from pucg.measure.plots import figure
from pucg.settings.algorithms import METHODS, Algorithm, ExactCG, LeastSquares
from pucg.settings.selection import RULES
from pucg.signals import PAPER_SYSTEM, decibels

# The paper's λ = 0.9 and its 2400 samples, for 16 taps, are so many samples a tap.
MEMORY, LENGTH = 0.625, 150
# A filter has converged once its error is this far above the noise, in dB.
CONVERGED_DB = 10
# Each timing lasts about so long, and the quickest of so many counts.
SECONDS, ROUNDS = 0.01, 5
# A smaller change of time is within what one machine's runs differ by.
NOTICEABLE = 0.05


class Cost(NamedTuple):
    algorithm: Algorithm
    multiplications: int
    seconds: float  # of processor time a sample
    error_db: float | None  # None if it diverges
    samples: int | None  # to converge


def variants(algorithms: Sequence[Algorithm], ms: Sequence[int], num_taps: int) -> list[Algorithm]:
    """Each in full, and at each M with its own rule, or with every rule if it names none."""
    found = []
    for algorithm in algorithms:
        recursive = isinstance(algorithm, LeastSquares) and not isinstance(algorithm, ExactCG)
        if recursive and not getattr(algorithm, "forgetting", None):
            algorithm = algorithm.with_forgetting(max(0.9, 1 - 1 / (MEMORY * num_taps)))
        own = algorithm.selection
        rules = [replace(own, m=m) for m in ms or [own.m]] if own else []
        quarters = sorted({max(1, num_taps * k // 4) for k in (1, 2, 3)})
        rules = rules or [rule(m) for rule in RULES.values() for m in ms or quarters]
        found += [replace(algorithm, selection=rule) for rule in (None, *rules)]
    for algorithm in found:
        algorithm.check(num_taps)
    return list(dict.fromkeys(found))


def experiment(
    num_taps: int, snr_db: float, samples: int | None, runs: int, seed: int
) -> Identification:
    """The paper's system, stretched to this length. The SNR is the input's over the noise."""
    system = np.interp(np.linspace(0, 15, num_taps), np.arange(16), PAPER_SYSTEM)
    system *= np.linalg.norm(PAPER_SYSTEM) / np.linalg.norm(system)
    samples = LENGTH * max(16, num_taps) if samples is None else samples
    return Identification(tuple(system), 0.0, 10 ** (-snr_db / 10), samples, runs, seed)


def _seconds(algorithms: Sequence[Algorithm], trial: Identification) -> np.ndarray:
    """Of converged filters in single precision, taking turns, on a signal that repeats."""
    x: np.ndarray = np.random.default_rng(0).standard_normal(trial.samples + len(trial.system))
    clean = np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(trial.system, len(x)), len(x))
    d = clean + np.random.default_rng(1).normal(0, trial.noise_variance**0.5, len(x))
    x, d = (np.tile(each, 1 + 2**14 // len(each)).astype(np.float32) for each in (x, d))

    def timed(model: AdaptiveFilter) -> float:
        started, calls = process_time(), 0
        while (spent := process_time() - started) < SECONDS:
            model.process(x, d)
            calls += 1
        return spent / (calls * len(x))

    models = [
        AdaptiveFilter(len(trial.system), each, np.float32, guard=False) for each in algorithms
    ]
    return np.min([[timed(model) for model in models] for _ in range(ROUNDS)], axis=0)


def measure(
    algorithms: Sequence[Algorithm], trial: Identification, executor: Executor | None = None
) -> list[Cost]:
    costs, num_taps = [], len(trial.system)
    for algorithm, seconds in zip(algorithms, _seconds(algorithms, trial), strict=True):
        mse = trial.learn(algorithm, executor).mse
        error_db = float(decibels(mse[-max(1, len(mse) // 6) :].mean()))
        smooth = np.convolve(mse, np.ones(num_taps) / num_taps, "valid")
        # After the system's own response has built up, which starts quietly.
        below = np.flatnonzero(smooth[num_taps:] < trial.noise_variance * 10 ** (CONVERGED_DB / 10))
        costs.append(
            Cost(
                algorithm,
                theory.multiplications(algorithm, num_taps),
                float(seconds),
                error_db if error_db < 0 else None,
                int(below[0]) + 3 * num_taps // 2 if len(below) and error_db < 0 else None,
            )
        )
    return costs


def full_update(cost: Cost, costs: Sequence[Cost]) -> Cost:
    return next(each for each in costs if each.algorithm == replace(cost.algorithm, selection=None))


def verdicts(costs: Sequence[Cost]) -> list[str]:
    """For each algorithm, how each rule changes its time, at the quickest M that converges."""
    lines = []
    for full in (cost for cost in costs if not cost.algorithm.selection):
        changes: dict[str, str] = {}
        for cost in sorted(costs, key=lambda each: (each.samples is not None, -each.seconds)):
            if (rule := cost.algorithm.selection) and full_update(cost, costs) is full:
                change = cost.seconds / full.seconds - 1
                changes[type(rule).__name__] = (
                    "does not converge"
                    if cost.samples is None
                    else "saves no time"
                    if abs(change) < NOTICEABLE
                    else f"saves {-change:.0%} of the time at M={rule.m}"
                    if change < 0
                    else f"takes {change:.0%} longer"
                )
        said = "; ".join(f"{rule} {text}" for rule, text in sorted(changes.items()))
        lines.append(f"{full.algorithm.label}: {said}.")
    return lines


def save_costs(stem: Path, costs: Sequence[Cost], title: str) -> None:
    from matplotlib import ticker  # slow to import

    picture, panels = figure(2, 2, 5.8, 4.2)
    methods, rules = list(METHODS.values()), list(RULES.values())
    for full in (cost for cost in costs if not cost.algorithm.selection):
        colour = f"C{methods.index(type(full.algorithm))}"
        panels[0].plot([], [], color=colour, label=full.algorithm.label)
        for rule, marker in zip([type(None), *rules], "*sv^o", strict=True):
            line = [
                each
                for each in costs
                if type(each.algorithm.selection) is rule and full_update(each, costs) is full
            ]
            line = [each for each in line if each.samples]
            line.sort(key=lambda each: getattr(each.algorithm.selection, "m", 0))
            points = np.array([each[1:] for each in (*line, full)], float) * [1, 1e9, 1, 1]
            for panel, (x, y) in zip(panels, [(0, 2), (1, 2), (0, 3), (1, 3)], strict=True):
                panel.plot(points[:, x], points[:, y], color=colour, linewidth=0.6, alpha=0.6)
                size = 13 if marker == "*" else 5
                panel.plot(points[:-1, x], points[:-1, y], marker, color=colour, markersize=size)
    for name, marker in zip(["Full", *(rule.__name__ for rule in rules)], "*sv^o", strict=True):
        panels[1].plot([], [], "k" + marker, label=name)
    for panel, at in zip(panels, range(4), strict=True):
        panel.set(
            xscale="log",
            yscale="log" if at > 1 else "linear",
            xlabel="Measured time a sample, ns" if at % 2 else "Multiplications a sample",
            ylabel="Samples to converge" if at > 1 else "Steady error, dB",
        )
        for axis in (panel.xaxis, panel.yaxis) if at > 1 else (panel.xaxis,):
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(ticker.NullFormatter())
    counted = np.array(
        [c[1:] for c in costs if theory.counted_by_paper(c.algorithm)], float
    ).reshape(-1, 4)
    ring = {"markersize": 11, "fillstyle": "none", "markeredgewidth": 0.5}
    panels[0].plot(counted[:, 0], counted[:, 2], "ko", label="the paper's count", **ring)
    panels[2].plot(counted[:, 0], counted[:, 3], "ko", **ring)
    if errors := [each.error_db for each in costs if each.samples and each.error_db]:
        for panel in panels[:2]:
            panel.set_ylim(min(errors) - 1, max(errors) + 2)
    panels[0].legend(), panels[1].legend()
    picture.suptitle(f"{title}. Lines run from the full update to the smallest M that converges.")
    picture.savefig(stem.with_suffix(".png"))
    write_csv(
        stem.with_suffix(".csv"),
        ["algorithm", "multiplications", "paper_multiplications", "ns", "error_db", "samples"],
        (
            [
                each.label,
                count,
                count if theory.counted_by_paper(each) else "",
                1e9 * seconds,
                *rest,
            ]
            for each, count, seconds, *rest in costs
        ),
    )
