"""Fits a nonlinear model from one whole recording to another, and chooses its terms."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pucg.filters.alignment import strongest_path
from pucg.filters.fit import MAX_DELAY, Fitter
from pucg.filters.models import selection
from pucg.filters.models.alignment import STRETCH, Alignment, active_stretch, align, drift
from pucg.filters.models.candidates import (
    CONSTANT,
    ECHO_SHAPES,
    FEW_SHAPES,
    LINEAR,
    SHAPES,
    Candidates,
)
from pucg.filters.models.data import Data, Run
from pucg.filters.models.model import MAX_TERMS, Model, on_clock, rotation
from pucg.filters.models.terms import UNLIMITED, Term
from pucg.filters.normal import Pair, pieces_of
from pucg.recording import Recording
from pucg.settings import checks
from pucg.signals import decibels, wrapped

# Every shape is tried from so many lags before the strongest path to so many after it. That is one
# span, and the simplest shapes are tried in the spans of NEIGHBOURS too, and round each far path.
BEFORE, AFTER, NEIGHBOURS = 12, 20, (1, -1, 2)
MOST_PATHS, STRONG_PATHS = 32, 4
SAMPLES_A_TERM = 8
# A needless term lowers the error by about the noise of one sample; by that of this many samples
# with a probability of e⁻¹⁰.
CHANCE = 10
# Shares of the error that must be saved by a fractional delay, by e times as many terms, and by a
# carrier offset. An alignment that saves less than the last share is not worth choosing again for.
FRACTION_COST, TERM_COST, CARRIER_COST, NEGLIGIBLE = 0.02, 0.04, 0.5, 0.005
# A clock error is sought if a separate delay for each run of samples saves this share of the error,
# or if the NMSE is as high as when the delay drifts over many samples. The search has so many taps.
SLIPPING, SMEARED_DB, CLOCK_TAPS = 0.1, -10, 31


class ModelFitter:
    """Aligns d with x and chooses terms, in turns."""

    def __init__(self, x: Recording, d: Recording, max_terms: int) -> None:
        self.max_terms = checks.whole_number("max_terms", max_terms, 1, MAX_TERMS)
        self._data, self._paths = Data(x, d), list[int]()
        # Of the last choice of terms.
        self._runs, self._ridge = list[Run](), selection.LEAST_RIDGE

    def fit(self, max_delay: int, shapes: Sequence[Term] = SHAPES) -> Model:
        max_delay = checks.whole_number("max_delay", max_delay, 0, MAX_DELAY)
        if (found := align(self._data.x, self._data.d, max_delay)) is None:
            raise ValueError(
                f"the signals do not match at one delay within {max_delay} samples: "
                "they are unrelated, further apart, or too short"
            )
        self._data.alignment = found
        if self._settle_carrier(simple := self.choose(FEW_SHAPES)):
            simple = self.choose(FEW_SHAPES)
        self._settle_carrier(self._find_paths(simple, max_delay))
        model, between = self.choose(shapes), self._between_samples()
        if between.fraction:
            model = self._if_better(model, between, shapes, FRACTION_COST)
        if self._settle_carrier(model):
            model = self.choose(shapes)
        # Where the amplitude only rises, AM/PM looks like a small carrier offset.
        if 0 < abs(model.carrier) * self._data.d.count < 1:
            still = self._data.alignment._replace(carrier=0.0, offset=0j)
            model = self._if_better(model, still, shapes, -np.log1p(CARRIER_COST))
        if not (model.nmse_db or 0) < 0:
            raise ValueError("no model of these signals predicts the samples that were held out")
        if not (model.linear or model.fraction):  # its terms have made up any fraction
            between = self._between_samples(distorted=False)
            model = replace(model, delay=between.delay + between.fraction)
        return self._with_ceiling(self.refit(model))

    def _if_better(
        self, model: Model, alignment: Alignment, shapes: Sequence[Term], margin: float
    ) -> Model:
        """The model at another alignment, if that is better by the margin."""
        before = self._data.alignment, self._runs, self._ridge
        self._data.alignment = alignment
        if _cost(other := self.choose(shapes)) + margin < _cost(model):
            return other
        self._data.alignment, self._runs, self._ridge = before
        return model

    def choose(self, shapes: Sequence[Term]) -> Model:
        """The fewest terms that do as well on the held-out runs as any number does."""
        spans, lags = self._spans(shapes)
        ends = [shape.delayed(lag) for span in spans for shape in span for lag in (0, lags - 1)]
        runs = self._runs = self._data.spread(self._data.valid(self._data.regressors(ends)))
        held, trained = runs[2::4], [run for at, run in enumerate(runs) if at % 4 != 2]
        candidates = Candidates(
            [shape for span in spans for shape in span],
            lags,
            self._data.alignment.delay,
            self._data.streams(spans, lags, trained),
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
        known, unseen = self._data.gram(terms, trained), self._data.gram(terms, held)
        order = selection.backward(known, ridge)[: self.max_terms]
        fits = [selection.solve(known, ridge, order[: count + 1]) for count in range(len(order))]
        errors = np.array([selection.left_over(unseen, order[: len(w)], w) for w in fits])
        best = int(np.argmax(errors <= errors.min() * (1 + CHANCE / _total(held))))
        curve = decibels((errors + 1e-300) / (unseen[-1, -1].real + 1e-300)).tolist()
        delay, fraction, carrier, offset = self._data.alignment
        return Model(
            tuple(terms[at] for at in order[: best + 1]),
            fits[best],
            self._data.peak,
            1.0,
            fraction,
            carrier,
            0.0,
            offset,
            self._data.real,
            delay + fraction,
            self._data.rms,
            curve[best],
            nmse_by_terms_db=tuple(curve),
        )

    def refit(self, model: Model) -> Model:
        """With the coefficients that fit all the samples."""
        runs = list(pieces_of(self._data.valid(model.regressors), 1))
        coefficients = selection.solve(
            self._data.gram(model.terms, runs), self._ridges(model.terms)
        )
        return replace(model, coefficients=coefficients.real if self._data.real else coefficients)

    def _with_ceiling(self, model: Model) -> Model:
        """Set what happens past the peak, by how far the model is from linear."""
        assert model.nmse_db is not None
        linear_db, ceiling = model.nmse_db, UNLIMITED
        if not model.linear:
            linear_db = self.choose([LINEAR, CONSTANT]).nmse_db or 0.0
            # An amplifier with this much cubic distortion of Gaussian noise would saturate there.
            distortion = max(10 ** (linear_db / 10) - 10 ** (model.nmse_db / 10), selection.EXACT)
            compression = min(
                1 / 3, (distortion / 2) ** 0.5 * (self._data.peak / self._data.rms) ** 2
            )
            ceiling = max(1.0, 2 / (27 * compression) ** 0.5 / (1 - compression))
        return replace(model, ceiling=ceiling, linear_nmse_db=linear_db)

    def _ridges(self, terms: Sequence[Term]) -> np.ndarray:
        """None on the strongest path, so that outside the band of x the model is a plain gain."""
        main_path = LINEAR.delayed(self._data.alignment.delay)
        return np.array([selection.LEAST_RIDGE if t == main_path else self._ridge for t in terms])

    def _spans(self, shapes: Sequence[Term]) -> tuple[list[list[Term]], int]:
        """Groups of shapes, each at its first lag, and the number of lags to try from there."""
        delay = self._data.alignment.delay
        overlap = min(self._data.x.count + delay, self._data.d.count) - max(0, delay)
        before, after = min(BEFORE, overlap // 32), min(AFTER, overlap // 16)
        lags = before + after + 1
        # Long filters and lagged envelopes cost samples at each end.
        near = [k * lags for k in NEIGHBOURS] if overlap >= 32 * lags else []
        shapes = [s for s in shapes if all(abs(each.lag) <= before for each in s.factors)]
        if self._data.real:
            shapes = [s for s in shapes if all(each.kind != "conjugate" for each in s.factors)]
        echoes = [shape for shape in ECHO_SHAPES if shape in shapes]
        groups = [(0, shapes), *((start, echoes) for start in near)]
        for index, path in enumerate(self._paths):
            groups.append((path - delay, echoes if index < STRONG_PATHS else [LINEAR]))
        return [[s.delayed(delay + at - before) for s in group] for at, group in groups], lags

    def _settle_carrier(self, model: Model) -> bool:
        """Measure the carrier and the offset against this model. Return whether that mattered.

        A gain that merely wanders is not taken for a carrier offset, which would not predict it.
        """
        if self._data.real:
            return False
        plain = replace(model, carrier=0.0, offset=0j)
        predicted = [plain.output(self._data.x, *run) for run in self._runs]
        observed = [self._data.desired(*run) for run in self._runs]
        errors = [a - b for a, b in zip(observed, predicted, strict=True)]
        change, weight = drift([start for start, _ in self._runs], predicted, observed)
        old, energy = self._data.alignment, sum(float(np.vdot(e, e).real) for e in errors)
        carrier, offset = 0.0, 0j
        if weight * (old.carrier + change) ** 2 > CARRIER_COST * max(
            energy - weight * change**2, energy / 100
        ):
            phasors = np.concatenate([rotation(-old.carrier, *run) for run in self._runs])
            # The part of the offset that a constant term can hold is left to it.
            apart = phasors - phasors.mean()
            left = np.vdot(apart, np.concatenate(errors))
            carrier = wrapped(old.carrier + change)
            offset = complex(old.offset + left / (np.vdot(apart, apart).real + 1e-5 * len(phasors)))
        self._data.alignment = old._replace(carrier=carrier, offset=offset)
        moved = weight * (carrier - old.carrier) ** 2
        return moved + _total(self._runs) * abs(offset - old.offset) ** 2 > NEGLIGIBLE * energy

    def slips(self, model: Model) -> bool:
        """Whether much of the error may come from a delay that differs from run to run."""
        plain, saved, energy = replace(model, carrier=0.0, offset=0j), 0.0, 0.0
        for run in (run for run in self._runs if run[1] > 2):
            y = plain.output(self._data.x, *run).astype(complex)
            slope, error = np.gradient(y), self._data.desired(*run) - y
            saved += np.vdot(slope, error).real ** 2 / (np.vdot(slope, slope).real + 1e-300)
            energy += np.vdot(error, error).real
        return saved > SLIPPING * energy or (model.nmse_db or 0) > SMEARED_DB

    def _find_paths(self, model: Model, max_delay: int) -> Model:
        """Add the strongest path in what a simple model leaves, until there is no new one."""
        delay = self._data.alignment.delay
        first, last = max(0, delay), min(self._data.d.count, self._data.x.count + delay)
        # A path further off would leave few samples for which all of x is known.
        length, reach = (
            min(STRETCH, last - first),
            min(max_delay, (last - first) // 3, STRETCH // 3),
        )
        start = active_stretch(self._data.d, first, last, length)
        x = Recording.of(self._data.x.read(start - delay, length).astype(np.complex64))
        while len(self._paths) < min(MOST_PATHS, self.max_terms):
            if (model.nmse_db or 0) < decibels(10 * selection.EXACT):
                break
            plain = replace(model, carrier=0.0, offset=0j)
            left = self._data.desired(start, length) - plain.output(self._data.x, start, length)
            found = strongest_path(Pair(x, Recording.of(left)), reach)
            spans, lags = self._spans([LINEAR])
            if found is None or any(0 <= delay + found - span[0].lag < lags for span in spans):
                break
            self._paths.append(delay + found)
            model = self.choose(FEW_SHAPES)
        return model

    def _between_samples(self, distorted: bool = True) -> Alignment:
        """The delay at which the distortion, or else the signal, is best matched without memory."""
        from scipy import optimize  # slow to import

        whole, runs = self._data.alignment, self._runs[:: len(self._runs) // 8 + 1]
        distortion = [shape for shape in FEW_SHAPES if len(shape.factors) == 2]
        taps = [CONSTANT, *(LINEAR.delayed(lag) for lag in range(-8, 9))]

        def at(shift: float) -> Alignment:
            return whole._replace(delay=whole.delay + round(shift), fraction=shift - round(shift))

        def error(shift: float, shapes: list[Term]) -> float:
            self._data.alignment = at(shift)
            gram = self._data.gram(
                [shape.delayed(self._data.alignment.delay) for shape in shapes], runs
            )
            self._data.alignment = whole
            coefficients = selection.solve(gram, np.full(len(shapes), selection.LEAST_RIDGE))
            return selection.left_over(gram, list(range(len(shapes))), coefficients)

        if _total(runs) < 512:  # the interpolator would cost too many of the samples
            return whole
        grid, shapes = np.arange(-2, 2.1, 0.25), [*taps, *distortion]
        errors = [error(shift, shapes) for shift in grid]
        if not distorted or min(errors) > 0.9 * min(
            error(shift, taps) for shift in (0, grid[np.argmin(errors)])
        ):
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
    start = active_stretch(d, first, last, length)
    try:
        stretches = Recording.of(x.read(start - delay, length)), Recording.of(d.read(start, length))
        model = ModelFitter(*stretches, 40).choose(FEW_SHAPES)
    except ValueError:
        return None
    return None if model.linear else model.nmse_db


def fit_recordings(x: Recording, d: Recording, max_terms: int, max_delay: int) -> Model:
    fitter = ModelFitter(x, d, max_terms)
    model = fitter.fit(max_delay)
    if fitter.slips(model):
        with suppress(ValueError):  # too short, or with no one path: then the model stands
            if clock := Fitter([x], d, CLOCK_TAPS, None, max_delay).drift.clock:
                other = ModelFitter(on_clock(x, clock), d, max_terms).fit(max_delay)
                if _cost(other) + np.log1p(CARRIER_COST) < _cost(model):
                    return replace(other, clock=clock)
    return model


def recording_of(name: str, values: ArrayLike) -> Recording:
    """With no copy of the samples."""
    array = np.asarray(values)
    dtype = np.result_type(array, np.float32) if array.dtype.kind in "iufc" else np.float32
    return Recording.of(checks.signal(name, array, dtype))


def fit_model(x: ArrayLike, d: ArrayLike, max_terms: int = 50, max_delay: int = 100_000) -> Model:
    """Find the delay and the offsets from x to d, and the few terms that explain d best."""
    return fit_recordings(recording_of("x", x), recording_of("d", d), max_terms, max_delay)
