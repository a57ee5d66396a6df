"""The equalizer: its settings and controls. pucg.tracking.tracker runs it."""

from math import ceil, floor, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.engine.interface import EqualizerEngine, Layout
from pucg.filters.adaptive import Adaptive, Event
from pucg.receivers.pairs import Pairs, as_real_symbols
from pucg.settings import checks
from pucg.settings.algorithms import Algorithm, ExactCG
from pucg.settings.constellations import as_frame, as_points, as_training, modulation_of, psk
from pucg.settings.tuning import LARGEST_CLOCK_ERROR
from pucg.tracking.link import Options
from pucg.tracking.reference import Reference
from pucg.tracking.tracker import State, Tracker

# Samples that go into the history at once, so that it stays in the cache.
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
    chosen = delay is None
    delay = middle_delay(num_taps, inner) if delay is None else delay
    delay = checks.whole_number("delay", delay, 0, 2 * checks.MAX_TAPS)
    points, (turn, offset, paired) = as_points(constellation, dtype), modulation_of(constellation)
    steer_clock = bool(clock) and sps > 1
    if turn and dtype.kind != "c":
        raise ValueError(f"{constellation} needs complex samples")
    if paired:  # the engine takes I and Q as real symbols in turn
        if sps < 2:
            raise ValueError("oqpsk needs at least 2 samples a symbol")
        inner = inner // 2 if inner % 2 == 0 else 1
        delay = 2 * (middle_delay(num_taps, 2 * inner) if chosen else delay)
        points, sps = psk(2).astype(dtype), sps / 2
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
        steer_clock,
        turn,
        offset,
    )


class Equalizer(Adaptive):
    """Trains on known symbols or starts blind, and then follows channel, carrier and clock.

    Output k + `delay` estimates symbol k, counted from the start of the training. The training
    starts with the stream unless `wait` is set; `retrain` starts it anywhere.
    `max_offset` is the largest carrier offset searched for, in cycles a symbol.
    """

    _engine: EqualizerEngine
    _tracker: Tracker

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
        frame: ArrayLike | None = None,
        wait: bool = False,
        latency: int = 0,
        adapt_after_training: bool = True,
        dtype: DTypeLike = np.complex64,
        guard: bool = True,
        backend: str = "auto",
    ) -> None:
        layout = equalizer_layout(
            num_taps, constellation, sps, delay, feedback_taps, inputs, clock, dtype, guard
        )
        self._parts = parts = 1 + modulation_of(constellation).paired
        self.sps, self.delay = checks.samples_a_symbol(sps), layout.delay // parts
        self.constellation = points = as_points(constellation, layout.dtype)
        if max_offset is not None:
            max_offset = checks.number("max_offset", max_offset, 0, 0.5) / parts
        self.frame = None if frame is None else as_frame(frame, points)
        blind = blind or (frame is not None and (training is None or not np.size(training)))
        if blind and ((training is not None and np.size(training)) or wait):
            raise ValueError("blind=True takes no training and waits for none")
        if blind and layout.delay * layout.sps >= layout.forward_taps:
            raise ValueError("blind=True needs a delay that lies inside the filter")
        self.training = np.zeros(0, layout.dtype) if blind else as_training(training, points)
        latency = parts * checks.whole_number("latency", latency, 0, 2**20)
        super().__init__(layout, algorithm, backend)
        carrier = bool(carrier) and layout.dtype.kind == "c"
        self._options = Options(
            blind, wait, carrier, max_offset, adapt_after_training, latency, backend
        )
        self._start_over()

    @property
    def state(self) -> State:
        return self._tracker.state

    @property
    def locked(self) -> bool:
        """Whether it is synchronized to a signal, however weak. `snr_db` says how good that is."""
        return self._tracker.lock.locked

    @property
    def beat(self) -> float | None:
        """If `sps` is wrong: the rate, in cycles a symbol, at which the error comes and goes."""
        beat = self._tracker.lock.beat
        return beat and beat * self._parts

    @property
    def ambiguous(self) -> bool:
        """Whether the symbols may have rotated or slipped since the last known ones."""
        return self._tracker.lock.ambiguous

    @property
    def snr_db(self) -> float:
        """Es/N0 of the output, while in lock. It stays accurate where many decisions are wrong."""
        with self._lock:
            return 10 * log10(self._tracker.driver.status().snr * self._parts)

    @property
    def score(self) -> float:
        """The log-likelihood of the outputs against noise, in nats, since the last new start."""
        with self._lock:
            return self._tracker.driver.status().score

    @property
    def mse(self) -> float:
        """Error power against the training or the decisions, over about 128 symbols."""
        with self._lock:
            return self._tracker.driver.status().mse

    @property
    def frequency(self) -> float:
        """The carrier offset, in cycles a symbol."""
        with self._lock:
            offset = (self._tracker.driver.status().frequency - self._layout.turn) * self._parts
            return -offset if self.inverted else offset

    @property
    def inverted(self) -> bool:
        """Whether a frame has shown that the spectrum is inverted, which has been corrected."""
        return self._tracker.link.inverted

    @property
    def clock_ppm(self) -> float:
        """By how many millionths the symbols come faster than `sps` says."""
        return 1e6 * (self._layout.input_sps / self._tracker.driver.step - 1)

    def retrain(self, offset: int = 0) -> None:
        """Say that the training sequence starts `offset` samples after the next input sample.

        A training that starts inside another replaces it.
        """
        if self._options.blind:
            raise ValueError("a blind equalizer has no training; reset it instead")
        offset = checks.whole_number("offset", offset, 0)
        with self._lock:
            self._tracker.trainings.marks.add(self.counts[0] + offset)

    def mark_gap(self, offset: int = 0) -> None:
        """Say that samples were lost just before the one `offset` after the next input sample."""
        offset = checks.whole_number("offset", offset, 0)
        with self._lock:
            self._tracker.mark_gap(self.counts[0] + offset)

    @property
    def counts(self) -> tuple[int, int]:
        """Samples taken and outputs given since the start."""
        return self._tracker.driver.samples.end, self._tracker.delivered // self._parts

    def locate(self, sample: int) -> tuple[int, float]:
        """For a sample of the last call: the output that estimates its symbol, and by how many
        samples that symbol lies after it. Both count from the start of the stream."""
        with self._lock:
            output, later = self._tracker.locate(sample)
            return output // self._parts, later - output % self._parts * self._layout.input_sps

    def process(self, x: ArrayLike) -> np.ndarray:
        """Return one soft symbol for every `sps` samples, as the symbol clock counts them."""
        rows = checks.signals("x", x, self.inputs, self.dtype)
        with self._lock:
            symbols = np.empty(self.most_outputs(len(rows[0])), self.dtype)
            return symbols[
                : self._run(rows, symbols, None, None, None, self._options.latency).filled
            ]

    def most_outputs(self, samples: int) -> int:
        """A length of array that is enough for so many more samples."""
        driver, (taken, given) = self._tracker.driver, self.counts
        if self.sps == 1:
            return samples + taken - given
        ahead = max(0.0, taken + samples - driver.position) / self.sps
        waiting = max(0, driver.count // self._parts - given)
        return ceil(ahead * (1 + 3 * LARGEST_CLOCK_ERROR)) + waiting + 4 * self._layout.span

    def flush(self) -> np.ndarray:
        """Return the last symbols of a signal that has ended, without adapting."""
        return self.flush_events()[0]

    def flush_events(self) -> tuple[np.ndarray, Events]:
        """As `flush`, with what happened at those symbols."""
        with self._lock:
            driver, frozen, parts = self._tracker.driver, self._frozen, self._parts
            begun = ceil((driver.samples.end - driver.position) / driver.step - 1e-9)
            last = (driver.count + begun) // parts + self.delay
            symbols = np.empty(max(0, last - self.counts[1]), self.dtype)
            silence = np.array(driver.estimate().offsets)[:, None]
            silence = (silence if self.dtype.kind == "c" else silence.real).astype(self.dtype)
            self._frozen, events = True, Events()
            try:
                while (filled := events.filled) < len(symbols):
                    needed = driver.position + (last * parts - driver.count) * driver.step
                    rows = list(silence.repeat(max(1, floor(needed) - driver.samples.end), axis=1))
                    more = self._run(rows, symbols[filled:], None, None, None, 0)
                    events += [Event(filled + at, name) for at, name in more]
                    events.filled += more.filled
            finally:
                self._frozen = frozen
            return symbols, self._with_frames(events)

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
        if self._options.latency and any(each is not None for each in (error, taps, state)):
            raise ValueError("with a latency, only the symbols are given")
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
        with self._lock:
            return self._with_frames(
                self._run(x, symbols, error, taps, state, self._options.latency)
            )

    def _with_frames(self, events: Events) -> Events:
        if self.frame is not None:
            stop, parts = self.counts[1], self._parts
            first = stop - events.filled
            starts = self._tracker.frames.starts(first * parts, stop * parts)
            events += [Event(at // parts - first, "frame") for at in starts]
            events.sort(key=lambda event: event.position)
        return events

    def _run(
        self,
        x: list[np.ndarray],
        symbols: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        state: np.ndarray | None,
        latency: int,
    ) -> Events:
        events, length, tracker, parts = Events(), len(x[0]), self._tracker, self._parts
        tracker.link.may_learn = not self._frozen
        tracker.link.takes_taps = self._layout.guard and isinstance(self._algorithm, ExactCG)
        tracker.forget_positions()
        first, arrays = tracker.delivered // parts, (symbols, error, taps, state)
        for start in range(0, max(1, length), PIECE):
            tracker.take(x if length <= PIECE else [row[start : start + PIECE] for row in x])
            rest = (
                [each if each is None else each[events.filled :] for each in arrays]
                if start
                else arrays
            )
            happened = (
                tracker.run(rest, latency)
                if parts == 1
                else self._pairs.run(tracker, rest, latency)
            )
            events += [Event(max(0, at // parts - first), name) for at, name in happened]
            events.filled = tracker.delivered // parts - first
        if events:
            self._count(events)
        return events

    def _start_over(self) -> None:
        training, frame = self.training, self.frame
        if self._parts == 2:
            training, self._pairs = as_real_symbols(training), Pairs()
            frame = None if frame is None else as_real_symbols(frame)
        reference = Reference(training, frame, self._parts == 2)
        self._tracker = Tracker(self._layout, self._engine, reference, self._options)

    def _load_taps(self, taps: np.ndarray) -> None:
        super()._load_taps(taps)
        if taps.any():
            self._tracker.adopt_taps()
