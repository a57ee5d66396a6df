"""Fits a nonlinear model from one whole recording to another, and chooses its terms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.reference.basis import Basis
from pucg.filters.alignment import strongest_path
from pucg.filters.fit import MAX_DELAY
from pucg.filters.models import selection
from pucg.filters.models.alignment import STRETCH, Alignment, align, drift, liveliest
from pucg.filters.models.candidates import (
    CONSTANT,
    ECHO_SHAPES,
    FEW_SHAPES,
    LINEAR,
    SHAPES,
    Candidates,
)
from pucg.filters.models.model import MAX_TERMS, Model, rotation
from pucg.filters.models.terms import UNLIMITED, Regressors, Term
from pucg.filters.normal import Pair, pieces_of
from pucg.recording import Recording, finite
from pucg.settings import checks
from pucg.signals import decibels, spans_of, wrapped

Run = tuple[int, int]  # a start in d, and a count

# Every shape is tried from so many lags before the strongest path to so many after it. That is one
# span, and the simplest shapes are tried in the spans of NEIGHBOURS too, and round each far path.
BEFORE, AFTER, NEIGHBOURS = 12, 20, (1, -1, 2)
MOST_PATHS, STRONG_PATHS = 32, 4
# The terms are chosen on so many runs of at most so many samples, one in four being held out.
RUNS, RUN_LENGTH = 32, 2048
# x is judged in stretches of so many samples, and left out of the choice where its peak is below
# this share of its rms value.
PEAK_EVERY, QUIET = 256, 0.1
LEAST_SAMPLES, SAMPLES_A_TERM = 48, 8
# A needless term gains about the noise of one sample, and of this many once in e¹⁰ times.
CHANCE = 10
# Shares of the error that must be saved by a fractional delay, by e times as many terms, and by a
# carrier offset. An alignment that saves less than the last share is not worth choosing again for.
FRACTION_COST, TERM_COST, CARRIER_COST, NEGLIGIBLE = 0.02, 0.04, 0.5, 0.005


class ModelFitter:
    """Holds x, d and what is known of their alignment."""

    def __init__(self, x: Recording, d: Recording, max_terms: int) -> None:
        self.max_terms = checks.whole_number("max_terms", max_terms, 1, MAX_TERMS)
        self.x, self.d, self._pair = x, d, Pair(x, d)
        self.real = x.dtype.kind != "c" and d.dtype.kind != "c"
        self._peaks, energy = self._amplitudes("x", x)
        self._amplitudes("d", d)
        self.peak, self._rms = float(self._peaks.max()), (energy / x.count) ** 0.5
        self.alignment, self._paths = Alignment(0), list[int]()

    @staticmethod
    def _amplitudes(name: str, signal: Recording) -> tuple[np.ndarray, float]:
        """The peak of each PEAK_EVERY samples, and the energy."""
        if signal.count < LEAST_SAMPLES:
            raise ValueError(f"{name} has {signal.count} samples; a model needs {LEAST_SAMPLES}")
        peaks, energy = [], 0.0
        for piece in signal.pieces(length=16 * RUN_LENGTH):
            amplitudes = np.abs(finite(piece)).astype(float)
            peaks.append(np.maximum.reduceat(amplitudes, np.arange(0, len(piece), PEAK_EVERY)))
            energy += amplitudes @ amplitudes
        peak = max(map(np.max, peaks))
        if not peak > 0:
            raise ValueError(f"{name} is silent")
        checks.number(f"the largest amplitude of {name}", peak, 1e-15, checks.LARGEST_SAMPLE)
        return np.concatenate(peaks), energy

    def fit(self, max_delay: int, shapes: Sequence[Term] = SHAPES) -> Model:
        max_delay = checks.whole_number("max_delay", max_delay, 0, MAX_DELAY)
        if (found := align(self.x, self.d, max_delay)) is None:
            raise ValueError(
                f"the signals do not match at one delay within {max_delay} samples: "
                "they are unrelated, further apart, too short, or just a tone"
            )
        self.alignment = found
        if self._settle_carrier(simple := self.choose(FEW_SHAPES)):
            simple = self.choose(FEW_SHAPES)
        self._settle_carrier(self._find_paths(simple, max_delay))
        whole, model = self.alignment, self.choose(shapes)
        if (between := self._between_samples()).fraction:
            self.alignment = between
            other = self.choose(shapes)
            if _cost(other) + FRACTION_COST < _cost(model):
                model = other
            else:
                self.alignment = whole
        if self._settle_carrier(model):
            model = self.choose(shapes)
        if not model.linear:  # its terms can make up a fraction without the interpolator
            model = replace(model, delay=between.delay + between.fraction)
        return self._with_ceiling(self.refit(model))

    def choose(self, shapes: Sequence[Term]) -> Model:
        """The fewest terms that do as well on the held-out runs as any number does."""
        spans, lags = self._spans(shapes)
        ends = [shape.delayed(lag) for span in spans for shape in span for lag in (0, lags - 1)]
        runs = self._runs = self._spread(self._valid(self._regressors(ends)))
        held, trained = runs[2::4], [run for at, run in enumerate(runs) if at % 4 != 2]
        candidates = Candidates(
            [shape for span in spans for shape in span],
            lags,
            self.alignment.delay,
            self._streams(spans, lags, trained),
        )
        # More than are wanted, since a later term can make an earlier one needless.
        most = min(self.max_terms * 3 // 2 + 8, _total(trained) // SAMPLES_A_TERM)
        ridges = np.full(len(candidates.rank), selection.LEAST_RIDGE)
        self._ridge = selection.forward(candidates, most, ridges)[1]
        ridges[candidates.rank > 0] = self._ridge
        terms = list(map(candidates.term, selection.forward(candidates, most, ridges)[0]))
        ridge = self._ridges(terms)
        if not terms:
            raise ValueError("the signals are silent where they overlap")
        known, unseen = self._gram(terms, trained), self._gram(terms, held)
        order = selection.backward(known, ridge)[: self.max_terms]
        fits = [selection.solve(known, ridge, order[: count + 1]) for count in range(len(order))]
        errors = np.array([selection.left_over(unseen, order[: len(w)], w) for w in fits])
        best = int(np.argmax(errors <= errors.min() * (1 + CHANCE / _total(held))))
        curve = decibels((errors + 1e-300) / (unseen[-1, -1].real + 1e-300)).tolist()
        delay, fraction, carrier, offset = self.alignment
        return Model(
            tuple(terms[at] for at in order[: best + 1]),
            fits[best],
            self.peak,
            1.0,
            fraction,
            carrier,
            offset,
            self.real,
            delay + fraction,
            self._rms,
            curve[best],
            nmse_by_terms_db=tuple(curve),
        )

    def refit(self, model: Model) -> Model:
        """With the coefficients that fit all the samples."""
        runs = list(pieces_of(self._valid(model.regressors), 1))
        coefficients = selection.solve(self._gram(model.terms, runs), self._ridges(model.terms))
        return replace(model, coefficients=coefficients.real if self.real else coefficients)

    def _with_ceiling(self, model: Model) -> Model:
        """Settle what happens past the peak, by how far the model is from linear."""
        assert model.nmse_db is not None
        linear_db, ceiling = model.nmse_db, UNLIMITED
        if not model.linear:
            linear_db = self.choose([LINEAR, CONSTANT]).nmse_db or 0.0
            # An amplifier with this much cubic distortion of Gaussian noise would saturate there.
            distortion = max(10 ** (linear_db / 10) - 10 ** (model.nmse_db / 10), selection.EXACT)
            compression = min(1 / 3, (distortion / 2) ** 0.5 * (self.peak / self._rms) ** 2)
            ceiling = max(1.0, 2 / (27 * compression) ** 0.5 / (1 - compression))
        return replace(model, ceiling=ceiling, linear_nmse_db=linear_db)

    def _ridges(self, terms: Sequence[Term]) -> np.ndarray:
        """The strongest path is spared, so that where x says nothing the model tends to a wire."""
        wire = LINEAR.delayed(self.alignment.delay)
        return np.array([selection.LEAST_RIDGE if t == wire else self._ridge for t in terms])

    def _spans(self, shapes: Sequence[Term]) -> tuple[list[list[Term]], int]:
        """Groups of shapes, each at its first lag, and the number of lags to try from there."""
        delay = self.alignment.delay
        overlap = min(self.x.count + delay, self.d.count) - max(0, delay)
        before, after = min(BEFORE, overlap // 32), min(AFTER, overlap // 16)
        lags = before + after + 1
        # Long filters and lagged envelopes cost samples at each end.
        near = [k * lags for k in NEIGHBOURS] if overlap >= 32 * lags else []
        shapes = [s for s in shapes if all(abs(each.lag) <= before for each in s.factors)]
        if self.real:
            shapes = [s for s in shapes if all(each.kind != "conjugate" for each in s.factors)]
        echoes = [shape for shape in ECHO_SHAPES if shape in shapes]
        groups = [(0, shapes), *((start, echoes) for start in near)]
        for index, path in enumerate(self._paths):
            groups.append((path - delay, echoes if index < STRONG_PATHS else [LINEAR]))
        return [[s.delayed(delay + at - before) for s in group] for at, group in groups], lags

    def _regressors(self, terms: Sequence[Term]) -> Regressors:
        return Regressors(terms, self.peak, self.alignment.fraction)

    def _valid(self, regressors: Regressors) -> list[tuple[int, int]]:
        """The start and stop of each stretch of d for which all that these read is known."""
        stretches = self._pair.runs(regressors.past + regressors.future + 1, -regressors.future)
        if sum(stop - start for start, stop in stretches) < LEAST_SAMPLES * 2 // 3:
            raise ValueError("the signals overlap too little for a model")
        return stretches

    def _spread(self, stretches: list[tuple[int, int]]) -> list[Run]:
        """At most RUNS runs: from each part of the recording, the one with the highest peak."""
        delay = self.alignment.delay
        bursts = spans_of(self._peaks > QUIET * self._rms) * PEAK_EVERY + delay
        both = np.vstack([np.clip(bursts, start, stop) for start, stop in stretches])
        lively = both[both[:, 0] < both[:, 1]]
        if (total := int(np.diff(lively).sum())) < LEAST_SAMPLES * 2 // 3:
            raise ValueError("x is silent where the signals overlap")
        length = min(RUN_LENGTH, max(-(-total // RUNS), min(PEAK_EVERY, -(-total // 8))))
        runs = [(at, min(length, b - at)) for a, b in lively.tolist() for at in range(a, b, length)]

        def merit(run: Run) -> float:
            first, last = ((at - delay) // PEAK_EVERY for at in (run[0], sum(run) - 1))
            return run[1] * self._peaks[first : last + 1].max()

        parts = np.array_split(np.arange(len(runs)), min(RUNS, len(runs)))
        return [max(runs[part[0] : part[-1] + 1], key=merit) for part in parts]

    def _desired(self, start: int, count: int) -> np.ndarray:
        """d, less the offset and the carrier."""
        d, (_, _, carrier, offset) = self.d.read(start, count), self.alignment
        if carrier:
            d = (d - offset) * rotation(-carrier, start, count)
        return d.astype(np.complex64)

    def _streams(
        self, spans: list[list[Term]], lags: int, runs: list[Run]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        readers = [self._regressors([s for s in span if s.factors]) for span in spans]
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
            yield np.vstack(rows), self._desired(start, count).astype(complex)

    def _gram(self, terms: Sequence[Term], runs: list[Run]) -> np.ndarray:
        regressors = self._regressors(terms)
        basis, gram = regressors.basis(), np.zeros((len(terms) + 1,) * 2, complex)
        for start, count in runs:
            gram += basis.correlate(
                regressors.window(self.x, start, count), self._desired(start, count)
            )
        return gram

    def _settle_carrier(self, model: Model) -> bool:
        """Measure the carrier and the offset against this model. Return whether that mattered.

        A gain that merely wanders is not taken for a carrier offset, which would not predict it.
        """
        if self.real:
            return False
        plain = replace(model, carrier=0.0, offset=0j)
        predicted = [plain.output(self.x, *run) for run in self._runs]
        observed = [self._desired(*run) for run in self._runs]
        errors = [a - b for a, b in zip(observed, predicted, strict=True)]
        change, weight = drift([start for start, _ in self._runs], predicted, observed)
        old, energy = self.alignment, sum(float(np.vdot(e, e).real) for e in errors)
        carrier, offset = 0.0, 0j
        if weight * (old.carrier + change) ** 2 > CARRIER_COST * max(
            energy - weight * change**2, energy / 100
        ):
            turns = np.concatenate([rotation(-old.carrier, *run) for run in self._runs])
            # The part of the offset that a constant term can hold is left to it.
            apart = turns - turns.mean()
            left = np.vdot(apart, np.concatenate(errors))
            carrier = wrapped(old.carrier + change)
            offset = complex(old.offset + left / (np.vdot(apart, apart).real + 1e-5 * len(turns)))
        self.alignment = old._replace(carrier=carrier, offset=offset)
        moved = weight * (carrier - old.carrier) ** 2
        return moved + _total(self._runs) * abs(offset - old.offset) ** 2 > NEGLIGIBLE * energy

    def _find_paths(self, model: Model, max_delay: int) -> Model:
        """Add the strongest path in what a simple model leaves, until there is no new one."""
        delay = self.alignment.delay
        first, last = max(0, delay), min(self.d.count, self.x.count + delay)
        # A path further off would leave few samples for which all of x is known.
        length, reach = (
            min(STRETCH, last - first),
            min(max_delay, (last - first) // 3, STRETCH // 3),
        )
        start = liveliest(self.d, first, last, length)
        x = Recording.of(self.x.read(start - delay, length).astype(np.complex64))
        while len(self._paths) < min(MOST_PATHS, self.max_terms):
            if (model.nmse_db or 0) < decibels(10 * selection.EXACT):
                break
            plain = replace(model, carrier=0.0, offset=0j)
            left = self._desired(start, length) - plain.output(self.x, start, length)
            found = strongest_path(Pair(x, Recording.of(left)), reach)
            spans, lags = self._spans([LINEAR])
            if found is None or any(0 <= delay + found - span[0].lag < lags for span in spans):
                break
            self._paths.append(delay + found)
            model = self.choose(FEW_SHAPES)
        return model

    def _between_samples(self) -> Alignment:
        """The delay at which the distortion, or else the signal, is best matched without memory."""
        from scipy import optimize  # slow to import

        whole, runs = self.alignment, self._runs[:: len(self._runs) // 8 + 1]
        distortion = [shape for shape in FEW_SHAPES if len(shape.factors) == 2]
        taps = [CONSTANT, *(LINEAR.delayed(lag) for lag in range(-8, 9))]

        def at(shift: float) -> Alignment:
            return whole._replace(delay=whole.delay + round(shift), fraction=shift - round(shift))

        def error(shift: float, shapes: list[Term]) -> float:
            self.alignment = at(shift)
            gram = self._gram([shape.delayed(self.alignment.delay) for shape in shapes], runs)
            self.alignment = whole
            coefficients = selection.solve(gram, np.full(len(shapes), selection.LEAST_RIDGE))
            return selection.left_over(gram, list(range(len(shapes))), coefficients)

        if _total(runs) < 512:  # the interpolator would cost too many of the samples
            return whole
        grid, shapes = np.arange(-2, 2.1, 0.25), [*taps, *distortion]
        errors = [error(shift, shapes) for shift in grid]
        if min(errors) > 0.9 * min(error(shift, taps) for shift in (0, grid[np.argmin(errors)])):
            shapes = [CONSTANT, LINEAR]
            errors = [error(shift, shapes) for shift in grid]
        near = grid[np.argmin(errors)]
        best = optimize.minimize_scalar(
            error, bounds=(near - 0.25, near + 0.25), args=(shapes,), method="bounded"
        )
        return (
            at(float(best.x))
            if best.fun * (1 + FRACTION_COST) < error(round(near), shapes)
            else whole
        )


def _total(runs: list[Run]) -> int:
    return sum(count for _, count in runs)


def _cost(model: Model) -> float:
    return (model.nmse_db or 0) * np.log(10) / 10 + TERM_COST * np.log(len(model.terms))


def quick_nmse_db(x: Recording, d: Recording, delay: int) -> float | None:
    """Of a simple model on one short stretch. None if that comes out linear, or cannot be made."""
    first, last = max(0, delay), min(d.count, x.count + delay)
    length = min(STRETCH // 4, last - first)
    start = liveliest(d, first, last, length)
    try:
        stretches = Recording.of(x.read(start - delay, length)), Recording.of(d.read(start, length))
        model = ModelFitter(*stretches, 40).choose(FEW_SHAPES)
    except ValueError:
        return None
    return None if model.linear else model.nmse_db


def recording_of(name: str, values: ArrayLike) -> Recording:
    """With no copy of the samples."""
    array = np.asarray(values)
    dtype = np.result_type(array, np.float32) if array.dtype.kind in "iufc" else np.float32
    return Recording.of(checks.signal(name, array, dtype))


def fit_model(x: ArrayLike, d: ArrayLike, max_terms: int = 50, max_delay: int = 100_000) -> Model:
    """Find the delay and the offsets from x to d, and the few terms that explain d best."""
    return ModelFitter(recording_of("x", x), recording_of("d", d), max_terms).fit(max_delay)
