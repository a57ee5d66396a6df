"""What is known of each symbol: a value, or nothing."""

import numpy as np

from pucg.engine.interface import Target

# Outputs that one run of the engine can cover with a frame, however short the frame is.
LONGEST_RUN = 2**15


def in_turn(symbols: np.ndarray, first: int) -> np.ndarray:
    """The signs that turn OQPSK's I and Q, from output `first` on, into real symbols sent as jⁿ."""
    return symbols * (1 - (np.arange(first, first + len(symbols)) & 2)).astype(np.int8)


class Reference:
    """A training at output `taught`, and a `frame` that repeats from output `origin`.

    A frame has NaN for data. With `paired`, both hold OQPSK's I and Q in turn.
    """

    def __init__(
        self, training: np.ndarray, frame: np.ndarray | None = None, paired: bool = False
    ) -> None:
        self.training, self.frame, self.paired = training, frame, paired
        self.taught: int | None = None
        self.origin: int | None = None

    @property
    def lacks_frame(self) -> bool:
        """Whether there is a frame that has not been found."""
        return self.frame is not None and self.origin is None

    def training_at(self, first: int) -> np.ndarray:
        return in_turn(self.training, first) if self.paired else self.training

    def frames_at(self, origin: int, count: int) -> np.ndarray:
        assert self.frame is not None
        frames = np.resize(self.frame, count)
        return in_turn(frames, origin) if self.paired else frames

    def set_origin(self, origin: int | None) -> None:
        self.origin = origin
        if origin is not None and self.frame is not None:
            self._frames = self.frames_at(origin, 2 * len(self.frame) + LONGEST_RUN)

    def at(self, output: int, stop: int) -> tuple[Target, np.ndarray | None, int, int]:
        """The target from this output on, its known symbols, their first, and where they end."""
        if self.taught is not None and output < (end := self.taught + len(self.training)):
            return Target.KNOWN, self.training_at(self.taught), output - self.taught, min(stop, end)
        if self.origin is None or self.frame is None:
            return Target.DECISION, None, 0, stop
        first = (output - self.origin) % (2 * len(self.frame))
        return Target.DECISION, self._frames, first, min(stop, output + LONGEST_RUN)
