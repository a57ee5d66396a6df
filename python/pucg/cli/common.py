"""Options and output that several commands share."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from pucg.files.outputs import Outputs
from pucg.files.sources import FORMATS
from pucg.measure.plots import PICTURE_SUFFIXES

ALGORITHM_HELP = "such as exactcg, rls, cg:mmax=15 or cg:sequential=8:forgetting=0.99"


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace existing results")


def add_simulation_options(parser: ArgumentParser, folder: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(folder), help=f"folder ({folder})"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="processes (one a core)")
    add_force(parser)


def add_file_options(parser: ArgumentParser, result: str) -> None:
    parser.add_argument("--taps", type=int, default=31, help="filter length (31)")
    parser.add_argument("--algorithm", default="exactcg", help=ALGORITHM_HELP)
    parser.add_argument("--backend", choices=["auto", "native", "numpy"], default="auto")
    parser.add_argument("--format", choices=FORMATS, help="of inputs whose extension does not say")
    parser.add_argument("-o", "--output", type=Path, help=f"{result}: raw, .npy or .sigmf-meta")
    parser.add_argument("--save-taps", type=Path, metavar="FILE", help=".npy or .csv")
    parser.add_argument("--plot", type=Path, metavar="FILE", help=".png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_force(parser)


def stage_taps_and_plot(outputs: Outputs, arguments: Namespace) -> tuple[Path | None, Path | None]:
    taps, plot = arguments.save_taps, arguments.plot
    return (
        taps and outputs.stage(taps, (".npy", ".csv")),
        plot and outputs.stage(plot, PICTURE_SUFFIXES),
    )


def stage_folder(outputs: Outputs, folder: Path, names: list[str]) -> Path:
    """Reserve these files in `folder`, and return the folder to write them to."""
    folder.mkdir(parents=True, exist_ok=True)
    return [outputs.stage(folder / name) for name in names][-1].parent


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    for key, value in summary.items():
        if isinstance(value, dict):
            value = ", ".join(f"{count} {kind}" for kind, count in value.items() if count) or "none"
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, float):
            value = f"{value:.4g}"
        label = key.replace("_db", ", dB").replace("_percent", ", %").replace("_", " ")
        label = label.replace("evm", "EVM").replace("ser", "SER")
        print(f"{label[0].upper() + label[1:]:<20}{value}")
