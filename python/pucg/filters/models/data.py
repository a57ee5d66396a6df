"""The two recordings that a model is fitted to: which samples to use, and their terms."""

from collections.abc import Iterator, Sequence

import numpy as np

from pucg.engine.reference.basis import Basis
from pucg.filters.models.alignment import Alignment
from pucg.filters.models.candidates import CONSTANT
from pucg.filters.models.model import rotation
from pucg.filters.models.terms import UNLIMITED, Regressors, Term
from pucg.filters.normal import Pair
from pucg.recording import Recording, finite
from pucg.settings import checks
from pucg.signals import spans_of

Run = tuple[int, int]  # a start in d, and a count

LEAST_SAMPLES = 48
# The terms are chosen on so many runs of at most so many samples.
RUNS, RUN_LENGTH = 32, 2048
# A signal is judged in stretches of so many samples. Where the peak of x is below this share of its
# rms value, it is left out of the choice.
PEAK_EVERY, QUIET = 256, 0.1
# Up to so many samples are glitches, if they are so many times the peak of all other stretches.
GLITCHES, GLITCH = 8, 2.5


def _amplitudes(signal: Recording) -> Iterator[np.ndarray]:
    return (np.abs(finite(piece)).astype(float) for piece in signal.pieces(length=128 * PEAK_EVERY))


def _peaks(signal: Recording) -> np.ndarray:
    return np.concatenate(
        [np.maximum.reduceat(a, np.arange(0, len(a), PEAK_EVERY)) for a in _amplitudes(signal)]
    )


def _checked(name: str, signal: Recording) -> tuple[Recording, np.ndarray]:
    """With NaN for any glitches, one of which would outweigh all else. Also its peaks."""
    if signal.count < LEAST_SAMPLES:
        raise ValueError(f"{name} has {signal.count} samples; a model needs {LEAST_SAMPLES}")
    peaks = _peaks(signal)
    limit = GLITCH * np.sort(peaks)[-GLITCHES - 1] if len(peaks) > 2 * GLITCHES else 0
    if 0 < limit < peaks.max() and sum((a > limit).sum() for a in _amplitudes(signal)) <= GLITCHES:
        read = signal.samples

        def samples(start: int, count: int) -> np.ndarray:
            values = read(start, count)
            values[np.abs(values) > limit] = np.nan
            return values

        signal = Recording(signal.count, samples)
        peaks = _peaks(signal)
    if not peaks.max() > 0:
        raise ValueError(f"{name} is silent")
    checks.number(f"the largest amplitude of {name}", peaks.max(), 1e-15, checks.LARGEST_SAMPLE)
    return signal, peaks


def active_span(signal: Recording) -> tuple[int, int]:
    """The start and stop of a signal without its quiet ends.

    A waveform that repeats matches at a delay at which it has not yet come, or has ended.
    """
    peaks = _peaks(signal)
    loud = np.flatnonzero(peaks >= QUIET * np.median(peaks))
    first, last = int(loud[0]), int(loud[-1])
    # The stretch in which it begins or ends goes too.
    start, stop = (first + (first > 0)) * PEAK_EVERY, (last + (last + 1 == len(peaks))) * PEAK_EVERY
    return start, min(stop, signal.count)


class Data:
    """x, d, and what is known so far of their `alignment`."""

    def __init__(self, x: Recording, d: Recording) -> None:
        (self.x, self._peaks), (self.d, _) = _checked("x", x), _checked("d", d)
        self._pair, self.alignment = Pair(self.x, self.d), Alignment(0)
        self._active = active_span(self.d)
        self.real = x.dtype.kind != "c" and d.dtype.kind != "c"
        self.peak = float(self._peaks.max())
        self.rms = float(sum(a @ a for a in _amplitudes(self.x)) / x.count) ** 0.5

    def regressors(self, terms: Sequence[Term]) -> Regressors:
        return Regressors(terms, self.peak, self.alignment.fraction)

    def valid(self, regressors: Regressors) -> list[tuple[int, int]]:
        """The start and stop of each stretch of d for which all that these read is known."""
        stretches = self._pair.runs(regressors.past + regressors.future + 1, -regressors.future)
        stretches = [(a, b) for a, b in np.clip(stretches, *self._active).tolist() if a < b]
        if sum(stop - start for start, stop in stretches) < LEAST_SAMPLES * 2 // 3:
            raise ValueError("the signals overlap too little for a model")
        return stretches

    def spread(self, stretches: list[tuple[int, int]]) -> list[Run]:
        """At most RUNS runs: from each part of the recording, the one with the highest peak."""
        delay = self.alignment.delay
        bursts = spans_of(self._peaks > QUIET * self.rms) * PEAK_EVERY + delay
        both = np.vstack([np.clip(bursts, start, stop) for start, stop in stretches])
        active = both[both[:, 0] < both[:, 1]]
        if (total := int(np.diff(active).sum())) < LEAST_SAMPLES * 2 // 3:
            raise ValueError("x is silent where the signals overlap")
        length = min(RUN_LENGTH, max(-(-total // RUNS), min(PEAK_EVERY, -(-total // 8))))
        runs = [(at, min(length, b - at)) for a, b in active.tolist() for at in range(a, b, length)]

        def merit(run: Run) -> float:
            first, last = ((at - delay) // PEAK_EVERY for at in (run[0], sum(run) - 1))
            return run[1] * self._peaks[first : last + 1].max()

        parts = np.array_split(np.arange(len(runs)), min(RUNS, len(runs)))
        return [max(runs[part[0] : part[-1] + 1], key=merit) for part in parts]

    def desired(self, start: int, count: int) -> np.ndarray:
        """d, less the offset and the carrier."""
        d, (_, _, carrier, offset) = self.d.read(start, count), self.alignment
        if carrier:
            d = (d - offset) * rotation(-carrier, start, count)
        return d.astype(np.complex64)

    def streams(
        self, spans: list[list[Term]], lags: int, runs: list[Run]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        readers = [self.regressors([s for s in span if s.factors]) for span in spans]
        for start, count in runs:
            first, length = start - lags + 1, count + lags - 1
            rows = [
                Basis(each.products, each.pulse, UNLIMITED).terms(
                    each.window(self.x, first, length), length, np.complex128
                )
                for each in readers
            ]
            if CONSTANT in spans[0]:
                rows[0] = np.insert(rows[0], spans[0].index(CONSTANT), 1, axis=0)
            yield np.vstack(rows), self.desired(start, count).astype(complex)

    def gram(self, terms: Sequence[Term], runs: list[Run]) -> np.ndarray:
        regressors = self.regressors(terms)
        basis, gram = regressors.basis(), np.zeros((len(terms) + 1,) * 2, complex)
        for start, count in runs:
            gram += basis.correlate(
                regressors.window(self.x, start, count), self.desired(start, count)
            )
        return gram
