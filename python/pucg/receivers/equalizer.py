"""The equalizer: sequences training, blind start and decisions over one engine."""

from bisect import bisect_right, insort
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pucg.engine.interface import ANCHOR_PER_TAP, Layout, Target
from pucg.filters.adaptive import Adaptive, Event
from pucg.receivers.acquisition import fit_length, fit_training, psk_carrier
from pucg.settings.algorithms import Algorithm, LeastSquares
from pucg.settings.checks import MAX_SPS, MAX_TAPS, outputs, sample_type, signal, whole_number
from pucg.settings.constellations import as_points, as_training, is_psk, power

# A blind start is reviewed after each stage of this many symbols.
BLIND_STAGE, LOCKED_STAGE = 256, 4096
# Constant-modulus targets are only as good as the taps that made them, so they must fade fast.
BLIND_MEMORY_PER_TAP = 6
# Decisions take over once the phases are this coherent and the magnitudes this even.
BLIND_ACQUIRED, BLIND_SPREAD = 0.35, 0.1


class State(IntEnum):
    """The first three have the values of the stock equalizers' state output."""

    WAITING = 0
    TRAINING = 1
    DECISIONS = 2
    BLIND = 3


_TARGETS = (Target.NONE, Target.KNOWN, Target.DECISION, Target.MODULUS)


def middle_delay(num_taps: int, sps: int) -> int:
    """The decision delay, in symbols, that puts a symbol under the middle tap."""
    return min((num_taps // 2 + sps // 2) // sps, (num_taps - 1) // sps)


def _keep_last(tail: np.ndarray, more: np.ndarray) -> np.ndarray:
    return np.concatenate([tail[len(more) :], more[-len(tail) :]])


class Equalizer(Adaptive):
    """Trains on known symbols, then follows its own decisions.

    Output k + `delay` estimates symbol k, counted from the start of the training. The training
    starts with the stream unless `wait` is set; `retrain` starts it anywhere.
    `max_offset` is the largest carrier offset searched for, in cycles a symbol.
    """

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike | None = None,
        sps: int = 1,
        algorithm: Algorithm | str | None = None,
        *,
        delay: int | None = None,
        feedback_taps: int = 0,
        carrier: bool = True,
        max_offset: float = 0.02,
        blind: bool = False,
        wait: bool = False,
        adapt_after_training: bool = True,
        dtype: DTypeLike = np.complex64,
        guard: bool = True,
        backend: str = "auto",
    ) -> None:
        num_taps = whole_number("num_taps", num_taps, 1, MAX_TAPS)
        feedback_taps = whole_number("feedback_taps", feedback_taps, 0, MAX_TAPS - num_taps)
        self.sps = whole_number("sps", sps, 1, MAX_SPS)
        self.delay = middle_delay(num_taps, self.sps)
        if delay is not None:
            self.delay = whole_number("delay", delay, 0, 2 * MAX_TAPS)
        if not 0 <= max_offset <= 0.5:
            raise ValueError(f"max_offset must be between 0 and 0.5, not {max_offset}")
        dtype = sample_type(dtype)
        self.constellation = as_points(constellation, dtype)
        if blind:
            self._check_blind(training, feedback_taps, wait, num_taps)
        self.training = np.zeros(0, dtype) if blind else as_training(training, self.constellation)
        layout = Layout(dtype, num_taps, bool(guard), feedback_taps, self.sps, self.constellation)
        super().__init__(layout, algorithm, backend)
        self._blind, self._wait, self._adapt_after_training = blind, wait, adapt_after_training
        self._carrier = bool(carrier) and dtype.kind == "c"
        self._max_offset = max_offset if self._carrier else 0.0
        self._fit_length = fit_length(num_taps, len(self.training))
        self._partial = np.zeros(0, dtype)
        self.reset()

    def _check_blind(self, training: Any, feedback_taps: int, wait: bool, num_taps: int) -> None:
        if (training is not None and np.size(training)) or wait:
            raise ValueError("blind=True takes no training and waits for none")
        if feedback_taps:
            raise ValueError("blind=True cannot start a filter with feedback_taps")
        if not is_psk(self.constellation):
            raise ValueError("blind=True needs a PSK constellation")
        if self.delay * self.sps >= num_taps:
            raise ValueError("blind=True needs a delay that lies inside the filter")

    @property
    def state(self) -> State:
        return self._state

    @property
    def locked(self) -> bool:
        """Whether recent symbols lie close enough to their targets to be trusted."""
        return self._status()[2]

    @property
    def mse(self) -> float:
        """Error power against the training or the decisions, over about 128 symbols."""
        return self._status()[1]

    @property
    def frequency(self) -> float:
        """The carrier offset, in cycles a symbol."""
        return self._status()[0]

    def reset(self) -> None:
        """Start over, as if the next sample were the first."""
        with self._lock:
            super().reset()
            self._state = State.BLIND if self._blind else State.WAITING
            self._position = 0  # outputs so far
            self._partial = self._partial[:0]  # samples of an unfinished symbol
            # The outputs that should give the first symbol of each coming training.
            self._due = [] if self._wait or self._blind else [self.delay]
            self._trained = 0  # symbols of the present training that have passed
            self._untouched, self._tracking, self._reported_lock = True, False, False
            self._mse_to_keep = self._training_error = self._seeded_level = 0.0
            self._review_at = self._layout.span + BLIND_STAGE
            remembered = BLIND_STAGE if self._blind else self._fit_length + self._layout.span
            self._recent_input = np.zeros(remembered * self.sps, self.dtype)
            self._recent_output = np.zeros(BLIND_STAGE, self.dtype)
            if self._blind:
                self._configure(self._algorithm)
                self._write_centre_tap(1.0)

    def retrain(self, offset: int = 0) -> None:
        """Say that the training sequence starts `offset` samples after the next input sample.

        A training that starts inside another replaces it.
        """
        if self._blind:
            raise ValueError("a blind equalizer has no training; reset it instead")
        offset = whole_number("offset", offset, 0)
        with self._lock:
            due = self._position + (len(self._partial) + offset) // self.sps + self.delay
            insort(self._due, due)

    def process(self, x: ArrayLike) -> np.ndarray:
        """Return one soft symbol for every `sps` samples. Samples left over wait for the rest."""
        x = signal("x", x, self.dtype)
        with self._lock:
            symbols = np.empty((len(self._partial) + len(x)) // self.sps, self.dtype)
            self.process_into(x, symbols)
        return symbols

    def flush(self) -> np.ndarray:
        """Return the last `delay` symbols of a signal that has ended, without adapting."""
        with self._lock:
            frozen, self._frozen = self._frozen, True
            try:
                return self.process(
                    np.zeros(self.delay * self.sps + -len(self._partial) % self.sps)
                )
            finally:
                self._frozen = frozen

    def process_into(
        self,
        x: ArrayLike,
        symbols: np.ndarray,
        error: np.ndarray | None = None,
        taps: np.ndarray | None = None,
        state: np.ndarray | None = None,
    ) -> list[Event]:
        """Fill the caller's arrays, one entry or row a symbol, and return what happened.

        Besides the guard's, events are "training", "payload", "lock" and "unlock".
        """
        x = signal("x", x, self.dtype)
        with self._lock:
            if len(self._partial):
                x = np.concatenate([self._partial, x])
            count = len(x) // self.sps
            outputs(self.dtype, (count,), symbols=symbols, error=error)
            outputs(self.dtype, (count, self._layout.size), taps=taps)
            outputs(np.int16, (count,), state=state)
            self._partial = x[count * self.sps :].copy()
            events: list[Event] = []
            start = 0
            while start < count:
                events += [Event(start, name) for name in self._begin_segment()]
                part = slice(start, start + self._segment_length(count - start))
                if state is not None:
                    state[part] = self._state
                events += self._run_segment(
                    x[part.start * self.sps : part.stop * self.sps],
                    symbols[part],
                    None if error is None else error[part],
                    None if taps is None else taps[part],
                    start,
                )
                start = part.stop
            return events

    def _status(self) -> tuple[float, float, bool]:
        with self._lock:
            return self._engine.status()

    def _begin_segment(self) -> list[str]:
        names = []
        if self._state == State.TRAINING and self._trained == len(self.training):
            self._state, self._tracking = State.DECISIONS, self._carrier
            names.append("payload")
        if self._due and self._due[0] == self._position:
            del self._due[: bisect_right(self._due, self._position)]
            _, mse, locked = self._status()
            # The taps are kept if they give the training about as well as they gave the data.
            self._mse_to_keep = 2 * mse + 1e-6 * power(self.training) if locked else 0.0
            self._state, self._trained, self._training_error = State.TRAINING, 0, 0.0
            names.append("training")
        return names

    def _segment_length(self, most: int) -> int:
        """Outputs until the next point at which this class must act."""
        limits = [most, *(due - self._position for due in self._due[:1])]
        if self._blind:
            limits.append(self._review_at - self._position)
        elif self._state == State.TRAINING:
            fitting = self._trained < self._fit_length
            limits.append((self._fit_length if fitting else len(self.training)) - self._trained)
        return min(limits)

    def _run_segment(
        self,
        x: np.ndarray,
        symbols: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        offset: int,
    ) -> list[Event]:
        count, training = len(symbols), self._state == State.TRAINING
        known = self.training[self._trained : self._trained + count] if training else None
        adapt = not self._frozen and (self._adapt_after_training or self._state != State.DECISIONS)
        adapt = adapt and not (self._blind and self._untouched)
        flags = np.zeros(count, np.uint8)
        eventful = self._engine.run(
            x, known, _TARGETS[self._state], adapt, self._tracking, symbols, error, taps, flags
        )
        events = self._events(flags, offset) if eventful else []
        for event in events:
            if event.name in ("lock", "unlock"):
                self._reported_lock = event.name == "lock"
        self._position += count
        self._recent_input = _keep_last(self._recent_input, x)

        if known is not None:
            self._trained += count
            self._training_error += power(known - symbols) * count
            if self._trained == self._fit_length and not self._frozen:
                self._acquire()
                if self.locked != self._reported_lock:
                    self._reported_lock = self.locked
                    events.append(Event(offset + count - 1, "lock" if self.locked else "unlock"))
            elif self._due and self._due[0] == self._position:
                self._untouched = False
        elif self._blind:
            self._recent_output = _keep_last(self._recent_output, symbols)
            if self._position == self._review_at:
                self._review_blind()
        return events

    def _acquire(self) -> None:
        """Estimate the carrier over the training so far, and learn it afresh if that is better."""
        known, x = self.training[: self._fit_length], self._recent_input
        untouched, self._untouched, self._tracking = self._untouched, False, self._carrier
        if self._training_error < self._mse_to_keep * len(known):
            return
        frequency = 0.0
        if self._max_offset:
            fit = fit_training(x, known, self.num_taps, self.sps, self.delay, self._max_offset)
            frequency = fit.frequency
        if untouched and not frequency and not self._layout.feedback_taps:
            return

        typical = float(np.median(np.nan_to_num(np.abs(x[-len(known) * self.sps :]))))
        self._engine.reset(typical / power(known) ** 0.5 or 1.0)
        self._engine.steer_carrier(0.0, frequency)
        lead = self._layout.span * self.sps
        for part, wanted, target in (x[:lead], None, Target.NONE), (x[lead:], known, Target.KNOWN):
            count = len(part) // self.sps
            unused, flags = np.empty(count, self.dtype), np.zeros(count, np.uint8)
            self._engine.run(part, wanted, target, True, False, unused, None, None, flags)

    def _review_blind(self) -> None:
        level = power(self._recent_input)
        if self._frozen or not 0 < level < np.inf:
            pass
        elif self._state == State.BLIND and not 1 / 4 < self._seeded_level / level < 4:
            # Another signal has come, and taps fitted to the last are a worse start than none.
            self._write_centre_tap((power(self.constellation) / level) ** 0.5)
            self._untouched, self._seeded_level = False, level
        elif self._state == State.BLIND:
            tone = psk_carrier(self._recent_output, self.constellation, self._max_offset)
            if tone.coherence > BLIND_ACQUIRED and tone.spread < BLIND_SPREAD:
                self._engine.steer_carrier(tone.phase, self.frequency + tone.frequency)
                self._enter(State.DECISIONS)
        elif not self.locked:
            tone = psk_carrier(self._recent_output, self.constellation, 0)
            if tone.coherence < BLIND_ACQUIRED / 2 or tone.spread > 1.5 * BLIND_SPREAD:
                self._engine.steer_carrier(0.0, 0.0)
                self._enter(State.BLIND)
        self._review_at += LOCKED_STAGE if self.locked else BLIND_STAGE

    def _enter(self, state: State) -> None:
        self._state = state
        self._tracking = self._carrier and state == State.DECISIONS
        self._configure(self._algorithm)

    def _write_centre_tap(self, value: float) -> None:
        taps = np.zeros(self.num_taps, self.dtype)
        taps[self.delay * self.sps] = value
        self._engine.write_taps(taps, ANCHOR_PER_TAP * self.num_taps)

    def _configure(self, algorithm: Algorithm) -> None:
        choose = isinstance(algorithm, LeastSquares) and algorithm.forgetting is None
        if self._state == State.BLIND and choose:
            memory = max(64, BLIND_MEMORY_PER_TAP * self.num_taps)
            algorithm = algorithm.with_forgetting(1 - 1 / memory)
        super()._configure(algorithm)

    def _load_taps(self, taps: np.ndarray) -> None:
        """Taps from outside stand in for a training that has not come yet."""
        super()._load_taps(taps)
        self._untouched = False
        if self._state in (State.WAITING, State.BLIND) and taps.any():
            self._enter(State.DECISIONS)
