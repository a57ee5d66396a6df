"""Searches a stream for trainings, and gives the estimates from which the equalizer starts."""

from collections.abc import Sequence
from math import ceil, log
from typing import NamedTuple

import numpy as np

from pucg.acquisition.budget import Budget
from pucg.acquisition.detector import EVIDENCE, Candidate, Detector, Scores
from pucg.acquisition.fit import Fit, fit_known, fit_length
from pucg.acquisition.stretch import Stretch
from pucg.acquisition.whitener import Whitener
from pucg.engine.interface import Estimate, Layout
from pucg.frontend.history import History

# Symbols of a training that are searched for, if its start alone has high side lobes.
LONGEST_SEARCHED = 2048
# The budget of false alarms: in a row, and for each symbol in the long run. Examining one takes
# about as long as scanning 1000 symbols. With whitened rows too, it counts twice.
FALSE_ALARMS, FALSE_ALARM_RATE = 64, 1 / 2048
# The whitener is fitted anew at least this often, in multiples of the samples that it learns from.
RENEWAL = 32
# Symbols before a training that an engine or a fit may read, beside its own span.
LEAD = 64
# A shorter training need give only half the evidence, if so many payload symbols give the rest.
CHECKED = 32


class Detection(NamedTuple):
    start: int  # the sample at which the training's strongest path begins
    estimate: Estimate  # at the output that gives the first symbol
    fitted: int  # symbols of the training that the estimate rests on
    error: float  # of the fit, as a share of the symbols' power
    inverted: bool = False  # the history holds the conjugate of the input
    row: int = 0  # where it is clearest; the inputs come first, and then their whitened copies
    noise: float = 0.0  # the share of that row's power that is not the burst's
    offset: complex = 0j  # its DC


def _payload_evidence(stretch: Stretch, fit: Fit, count: int) -> float:
    """The log-likelihood ratio, constellation against noise, of symbols that the fit has not seen.

    The largest of its running sums passes x with a probability under exp(-x) (Ville's inequality).
    """
    layout, later = stretch.layout, fit.estimate.after(len(fit.symbols))
    assert later.taps is not None and later.offsets is not None
    points, power = layout.geometry.points, layout.geometry.power
    taps = later.taps[: layout.inputs * layout.forward_taps]
    offset = ((stretch.means - later.offsets) * stretch.gains).repeat(layout.forward_taps) @ taps
    y = stretch.regressors(later, count, range(layout.forward_taps)) @ taps + offset
    y, error = y * later.carrier(count).conj() / power**0.5, min(max(fit.error, 0.02), 1)
    nearness = -np.square(np.abs(y[:, None] - points / power**0.5)) / error
    ratios = np.logaddexp.reduce(nearness, axis=1) - log(error * len(points)) + np.abs(y) ** 2
    return float(ratios.cumsum().max())


class Finder:
    """Positions count the samples of its history. All before `searched` have been searched.

    Whatever it does is decided by positions, so nothing depends on how the input is cut.
    """

    def __init__(
        self,
        layout: Layout,
        training: np.ndarray,
        max_offset: float,
        backend: str = "auto",
        invertible: bool = False,
    ) -> None:
        """If `invertible`, a training in an inverted spectrum is found too, and the history then
        holds the input's conjugate."""
        sent = training * Estimate(0, 0, frequency=layout.turn).carrier(len(training))
        for length in fit_length(layout, len(training)), LONGEST_SEARCHED:
            detector = Detector(sent[:length], layout.sps, max_offset, backend, invertible)
            if not detector.ambiguous or length >= len(training):
                break
        self._layout, self.detector = layout, detector
        detector.check_timing()
        self._known = training[: detector.length]
        self._whitener = whitener = Whitener(layout.inputs, layout.sps, detector.templates, backend)
        self._lead = (LEAD + 2 * layout.span) * layout.sps
        self._behind = self._lead + detector.before + whitener.before + whitener.memory
        self.shortest_frame = detector.reach + detector.look_ahead
        # A pattern teaches the taps at one frequency, so the equalizer must stay nearer to the fit.
        word = detector.word_length
        self._taps_weight = (detector.length / max(word, 16)) ** 2 if word else 1.0
        self._least_evidence = EVIDENCE / 2 if len(training) < CHECKED else EVIDENCE
        self.reset()

    def reset(self) -> None:
        self.history = History(self._layout.inputs, self._layout.dtype, self._behind)
        self._budget = Budget(FALSE_ALARMS, FALSE_ALARM_RATE / self._layout.sps)
        self._inverted, self._last_false_score = False, 0.0
        self._go_on_from(-self.detector.paths * self._layout.sps)
        self._renewal = self.searched
        self._scores: Scores | None = None  # of the last frame, which may hold further peaks

    def go_on_after(self, end: int) -> None:
        """After a burst that ends here. The next may follow at once, by an earlier path."""
        self._go_on_from(max(self.searched, end - 2 * self.detector.paths * self._layout.sps))
        # The whitener has just worked, and a burst is no interference to learn from.
        self._renewal = max(self._renewal, end + self._whitener.memory)

    def _go_on_from(self, position: int) -> None:
        self.searched, self._frame = position, 1 << (2 * self.shortest_frame).bit_length()
        self._score = 0.0  # at `searched`, if it passes
        self._candidate: Candidate | None = None

    def take(self, rows: Sequence[np.ndarray]) -> None:
        if self._inverted:
            rows = [row.conj() for row in rows]
        self.history.append(rows, self.searched - self._behind)

    def next(self) -> Detection | None:
        """The next training in the history, if it is all there."""
        layout, detector = self._layout, self.detector
        while True:
            while not (candidate := self._candidate):
                if not (self._examine() if self._score else self._scan()):
                    return None
            checked = 0 if candidate.confirmed else CHECKED
            stop = candidate.start + (detector.length + checked + layout.delay) * layout.sps
            if self.history.end < stop:
                return None
            fit, stretch = self._fit(candidate, stop)
            if (
                not checked
                or candidate.evidence + _payload_evidence(stretch, fit, checked) > EVIDENCE
            ):
                break
            self._reject()
        # Where some trainings are confirmed, those that narrowly fail are worth their cost.
        self._budget.spend(self.searched, -1)
        self._go_on_from(max(self.searched, candidate.start) + detector.spread)
        if candidate.inverted:
            self._invert()
        return Detection(
            candidate.start,
            fit.estimate._replace(weight=self._taps_weight * fit.estimate.weight),
            detector.length,
            fit.error,
            self._inverted,
            candidate.row,
            candidate.noise,
            candidate.offset.conjugate() if candidate.inverted else candidate.offset,
        )

    def _fit(self, candidate: Candidate, stop: int) -> tuple[Fit, Stretch]:
        layout, first = self._layout, candidate.start - self._lead // 2
        samples, frequency = self.history.view(first, stop), candidate.frequency
        if candidate.inverted:
            samples, frequency = samples.conj(), -frequency
        stretch = Stretch(layout, samples, first, candidate.start)
        expected = Estimate(
            candidate.start + layout.delay * layout.sps,
            layout.sps,
            frequency=frequency + layout.turn,
        )
        return fit_known(stretch, self._known, expected, 0.0), stretch

    def _invert(self) -> None:
        self._inverted = not self._inverted
        for values in (
            self.history.view(self.history.first, self.history.end),
            self._whitener.filters,
        ):
            if values is not None:
                np.conjugate(values, values)

    @property
    def end(self) -> int:
        """The position up to which the history can be whitened."""
        return self.history.end - self._whitener.after

    def signal(self, row: int, start: int, stop: int) -> np.ndarray:
        """A detection's `row`, smoothed. It holds until the next search."""
        whitened, row = divmod(row, self._layout.inputs)
        read, early = (
            self._whitened if whitened else self.history.view,
            max(0, self._layout.sps - 2),
        )
        return self.detector.smoothed(read(start - early, stop)[row, None])[0]

    def peek(self, start: int, stop: int) -> int | None:
        """The start of the first training in these samples. The search stays where it is."""
        detector = self.detector
        scores = detector.scan(self._whitened(start, stop), start)
        while stop - start > self.shortest_frame:
            start, score = detector.peak(scores, start, detector.threshold)
            if not score or start + detector.after > stop:
                break
            if (candidate := self._examined(start)).evidence > self._least_evidence:
                return candidate.start
            start += detector.step
        return None

    def _whitened(self, start: int, stop: int) -> np.ndarray:
        whitener = self._whitener
        return whitener.apply(self.history.view(start - whitener.before, stop + whitener.after))

    def _scan(self) -> bool:
        """Scan one frame; return False if there are too few samples."""
        detector, whitener, start = self.detector, self._whitener, self.searched
        if self.end < start + detector.reach:
            return False
        if start >= self._renewal:
            # Another link's colour differs between sampling phases, so take the scan's own.
            stop = (start + detector.reach) // self._layout.sps * self._layout.sps
            rows = self.history.view(
                stop - whitener.memory - whitener.before, stop + whitener.after
            )
            whitener.learn(rows)
            self._scores = None
            # Often at first, when there is little to learn from.
            self._renewal = start + min(max(3 * start, detector.reach), RENEWAL * whitener.memory)
        # With the budget spent, only a score above the last false alarm's is examined.
        threshold, until = detector.threshold, self._renewal
        if not self._budget.allows(start):
            threshold, until = self._last_false_score, min(until, ceil(self._budget.next_allowed))
        if self._scores is None or self._scores.stop < start + detector.look_ahead:
            stop = min(start + self._frame, self._renewal + self.shortest_frame, self.end)
            self._scores = detector.scan(self._whitened(start, stop), start)
            self._frame = min(2 * self._frame, detector.longest_frame)
        self.searched, self._score = detector.peak(self._scores, start, threshold, until)
        return self._score > 0 or self.searched > start

    def _examined(self, position: int) -> Candidate:
        span = position - self.detector.before, position + self.detector.after
        rows = self.history.view(*span)
        if self._whitener.filters is not None:
            candidate = self.detector.examine(
                np.concatenate([rows, self._whitened(*span)]), position
            )
            # Whitening lengthens the channel, which can spoil the fit of a short sync word.
            if candidate.evidence or candidate.row < len(rows):
                return candidate
        return self.detector.examine(rows, position)

    def _examine(self) -> bool:
        """Confirm or reject the peak; return False if there are too few samples."""
        if self.end < (position := self.searched) + self.detector.after:
            return False
        if (candidate := self._examined(position)).evidence > self._least_evidence:
            self._candidate = candidate
        else:
            self._reject()
        return True

    def _reject(self) -> None:
        self._last_false_score = self._score
        self._budget.spend(self.searched, 1 + (self._whitener.filters is not None))
        self.searched += self.detector.step
        self._score, self._candidate = 0.0, None
