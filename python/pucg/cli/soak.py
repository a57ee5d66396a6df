"""pucg soak"""

import sys
from argparse import ArgumentParser, Namespace

import numpy as np
from tqdm import tqdm

from pucg.cli.common import ALGORITHM_HELP
from pucg.experiments.hazards import HAZARDS, hazard
from pucg.experiments.trials import LONGEST_RECOVERY, LONGEST_SILENCE, run_trial
from pucg.filters.filter import AdaptiveFilter
from pucg.settings.checks import whole_number
from pucg.settings.constellations import power
from pucg.signals import PAPER_SYSTEM, decibels

LENGTHS = (50_000, 100_000, 50_000)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--samples", type=float, default=1e9, help="to run through the filter (default: 1e9)"
    )
    parser.add_argument(
        "--symbols", type=float, help="to run through equalizers (default: a tenth of --samples)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="that of the first equalizer trial (default: 0)"
    )
    parser.add_argument("--algorithm", default="exactcg", help=ALGORITHM_HELP)


def _peak_megabytes() -> float:
    if sys.platform == "win32":
        return float("nan")
    import resource

    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _soak_equalizers(symbols: int, first_seed: int) -> bool:
    """Fresh links, each with a fault or two in its input, judged against their true symbols."""
    done = trials = silent = recovery = failures = 0
    with tqdm(total=symbols, unit_scale=True, disable=None, leave=False) as bar:
        while done < symbols:
            description, count, verdict = run_trial(first_seed + trials)
            done, trials, failures = done + count, trials + 1, failures + (not verdict.passes)
            silent, recovery = max(silent, verdict.silent), max(recovery, verdict.recovery)
            bar.update(count)
            if not verdict.passes:
                bar.write(f"Failed          {description}")
    print(f"Symbols         {done:.3g}, in {trials} trials, of which {failures} failed")
    print(f"Wrong in lock   {silent} symbols on end at most, of {LONGEST_SILENCE} allowed")
    print(f"Right again     after {recovery} symbols at most, of {LONGEST_RECOVERY} allowed")
    return not failures


def run(arguments: Namespace) -> int:
    samples, seed = (
        whole_number("--samples", arguments.samples, 0),
        whole_number("--seed", arguments.seed, 0),
    )
    symbols = whole_number(
        "--symbols", samples // 10 if arguments.symbols is None else arguments.symbols, 0
    )
    passed = [
        not samples or _soak_filter(samples, arguments.algorithm),
        not symbols or _soak_equalizers(symbols, seed),
    ]
    return int(not all(passed))


def _soak_filter(samples: int, algorithm: str) -> bool:
    """One filter meets every hazard in turn, round after round."""
    round_length = len(HAZARDS) * sum(LENGTHS)
    rounds = max(2, -(-samples // round_length))
    system = np.array(PAPER_SYSTEM) * np.exp(1j * np.arange(16) ** 2)
    model, rng = AdaptiveFilter(len(system), algorithm), np.random.default_rng(0)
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
    return finite and abs(levels[-1] - levels[0]) <= 0.2 and not memory[-1] > memory[0] + 10
