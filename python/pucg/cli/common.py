"""Options and output that several commands share."""

import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from tqdm import tqdm

from pucg.files.outputs import Outputs
from pucg.files.pipes import Pipe, is_pipe
from pucg.files.raw import RAW
from pucg.files.sources import FORMATS, format_for, open_pipe, open_source
from pucg.frontend.front_end import MOST_SPS
from pucg.measure.plots import PICTURE_SUFFIXES
from pucg.receivers.capture import Capture
from pucg.recording import Recording
from pucg.settings import checks

ALGORITHM_HELP = "such as exactcg, rls, cg:mmax=15 or cg:sequential=8:forgetting=0.99"
# The stretch of a pipe that is searched at a time: so many symbols, and at most so many samples.
STRETCH_SYMBOLS, STRETCH_SAMPLES = 2**15, 2**22
# Stands in for a symbol rate that is still to be found.
UNKNOWN_SPS = 16
# Between the lines of status that a log gets in place of a terminal's one.
LOGGING_SECONDS = 5


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace existing results")


def add_simulation_options(parser: ArgumentParser, folder: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path(folder),
        help=f"the folder for the results (default: {folder})",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the random signals (default: 0)")
    parser.add_argument("--workers", type=int, help="processes (default: one a core)")
    add_force(parser)


def add_signal(parser: Any, name: str, meaning: str) -> None:
    parser.add_argument(name, type=Path, help=f"{meaning}; FILE:NAME picks one of several signals")


def add_rate_options(parser: ArgumentParser, sps: int | None) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--symbol-rate", type=float, metavar="BD", help="symbols a second; needs a sample rate"
    )
    group.add_argument(
        "--sps", type=float, default=sps, help=f"samples a symbol (default: {sps or 'found'})"
    )
    parser.add_argument(
        "--sample-rate", type=float, metavar="HZ", help="in place of the file's, if it has one"
    )


def add_capture_options(parser: ArgumentParser, sps: int | None) -> None:
    add_signal(parser, "recording", "I/Q or real, or - for a pipe")
    add_rate_options(parser, sps)
    parser.add_argument(
        "--centre",
        "--center",
        type=float,
        metavar="HZ",
        help="the signal's frequency, from the centre of the recording (default: found)",
    )


def add_reading_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=["auto", "native", "numpy"],
        default="auto",
        help="the C++ kernels (native) or NumPy (default: native if installed)",
    )
    parser.add_argument(
        "--format", choices=FORMATS, help="the sample format, if the extension does not give it"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_force(parser)


def samples_a_symbol(arguments: Namespace, rate: float | None) -> float:
    if arguments.symbol_rate is None:
        sps = UNKNOWN_SPS if arguments.sps is None else arguments.sps
        return checks.samples_a_symbol(sps, MOST_SPS)
    if rate is None:
        raise ValueError("--symbol-rate needs --sample-rate, since no file gives it")
    symbol_rate = checks.number("--symbol-rate", arguments.symbol_rate, rate / MOST_SPS, rate)
    return checks.samples_a_symbol(rate / symbol_rate, MOST_SPS)


def sample_rate(arguments: Namespace) -> float | None:
    given = arguments.sample_rate
    return None if given is None else checks.number("--sample-rate", given, 1e-9, 1e15)


def _format(arguments: Namespace, name: str) -> str | None:
    """--format is for the inputs whose names do not say.

    If all say, it is for those of raw samples, or else for all; but never for a training.
    """
    paths = {each: vars(arguments).get(each) for each in ("recording", "training", "x", "d")}
    said = {each: format_for(path) for each, path in paths.items() if path}
    signals = [each for each in said if each != "training"]
    unknown, raw = (
        [each for each in said if not said[each]],
        [each for each in signals if said[each] in RAW],
    )
    return arguments.format if name in (unknown or raw or signals) else None


def open_signal(arguments: Namespace, name: str) -> Recording:
    """The file that this argument names."""
    return open_source(getattr(arguments, name), _format(arguments, name))


def end_on_interrupt(pipe: Pipe) -> None:
    """The first Ctrl-C ends the input, so that what is complete is kept."""

    def end(number: int, frame: object) -> None:
        pipe.end()
        signal.signal(number, signal.default_int_handler)

    for each in signal.Signals:
        if signal.getsignal(each) is signal.default_int_handler:
            signal.signal(each, end)


def _open_live(arguments: Namespace, symbols: int) -> Recording:
    path, sps = arguments.recording, samples_a_symbol(arguments, sample_rate(arguments))
    pipe = open_pipe(path, _format(arguments, "recording"))
    end_on_interrupt(pipe)
    length = min(int(symbols * sps), STRETCH_SAMPLES)
    if not len(stretch := pipe.read(length, length)):
        raise ValueError(f"{path}: the pipe ended with no samples")
    return replace(Recording.of(stretch), files=(path,), following=pipe.read)


def stretches(capture: Capture) -> Iterator[Capture]:
    """To search one after another: a file whole, or a pipe's overlapping stretches."""
    for stretch in capture.recording.stretches():
        yield capture if stretch is capture.recording else replace(capture, recording=stretch)


def onwards(capture: Capture) -> Capture:
    """For the one last pass, whose samples go on past a pipe's stretch as they come."""
    return replace(capture, recording=capture.recording.onwards())


def open_capture(arguments: Namespace, stretch_symbols: int = STRETCH_SYMBOLS) -> Capture:
    if is_pipe(arguments.recording):
        recording = _open_live(arguments, stretch_symbols)
    else:
        recording = open_signal(arguments, "recording")
    return capture_of(arguments, replace(recording, rate=sample_rate(arguments) or recording.rate))


def capture_of(arguments: Namespace, recording: Recording) -> Capture:
    """With no sample rate, --centre is in cycles a sample."""
    centre, rate = arguments.centre, recording.rate or 1
    if centre is not None:
        if recording.rate is None and abs(centre) > 0.5:
            raise ValueError("--centre in Hz needs --sample-rate, since no file gives it")
        centre = checks.number("--centre", centre, -rate / 2, rate / 2) / rate
    sps, raw = samples_a_symbol(arguments, recording.rate), arguments.symbol_rate is not None
    return Capture(recording, sps, centre, raw, arguments.backend)


def progress(
    pieces: Iterable[np.ndarray], total: float, status: Callable[[], str] | None = None
) -> Iterator[np.ndarray]:
    """Show a line on a terminal's stderr. With no `total`, a log gets the `status` now and then."""
    logged = monotonic()
    with tqdm(total=round(total) or None, unit_scale=True, disable=None, leave=False) as bar:
        for piece in pieces:
            yield piece
            if status and not bar.disable:
                bar.set_postfix_str(status(), refresh=False)
            elif status and not total and monotonic() - logged >= LOGGING_SECONDS:
                logged = monotonic()
                print(f"pucg: {status()}", file=sys.stderr)
            bar.update(len(piece))


def add_file_options(parser: ArgumentParser, result: str, algorithm: str) -> None:
    parser.add_argument("--taps", type=int, default=31, help="filter length (default: 31)")
    parser.add_argument("--algorithm", help=f"{ALGORITHM_HELP} (default: {algorithm})")
    parser.add_argument(
        "-o", "--output", type=Path, help=f"write {result}, as raw, .npy or .sigmf-meta"
    )
    parser.add_argument(
        "--save-taps", type=Path, metavar="FILE", help="write the taps, as .npy or .csv"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the result, as .png, .svg or .pdf"
    )
    add_reading_options(parser)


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
    summary = {key: value for key, value in summary.items() if value is not None}
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    for key, value in summary.items():
        if isinstance(value, dict):
            value = ", ".join(f"{count} {kind}" for kind, count in value.items() if count) or "none"
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, float):
            value = f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
        label = key.replace("_db", ", dB").replace("_percent", ", %").replace("_", " ")
        label = label.replace("evm", "EVM").replace("ser", "SER").replace("snr", "SNR")
        label = label.replace(" hz", ", Hz").replace(" ppm", ", ppm").replace(" seconds", ", s")
        label = label.replace("sps", "samples a symbol")
        print(f"{label[0].upper() + label[1:]:<20}{value}")
