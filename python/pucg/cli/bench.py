"""pucg bench"""

from argparse import ArgumentParser, Namespace
from itertools import product
from pathlib import Path
from typing import Any

from pucg.cli.common import add_force
from pucg.engine.backend import kernel
from pucg.experiments import benchmark, delivery, features, peers, worst_case
from pucg.experiments.benchmark import LIQUID, STOCK, Measurement
from pucg.files.outputs import Outputs
from pucg.measure.plots import PICTURE_SUFFIXES, figure
from pucg.settings.checks import whole_number

OURS = ("exactcg", "exactcg:mmax=4", "cg", "cg:mmax=15", "rls", "eds", "nlms")
PARTS = ("equalizers", "live", "worst", "features", "packets", "taps", "m", "filters")
LIVE_RATES, LIVE_PACKETS = (250e3, 2e6), (363, 2040)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--only", choices=PARTS, nargs="+", default=PARTS, help="parts to run (default: all)"
    )
    parser.add_argument(
        "--seconds", type=float, default=0.4, help="length of each run (default: 0.4)"
    )
    parser.add_argument("--rounds", type=int, default=5, help="runs of each program (default: 5)")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the results, as .png, .svg or .pdf"
    )
    add_force(parser)


def _print_table(title: str, results: dict[str, Measurement], rivals: tuple[str, ...]) -> None:
    peer = max(rivals, key=lambda name: results[name].rate)
    print(f"\n{title:<24}{'M symbols/s':>12}{f'× {peer}':>15}{'MSE, dB':>10}")
    for name, (rate, mse_db) in results.items():
        print(
            f"{name:<24}{rate / 1e6:>12.3f}{rate / results[peer].rate:>15.2f}{mse_db:>10.1f}",
            flush=True,
        )


def _equalizers(seconds: float, rounds: int, panel: Any) -> None:
    results = benchmark.compare(
        30, [*STOCK, *OURS, *(LIQUID if peers.library("liquid") else ())], seconds, rounds
    )
    _print_table("30 taps", results, STOCK)
    print(
        "liquid-dsp runs with no flowgraph."
        if peers.library("liquid")
        else "liquid-dsp is not installed."
    )
    if panel is not None:
        for name in "exactcg", "cg:mmax=15", "rls", "stock NLMS":
            spent, levels = benchmark.error_against_time(name, results[name].rate, 4 * rounds)
            panel.semilogx(1e6 * spent, levels, ".-", label=name)
        panel.set(title="Training 30 taps", xlabel="Time spent, µs", ylabel="MSE, dB")
        panel.legend()


def _live(seconds: float, rounds: int) -> None:
    print("\nProcessor time on a live stream, × the stock NLMS's")
    for index, (rate, packet) in enumerate(product(LIVE_RATES, LIVE_PACKETS)):
        loads = features.live_loads(rate, packet, seconds, min(rounds, 3))
        stock = loads.pop("stock NLMS")
        if not index:
            print(
                f"{'kS/s':>6}{'Packet':>8}{'Stock, % of a core':>20}"
                + "".join(f"{name:>11}" for name in loads)
            )
        print(
            f"{rate / 1e3:>6.0f}{packet:>8}{100 * stock:>20.1f}"
            + "".join(f"{load / stock:>11.2f}" for load in loads.values()),
            flush=True,
        )


def _worst(seconds: float, rounds: int) -> None:
    stock = features.stock_rate(worst_case.TAPS, worst_case.SPS, seconds, rounds)
    paces = worst_case.slowest(max(2 * worst_case.GOOD, int(4e6 * seconds)), rounds)
    print(f"\nThe worst of {rounds} draws: × the stock NLMS ({stock / 1e6:.1f} M samples/s) in all")
    print(f"and in the second half, and the longest call of {worst_case.CALL} samples, in ms")
    print(" " * 20 + "".join(f"{name:>20}" for name in worst_case.RECEIVERS))
    for kind, row in paces.items():
        cells = (
            f" {rate / stock:>7.2f} {later / stock:>5.2f} {1e3 * longest:>5.1f}"
            for rate, later, longest in row.values()
        )
        print(f"{kind:<20}" + "".join(cells))


def _features(seconds: float, rounds: int) -> None:
    print(f"\n{'Feature':<28}{'M samples/s':>12}{'× peer':>8}  Peer")
    for contest, ours, theirs in features.feature_rates(seconds, rounds):
        peer = "; ".join(filter(None, [contest.peer, contest.note]))
        print(f"{contest.feature:<28}{ours / 1e6:>12.2f}{ours / theirs:>8.2f}  {peer}", flush=True)
    for name in "liquid", "speexdsp":
        if not peers.library(name):
            print(f"lib{name} is not installed, so its rows are left out.")


def _packets(seconds: float, rounds: int, panel: Any) -> None:
    print(
        f"\nSNR in dB at which 90% of the {delivery.PAYLOAD}-byte packets arrive: "
        "ours at rate 1/2, liquid-dsp with its strongest code, at rate 1/4"
    )
    for index, (title, channel) in enumerate(delivery.CHANNELS.items()):
        curves = delivery.delivered(channel, max(10, int(50 * seconds * rounds)))
        needs = {name: delivery.snr_for(shares) for name, shares in curves.items()}
        print(
            f"{title:<22}"
            + ", ".join(
                f"{name} {'never' if snr is None else f'{snr:.1f}'}" for name, snr in needs.items()
            )
        )
        for (name, shares), style in zip(curves.items(), ("-", "--"), strict=False):
            if panel is not None:
                panel.plot(delivery.SNRS_DB, shares, f"C{index}{style}", label=f"{title}, {name}")
    if panel is not None:
        panel.set(title="Packets that arrive", xlabel="SNR, dB", ylabel="Share", ylim=(-0.4, 1.04))
        panel.set_yticks([0, 0.25, 0.5, 0.75, 1])  # the legend lies below them
        panel.legend(fontsize=7, loc="lower center", ncol=2)


def _taps(seconds: float, rounds: int, panel: Any) -> None:
    sizes = [8, 16, 32, 64, 128, 256, 512, 1024]
    rates: dict[str, list[float]] = {}
    for size in sizes:
        # Training the O(N²) algorithms at the largest sizes would take minutes.
        squares = ["cg", f"cg:mmax={size // 2}"] if size <= 256 else []
        results = benchmark.compare(
            size, ["stock NLMS", "exactcg", *squares], seconds, min(rounds, 3)
        )
        _print_table(f"{size} taps", results, ("stock NLMS",))
        for name, result in results.items():
            rates.setdefault("cg, MMax with M = N/2" if "=" in name else name, []).append(
                result.rate / 1e6
            )
    if panel is not None:
        for name, values in rates.items():
            panel.loglog(sizes[: len(values)], values, ".-", label=name)
        panel.set(title="Rate against length", xlabel="Taps", ylabel="Million symbols a second")
        panel.legend(fontsize=8)


def _m(seconds: float, rounds: int, panel: Any) -> None:
    ms = [32, 64, 96]
    results = benchmark.compare(128, ["cg", *(f"cg:mmax={m}" for m in ms)], seconds, rounds)
    _print_table("128 taps", results, ("cg",))
    if panel is not None:
        full, *partial = (result.rate for result in results.values())
        panel.plot([*ms, 128], [rate / full for rate in (*partial, full)], ".-")
        panel.set(title="MMax CG, 128 taps", xlabel="M", ylabel="Rate against full CG")


def _filters(seconds: float, rounds: int) -> None:
    rates = benchmark.filter_rates(seconds, rounds)
    print(f"\n{'Adaptive filter':<34}{'M samples/s':>12}")
    for size in 256, 4096, 65536:
        rates[f"{size} real taps, from the start"] = benchmark.starting_rate(size, min(rounds, 3))
    for name, rate in rates.items():
        print(f"{name:<34}{rate / 1e6:>12.2f}")
    short, long = rates["64 complex taps"], rates["640 complex taps"]
    print(f"640 taps take {short / long:.1f} times as long as 64.")
    print(f"512 real taps run at {rates['512 real taps'] / 48000:.0f} times real time for 48 kHz.")
    both = rates["640 complex taps, two filters"]
    print(f"Two filters get through {both / long:.2f} times as much as one.")


def run(arguments: Namespace) -> None:
    rounds, seconds = whole_number("--rounds", arguments.rounds, 1), arguments.seconds
    if not 0 < seconds <= 60:
        raise ValueError(f"--seconds must be above 0 and at most 60, not {seconds}")
    sections = {"equalizers": _equalizers, "packets": _packets, "taps": _taps, "m": _m}
    chosen = [section for name, section in sections.items() if name in arguments.only]
    if arguments.plot and not chosen:
        raise ValueError("--plot needs one of the parts equalizers, packets, taps and m")
    with Outputs(arguments.force) as outputs:
        staged = arguments.plot and outputs.stage(arguments.plot, PICTURE_SUFFIXES)
        rows = 2 if len(chosen) == 4 else 1
        picture, panels = (
            figure(rows, len(chosen) // rows) if staged else (None, [None] * len(chosen))
        )
        print(f"Kernel: {kernel()}. QPSK through the paper's channel at 20 dB.")
        for section, panel in zip(chosen, panels, strict=True):
            section(seconds, rounds, panel)
        tables = {"live": _live, "worst": _worst, "features": _features, "filters": _filters}
        for name, table in tables.items():
            if name in arguments.only:
                table(seconds, rounds)
        if picture:
            picture.savefig(staged)
        outputs.commit()
