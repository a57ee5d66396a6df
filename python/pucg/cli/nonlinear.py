"""pucg identify --nonlinear"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np

from pucg.cli.common import print_summary, progress, sample_rate
from pucg.files.outputs import Facts, Outputs, signal_writer
from pucg.filters.models.alignment import active_stretch
from pucg.filters.models.fit import fit_recordings, quick_nmse_db
from pucg.filters.models.model import Model, on_clock, rotation
from pucg.filters.models.terms import delay_pulse
from pucg.measure.distortion import aclr_db, check_channels, model_picture
from pucg.measure.plots import PICTURE_SUFFIXES
from pucg.recording import PIECE, Recording, finite

MAX_TERMS = 50
# Plain `identify` names a nonlinear model that would leave this much less error.
MUCH_BETTER_DB = 3
OWN = ("max_terms", "save_model", "bandwidth", "carriers")
LINEAR_ONLY = ("algorithm", "save_taps", "first_tap")


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("nonlinear models")
    group.add_argument(
        "--nonlinear", action="store_true", help="fit a model, such as an amplifier's"
    )
    group.add_argument(
        "--max-terms", type=int, help=f"most terms in the model (default: {MAX_TERMS})"
    )
    group.add_argument("--save-model", type=Path, metavar="FILE", help="write the model, as .json")
    group.add_argument(
        "--bandwidth",
        type=float,
        metavar="HZ",
        help="the signal's, to print its ACLR; in cycles a sample if there is no sample rate",
    )
    group.add_argument("--carriers", type=int, help="equal channels in that bandwidth (default: 1)")
    group.add_argument("--sample-rate", type=float, metavar="HZ", help="in place of the file's")


def wanted(arguments: Namespace) -> bool:
    """Refuses the options that would have no effect."""
    for name in LINEAR_ONLY if arguments.nonlinear else OWN:
        if getattr(arguments, name) is not None:
            fault = "does not go with" if arguments.nonlinear else "needs"
            raise ValueError(f"--{name.replace('_', '-')} {fault} --nonlinear")
    return arguments.nonlinear


def advice(x: Recording, d: Recording, delay: int | None, cancellation_db: float) -> str | None:
    """For the summary of a linear fit with its strongest path at this delay."""
    nmse_db = None if delay is None else quick_nmse_db(x, d, delay)
    if nmse_db is None or -nmse_db < cancellation_db + MUCH_BETTER_DB:
        return None
    return f"a nonlinear model would cancel {-nmse_db:.0f} dB or more: try --nonlinear"


def _aligned(model: Model, x: Recording, d: Recording) -> tuple[np.ndarray, ...]:
    """A stretch of x, d and the model's output, with no delay or carrier between them."""
    delay, reads = round(model.delay), model.regressors
    sampled = on_clock(x, model.clock)
    first, last = max(0, reads.past), min(d.count, sampled.count - reads.future)
    count = min(PIECE, last - first)
    start = active_stretch(d, first, last, count)
    turn = rotation(-model.carrier, start, count)
    pulse = delay_pulse(model.delay - delay)
    sent = finite(sampled.read(start - delay - len(pulse) // 2, count + len(pulse) - 1))
    measured = finite(d.read(start, count)), model.output(x, start, count)
    return np.convolve(sent, pulse[::-1], "valid"), *(
        (each - model.offset) * turn for each in measured
    )


def run(arguments: Namespace, x: Recording, d: Recording) -> None:
    rate = sample_rate(arguments) or d.rate or x.rate
    carriers = 1 if arguments.carriers is None else arguments.carriers
    if (bandwidth := arguments.bandwidth) is not None:
        if rate is None and bandwidth > 1:
            raise ValueError("a --bandwidth in Hz needs --sample-rate, since no file gives it")
        check_channels(bandwidth := bandwidth / (rate or 1), carriers)
    dtype = np.result_type(x.dtype, d.dtype)
    max_terms = MAX_TERMS if arguments.max_terms is None else arguments.max_terms

    with Outputs(arguments.force, [*x.files, *d.files]) as outputs:
        model_path = arguments.save_model and outputs.stage(arguments.save_model, (".json",))
        plot_path = arguments.plot and outputs.stage(arguments.plot, PICTURE_SUFFIXES)
        facts = Facts(rate, d.frequency, d.time)
        with signal_writer(outputs, arguments.output, dtype, facts) as write:
            model = fit_recordings(x, d, max_terms, arguments.max_delay)
            pieces = progress(d.pieces(), d.count) if arguments.output else ()
            for index, piece in enumerate(pieces):
                y = model.output(x, index * PIECE, len(piece), arguments.backend)
                write(piece - (y.real if model.real else y))
        sent, measured, predicted = _aligned(model, x, d)
        summary: dict[str, Any] = {
            "samples": d.count,
            "delay": model.delay,
            "offset_hz" if rate else "offset": model.carrier * (rate or 1) or None,
            "clock_ppm": 1e6 * model.clock or None,
            "terms": len(model.terms),
            "linear": model.linear,
            "peak": model.peak,
            "nmse_db": model.nmse_db,
            "linear_nmse_db": model.linear_nmse_db,
        }
        if bandwidth is not None:
            for name, samples in (
                ("input_aclr", sent),
                ("aclr", measured),
                ("model_aclr", predicted),
            ):
                summary[f"{name}_db"] = aclr_db(samples, bandwidth, carriers)
        if model_path:
            model_path.write_text(model.to_json())
        if plot_path:
            model_picture(model, sent, measured, predicted, rate).savefig(plot_path)
        outputs.commit()

    if arguments.json:
        print_summary(summary | {"cancellation_db": -summary["nmse_db"]}, True)
        return
    print(model, end="\n\n")
    print_summary(
        {
            key.replace("nmse", "NMSE").replace("aclr", "ACLR"): (
                "{:.1f} below, {:.1f} above".format(*value) if isinstance(value, tuple) else value
            )
            for key, value in summary.items()
        },
        False,
    )
