"""The equalizer: its settings and controls, and the loop that runs its phases."""

from math import ceil, floor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.engine.interface import (
    AMBIGUOUS,
    LOCK,
    NEVER,
    STIR,
    UNLOCK,
    EqualizerEngine,
    Layout,
    Target,
)
from pucg.filters.adaptive import Adaptive, Event, events_of
from pucg.receivers import phases
from pucg.receivers.beats import BeatWatch
from pucg.receivers.link import Link, look_back
from pucg.receivers.marks import Marks
from pucg.receivers.phases import State
from pucg.settings import checks
from pucg.settings.algorithms import Algorithm, ExactCG
from pucg.settings.constellations import as_points, as_training
from pucg.settings.tuning import LARGEST_CLOCK_ERROR

# Samples that go on the tape at once, so that it stays in the cache.
PIECE = 2**15


class Events(list[Event]):
    """What happened in one call, and how many entries of the arrays it `filled`."""

    filled = 0


def middle_delay(num_taps: int, sps: int) -> int:
    """The decision delay, in symbols, that puts a symbol under the middle tap."""
    return min((num_taps // 2 + sps // 2) // sps, (num_taps - 1) // sps)


def equalizer_layout(
    num_taps: int,
    constellation: Any,
    sps: float,
    delay: int | None = None,
    feedback_taps: int = 0,
    inputs: int = 1,
    clock: bool = True,
    dtype: DTypeLike = np.complex64,
    guard: bool = True,
) -> Layout:
    """Check the settings that an engine is built from."""
    inputs = checks.whole_number("inputs", inputs, 1, checks.MAX_INPUTS)
    num_taps = checks.whole_number("num_taps", num_taps, 1, checks.MAX_TAPS // inputs)
    feedback_taps = checks.whole_number(
        "feedback_taps", feedback_taps, 0, checks.MAX_TAPS - num_taps * inputs
    )
    sps, dtype = checks.samples_a_symbol(sps), checks.sample_type(dtype)
    inner = sps if isinstance(sps, int) else 2
    delay = middle_delay(num_taps, inner) if delay is None else delay
    delay = checks.whole_number("delay", delay, 0, 2 * checks.MAX_TAPS)
    points = as_points(constellation, dtype)
    return Layout(
        dtype,
        num_taps,
        bool(guard),
        inputs,
        feedback_taps,
        inner,
        sps,
        points,
        delay,
        bool(clock) and sps > 1,
    )


class Equalizer(Adaptive):
    """Trains on known symbols or starts blind, and then follows channel, carrier and clock.

    Output k + `delay` estimates symbol k, counted from the start of the training. The training
    starts with the stream unless `wait` is set; `retrain` starts it anywhere.
    `max_offset` is the largest carrier offset searched for, in cycles a symbol.
    """

    _engine: EqualizerEngine
    _phase: phases.Phase
    _locked: bool
    _engine_locked: bool
    _ambiguous: bool
    _started_again: bool

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike | None = None,
        sps: float = 1,
        algorithm: Algorithm | str | None = None,
        *,
        delay: int | None = None,
        feedback_taps: int = 0,
        inputs: int = 1,
        carrier: bool = True,
        clock: bool = True,
        max_offset: float | None = None,
        blind: bool = False,
        wait: bool = False,
        adapt_after_training: bool = True,
        dtype: DTypeLike = np.complex64,
        guard: bool = True,
        backend: str = "auto",
    ) -> None:
        layout = equalizer_layout(
            num_taps, constellation, sps, delay, feedback_taps, inputs, clock, dtype, guard
        )
        assert layout.points is not None
        self.sps, self.delay, self.constellation = layout.input_sps, layout.delay, layout.points
        self._max_offset = (
            None if max_offset is None else checks.number("max_offset", max_offset, 0, 0.5)
        )
        if blind and ((training is not None and np.size(training)) or wait):
            raise ValueError("blind=True takes no training and waits for none")
        if blind and layout.delay * layout.sps >= layout.forward_taps:
            raise ValueError("blind=True needs a delay that lies inside the filter")
        self.training = np.zeros(0, layout.dtype) if blind else as_training(training, layout.points)
        super().__init__(layout, algorithm, backend)
        self._blind, self._wait, self._adapt_after_training = blind, wait, adapt_after_training
        self._carrier = bool(carrier) and layout.dtype.kind == "c"
        self._start_over()

    @property
    def state(self) -> State:
        return self._phase.state

    @property
    def locked(self) -> bool:
        """Whether the outputs are data, and close enough to their targets to be trusted."""
        return self._locked

    @property
    def beat(self) -> float | None:
        """If `sps` is wrong: the rate, in cycles a symbol, at which the error comes and goes."""
        return self._watch.beat

    @property
    def ambiguous(self) -> bool:
        """Whether the symbols may have rotated or slipped since the last training."""
        return self._ambiguous

    @property
    def mse(self) -> float:
        """Error power against the training or the decisions, over about 128 symbols."""
        with self._lock:
            return self._link.status().mse

    @property
    def frequency(self) -> float:
        """The carrier offset, in cycles a symbol."""
        with self._lock:
            return self._link.status().frequency

    @property
    def clock_ppm(self) -> float:
        """By how many millionths the symbols come faster than `sps` says."""
        return 1e6 * (self.sps / self._link.step - 1)

    def retrain(self, offset: int = 0) -> None:
        """Say that the training sequence starts `offset` samples after the next input sample.

        A training that starts inside another replaces it.
        """
        if self._blind:
            raise ValueError("a blind equalizer has no training; reset it instead")
        offset = checks.whole_number("offset", offset, 0)
        with self._lock:
            self._marks.add(self._link, self._link.tape.end + offset)

    @property
    def counts(self) -> tuple[int, int]:
        """Samples taken and outputs given since the start."""
        return self._link.tape.end, self._link.delivered

    def locate(self, sample: int) -> tuple[int, float]:
        """For a sample of the last call: the output that estimates its symbol, and by how many
        samples that symbol lies after it. Both count from the start of the stream."""
        with self._lock:
            return self._marks.locate(self._link, sample)

    def process(self, x: ArrayLike) -> np.ndarray:
        """Return one soft symbol for every `sps` samples, as the symbol clock counts them."""
        rows = checks.signals("x", x, self.inputs, self.dtype)
        with self._lock:
            symbols = np.empty(self.most_outputs(len(rows[0])), self.dtype)
            return symbols[: self.run(rows, symbols).filled]

    def most_outputs(self, samples: int) -> int:
        """A length of array that is enough for so many more samples."""
        link = self._link
        if self.sps == 1:
            return samples + link.tape.end - link.delivered
        ahead = max(0.0, link.tape.end + samples - link.position) / self.sps
        return ceil(ahead * (1 + 3 * LARGEST_CLOCK_ERROR)) + 4 * self._layout.span

    def flush(self) -> np.ndarray:
        """Return the last symbols of a signal that has ended, without adapting."""
        with self._lock:
            link, frozen = self._link, self._frozen
            begun = ceil((link.tape.end - link.position) / link.step - 1e-9)
            symbols = np.empty(max(0, link.count + begun + self.delay - link.delivered), self.dtype)
            silence = np.array(link.estimate().offsets)[:, None]
            silence = (silence if self.dtype.kind == "c" else silence.real).astype(self.dtype)
            self._frozen, filled = True, 0
            try:
                while filled < len(symbols):
                    needed = (
                        link.position
                        + (link.delivered - link.count + len(symbols) - filled) * link.step
                    )
                    more = max(1, floor(needed) - link.tape.end)
                    filled += self.run(list(silence.repeat(more, axis=1)), symbols[filled:]).filled
            finally:
                self._frozen = frozen
            return symbols

    def process_into(
        self,
        x: ArrayLike,
        symbols: np.ndarray,
        error: np.ndarray | None = None,
        taps: np.ndarray | None = None,
        state: np.ndarray | None = None,
    ) -> Events:
        """Fill the caller's arrays, one entry or row a symbol, and return what happened.

        A clock that drifts may give fewer symbols than the arrays hold; the rest are then zero.
        Symbols that do not fit wait for the next call.
        """
        rows = checks.signals("x", x, self.inputs, self.dtype)
        count = max(floor(len(rows[0]) / self.sps), len(symbols))
        checks.outputs(self.dtype, (count,), symbols=symbols, error=error)
        checks.outputs(self.dtype, (count, self._layout.size), taps=taps)
        checks.outputs(np.int16, (count,), state=state)
        events = self.run(rows, symbols, error, taps, state)
        for array in (symbols, error, taps, state):
            if array is not None:
                array[events.filled :] = 0
        return events

    def run(
        self,
        x: list[np.ndarray],
        symbols: np.ndarray,
        error: np.ndarray | None = None,
        taps: np.ndarray | None = None,
        state: np.ndarray | None = None,
    ) -> Events:
        """As `process_into`, for a caller whose arrays are known to be right."""
        events, length = Events(), len(x[0])
        with self._lock:
            link = self._link
            link.may_learn = not self._frozen
            link.may_recover = link.may_learn and (
                self._adapt_after_training or self._phase.state == State.BLIND
            )
            link.takes_taps = self._layout.guard and isinstance(self._algorithm, ExactCG)
            self._marks.forget(link)
            for start in range(0, max(1, length), PIECE):
                rows = x if length <= PIECE else [row[start : start + PIECE] for row in x]
                link.tape.append(
                    rows,
                    floor(link.position)
                    - self._margin
                    - ceil(self._phase.history * self._longest_step),
                )
                self._run_phases(events, symbols, error, taps, state)
            if events:
                self._count(events)
        return events

    def _run_phases(
        self,
        events: Events,
        symbols: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        state: np.ndarray | None,
    ) -> None:
        """Until the tape or the arrays run out."""
        link, tape, marks, watch = self._link, self._link.tape, self._marks, self._watch
        while True:
            phase, count, at = self._phase, link.count, events.filled
            behind = link.delivered - count
            if count >= phase.due:
                self._phase = phase.review(link)
                continue
            if behind <= 0 and marks.waiting:
                link.unbroken = self._locked and not (self._ambiguous or self._started_again)
                if marks.begins_training(link):
                    self._phase = phases.begin_training(link)
                    continue

            target, most, until = phase.target, phase.due - count, NEVER
            if count < link.aimed_from:
                target, most = Target.NONE, link.aimed_from - count
            if behind > 0:
                most = min(most, behind)
                into, errors, rows, first = np.empty(most, self.dtype), None, None, 0
            else:
                stop = min(marks.next_output, watch.begins if count < watch.begins else watch.due)
                if self._started_again:  # so that what follows from it has one place, however cut
                    stop = count + 1
                most, until = min(most, len(symbols) - at, stop - count), marks.next_sample
                into, errors, rows, first = symbols, error, taps, at
            adapt = link.may_learn and (
                self._adapt_after_training or phase.state != State.DECISIONS
            )
            tracks = phase.tracks
            made, flags, link.position, link.step = self._engine.equalize(
                tape.samples, tape.first, tape.end, until,
                self.training if target == Target.KNOWN else None, count - phase.first,
                target, adapt, tracks and self._carrier, tracks, into, errors, rows, first, most,
            )  # fmt: skip
            if not made:
                return
            link.count = count + made
            if behind <= 0:
                link.delivered, events.filled = link.count, at + made
                if state is not None:
                    state[at : at + made] = phase.state
                if link.news or self._started_again:
                    self._report_news(events, at)
                watched = count >= watch.begins
                if watched:
                    watch.take(symbols[at : at + made], link.count, self._engine_locked)
                if flags or watched:
                    self._report(events, flags, at + made - 1)
                marks.passed(link)
            elif made == behind:
                self._started_again = True
                self._lock_after_catching_up = link.status().locked
            if flags:
                self._phase = phase.notice(link, flags)
            elif made < most and behind <= 0 and not marks.waiting:
                return

    def _report_news(self, events: Events, position: int) -> None:
        news, self._link.news = self._link.news, []
        for name in news:
            self._ambiguous = name == "ambiguous" or (self._ambiguous and name != "aligned")
        if self._started_again and self._ambiguous:
            self._watch.hurry(self._link.delivered)
        events += [Event(position, name) for name in news if name != "aligned"]
        if self._started_again and self._lock_after_catching_up != self._engine_locked:
            self._report(events, UNLOCK if self._engine_locked else LOCK, position)
        self._started_again = False

    def _report(self, events: Events, flags: int, position: int) -> None:
        self._engine_locked = bool(flags & LOCK) or (self._engine_locked and not flags & UNLOCK)
        if flags & (LOCK | AMBIGUOUS):
            self._watch.hurry(self._link.delivered)
        was_locked, self._locked = self._locked, self._engine_locked and not self._watch.beat
        flags &= ~(LOCK | UNLOCK | STIR)
        if self._locked != was_locked:
            flags |= LOCK if self._locked else UNLOCK | AMBIGUOUS * self._engine_locked
        self._ambiguous |= bool(flags & AMBIGUOUS)
        events += events_of(flags, position)

    def _start_over(self) -> None:
        self._link = link = Link(
            self._layout, self._engine, self.training, self._max_offset, self._carrier
        )
        self._marks, self._watch = Marks(self.sps), BeatWatch(self._layout.geometry)
        self._margin = look_back(self._layout, 0)
        self._longest_step = self.sps * (1 + 3 * LARGEST_CLOCK_ERROR)
        self._locked = self._engine_locked = False
        self._started_again = self._lock_after_catching_up = False
        self._ambiguous = self._blind
        self._phase = phases.start_blind(link) if self._blind else phases.Waiting(link)
        if not self._blind and not self._wait:
            self._marks.add(link, 0)

    def _load_taps(self, taps: np.ndarray) -> None:
        """Taps from outside stand in for a training that has not come yet."""
        super()._load_taps(taps)
        if taps.any():
            self._link.established = True
            self._link.aimed_from = max(self._link.aimed_from, self.delay)
            if self._phase.state != State.TRAINING:
                self._phase = phases.deciding(self._link, self._engine_locked)
