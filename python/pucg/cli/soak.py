"""pucg soak"""

import resource
import sys
from argparse import ArgumentParser, Namespace

import numpy as np
from tqdm import tqdm

from pucg.cli.common import ALGORITHM_HELP
from pucg.experiments.hazards import HAZARDS, hazard
from pucg.filters.filter import AdaptiveFilter
from pucg.settings.checks import whole_number
from pucg.settings.constellations import power
from pucg.signals import PAPER_SYSTEM, decibels

LENGTHS = (50_000, 100_000, 50_000)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--samples", type=float, default=1e9, help="(1e9)")
    parser.add_argument("--algorithm", default="exactcg", help=ALGORITHM_HELP)


def _peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def run(arguments: Namespace) -> int:
    """One filter meets every hazard in turn, round after round."""
    round_length = len(HAZARDS) * sum(LENGTHS)
    rounds = max(2, -(-whole_number("--samples", arguments.samples, 1) // round_length))
    system = np.array(PAPER_SYSTEM) * np.exp(1j * np.arange(16) ** 2)
    model, rng = AdaptiveFilter(len(system), arguments.algorithm), np.random.default_rng(0)
    levels, memory, worst, finite = [], [], 0.0, True
    for _ in tqdm(range(rounds), disable=None, leave=False):
        steady = []
        for name in HAZARDS:
            y, e = model.process(*hazard(name, system, LENGTHS, rng))
            finite &= bool(np.isfinite(y).all() and np.isfinite(e).all())
            after = e[-LENGTHS[2] :]
            worst = max(worst, power(after[20 * len(system) : 40 * len(system)]))
            steady.append(power(after[len(after) // 2 :]))
        levels.append(decibels(np.mean(steady)))
        memory.append(_peak_megabytes())
    print(f"Samples         {rounds * round_length:.3g}, with {rounds * len(HAZARDS)} hazards")
    print(f"Steady error    {levels[0]:.2f} dB at first, {levels[-1]:.2f} dB at the end")
    print(f"Worst recovery  {decibels(worst):.2f} dB, 20 N samples after a hazard")
    print(f"Peak memory     {memory[0]:.0f} MB at first, {memory[-1]:.0f} MB at the end")
    print(f"Output          {'always finite' if finite else 'NOT always finite'}")
    return int(not finite or abs(levels[-1] - levels[0]) > 0.2 or memory[-1] > memory[0] + 10)
