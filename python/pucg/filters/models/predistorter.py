"""Digital predistortion: the amplifier's input (its drive) that makes its output follow x."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pucg.filters.adaptive import Lockable
from pucg.filters.fit import MAX_DELAY
from pucg.filters.models.feedback import Refusal, locate, match
from pucg.filters.models.inversion import fit_aligned, invert, limited
from pucg.filters.models.model import MAX_TERMS, Model
from pucg.recording import Recording, finite
from pucg.settings import checks

log = logging.getLogger("pucg")

# The most that a predistorter's terms can look ahead.
DELAY = 64
# The amplifier's model: the samples that it is fitted to, and its terms.
REMEMBERED, AMPLIFIER_TERMS = 2**16, 80
# Of a sample: so small a delay is the amplifier's own, to be undone, and not the feedback path's.
OWN_DELAY = 0.1
# Feedback that the best model explains no better than this is too noisy to learn from.
NOISIEST_DB = -15.0
# Thresholds on new feedback's error, in dB above the amplifier model's own. Below the first it adds
# nothing, below the second the amplifier is unchanged, and above the third it holds interference.
FAMILIAR_DB, ALIKE_DB, FOREIGN_DB = 0.5, 3.0, 10.0


class Report(NamedTuple):
    """What `learn` did. It is true unless the feedback was refused."""

    status: str  # learned, steady, or the fault: missing, late, clipped, unrelated, noisy, unusable
    reason: str = ""
    nmse_db: float | None = None  # of the feedback against x, before this update

    def __str__(self) -> str:
        if self:
            return f"{self.status}, at an NMSE of {self.nmse_db:.1f} dB"
        return f"the feedback is {self.status}: {self.reason}"

    def __bool__(self) -> bool:
        return self.status in ("learned", "steady")


def _error_db(model: Model) -> float:
    return model.nmse_db or 0.0


def _amplifier(history: np.ndarray) -> Model:
    return fit_aligned(history[1], history[2], AMPLIFIER_TERMS)


def _noisy(amplifier: Model) -> Refusal:
    unexplained = 10 ** (min(0, _error_db(amplifier)) / 10)
    kind = "unrelated" if unexplained > 0.9 else "noisy"
    return Refusal(kind, f"{100 * unexplained:.2g}% of its power does not come from the drive")


class Predistorter(Lockable):
    """Learns a model of the amplifier from its feedback, and the terms of x that undo it.

    The drive's amplitude never passes `peak`, nor the largest that x itself has had. So the
    amplifier's output becomes x times its gain at that peak, and loses its compression in power.
    """

    delay = DELAY

    def __init__(
        self, max_terms: int = 50, peak: float | None = None, max_delay: int = 100_000
    ) -> None:
        super().__init__()
        self.max_terms = checks.whole_number("max_terms", max_terms, 1, MAX_TERMS)
        self.peak = None if peak is None else checks.number("peak", peak, 1e-15, 1e15)
        self.max_delay = checks.whole_number("max_delay", max_delay, 0, MAX_DELAY)
        self.reset()

    def reset(self) -> None:
        """Forget the amplifier, and pass x unchanged again."""
        with self._lock:
            self.model: Model | None = None  # from x to the drive
            self.amplifier: Model | None = None  # from the drive to the aligned feedback
            self.report: Report | None = None  # the last one
            self._earlier: list[Model | None] = []
            # Rows of x, the drive and the aligned feedback, with NaN between captures.
            self._history = np.zeros((3, 0), np.complex64)

    def apply(self, x: ArrayLike) -> np.ndarray:
        """The drive for a whole signal, aligned with it."""
        samples = checks.signal("x", x, np.complex64)
        drive = self._drive(model := self.model, samples)
        # Unchanged means to the last bit, even in double precision.
        return np.array(x) if model is None and np.array_equal(drive, samples) else drive

    def _drive(self, model: Model | None, x: np.ndarray) -> np.ndarray:
        return self.drive(model, Recording.of(x), 0, len(x))

    def drive(self, model: Model | None, x: Recording, start: int, count: int) -> np.ndarray:
        """A stretch of the drive. It reads at most `delay` samples ahead."""
        samples = x.read(start, count)
        amplitudes = np.abs(samples)
        if not amplitudes.max(initial=0) < checks.LARGEST_SAMPLE:
            invalid = ~(amplitudes < checks.LARGEST_SAMPLE)
            samples[invalid] = amplitudes[invalid] = 0
        if model is None:
            over = self.peak is not None and amplitudes.max(initial=0) > self.peak
            return limited(samples, self.peak) if self.peak and over else samples
        limit = np.minimum(np.maximum(amplitudes, model.peak), self.peak or np.inf)
        return limited(model.output(x, start, count), limit)

    def learn(
        self, x: ArrayLike, feedback: ArrayLike | None, drive: ArrayLike | None = None
    ) -> Report:
        """`feedback` is what the amplifier made of `drive`, which by default is `apply(x)`.

        Feedback that is refused changes nothing, and is logged.
        """
        x = checks.signal("x", x, np.complex64)
        feedback = checks.signal("feedback", [] if feedback is None else feedback, np.complex64)
        if drive is not None:
            checks.same_length(x=x, drive=(drive := checks.signal("drive", drive, np.complex64)))
        with self._lock:
            try:
                self.report = self._learn(x, feedback, drive)
            except Refusal as refusal:
                self.report = Report(*refusal.args)
            except ValueError as error:  # of a fit, which a running transmitter must outlive
                self.report = Report("unusable", str(error))
            if not self.report:
                log.warning("predistorter: %s", self.report)
            return self.report

    def _learn(self, x: np.ndarray, feedback: np.ndarray, drive: np.ndarray | None) -> Report:
        sent = self._drive(self.model, x) if drive is None else finite(drive)
        covered, feedback, carrier = locate(sent, feedback, self.max_delay)
        # Of a long capture, the part round its highest peak.
        x, sent = finite(x[covered]), sent[covered]
        first = np.clip(np.abs(x).argmax() - REMEMBERED // 2, 0, max(0, len(x) - REMEMBERED))
        x, sent, feedback = (each[first:][:REMEMBERED] for each in (x, sent, feedback))
        known = self.amplifier
        if known:
            aligned, missed_db = match(known.predict(sent), feedback, carrier)
        else:
            aligned, missed_db = match(sent, feedback, carrier, OWN_DELAY)
        nmse_db = match(x, feedback, carrier)[1]
        capture = np.pad(np.array([x, sent, aligned]), ((0, 0), (0, 1)), constant_values=np.nan)
        history = np.hstack([self._history, capture])[:, -REMEMBERED - 1 :]
        if known and missed_db > _error_db(known) + ALIKE_DB:
            for earlier in self._earlier:
                if (
                    match(known.predict(self._drive(earlier, x)), feedback, carrier)[1]
                    < missed_db - ALIKE_DB
                ):
                    raise Refusal("late", "it belongs to an earlier drive")
            # Either the drive has shown more of the amplifier, or the amplifier has changed.
            alone, amplifier = _amplifier(capture), _amplifier(history)
            if _error_db(alone) > max(_error_db(known) + FOREIGN_DB, missed_db - FOREIGN_DB):
                raise _noisy(alone)
            if _error_db(amplifier) > max(_error_db(alone), _error_db(known)) + ALIKE_DB:
                history, amplifier = capture, alone
        elif (
            known
            and self._history.shape[1] > REMEMBERED
            and missed_db < _error_db(known) + FAMILIAR_DB
            and np.abs(x).max() < 1.1 * np.nanmax(np.abs(self._history[0]))
        ):
            return Report("steady", "", nmse_db)
        else:
            amplifier = _amplifier(history)
        if _error_db(amplifier) > NOISIEST_DB:
            raise _noisy(amplifier)
        peak = min(float(np.nanmax(np.abs(history[0]))), self.peak or np.inf)
        model = invert(amplifier, history[0], self.model, self.max_terms, peak)
        if model is not self.model:
            self._earlier = [self.model, *self._earlier[:1]]
        self.model, self.amplifier, self._history = model, amplifier, history
        return Report("learned", "", nmse_db)
