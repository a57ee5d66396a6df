"""Scouts for a capture: each says whether, and where, its kind of signal is in some samples."""

import numpy as np

from pucg.acquisition.finder import Finder
from pucg.receivers.capture import Finding
from pucg.receivers.equalizer import Equalizer, equalizer_layout, middle_delay
from pucg.recording import finite
from pucg.settings.constellations import power
from pucg.theory import regressors

# A fit with more error may be of a frame that only begins like the training.
SURE_ERROR = 0.25
# Another delay than the middle one must leave no more than this share of its error.
BETTER_DELAY = 0.8


class TrainingScout:
    """Raises ValueError for a training that cannot be searched for."""

    def __init__(
        self, points: np.ndarray, training: np.ndarray, sps: int, max_offset: float, taps: int
    ) -> None:
        self._layout = equalizer_layout(min(128, max(taps, 31, 8 * sps)), points, sps)
        self._finder = Finder(self._layout, training, max_offset)
        self.finding: Finding | None = None
        self.sure = False

    def take(self, samples: np.ndarray) -> None:
        self._finder.take([finite(samples)])
        while not self.sure and (sighting := self._finder.next()):
            if (
                not self.finding
                or sighting.error < self.finding.error / 1.5
                or sighting.error < SURE_ERROR
            ):
                self.finding = Finding(
                    max(0, sighting.start), sighting.estimate.frequency, sighting.error
                )
                self.sure = sighting.error < SURE_ERROR

    def finish(self) -> None:
        self.take(
            self._finder.tape.rest(4 * self._finder.shortest_frame + 64 * self._layout.sps)[0]
        )


class BlindScout:
    def __init__(self, equalizer: Equalizer) -> None:
        self._equalizer, self._power = equalizer, power(equalizer.constellation)
        self.finding: Finding | None = None
        self.sure = False

    def take(self, samples: np.ndarray) -> None:
        equalizer, length = self._equalizer, int(512 * self._equalizer.sps)
        for at in range(0, len(samples), length):
            was_locked = equalizer.locked
            equalizer.process(samples[at : at + length])
            if equalizer.locked and not self.sure:
                self.finding = Finding(0, equalizer.frequency, equalizer.mse / self._power)
                self.sure = was_locked

    def finish(self) -> None:
        pass


def best_delay(
    x: np.ndarray, training: np.ndarray, num_taps: int, sps: int, frequency: float
) -> int:
    """The decision delay for samples that start with the training, by a fit at each.

    A filter that is short for its channel may do far better off its middle, or even past its end.
    """
    middle, latest = middle_delay(num_taps, sps), num_taps // sps + 16
    count = min(len(training), len(x) // sps - latest, 1024)
    if count < 4 * num_taps or num_taps > 64:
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
