"""What the NumPy and C++ engines have in common. include/pucg/engine.hpp is the C++ side."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pucg.engine.pulses import low_pass
from pucg.settings.algorithms import Algorithm
from pucg.settings.constellations import Geometry, geometry_of

# Bit k of an engine's flags is event k.
EVENTS = ("invalid", "outlier", "lull", "restart", "lock", "unlock", "ambiguous", "stir")
INVALID, OUTLIER, LULL, RESTART, LOCK, UNLOCK, AMBIGUOUS, STIR = (1 << k for k in range(8))
NEVER = 2**62
# Positions between samples are whole numbers of these, so they add up the same however cut.
ONE_SAMPLE = 2**32


class Target(IntEnum):
    """What the output is compared with. Decisions give way to any known values that are numbers."""

    NONE = 0
    KNOWN = 1
    DECISION = 2


@dataclass(frozen=True, eq=False)
class Layout:
    """What is fixed for an engine's life. With `points` it is an equalizer."""

    dtype: np.dtype
    forward_taps: int  # for each input
    guard: bool
    inputs: int = 1
    feedback_taps: int = 0
    sps: int = 1  # samples that enter the filter for each output
    input_sps: float = 1.0  # samples that the user gives for each
    points: np.ndarray | None = None
    delay: int = 0  # outputs
    steer_clock: bool = False
    turn: float = 0.0  # as in a Modulation
    offset: bool = False

    @property
    def size(self) -> int:
        return self.forward_taps * self.inputs + self.feedback_taps

    @property
    def span(self) -> int:
        """Outputs that a sample can stay in the forward line."""
        return self.forward_taps // self.sps + 1

    @property
    def pulse(self) -> np.ndarray | None:
        """The clock's interpolator, if there is any use for one."""
        resampled = self.steer_clock or self.input_sps != self.sps
        return low_pass(max(1.0, self.input_sps / self.sps)) if resampled else None

    @cached_property
    def geometry(self) -> Geometry:
        assert self.points is not None
        return geometry_of(self.points)


class Status(NamedTuple):
    frequency: float  # cycles an output
    mse: float
    locked: bool
    holding: bool  # lock is lost, and the last good state waits for its signal
    moving: bool  # the channel moves
    resampling: bool
    position: float  # the input sample of the next output
    step: float  # input samples between outputs
    snr: float  # of the output, as a ratio
    score: float  # its log-likelihood against noise, since the start


class Estimate(NamedTuple):
    """All that an equalizer needs to take up a signal at one output."""

    position: float
    step: float
    resampling: bool = False  # if not, both of those are whole numbers
    phase: float = 0.0  # cycles
    frequency: float = 0.0  # cycles an output
    ramp: float = 0.0  # cycles an output squared
    gains: np.ndarray | None = None  # for each input
    offsets: np.ndarray | None = None  # taken off before the gain
    taps: np.ndarray | None = None  # after the gains, and before the carrier comes off
    weight: float = 0.0  # samples of evidence that the taps count for
    snr: float = 0.0  # of the output, as a ratio; 0 if unknown
    span: float = 0.0  # outputs that the carrier and the clock rest on
    hold: bool = False  # nothing is learned until the signal has locked

    def after(self, outputs: float) -> "Estimate":
        position, step, resampling, phase, frequency, ramp, *rest = self
        phase = (phase + (frequency + ramp * outputs / 2) * outputs) % 1
        moved = position + outputs * step, step, resampling, phase, frequency + ramp * outputs, ramp
        return Estimate._make([*moved, *rest])

    def mirrored(self) -> "Estimate":
        """For the conjugate of the input."""
        return self._replace(
            phase=-self.phase,
            frequency=-self.frequency,
            ramp=-self.ramp,
            offsets=None if self.offsets is None else self.offsets.conj(),
            taps=None if self.taps is None else self.taps.conj(),
        )

    def carrier(self, count: int) -> np.ndarray:
        """At this output and those after it."""
        if self.ramp or count < 1024:
            n = np.arange(count)
            return _rotors(self.phase + (self.frequency + self.ramp / 2 * n) * n)
        # A product is cheaper than a sine and a cosine.
        coarse = _rotors(self.phase + self.frequency * np.arange(0, count, 256))
        return (coarse[:, None] * _rotors(self.frequency * np.arange(256))).ravel()[:count]


def _rotors(cycles: np.ndarray) -> np.ndarray:
    angles = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    rotors = np.empty(len(cycles), np.complex64)
    rotors.real, rotors.imag = np.cos(angles), np.sin(angles)
    return rotors


class Engine(Protocol):
    """A run fills the arrays from entry `at` on, and stops after the first output with an event."""

    def status(self) -> tuple:
        """The fields of a Status."""

    def read_taps(self) -> np.ndarray: ...

    def write_taps(self, taps: np.ndarray, weight: float) -> None:
        """Forget the statistics; the new taps count as much as `weight` samples."""

    def configure(self, algorithm: Algorithm) -> None:
        """Keep the taps, and the statistics too unless the method changes."""


class FilterEngine(Engine, Protocol):
    def filter(
        self,
        x: np.ndarray,
        d: np.ndarray,
        adapt: bool,
        y: np.ndarray,
        e: np.ndarray | None,
        taps: np.ndarray | None,
        at: int,
        count: int,
    ) -> tuple[int, int]:
        """Return the number of outputs made, and the last one's flags."""

    def reset(self) -> None: ...


class EqualizerEngine(Engine, Protocol):
    def equalize(
        self,
        x: np.ndarray,
        first: int,
        end: int,
        until: int,
        known: np.ndarray | None,
        known_at: int,
        target: int,
        adapt: bool,
        track_carrier: bool,
        track_clock: bool,
        symbols: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        at: int,
        count: int,
    ) -> tuple[int, int, float, float]:
        """`x` has a row for each input, with the stream's samples from `first` up to `end`.

        No output is made whose position is `until` or later. Returns the number made, the last
        one's flags, and the position and step of the next.
        """

    def start(self, estimate: Estimate) -> None:
        """Forget everything, and take up a signal with empty lines."""

    def estimate(self, kept: bool) -> tuple:
        """The fields of an Estimate for the next output: as they are, or as last proved good."""

    def turn_carrier(self, phase: float) -> None:
        """By so many cycles."""

    def cancel_image(self, index: int, share: complex) -> None:
        """From now on, take `share` times its conjugate off this input: its I/Q image."""

    def lead_clock(self, step: float, catching_up: float, outputs: int) -> None:
        """Set the step. For about so many outputs the clock's own loop rests, and the step is
        longer by the share `catching_up`."""
