"""Runs an equalizer over a whole signal, and says of each symbol whether it was in lock."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pucg.filters.adaptive import Event
from pucg.receivers.equalizer import Equalizer


class Played(NamedTuple):
    symbols: np.ndarray
    locked: np.ndarray
    training: np.ndarray
    events: list[str]
    last: bool  # the filter has run off the end of the signal


def _outputs(
    equalizer: Equalizer, pieces: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, list[Event], bool]]:
    for piece in pieces:
        symbols = np.empty(equalizer.most_outputs(len(piece)), np.complex64)
        events = equalizer.run([piece.astype(np.complex64, copy=False)], symbols)
        yield symbols[: events.filled], events, False
    yield *equalizer.flush_events(), True


def play(equalizer: Equalizer, pieces: Iterable[np.ndarray]) -> Iterator[Played]:
    """What each piece gives, and then the rest. The symbols begin with symbol 0."""
    early, is_locked, is_training = equalizer.delay, False, False
    for symbols, events, last in _outputs(equalizer, pieces):
        locked, training = np.full(len(symbols), is_locked), np.full(len(symbols), is_training)
        for position, name in events:
            if name in ("lock", "unlock"):
                locked[position:] = is_locked = name == "lock"
            elif name in ("training", "payload", "misfit"):
                training[position:] = is_training = name == "training"
        names = [event.name for event in events]
        yield Played(symbols[early:], locked[early:], training[early:], names, last)
        early = max(0, early - len(symbols))
