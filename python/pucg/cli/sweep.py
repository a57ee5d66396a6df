"""pucg sweep"""

from argparse import ArgumentParser, Namespace

from pucg.cli.common import ALGORITHM_HELP, add_simulation_options, stage_folder
from pucg.experiments import cost
from pucg.experiments.curves import save_comparison, save_learning, save_ser
from pucg.experiments.equalization import Equalization
from pucg.experiments.runs import process_pool
from pucg.files.outputs import Outputs
from pucg.settings.algorithms import METHODS, Algorithm, as_algorithm, parse_algorithm
from pucg.settings.checks import number, whole_number
from pucg.settings.constellations import MODULATIONS, NAMED
from pucg.signals import PAPER_CHANNEL, decibels
from pucg.theory import counted_by_paper


def taps(text: str) -> tuple[complex, ...]:
    return tuple(complex(tap.replace(" ", "")) for tap in text.split(","))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "curve",
        choices=["ser", "learning", "fading", "clock", "cost"],
        help="ser: against SNR; learning: MSE against time; fading, clock: SER against "
        "Doppler or clock error; cost: error and convergence against multiplications and time",
    )
    parser.add_argument(
        "--channel",
        type=taps,
        default=PAPER_CHANNEL,
        help="its taps, such as 1,0.5j (default: the paper's)",
    )
    parser.add_argument(
        "--constellation",
        choices=[name for name in NAMED if name not in MODULATIONS],
        default="qpsk",
        help="(default: qpsk)",
    )
    parser.add_argument(
        "--algorithms", nargs="+", help=f"{ALGORITHM_HELP} (default: exactcg nlms; cost: all)"
    )
    parser.add_argument(
        "--m",
        type=int,
        nargs="+",
        help="numbers of taps to update, each tried in every algorithm with a selection rule",
    )
    parser.add_argument(
        "--snr",
        type=float,
        nargs="+",
        help="in dB (default for ser: 4 to 14; learning: 20; fading: 18; clock: 12; cost: 40)",
    )
    parser.add_argument(
        "--values",
        type=float,
        nargs="+",
        help="fading: Dopplers in cycles a symbol; clock: errors in ppm",
    )
    parser.add_argument("--taps", type=int, help="filter length (default: 30; cost: 16)")
    parser.add_argument("--delay", type=int, help="decision delay in symbols (default: the middle)")
    parser.add_argument(
        "--training", type=int, default=500, help="its length in symbols (default: 500)"
    )
    parser.add_argument("--runs", type=int, default=50, help="runs to average (default: 50)")
    parser.add_argument(
        "--symbols",
        type=float,
        help="ser: the most for one point (default: 1e7); otherwise the length of a run "
        "(learning: 1000; fading, clock: 1e5; cost: 150 a tap)",
    )
    add_simulation_options(parser, "sweep")


def _algorithms(
    descriptions: list[str], ms: list[int] | None, num_taps: int
) -> dict[str, Algorithm]:
    """By label, which keeps any settings that the short name leaves out."""
    found = {}
    for description in descriptions:
        algorithm = parse_algorithm(description)
        settings = [
            f"{name}={value:g}"
            for name, value in vars(algorithm).items()
            if name != "selection" and value != getattr(type(algorithm), name)
        ]
        for each in (
            [algorithm.with_m(m) for m in ms] if ms and algorithm.selection else [algorithm]
        ):
            found[", ".join([each.label, *settings])] = as_algorithm(each, num_taps)
    if ms and not any(algorithm.selection for algorithm in found.values()):
        raise ValueError("--m needs an algorithm with a selection rule, such as cg:mmax=8")
    return found


def _refuse(arguments: Namespace, *names: str) -> None:
    fixed = ArgumentParser()
    add_arguments(fixed)
    for name in names:
        if getattr(arguments, name) != fixed.get_default(name):
            raise ValueError(
                f"the {arguments.curve} sweep has a link of its own, and takes no --{name}"
            )


def _cost(arguments: Namespace) -> None:
    _refuse(arguments, "channel", "constellation", "delay", "training", "values")
    if len(arguments.snr or ()) > 1:
        raise ValueError("the cost sweep takes one --snr")
    num_taps = whole_number("--taps", 16 if arguments.taps is None else arguments.taps, 2, 256)
    snr_db, samples = number("--snr", (arguments.snr or [40])[0], 15, 120), arguments.symbols
    if samples is not None:
        samples = whole_number("--symbols", samples, 4 * num_taps, 10**6)
    trial = cost.experiment(num_taps, snr_db, samples, arguments.runs, arguments.seed)
    named = [parse_algorithm(each) for each in arguments.algorithms or METHODS]
    algorithms = cost.variants(named, arguments.m or [], num_taps)
    with Outputs(arguments.force) as outputs, process_pool(arguments.workers) as executor:
        stem = stage_folder(outputs, arguments.output, ["cost.png", "cost.csv"]) / "cost"
        costs = cost.measure(algorithms, trial, executor)
        cost.save_costs(stem, costs, f"{num_taps} taps, noise at {-snr_db:g} dB")
        outputs.commit()
    print(f"{'Multiplications':>48}{'Time, ns':>16}{'Error, dB':>11}{'Samples to converge':>21}")
    for each in costs:
        full, mark = cost.full_update(each, costs), "*" if counted_by_paper(each.algorithm) else " "
        print(
            f"{each.algorithm.label:<26}{each.multiplications:>14}{mark}"
            f"{each.multiplications / full.multiplications:>7.0%}"
            f"{1e9 * each.seconds:>9.1f}{each.seconds / full.seconds:>7.0%}"
            f"{'diverges' if each.error_db is None else f'{each.error_db:.1f}':>11}"
            f"{each.samples or 'never':>21}"
        )
    print("* by the paper's own formula. Percentages are of the full update.\n")
    print(*cost.verdicts(costs), sep="\n")


def _against_stock(arguments: Namespace) -> None:
    from pucg.experiments.radio import COMPARISONS  # needs GNU Radio

    compare, quantity, values, snr_db = COMPARISONS[arguments.curve]
    _refuse(
        arguments,
        "channel",
        "constellation",
        "algorithms",
        "m",
        "taps",
        "delay",
        "training",
        "runs",
    )
    if len(arguments.snr or ()) > 1:
        raise ValueError(f"the {arguments.curve} sweep takes one --snr")
    snr_db = number("--snr", (arguments.snr or [snr_db])[0], -100, 200)
    limits = (1e-7, 0.05) if arguments.curve == "fading" else (-20000, 20000)
    values = tuple(sorted(number("--values", each, *limits) for each in arguments.values or values))
    symbols = whole_number("--symbols", arguments.symbols or 10**5, 2048, 10**7)
    names = [arguments.curve + suffix for suffix in (".png", ".csv")]
    with Outputs(arguments.force) as outputs:
        stem = stage_folder(outputs, arguments.output, names) / arguments.curve
        points = [compare(value, snr_db, symbols, arguments.seed) for value in values]
        curves = {label: [point[label] for point in points] for label in points[0]}
        save_comparison(stem, quantity, values, curves, f"QPSK at {snr_db:g} dB", 1 / symbols)
        outputs.commit()
    print(f"{quantity}: {', '.join(f'{value:g}' for value in values)}")
    for label, curve in curves.items():
        print(f"{label}: {', '.join(f'{ser:.1e}' for ser in curve)}")


def run(arguments: Namespace) -> None:
    sweeps = {"fading": _against_stock, "clock": _against_stock, "cost": _cost}
    sweeps.get(arguments.curve, _against_theory)(arguments)
    print(f"Wrote {arguments.output / arguments.curve}.png and .csv")


def _against_theory(arguments: Namespace) -> None:
    link = Equalization(
        arguments.channel,
        arguments.constellation,
        30 if arguments.taps is None else arguments.taps,
        arguments.delay,
        arguments.training,
        arguments.runs,
        arguments.seed,
    )
    algorithms = _algorithms(
        arguments.algorithms or ["exactcg", "nlms"], arguments.m, link.num_taps
    )
    learning = arguments.curve == "learning"
    snrs = sorted(arguments.snr or ([20] if learning else range(4, 15, 2)))
    if learning and len(snrs) > 1:
        raise ValueError("learning curves take one --snr")
    if not all(-100 <= snr <= 200 for snr in snrs):
        raise ValueError("--snr must be between -100 and 200 dB")
    symbols = (1000 if learning else 10**7) if arguments.symbols is None else arguments.symbols
    title = f"{arguments.constellation.upper()}, {link.num_taps} taps"
    names = [arguments.curve + suffix for suffix in (".png", ".csv")]

    with Outputs(arguments.force) as outputs, process_pool(arguments.workers) as executor:
        stem = stage_folder(outputs, arguments.output, names) / arguments.curve
        if learning:
            curves = {
                label: link.learning_curve(each, snrs[0], symbols, executor)
                for label, each in algorithms.items()
            }
            save_learning(stem, curves, f"{title}, {snrs[0]:g} dB", link.mmse(snrs[0]).mse)
            for label, mse in curves.items():
                print(f"{label}: {decibels(mse[len(mse) * 9 // 10 :].mean()):.1f} dB at the end")
        else:
            points = {
                label: link.ser_curve(each, snrs, symbols, executor)
                for label, each in algorithms.items()
            }
            save_ser(stem, points, link, title)
            for label, curve in points.items():
                rates = (f"{p.ser:.1e}" if p.errors else f"<{p.interval[1]:.1e}" for p in curve)
                print(f"{label}: {', '.join(rates)}")
        outputs.commit()
