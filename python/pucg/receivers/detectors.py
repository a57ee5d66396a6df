"""Detectors for a capture: each says whether, and where, its kind of signal is in some samples."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pucg.acquisition.finder import Detection, Finder
from pucg.receivers.capture import Match
from pucg.receivers.equalizer import Equalizer, equalizer_layout, middle_delay
from pucg.receivers.pairs import as_real_symbols
from pucg.recording import finite
from pucg.settings.constellations import modulation_of, power
from pucg.theory import regressors
from pucg.tracking.reference import in_turn

# A fit with more error may be of a frame that only begins like the training.
SURE_ERROR = 0.25
# Unless it is only weaker: its residual is then within this factor of a good fit's.
SAME_NOISE = 2
# Another delay than the middle one must leave no more than this share of its error.
BETTER_DELAY = 0.8
# Symbols by which a training may seem to begin before the last one has ended.
SLACK = 4
# A burst has ended where the power of so many symbols falls to this share.
BLOCK, ENDED = 64, 0.6


class TrainingDetector:
    """Raises ValueError for a training that cannot be searched for."""

    def __init__(
        self, modulation: Any, training: np.ndarray, sps: int, max_offset: float, taps: int
    ) -> None:
        self._layout = layout = equalizer_layout(min(128, max(taps, 31, 8 * sps)), modulation, sps)
        self._parts = 1 + modulation_of(modulation).paired
        sent = training if self._parts == 1 else in_turn(as_real_symbols(training), 0)
        self._finder = Finder(layout, sent, max_offset / self._parts)
        self.match: Match | None = None
        self.sure = False

    def take(self, samples: np.ndarray) -> None:
        self._finder.take([finite(samples)])
        while not self.sure and (detection := self._finder.next()):
            found, earlier = self._match(detection), self.match
            self.sure = found.error < SURE_ERROR
            better = earlier and (self.sure or found.error < earlier.error / 1.5)
            if not earlier or (better and earlier.residual > SAME_NOISE * found.residual):
                self.match = found

    def _match(self, detection: Detection) -> Match:
        start, layout = detection.start, self._layout
        frequency = (detection.estimate.frequency - layout.turn) * self._parts
        samples = self._finder.signal(0, start, start + (detection.fitted - 1) * layout.sps)
        residual = detection.error * power(samples - samples.mean())
        return Match(max(0, start), frequency, detection.error, residual)

    def finish(self) -> None:
        self.take(
            self._finder.history.rest(4 * self._finder.shortest_frame + 64 * self._layout.sps)[0]
        )

    def retraining(
        self, equalizer: Equalizer, pieces: Iterable[np.ndarray], first: Match
    ) -> Iterator[np.ndarray]:
        """The pieces, a little late, so that the equalizer is told of each later training in time.

        They begin with the `first` training, whose start says how late its strongest path is.
        """
        finder, sps = self._finder, equalizer.sps
        length = len(equalizer.training) * sps
        lowest = finder.detector.threshold
        held, given, free = np.zeros(0, np.complex64), 0, length - SLACK * sps
        for piece in pieces:
            held = np.append(held, piece)
            finder.take([finite(piece)])
            while detection := finder.next():
                mark = detection.start - first.start
                found = self._match(detection)
                if found.error > SURE_ERROR and found.residual > SAME_NOISE * first.residual:
                    continue
                if mark < length / 2:
                    # Data pass the threshold for noise too, and are slow to rule out. A training
                    # scores at least half of what the first one did, unless it is far weaker.
                    finder.detector.threshold = max(lowest, (1 - detection.noise) / 2)
                elif mark >= max(free, given):
                    equalizer.retrain(mark - given)
                    free = mark + length - SLACK * sps
            ready = finder.searched - finder.detector.before - first.start - given
            if ready > 0:
                yield held[:ready]
                held, given = held[ready:], given + len(held[:ready])
        yield held


class LockDetector:
    def __init__(self, equalizer: Equalizer) -> None:
        self._equalizer = equalizer
        self.match: Match | None = None
        self.sure = False

    def take(self, samples: np.ndarray) -> None:
        equalizer, length = self._equalizer, int(512 * self._equalizer.sps)
        for at in range(0, len(samples), length):
            was_locked = equalizer.locked
            equalizer.process(samples[at : at + length])
            if equalizer.locked and not self.sure:
                frequency = equalizer.frequency * (-1 if equalizer.inverted else 1)
                error = 1 / (1 + 10 ** (equalizer.snr_db / 10))
                self.match = Match(equalizer.counts[0], frequency, error)
                self.sure = was_locked

    def finish(self) -> None:
        pass


def payload_length(x: np.ndarray, known: int, sps: int) -> int:
    """For how many symbols the power of the first `known` samples goes on after them."""
    blocks = np.abs(finite(x[known:])) ** 2
    blocks = blocks[: len(blocks) // (BLOCK * sps) * BLOCK * sps].reshape(-1, BLOCK * sps)
    ended = np.append(blocks.mean(axis=1) < ENDED * power(finite(x[:known])), True)
    return BLOCK * int(ended.argmax())


def best_delay(
    x: np.ndarray, modulation: Any, training: np.ndarray, num_taps: int, sps: int, frequency: float
) -> int:
    """The decision delay for samples that start with the training, by a fit at each.

    A filter that is short for its channel may do far better off its middle, or even past its end.
    """
    middle, latest = middle_delay(num_taps, sps), num_taps // sps + 16
    count = min(len(training), len(x) // sps - latest, 1024)
    if count < 4 * num_taps or num_taps > 64 or modulation_of(modulation).turn:
        return middle
    x = finite(x[: (count + latest) * sps]).astype(complex)
    x = (x - x.mean()) * np.exp(-2j * np.pi * frequency / sps * np.arange(len(x)))
    rows = regressors(x, num_taps)[::sps]
    errors = []
    for delay in range(latest + 1):
        columns = np.c_[rows[delay : delay + count], np.ones(count)]
        taps = np.linalg.lstsq(columns, training[:count], rcond=1e-6)[0]
        errors.append(power(columns @ taps - training[:count]))
    return int(np.argmin(errors)) if min(errors) < BETTER_DELAY * errors[middle] else middle
