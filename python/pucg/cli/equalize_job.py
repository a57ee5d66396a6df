"""The settings of pucg equalize: those given, those found, and those that would do better."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pucg.cli.common import capture_of
from pucg.files.sources import open_source
from pucg.receivers.burst import MIN_TRAINING
from pucg.receivers.capture import REACH, Capture, Match
from pucg.receivers.detectors import LockDetector, TrainingDetector, best_delay, payload_length
from pucg.receivers.equalizer import Equalizer
from pucg.receivers.identification import (
    WINDOW,
    Comparison,
    Hypothesis,
    identify,
    in_lock,
    rivals,
    weigh,
    winner,
)
from pucg.receivers.playback import Played, play
from pucg.receivers.sync_words import sync_frame
from pucg.recording import Recording
from pucg.settings.checks import whole_number
from pucg.settings.constellations import MAX_FRAME, MAX_POINTS, NAMED, as_points, modulation_of

MAX_TRAINING = 2**22
# Symbols that are held back, so that a search loses none: more than the longest search looks at.
# A pipe's are held for a second, or for the second figure if there is no sample rate.
LATENCY, LIVE_LATENCY = 40_000, 4096


class Plan(NamedTuple):
    tuning: float | None  # the centre to mix down, in cycles a sample; None for no front end
    start: int
    delay: int | None = None
    found: bool = True
    match: Match | None = None  # of the first training, or of lock; counted from `start`


def _whole(path: Path, option: str, most: int) -> np.ndarray:
    source = open_source(path)
    if source.count > most:
        raise ValueError(f"{path}: {option} takes at most {most} symbols, not {source.count}")
    return source.read(0, source.count)


def modulation_from(given: str | None) -> Any:
    """A name, or the points in a file."""
    if given is None or given.lower().partition(":")[0] in NAMED:
        return given and given.lower()
    if not Path(given).suffix:
        raise ValueError(f"unknown constellation {given!r}; give a file, or {', '.join(NAMED)}")
    return as_points(_whole(Path(given), "--constellation", MAX_POINTS))


def _frame_file(arguments: Namespace) -> np.ndarray | None:
    """Text cannot hold NaN in every program, so 0 stands for data too."""
    if not arguments.frame:
        return None
    frame = _whole(arguments.frame, "--frame", MAX_FRAME)
    return frame if np.isnan(frame).any() else np.where(frame == 0, np.nan, frame)


def options_of(hypothesis: Hypothesis, rate: float | None) -> dict[str, Any]:
    """As a user would type them: the centre to a thousandth of the symbol rate."""
    sps, centre, modulation = hypothesis
    digits = 3 - int(np.floor(np.log10((rate or 1) / sps)))
    options: dict[str, Any] = {"sps": 1}
    if sps != 1 or centre:
        name, value = ("symbol_rate", rate / sps) if rate else ("sps", sps)
        options = {name: float(f"{value:.6g}"), "centre": round(centre * (rate or 1), digits) + 0.0}
    return options | ({"constellation": modulation} if isinstance(modulation, str) else {})


def spelled(options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        text = np.format_float_positional(value, trim="-") if isinstance(value, float) else value
        words += [f"--{name.replace('_', '-')}", *(() if value is True else (str(text),))]
    return words


def completed(arguments: Namespace, capture: Capture) -> Namespace | None:
    """With the symbol rate and the modulation found, or None if no signal locks."""
    has_rate = arguments.sps is not None or arguments.symbol_rate is not None
    if arguments.training or (has_rate and arguments.constellation):
        return arguments
    found = identify(
        capture.recording,
        capture.sps if has_rate else None,
        capture.centre,
        modulation_from(arguments.constellation),
        _frame_file(arguments),
        arguments.backend,
    )
    if not found:
        return None
    options = options_of(found, capture.recording.rate)
    if has_rate:
        options = {name: options[name] for name in options.keys() - {"sps", "symbol_rate"}}
    return Namespace(**vars(arguments) | options)


class Job:
    """The user's settings, checked before the recording is searched."""

    def __init__(self, arguments: Namespace, recording: Recording, known: Recording | None) -> None:
        self.arguments, self.known = arguments, known
        self.capture = capture = capture_of(arguments, recording)
        symbols, length = np.zeros(0, np.complex64), 0
        if known:
            wanted = known.count if arguments.training_length is None else arguments.training_length
            length = whole_number("--training-length", wanted, 1, min(known.count, MAX_TRAINING))
            symbols = known.read(0, min(known.count, max(length, 4096)))
        self.modulation, self.training = self._modulation(symbols), symbols[:length]
        if modulation_of(self.modulation).paired and capture.sps % 2:  # Q lies between samples
            self.capture = capture = replace(capture, raw=True)
        self.frame = _frame_file(arguments)
        if arguments.sync_word is not None:
            self.frame = sync_frame(self.modulation, arguments.sync_word, arguments.frame_length)
        self.start = whole_number("--start", arguments.start or 0, 0, recording.count - 1)
        checked = self.equalizer(capture.sps_of(None if capture.plain else 0.0))
        self.training = checked.training
        if (recording.count - self.start) / capture.sps < checked.delay + 2:
            raise ValueError(f"{arguments.recording}: shorter than the filter's delay")

    @property
    def latency(self) -> int:
        recording = self.capture.recording
        if not recording.live:
            return LATENCY
        return min(
            LATENCY, int(recording.rate / self.capture.sps if recording.rate else LIVE_LATENCY)
        )

    def equalizer(self, sps: int, delay: int | None = None, latency: int = 0) -> Equalizer:
        arguments = self.arguments
        return Equalizer(
            arguments.taps,
            self.modulation,
            self.training,
            sps,
            arguments.algorithm,
            delay=arguments.delay if delay is None else delay,
            feedback_taps=arguments.feedback_taps,
            carrier=not arguments.no_carrier,
            clock=not arguments.no_clock,
            max_offset=arguments.max_offset,
            blind=not self.known,
            frame=self.frame,
            latency=latency,
            backend=arguments.backend,
        )

    def _detector(self, sps: int) -> TrainingDetector:
        most = self.arguments.max_offset
        reach = REACH if most is None else min(most, 2 * REACH)
        return TrainingDetector(self.modulation, self.training, sps, reach, self.arguments.taps)

    def plan(self) -> Plan:
        arguments, capture = self.arguments, self.capture
        if not self.known:
            found = capture.search(
                lambda sps: LockDetector(self.equalizer(sps)), self.start, mirrored=False
            )
            if not found:
                return Plan(capture.first_tuning, self.start, found=False)
            tuning, match = found
            return Plan(tuning, self.start, match=match._replace(start=match.start - self.start))
        if len(self.training) < MIN_TRAINING:
            return Plan(capture.first_tuning, self.start)
        try:
            found = capture.search(self._detector, max(0, self.start - round(16 * capture.sps)))
        except ValueError:  # such a training can only be where it is said to be
            return Plan(capture.first_tuning, self.start)
        if not found:
            return Plan(capture.first_tuning, self.start, found=False)
        tuning, match = found
        at_once = tuning is None and match.start <= arguments.taps // 2
        start = self.start if at_once or arguments.start is not None else match.start
        plan = Plan(tuning, start, match=match._replace(start=match.start - start))
        if arguments.delay is not None or arguments.feedback_taps:
            return plan
        x, sps = (
            np.concatenate(list(islice(capture.samples(tuning, start, 128), 10))),
            capture.sps_of(tuning),
        )
        return plan._replace(
            delay=best_delay(
                x, self.modulation, self.training, arguments.taps, sps, match.frequency
            )
        )

    def play(
        self, plan: Plan, equalizer: Equalizer, pieces: Iterator[np.ndarray]
    ) -> Iterator[Played]:
        """With every training that the pieces hold."""
        if self.known and (first := plan.match):
            late = round(first.start * equalizer.sps / self.capture.sps)
            if abs(late) < equalizer.num_taps:
                detector = self._detector(int(equalizer.sps))
                pieces = detector.retraining(equalizer, pieces, first._replace(start=late))
        return play(equalizer, pieces)

    def payload(self, plan: Plan, most: int) -> int:
        """For how many symbols, of so many, the signal goes on after the first training."""
        capture, before = self.capture, min(len(self.training), 256)
        start = plan.start + round((len(self.training) - before) * capture.sps)
        pieces = islice(capture.samples(plan.tuning, start, 128), 4 + most // 128)
        sps = capture.sps_of(plan.tuning)
        return min(most, payload_length(np.concatenate([[], *pieces]), before * sps, sps))

    def better_settings(self, plan: Plan) -> Hypothesis | None:
        """Any that clearly beat these on the first data that are in lock."""
        capture, recording = self.capture, self.capture.recording
        if not plan.found or (self.known and self.known.count > len(self.training)):
            return None  # lock, or the true symbols, will judge it
        start = plan.start
        if plan.match and not self.known:
            start += max(0, plan.match.start - round(self.latency * capture.sps))
        equalizer = self.equalizer(capture.sps_of(plan.tuning), plan.delay, self.latency)
        pieces = islice(capture.samples(plan.tuning, start, 4096), 64)
        first, symbols = in_lock(self.play(plan, equalizer, pieces), WINDOW)
        start += round(max(first, len(self.training)) * capture.sps)
        if start >= recording.count:
            return None
        part = recording.part(start, round(WINDOW * capture.sps))
        own = weigh(ours := Hypothesis(capture.sps, plan.tuning or 0.0, self.modulation), symbols)
        trials = rivals(Comparison(part, backend=capture.backend), own, any_rate=not self.known)
        alike = [each for each in trials if each.hypothesis.is_like(ours)]
        better = [each for each in trials if all(map(each.beats, [own, *alike]))]
        return winner(better).hypothesis if better else None

    def _modulation(self, known: np.ndarray) -> Any:
        if self.arguments.constellation:
            return modulation_from(self.arguments.constellation)
        points = np.unique(known)
        if len(points) not in (2, 4, 8, 16, 32, 64) or len(known) < 8 * len(points):
            raise ValueError("no training shows the whole constellation; give --constellation")
        return points
