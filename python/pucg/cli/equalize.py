"""pucg equalize"""

import shlex
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from pucg.cli.common import (
    add_capture_options,
    add_file_options,
    onwards,
    open_capture,
    open_signal,
    print_summary,
    progress,
    stage_taps_and_plot,
    stretches,
)
from pucg.cli.equalize_job import Job, Plan, completed, options_of, spelled
from pucg.files.outputs import Facts, Outputs, signal_writer, write_taps
from pucg.measure.score import Score
from pucg.receivers.capture import Capture
from pucg.receivers.identification import Hypothesis, identify
from pucg.recording import Recording
from pucg.settings.constellations import NAMED

# Readings of the carrier, the clock and the SNR over a recording.
READINGS = 200
# Data symbols that must be in lock, to show that lock outlasts the training.
HELD = 512
RESULTS = "output", "save_taps", "plot", "json", "force"


def add_arguments(parser: ArgumentParser) -> None:
    add_capture_options(parser, None)
    parser.add_argument(
        "--constellation",
        "--modulation",
        metavar="NAME",
        help=f"{', '.join(NAMED)}, or a file of points (default: the training's, or found)",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--training", type=Path, metavar="FILE", help="known symbols, which the signal starts with"
    )
    start.add_argument("--blind", action="store_true", help="start without training")
    parser.add_argument(
        "--training-length",
        type=int,
        metavar="N",
        help="train on the first N symbols of that file, and count errors against the rest",
    )
    frame = parser.add_mutually_exclusive_group()
    frame.add_argument("--sync-word", metavar="HEX", help="the bits that begin each frame")
    frame.add_argument(
        "--frame", type=Path, metavar="FILE", help="one frame's symbols, with NaN or 0 for data"
    )
    parser.add_argument(
        "--frame-length", type=int, metavar="N", help="symbols in a frame, the sync word's included"
    )
    parser.add_argument("--start", type=int, help="the training's first sample (default: found)")
    parser.add_argument("--delay", type=int, help="decision delay in symbols (default: the best)")
    parser.add_argument(
        "--feedback-taps",
        type=int,
        default=0,
        metavar="N",
        help="for decision feedback (default: 0)",
    )
    parser.add_argument(
        "--max-offset",
        type=float,
        metavar="CYCLES",
        help="the largest carrier offset to search, in cycles a symbol (default: any)",
    )
    parser.add_argument("--no-carrier", action="store_true", help="do not track the carrier")
    parser.add_argument("--no-clock", action="store_true", help="do not track the symbol clock")
    parser.add_argument(
        "--unlocked",
        action="store_true",
        help="keep the results if nothing locks, or other settings fit better",
    )
    add_file_options(parser, "the symbols", "exactcg")


def _command(arguments: Namespace) -> str:
    """The command line that gives the same symbols with no search for the settings."""
    add_arguments(parser := ArgumentParser())
    options = {
        name: value
        for name, value in vars(parser.parse_args(["-"])).items()
        if name not in (*RESULTS, "recording") and getattr(arguments, name) != value
    }
    words = spelled({name: getattr(arguments, name) for name in options})
    return shlex.join(["pucg", "equalize", str(arguments.recording), *words])


def _advice(hypothesis: Hypothesis, rate: float | None) -> str:
    return " ".join(spelled(options_of(hypothesis, rate)))


def _likely_cause(job: Job, plan: Plan, score: Score) -> str:
    arguments, capture = job.arguments, job.capture
    rate = "--symbol-rate" if arguments.symbol_rate else "--sps"
    if not capture.spectrum.mean.any():
        return "the recording is silent"
    if beat := score.beat():
        return f"the symbol rate is off by about {100 * beat:.1f}%; check {rate}"
    if not plan.found and capture.sps > 2 and not capture.centres:
        return f"the spectrum shows no signal of that width; check {rate} and the file's format"
    if not job.known:
        return f"check {rate} and --constellation; or the signal is too weak or distorted"
    if arguments.start is not None and (score.misfit if plan.found else arguments.start):
        return f"the training is not at sample {plan.start}; leave out --start"
    if not plan.found:
        return f"the training is not in the recording; check it, {rate} and the order of I and Q"
    if score.in_lock and not score.misfit:
        return "lock ends with the training; give the data's --constellation, or try more --taps"
    return "the signal is too weak or distorted; try more --taps, or --feedback-taps"


def _check(job: Job, plan: Plan, score: Score, locked: bool) -> None:
    """Raises ValueError unless the symbols can be trusted."""
    name, recording = job.arguments.recording, job.capture.recording
    needed = job.payload(plan, 2 * HELD) // 2 if job.known else 0
    if score.misfit or score.beat() or not (locked or score.in_lock) or score.data_in_lock < needed:
        cause, ours = _likely_cause(job, plan, score), job.capture.sps
        found = (
            None if job.known and plan.found else identify(recording, backend=job.capture.backend)
        )
        if found and not (job.known and found.has_rate(ours)):
            cause += f". A signal locks with {_advice(found, recording.rate)}"
        raise ValueError(f"{name}: nothing locks: {cause}")
    if job.frame is not None and not score.events["frame"]:
        what = "--frame" if job.arguments.frame else "--sync-word and --frame-length"
        raise ValueError(f"{name}: the signal locks, but its frame is not found; check {what}")


def _check_modulation(job: Job, score: Score, points: int) -> None:
    """One that has no name here, such as 32-QAM, fits some of a larger one's points."""
    if (used := score.points_used()) <= 0.75 * points:
        raise ValueError(
            f"{job.arguments.recording}: the signal locks as {job.arguments.constellation}, but "
            f"uses only {used} of its {points} points; give its own with --constellation FILE "
            "(--unlocked keeps these symbols)"
        )


def _prepare(arguments: Namespace, whole: Capture, known: Recording | None) -> tuple[Job, Plan]:
    """Of a pipe, it reads on until the signal appears."""
    job = None
    for capture in stretches(whole):
        if settings := completed(arguments, capture):
            job = Job(settings, capture.recording, known)
            if (plan := job.plan()).found or arguments.start is not None:
                break
    if not job:
        raise ValueError(
            f"{arguments.recording}: no signal locks; check the file's format, "
            "or give --symbol-rate or --sps, and --constellation"
        )
    if settings is arguments and not arguments.unlocked and (better := job.better_settings(plan)):
        raise ValueError(
            f"{arguments.recording}: other settings fit far better: "
            f"{_advice(better, whole.recording.rate)} (--unlocked keeps yours)"
        )
    return job, plan


def run(arguments: Namespace) -> None:
    if (arguments.sync_word is None) != (arguments.frame_length is None):
        raise ValueError("--sync-word and --frame-length go together")
    if arguments.training_length is not None and not (arguments.training or arguments.blind):
        raise ValueError("--training-length needs --training")
    told = arguments.training or (arguments.blind and arguments.constellation)
    if told and arguments.sps is None and arguments.symbol_rate is None:
        arguments.sps = 1
    capture = open_capture(arguments)
    recording, rate = capture.recording, capture.recording.rate
    known = arguments.training and open_signal(arguments, "training")
    inputs = [Path(each) for each in (arguments.frame, arguments.constellation) if each]

    def facts() -> Facts:
        tuned, time = recording.frequency, recording.time
        return Facts(
            rate and rate / capture.sps,
            None if tuned is None else tuned + (plan.tuning or 0) * (rate or 0),
            time + timedelta(seconds=plan.start / rate) if time and rate else None,
        )

    inputs += [*recording.files, *(known.files if known else ())]
    with Outputs(arguments.force, inputs) as outputs:
        taps_path, plot_path = stage_taps_and_plot(outputs, arguments)
        with signal_writer(outputs, arguments.output, np.dtype(np.complex64), facts) as write:
            job, plan = _prepare(arguments, capture, known)
            capture, recording = job.capture, job.capture.recording
            equalizer = job.equalizer(capture.sps_of(plan.tuning), plan.delay, job.latency)
            expected = int((recording.count - plan.start) / capture.sps)
            score, taps = Score(equalizer, known, expected - equalizer.delay), None
            length = None if recording.live else max(128, expected // READINGS)
            pieces = progress(
                onwards(capture).samples(plan.tuning, plan.start, length),
                0 if recording.live else expected * equalizer.sps,
                lambda: f"{score.seen} symbols, {'locked' if equalizer.locked else 'searching'}",
            )
            count, locked, ambiguous = 0, False, False
            for played in job.play(plan, equalizer, pieces):
                write(played.symbols)
                score.add(played)
                count += len(played.symbols)
                if not played.last:
                    locked, ambiguous = equalizer.locked, equalizer.ambiguous
                    taps = equalizer.taps if locked else taps
            taps = equalizer.taps if taps is None else taps
        if not arguments.unlocked:
            _check(job, plan, score, locked)
            if not arguments.constellation and not known:
                _check_modulation(job, score, len(equalizer.constellation))
        if taps_path:
            write_taps(taps_path, taps)
        if plot_path:
            forward = taps[: equalizer.num_taps]
            score.picture(
                capture.spectrum.mean, forward, rate, capture.sps, plan.tuning or 0
            ).savefig(plot_path)
        outputs.commit()

    (frequency, ppm), start = score.loops(), recording.first + plan.start
    offset = (plan.tuning or 0) * capture.sps + frequency
    summary: dict[str, Any] = {"algorithm": equalizer.algorithm.label, "kernel": equalizer.kernel}
    if job.arguments is not arguments:
        summary |= {"modulation": job.arguments.constellation, "sps": capture.sps}
        summary |= {"symbol_rate": rate and rate / capture.sps}
    summary |= {"centre_hz": rate and offset * rate / capture.sps, "start": start}
    summary |= {"start_seconds": rate and start / rate, "delay": equalizer.delay, "symbols": count}
    summary |= {"trainings": known and score.events["training"] - score.events["misfit"]}
    if job.frame is not None:
        summary |= {"frames": score.events["frame"], "inverted": equalizer.inverted}
    summary |= score.summary()
    summary |= {"locked": locked, "in_lock_percent": 100 * score.in_lock / max(1, score.seen)}
    summary |= {"ambiguous": ambiguous, "carrier_offset": offset, "clock_ppm": ppm}
    summary |= {"guard": equalizer.interventions}
    summary |= {"command": None if job.arguments is arguments else _command(job.arguments)}
    print_summary(summary, arguments.json)
