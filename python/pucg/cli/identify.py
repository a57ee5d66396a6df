"""pucg identify"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pucg.cli.common import add_file_options, print_summary, stage_taps_and_plot
from pucg.files.outputs import Outputs, signal_writer, write_taps
from pucg.files.sources import PIECE, Source, open_source
from pucg.filters.alignment import Alignment, align
from pucg.filters.filter import AdaptiveFilter
from pucg.measure.plots import ErrorCurve, draw_response, draw_taps, figure
from pucg.settings.checks import whole_number
from pucg.settings.constellations import power
from pucg.signals import decibels

MAX_DELAY = 2**19


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("x", type=Path, help="what went into the system")
    parser.add_argument("d", type=Path, help="what came out")
    parser.add_argument("--first-tap", type=int, help="the delay that tap 0 stands for (found)")
    parser.add_argument(
        "--max-delay", type=int, default=100_000, help="samples searched each way (100000)"
    )
    add_file_options(parser, "what is left of d")


class Centred:
    """A source less its mean, which a receiver adds and the system did not."""

    def __init__(self, source: Source) -> None:
        self.source, self.count = source, source.count
        self.liveliest = self.centre(0, source.count)

    def centre(self, start: int, stop: int) -> int:
        """Take the mean from this range, and return the start of its piece with the most energy."""
        total, finite, energies = 0.0, 0, []
        for at in range(start, stop, PIECE):
            piece = self.source.read(at, min(PIECE, stop - at))
            piece = piece[np.isfinite(piece)]
            total += piece.sum(dtype=np.result_type(piece, np.float64))
            finite += len(piece)
            energies.append(power(piece - piece.mean()) * len(piece) if len(piece) else 0)
        self.mean = self.source.dtype.type(total / max(finite, 1))
        return start + PIECE * int(np.argmax(energies))

    def read(self, start: int, count: int) -> np.ndarray:
        samples = self.source.read(start, count)
        samples[max(0, -start) : max(0, self.count - start)] -= self.mean
        return samples


def _find_alignment(x: Centred, d: Centred, num_taps: int, max_delay: int) -> Alignment:
    max_delay = min(whole_number("--max-delay", max_delay, 0, MAX_DELAY), max(x.count, d.count))
    # If one file is much the longer, its liveliest part may have no partner in the other.
    for start in dict.fromkeys([x.liveliest, d.liveliest, 0]):
        count = min(PIECE, x.count - start)
        if count <= 0:
            continue
        pair = x.read(start, count), d.read(start - max_delay, count + 2 * max_delay)
        some_x, some_d = (np.where(np.isfinite(part), part, 0) for part in pair)
        if found := align(some_x, some_d, num_taps, max_delay):
            return found
    raise ValueError(
        f"the two files do not match at any delay within {max_delay} samples; "
        "give a larger --max-delay, or --first-tap"
    )


def run(arguments: Namespace) -> None:
    sources = [open_source(path, arguments.format) for path in (arguments.x, arguments.d)]
    rates = [source.rate for source in sources if source.rate]
    if len(set(rates)) > 1:
        raise ValueError(f"unequal sample rates: {rates[0]:.10g} and {rates[1]:.10g} Hz")
    rate, dtype = next(iter(rates), None), np.result_type(*(source.dtype for source in sources))
    model = AdaptiveFilter(arguments.taps, arguments.algorithm, dtype, backend=arguments.backend)

    with Outputs(arguments.force, [*sources[0].files, *sources[1].files]) as outputs:
        taps_path, plot_path = stage_taps_and_plot(outputs, arguments)
        with signal_writer(outputs, arguments.output, sources[1].count, dtype, rate) as write:
            x, d = map(Centred, sources)
            delay, first_tap = None, arguments.first_tap
            if first_tap is None:
                delay, first_tap = _find_alignment(x, d, model.num_taps, arguments.max_delay)
            # The samples of d for which every tap has a sample of x.
            begin = max(0, first_tap + model.num_taps - 1)
            end = min(d.count, x.count + first_tap)
            if end - begin < 2 * model.num_taps:
                raise ValueError("the files overlap by less than twice the filter's length")
            # Means of stretches that do not correspond would leave an offset that no tap removes.
            lag = first_tap + model.num_taps // 2 if delay is None else delay
            x.centre(begin - lag, end - lag)
            d.centre(begin, end)
            middle, curve = (begin + end) // 2, ErrorCurve(d.count)
            edges = sorted({*range(0, d.count, PIECE), begin, middle, end, d.count})
            model.freeze()
            model.process(
                x.read(-first_tap - model.num_taps, model.num_taps), np.zeros(model.num_taps)
            )
            before = after = 0.0
            for index, start in enumerate(tqdm(edges[:-1], disable=None, leave=False)):
                count = edges[index + 1] - start
                (model.resume if begin <= start < end else model.freeze)()
                wanted = d.read(start, count)
                _, error = model.process(x.read(start - first_tap, count), wanted)
                write(error)
                curve.add(error)
                if middle <= start < end:
                    before += power(np.where(np.isfinite(wanted), wanted, 0)) * count
                    after += power(error) * count
            if before == 0:
                raise ValueError(f"{arguments.d}: silent in the half that is scored")
        if taps_path:
            write_taps(taps_path, model.taps)
        if plot_path:
            picture, axes = figure(1, 3, 4)
            curve.draw(axes[0], "Sample", before / (end - middle))
            draw_taps(axes[1], model.taps, first_tap)
            draw_response(axes[2], model.taps, rate)
            picture.savefig(plot_path)
        outputs.commit()

    summary = {"algorithm": model.algorithm.label, "kernel": model.kernel, "samples": d.count}
    summary |= {} if delay is None else {"delay": delay}
    summary |= {
        "first_tap": first_tap,
        "cancellation_db": float(decibels(before / max(after, 1e-30 * before))),
        "guard": model.interventions,
    }
    print_summary(summary, arguments.json)
