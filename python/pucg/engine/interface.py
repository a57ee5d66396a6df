"""What the NumPy and C++ engines have in common. include/pucg/engine.hpp is the C++ side."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Protocol

import numpy as np

from pucg.settings.algorithms import Algorithm

# How many samples a tap the present taps count for when statistics restart around them.
ANCHOR_PER_TAP = 4


class Target(IntEnum):
    """What the output is compared with."""

    NONE = 0
    KNOWN = 1
    DECISION = 2
    MODULUS = 3


class Flag(IntFlag):
    """What happened at one output."""

    INVALID = 1
    OUTLIER = 2
    LULL = 4
    RESTART = 8
    LOCK = 16
    UNLOCK = 32


@dataclass(frozen=True)
class Layout:
    dtype: np.dtype
    forward_taps: int
    guard: bool
    feedback_taps: int = 0
    sps: int = 1
    points: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.forward_taps + self.feedback_taps

    @property
    def span(self) -> int:
        """Outputs that a sample can stay in the forward line."""
        return self.forward_taps // self.sps + 1


class Engine(Protocol):
    def run(
        self,
        x: np.ndarray,
        desired: np.ndarray | None,
        target: Target,
        adapt: bool,
        track_carrier: bool,
        output: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        flags: np.ndarray,
    ) -> bool:
        """Fill the last four arrays from `len(output) * sps` samples; say if a flag was set."""

    def read_taps(self) -> np.ndarray: ...

    def write_taps(self, taps: np.ndarray, weight: float) -> None:
        """Forget the statistics; the new taps count as much as `weight` samples."""

    def configure(self, algorithm: Algorithm) -> None:
        """Keep the taps, and the statistics too unless the method changes."""

    def reset(self, feedback_gain: float) -> None:
        """Back to zero taps. Decisions enter the feedback line times `feedback_gain`."""

    def steer_carrier(self, phase: float, frequency: float) -> None:
        """Turn the carrier on by `phase` cycles and set its frequency in cycles an output."""

    def status(self) -> tuple[float, float, bool]:
        """The carrier's frequency, the recent error power, and whether the equalizer is locked."""
