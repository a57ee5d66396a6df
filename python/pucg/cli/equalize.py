"""pucg equalize"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pucg.cli.common import add_file_options, print_summary, stage_taps_and_plot
from pucg.files.outputs import Outputs, signal_writer, write_taps
from pucg.files.sources import Source, open_source
from pucg.measure.plots import ErrorCurve, equalizer_picture
from pucg.receivers.equalizer import Equalizer
from pucg.settings.checks import whole_number
from pucg.settings.constellations import NAMED, as_points, nearest, power
from pucg.signals import decibels

MAX_TRAINING, SHOWN = 2**22, 3000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("recording", type=Path)
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--training", type=Path, metavar="FILE", help="the known symbols")
    start.add_argument("--blind", action="store_true", help="start without training (PSK)")
    parser.add_argument(
        "--training-length", type=int, help="train on this many; score against the file's others"
    )
    parser.add_argument("--constellation", choices=NAMED, help="(the training's distinct values)")
    parser.add_argument("--sps", type=int, default=1, help="samples a symbol (1)")
    parser.add_argument("--start", type=int, default=0, help="the training's first sample (0)")
    parser.add_argument("--delay", type=int, help="decision delay in symbols (the middle)")
    parser.add_argument("--feedback-taps", type=int, default=0)
    parser.add_argument("--max-offset", type=float, default=0.02, help="cycles a symbol (0.02)")
    parser.add_argument("--no-carrier", action="store_true", help="do not track the carrier")
    add_file_options(parser, "the symbols")


def _constellation(name: str | None, known: np.ndarray) -> np.ndarray:
    if name is None:
        points = np.unique(known)
        if len(points) not in (2, 4, 8, 16, 32, 64) or len(known) < 8 * len(points):
            raise ValueError("no training shows the whole constellation; give --constellation")
        return points
    if len(known) and not 0.6 < power(known) < 1.6:
        raise ValueError(
            f"the training's power is {power(known):.3g}, but that of {name} is 1; "
            "scale it, or leave out --constellation"
        )
    return as_points(name)


class Score:
    """Errors against the true symbols where they are known, and otherwise against decisions."""

    def __init__(self, points: np.ndarray, known: Source | None, trained: int, total: int) -> None:
        self.points, self.known, self.curve = points, known, ErrorCurve(total)
        self.first = trained if trained < total else total // 2
        self.has_truth = known is not None and known.count > self.first
        self.last = min(total, known.count) if known and self.has_truth else total
        self.seen = self.count = self.errors = 0
        self.energy = 0.0

    def add(self, symbols: np.ndarray) -> None:
        decided = nearest(symbols, self.points)
        targets = self.points[decided]
        if self.known:
            truth = self.known.read(
                self.seen, int(np.clip(self.known.count - self.seen, 0, len(symbols)))
            )
            targets[: len(truth)] = truth
        self.curve.add(targets - symbols)
        scored = slice(max(0, self.first - self.seen), max(0, self.last - self.seen))
        if count := len(symbols[scored]):
            self.count += count
            self.energy += power(targets[scored] - symbols[scored]) * count
            if self.has_truth:
                self.errors += int((nearest(targets[scored], self.points) != decided[scored]).sum())
        self.seen += len(symbols)

    def summary(self) -> dict[str, Any]:
        error = max(self.energy / self.count / power(self.points), 1e-30)
        return {
            "scored_symbols": self.count,
            "scored_against": "true symbols" if self.has_truth else "decisions",
            "error_db": float(decibels(error)),
            "evm_percent": 100 * error**0.5,
        } | ({"ser": self.errors / self.count} if self.has_truth else {})


def _make_equalizer(arguments: Namespace, known: Source | None) -> Equalizer:
    symbols = np.zeros(0, np.complex64)
    length = 0
    if known:
        wanted = known.count if arguments.training_length is None else arguments.training_length
        length = whole_number("--training-length", wanted, 1, min(known.count, MAX_TRAINING))
        symbols = known.read(0, min(known.count, max(length, 4096)))
    return Equalizer(
        arguments.taps,
        _constellation(arguments.constellation, symbols),
        symbols[:length],
        arguments.sps,
        arguments.algorithm,
        delay=arguments.delay,
        feedback_taps=arguments.feedback_taps,
        carrier=not arguments.no_carrier,
        max_offset=arguments.max_offset,
        blind=arguments.blind,
        backend=arguments.backend,
    )


def run(arguments: Namespace) -> None:
    recording = open_source(arguments.recording, arguments.format)
    known = arguments.training and open_source(arguments.training, arguments.format)
    equalizer = _make_equalizer(arguments, known)
    start = whole_number("--start", arguments.start, 0, recording.count - 1)
    total = -(-(recording.count - start) // equalizer.sps)
    # The filter runs off the end of the signal for the last few symbols: written, but not scored.
    whole = (recording.count - start) // equalizer.sps - equalizer.delay
    if whole < 2:
        raise ValueError(f"{arguments.recording}: shorter than the filter's delay")
    score = Score(equalizer.constellation, known, len(equalizer.training) or whole // 2, whole)
    symbol_rate = recording.rate and recording.rate / equalizer.sps

    with Outputs(arguments.force, [*recording.files, *(known.files if known else ())]) as outputs:
        taps_path, plot_path = stage_taps_and_plot(outputs, arguments)
        shown, early = np.zeros(0, np.complex64), equalizer.delay
        with (
            signal_writer(outputs, arguments.output, total, equalizer.dtype, symbol_rate) as write,
            tqdm(total=recording.count - start, unit_scale=True, disable=None, leave=False) as bar,
        ):
            for piece in recording.pieces(start):
                symbols = equalizer.process(piece)
                symbols, early = symbols[early:], max(0, early - len(symbols))
                write(symbols)
                score.add(symbols)
                shown = np.concatenate([shown, symbols])[-SHOWN:]
                bar.update(len(piece))
            taps, locked, frequency = equalizer.taps, equalizer.locked, equalizer.frequency
            write(equalizer.flush())
        if taps_path:
            write_taps(taps_path, taps)
        if plot_path:
            first = start + (whole - len(shown)) * equalizer.sps
            received = recording.read(first, len(shown) * equalizer.sps)[:: equalizer.sps]
            symbol_power, forward = power(equalizer.constellation), taps[: equalizer.num_taps]
            equalizer_picture(
                received, shown, score.curve, symbol_power, forward, recording.rate
            ).savefig(plot_path)
        outputs.commit()

    summary = {"algorithm": equalizer.algorithm.label, "kernel": equalizer.kernel, "symbols": total}
    summary |= score.summary()
    summary |= {"locked": locked, "carrier_offset": frequency, "guard": equalizer.interventions}
    print_summary(summary, arguments.json)
