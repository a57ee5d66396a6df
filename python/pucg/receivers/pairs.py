"""OQPSK, which the engine takes as real symbols at twice the rate: I, Q, I, Q..."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pucg.filters.adaptive import Event
from pucg.tracking.reference import in_turn
from pucg.tracking.tracker import Tracker

# Outputs that are paired at once.
PIECE = 2**13


def as_real_symbols(symbols: np.ndarray) -> np.ndarray:
    parts = np.stack([symbols.real, symbols.imag], axis=1)
    parts[np.isnan(symbols)] = np.nan
    return (2**0.5 * parts).ravel().astype(symbols.dtype)


def as_pairs(outputs: np.ndarray, first: int) -> np.ndarray:
    """From an even number of outputs, which begin with number `first`."""
    return (in_turn(outputs.real, first) * outputs.real.dtype.type(0.5**0.5)).view(outputs.dtype)


class Pairs:
    """Runs a tracker for whole pairs, and keeps an I until its Q has come."""

    def __init__(self) -> None:
        self._halves: list[Any] = [0] * 4
        self._events: list[Event] = []

    def run(self, tracker: Tracker, arrays: Sequence[Any], latency: int) -> list[Event]:
        """`arrays` are those for the symbols, errors, taps and states."""
        filled, more = 0, True
        while more:
            odd, room = tracker.delivered % 2, 2 * min(PIECE, len(arrays[0]) - filled)
            first = tracker.delivered - odd
            parts = [
                each if each is None else np.empty((room + 1, *each.shape[1:]), each.dtype)
                for each in arrays
            ]
            self._events += tracker.run(
                [each if each is None else each[odd:room] for each in parts], latency
            )
            pairs = (tracker.delivered - first) // 2
            for index, (part, whole) in enumerate(zip(parts, arrays, strict=True)):
                if part is None:
                    continue
                if odd:
                    part[0] = self._halves[index]
                self._halves[index] = part[2 * pairs].copy()
                made = part[: 2 * pairs]
                whole[filled : filled + pairs] = as_pairs(made, first) if index < 2 else made[1::2]
            filled, more = filled + pairs, pairs == PIECE
        events = [event for event in self._events if event.position < first + 2 * pairs]
        del self._events[: len(events)]
        return events
