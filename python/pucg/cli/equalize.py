"""pucg equalize"""

from argparse import ArgumentParser, Namespace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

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
from pucg.files.outputs import Facts, Outputs, signal_writer, write_taps
from pucg.measure.score import Score
from pucg.receivers.burst import MIN_TRAINING
from pucg.receivers.capture import REACH, Capture
from pucg.receivers.equalizer import Equalizer
from pucg.receivers.scouts import BlindScout, TrainingScout, best_delay
from pucg.recording import Recording
from pucg.settings.checks import whole_number
from pucg.settings.constellations import NAMED, as_points

MAX_TRAINING = 2**22
# Readings of the carrier and the clock over a recording.
READINGS = 200


def add_arguments(parser: ArgumentParser) -> None:
    add_capture_options(parser, 1)
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--training", type=Path, metavar="FILE", help="the known symbols")
    start.add_argument("--blind", action="store_true", help="start without training")
    parser.add_argument(
        "--training-length", type=int, help="train on this many; score against the file's others"
    )
    parser.add_argument("--constellation", choices=NAMED, help="(the training's distinct values)")
    parser.add_argument("--start", type=int, help="the training's first sample (found)")
    parser.add_argument("--delay", type=int, help="decision delay in symbols (chosen)")
    parser.add_argument("--feedback-taps", type=int, default=0)
    parser.add_argument("--max-offset", type=float, help="of the carrier, in cycles a symbol (any)")
    parser.add_argument("--no-carrier", action="store_true", help="do not track the carrier")
    parser.add_argument("--no-clock", action="store_true", help="do not track the symbol clock")
    parser.add_argument("--unlocked", action="store_true", help="keep the results if nothing locks")
    add_file_options(parser, "the symbols", "exactcg")


class Plan(NamedTuple):
    way: float | None
    start: int
    delay: int | None = None
    found: bool = True


class Job:
    """The user's settings, checked before the recording is searched."""

    def __init__(self, arguments: Namespace, capture: Capture, known: Recording | None) -> None:
        self.arguments, self.capture = arguments, capture
        symbols, length = np.zeros(0, np.complex64), 0
        if known:
            wanted = known.count if arguments.training_length is None else arguments.training_length
            length = whole_number("--training-length", wanted, 1, min(known.count, MAX_TRAINING))
            symbols = known.read(0, min(known.count, max(length, 4096)))
        self.points, self.training = self._constellation(symbols), symbols[:length]
        self.start = whole_number("--start", arguments.start or 0, 0, capture.recording.count - 1)
        checked = self.equalizer(capture.sps_of(None if capture.plain else 0.0))
        self.training = checked.training
        if (capture.recording.count - self.start) / capture.sps < checked.delay + 2:
            raise ValueError(f"{arguments.recording}: shorter than the filter's delay")

    def equalizer(self, sps: int, delay: int | None = None) -> Equalizer:
        arguments = self.arguments
        return Equalizer(
            arguments.taps,
            self.points,
            self.training,
            sps,
            arguments.algorithm,
            delay=arguments.delay if delay is None else delay,
            feedback_taps=arguments.feedback_taps,
            carrier=not arguments.no_carrier,
            clock=not arguments.no_clock,
            max_offset=arguments.max_offset,
            blind=arguments.blind,
            backend=arguments.backend,
        )

    def plan(self) -> Plan:
        arguments, capture = self.arguments, self.capture
        if arguments.blind:
            found = capture.search(
                lambda sps: BlindScout(self.equalizer(sps)), self.start, mirrored=False
            )
            return Plan(found[0] if found else capture.first_way, self.start, found=bool(found))
        if len(self.training) < MIN_TRAINING:
            return Plan(capture.first_way, self.start)
        reach = REACH if arguments.max_offset is None else min(arguments.max_offset, 2 * REACH)
        try:
            found = capture.search(
                lambda sps: TrainingScout(self.points, self.training, sps, reach, arguments.taps),
                max(0, self.start - round(16 * capture.sps)),
            )
        except ValueError:  # such a training can only be where it is said to be
            return Plan(capture.first_way, self.start)
        if not found:
            return Plan(capture.first_way, self.start, found=False)
        way, finding = found
        at_once = way is None and finding.start <= arguments.taps // 2
        start = self.start if at_once or arguments.start is not None else finding.start
        if arguments.delay is not None or arguments.feedback_taps:
            return Plan(way, start)
        x = np.concatenate(list(islice(capture.samples(way, start, 128), 10)))
        return Plan(
            way,
            start,
            best_delay(x, self.training, arguments.taps, capture.sps_of(way), finding.frequency),
        )

    def _constellation(self, known: np.ndarray) -> np.ndarray:
        if self.arguments.constellation:
            return as_points(self.arguments.constellation)
        points = np.unique(known)
        if len(points) not in (2, 4, 8, 16, 32, 64) or len(known) < 8 * len(points):
            raise ValueError("no training shows the whole constellation; give --constellation")
        return points


def _likely_cause(job: Job, plan: Plan, score: Score) -> str:
    arguments, capture = job.arguments, job.capture
    rate = "--symbol-rate" if arguments.symbol_rate else "--sps"
    if not capture.spectrum.mean.any():
        return "the recording is silent"
    if beat := score.beat():
        return f"the timing is off by about {100 * beat:.1f}%; check {rate}"
    if (arguments.blind or not plan.found) and capture.sps > 2 and not capture.centres:
        return f"the spectrum shows no signal of that width; check {rate} and the file's format"
    if arguments.blind:
        return f"check {rate} and --constellation; or the signal is too weak or distorted"
    if not plan.found:
        return f"the training is not in the recording; check it, {rate} and the order of I and Q"
    if score.misfit and arguments.start is not None:
        return f"the training is not at sample {plan.start}; leave out --start"
    return "the signal is too weak or distorted; try more --taps, or --feedback-taps"


def run(arguments: Namespace) -> None:
    capture = open_capture(arguments)
    recording, known = (
        capture.recording,
        arguments.training and open_signal(arguments, "training"),
    )
    job, rate = Job(arguments, capture, known), recording.rate

    def facts() -> Facts:
        tuned = (
            None
            if recording.frequency is None
            else recording.frequency + (plan.way or 0) * (rate or 0)
        )
        time = (
            recording.time + timedelta(seconds=plan.start / rate)
            if recording.time and rate
            else None
        )
        return Facts(rate and rate / capture.sps, tuned, time)

    with Outputs(arguments.force, [*recording.files, *(known.files if known else ())]) as outputs:
        taps_path, plot_path = stage_taps_and_plot(outputs, arguments)
        with signal_writer(outputs, arguments.output, np.dtype(np.complex64), facts) as write:
            for capture in stretches(job.capture):  # of a pipe, until the signal appears
                job, recording = Job(arguments, capture, known), capture.recording
                if (plan := job.plan()).found or arguments.start is not None:
                    break
            equalizer = job.equalizer(capture.sps_of(plan.way), plan.delay)
            expected = int((recording.count - plan.start) / capture.sps)
            score, taps = Score(equalizer, known, expected - equalizer.delay), None
            length = None if recording.live else max(128, expected // READINGS)
            for piece in progress(
                onwards(capture).samples(plan.way, plan.start, length),
                0 if recording.live else expected * equalizer.sps,
                lambda: f"{score.seen} symbols, {'locked' if equalizer.locked else 'searching'}",
            ):
                symbols = np.empty(equalizer.most_outputs(len(piece)), np.complex64)
                events = equalizer.run([piece.astype(np.complex64, copy=False)], symbols)
                write(score.add(symbols[: events.filled], events))
                taps = equalizer.taps if equalizer.locked else taps
            taps, locked = equalizer.taps if taps is None else taps, equalizer.locked
            # The filter runs off the end of the signal for these: written, but not scored.
            write(last := equalizer.flush())
        if (
            score.misfit or score.beat() or not (locked or score.in_lock)
        ) and not arguments.unlocked:
            raise ValueError(
                f"{arguments.recording}: nothing locks: {_likely_cause(job, plan, score)}"
            )
        if taps_path:
            write_taps(taps_path, taps)
        if plot_path:
            forward = taps[: equalizer.num_taps]
            score.picture(capture.spectrum.mean, forward, rate, capture.sps, plan.way or 0).savefig(
                plot_path
            )
        outputs.commit()

    (frequency, ppm), start = score.loops(), recording.first + plan.start
    offset = (plan.way or 0) * capture.sps + frequency
    summary: dict[str, Any] = {"algorithm": equalizer.algorithm.label, "kernel": equalizer.kernel}
    summary |= {"centre_hz": rate and offset * rate / capture.sps, "start": start}
    summary |= {"start_seconds": rate and start / rate, "delay": equalizer.delay}
    summary |= {"symbols": score.seen + len(last), **score.summary()}
    summary |= {"locked": locked, "in_lock_percent": 100 * score.in_lock / max(1, score.seen)}
    summary |= {"ambiguous": equalizer.ambiguous, "carrier_offset": offset, "clock_ppm": ppm}
    print_summary(summary | {"guard": equalizer.interventions}, arguments.json)
