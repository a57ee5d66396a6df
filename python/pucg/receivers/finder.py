"""Searches a stream for trainings, and gives the estimates with which to take up each burst."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from pucg.acquisition.detector import Candidate, Detector
from pucg.acquisition.fit import Fit, fit_known, fit_length
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout
from pucg.frontend.history import History
from pucg.receivers.link import look_back

# Noise fits the training as well as a burst must once in 1e9 candidates.
LOG_CHANCE = log(1e-9)
# Symbols of a training that are searched for when its start alone is ambiguous.
LONGEST_MARKER = 2048
# Symbols of the payload that help to choose among the timings that such a training leaves open.
WITNESSES = 24


class Sighting(NamedTuple):
    start: int  # the sample at which the training's strongest path begins
    estimate: Estimate  # at the output that gives the first symbol
    fitted: int  # symbols of the training that the estimate rests on
    error: float  # of the fit, as a share of the symbols' power


def detector_for(layout: Layout, training: np.ndarray, max_offset: float, backend: str) -> Detector:
    detector = Detector(
        training[: fit_length(layout, len(training))], layout.sps, max_offset, backend
    )
    if detector.ambiguous and detector.length < len(training):
        return Detector(training[:LONGEST_MARKER], layout.sps, max_offset, backend)
    return detector


class Finder:
    """Positions count the samples on its tape. All before `searched` are done with."""

    def __init__(
        self,
        layout: Layout,
        training: np.ndarray,
        max_offset: float,
        length: int,
        backend: str = "auto",
    ) -> None:
        """No burst has fewer than `length` symbols."""
        self._layout, self._max_offset = layout, max_offset
        self.detector = detector = detector_for(layout, training, max_offset, backend)
        detector.check_timing()
        self._marker = training[: detector.length]
        self._witnesses = min(WITNESSES, length - len(training)) if detector.ambiguous else 0
        self._spread = (detector.length // 2 + 16 if detector.ambiguous else 0) * layout.sps
        self._behind = look_back(layout, detector.paths) + 2 * self._spread
        # From a candidate to the last sample that its fit may read.
        self._ahead = (detector.length + self._witnesses + layout.delay) * layout.sps + self._spread
        overlap = detector.reach + detector.look_ahead
        self._first_frame = 1 << (3 * overlap // (2 if layout.inputs == 1 else 1)).bit_length()
        # What several inputs have in common is learned from the frame, so it must not vary.
        self.shortest_frame = overlap if layout.inputs == 1 else self._first_frame
        self.reset()

    def reset(self) -> None:
        self.tape = History(self._layout.inputs, self._layout.dtype, self._behind)
        self.go_on_from(-self.detector.paths * self._layout.sps)

    def go_on_from(self, position: int) -> None:
        self.searched, self._frame = position, self._first_frame
        self._candidate: Candidate | None = None

    def take(self, rows: Sequence[np.ndarray]) -> None:
        self.tape.append(rows, self.searched - self._behind)

    def next(self) -> Sighting | None:
        """The next training on the tape, if it is all there."""
        while self._candidate or self._search():
            candidate = self._candidate
            if candidate is None:
                continue
            if self.tape.end < candidate.start + self._ahead:
                return None
            self.go_on_from(candidate.start + self.detector.paths * self._layout.sps)
            if sighting := self._acquire(candidate):
                return sighting
        return None

    def _search(self) -> bool:
        """Scan one frame; return False if there are too few samples."""
        length = min(self._frame, self.tape.end - self.searched)
        if length < self.shortest_frame:
            return False
        frame = self.tape.view(self.searched, self.searched + length)
        found = self.detector.search(frame, self.searched)
        if isinstance(found, Candidate):
            self._candidate = found
        else:
            self.searched = found
            if self._layout.inputs == 1:
                self._frame = min(2 * self._frame, self.detector.longest_frame)
        return True

    def _acquire(self, candidate: Candidate) -> Sighting | None:
        layout, detector = self._layout, self.detector
        first = candidate.start - self._spread - look_back(layout, 0) // 2
        samples = self.tape.view(first, candidate.start + self._ahead)
        guesses, reach = [candidate], min(self._max_offset, 0.75 / detector.length)
        if detector.ambiguous:
            if layout.inputs == 1:
                candidate = candidate._replace(signal=samples[0], first=first)
            guesses = [each for each in detector.retime(candidate) if detector.confirms(each)]
            reach = min(reach, 0.25 / detector.length)

        if not guesses:  # every timing near here has been tried
            self.go_on_from(candidate.start + detector.length // 2 * layout.sps)
            return None
        fits = [(*self._fit(samples, first, guess, reach), guess.start) for guess in guesses]
        fit, _, start = min(fits, key=lambda each: each[1])
        return (
            Sighting(start, fit.estimate, detector.length, fit.error)
            if fit.chance < LOG_CHANCE
            else None
        )

    def _fit(
        self, samples: np.ndarray, first: int, guess: Candidate, reach: float
    ) -> tuple[Fit, float]:
        """The fit, and its error energy over the training and the witnesses."""
        layout, length = self._layout, len(self._marker)
        stop = guess.start + (length + self._witnesses + layout.delay) * layout.sps
        stretch = Stretch(layout, samples[:, : stop - first], first, guess.start)
        expected = Estimate(guess.start + layout.delay * layout.sps, layout.sps)
        fit = fit_known(stretch, self._marker, expected, reach, shift=guess.frequency)
        if not self._witnesses:
            return fit, fit.error
        later = fit.estimate.after(length)
        regressors = stretch.regressors(later, self._witnesses, range(layout.forward_taps))
        assert later.taps is not None
        symbols = (
            regressors @ later.taps[: regressors.shape[1]] * later.carrier(self._witnesses).conj()
        )
        return fit, length * fit.error + self._witnesses * layout.geometry.evm(symbols) ** 2
