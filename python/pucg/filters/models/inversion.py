"""Finds the predistorter for a model of an amplifier, by direct learning."""

from dataclasses import replace

import numpy as np

from pucg.filters.models.candidates import AMPLIFIER_SHAPES, FEW_SHAPES
from pucg.filters.models.fit import ModelFitter
from pucg.filters.models.model import Model
from pucg.filters.models.terms import UNLIMITED
from pucg.recording import Recording, finite
from pucg.signals import spans_of

# Those that vanish with the signal and share its phase, so that silence stays silent.
SHAPES = tuple(
    shape
    for shape in (*FEW_SHAPES, *AMPLIFIER_SHAPES)
    if shape.factors and shape.factors[0].kind != "power"
)
# The amplifier's gain at the peak is measured on so many of the largest samples.
TOP = 8
# The terms are chosen to fit the drive plus this share of the error: iterative learning control.
STEP = 0.7
# Levenberg-Marquardt steps at most, the first damping, and the share of the error that a step must
# save for another to follow.
MOST_STEPS, DAMPING, WORTH = 4, 0.1, 0.2
# Samples worked on together, and those at each end whose output depends on what came before.
PIECE, MARGIN = 8192, 96


def limited(signal: np.ndarray, limit: float | np.ndarray) -> np.ndarray:
    """In place, with each phase kept and each amplitude at most the limit, even once rounded."""
    amplitudes = np.abs(signal)
    over = np.flatnonzero(amplitudes > limit * (1 - 3e-7))
    signal[over] *= np.broadcast_to(limit, signal.shape)[over] * (1 - 5e-7) / amplitudes[over]
    return signal


def fit_aligned(x: np.ndarray, d: np.ndarray, max_terms: int) -> Model:
    fitter = ModelFitter(Recording.of(x), Recording.of(d), max_terms)
    return fitter.refit(fitter.choose(SHAPES))


class _Goal:
    """The amplifier's output should be x times its gain at the peak."""

    def __init__(self, amplifier: Model, x: np.ndarray, peak: float) -> None:
        self._amplifier, self._peak = amplifier, peak
        self._basis = amplifier.regressors.basis()
        self.pieces = [
            slice(at, min(stop, at + PIECE + 2 * MARGIN))
            for start, stop in spans_of(np.isfinite(x))
            for at in range(start, stop - 2 * MARGIN, PIECE)
        ]
        self.x = finite(x)
        top = np.argpartition(np.abs(self.x), -TOP)[-TOP:]
        plain = amplifier.predict(limited(self.x.copy(), peak))
        gain = abs(np.vdot(self.x[top], plain[top])) / np.vdot(self.x[top], self.x[top]).real
        gain *= np.exp(1j * np.angle(np.vdot(self.x, plain)))
        self._coefficients = (amplifier.coefficients / gain).astype(np.complex64)

    def error(self, piece: slice, drive: np.ndarray) -> np.ndarray:
        """Between the margins."""
        y, drive = (
            np.empty(len(drive) - 2 * MARGIN, np.complex64),
            limited(drive.copy(), self._peak),
        )
        window = self._amplifier.regressors.window(Recording.of(drive), MARGIN, len(y))
        self._basis.evaluate(window, self._coefficients, y)
        return self.x[piece][MARGIN:-MARGIN] - y

    def drive(self, model: Model | None, piece: slice) -> np.ndarray:
        return model.predict(self.x[piece]) if model else self.x[piece]

    def cost(self, model: Model | None) -> float:
        errors = (self.error(piece, self.drive(model, piece)) for piece in self.pieces)
        return sum(float(np.vdot(e, e).real) for e in errors)

    def equations(self, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """JᵀJ and Jᵀe, J being the output's Jacobian over the coefficients' real and
        imaginary parts. Also the Gram matrix of the drive's own Jacobian, which damps the step."""
        size = len(model.terms)
        gram, own = np.zeros((2 * size + 1,) * 2), np.zeros((size, size), complex)
        singles = [replace(model, terms=(term,), coefficients=np.ones(1)) for term in model.terms]
        for piece in self.pieces:
            rows = np.array([single.predict(self.x[piece]) for single in singles])
            drive = model.coefficients.astype(np.complex64) @ rows
            error, nudges = (
                self.error(piece, drive),
                1e-3 * self._peak / (np.abs(rows).max(1) + 1e-6),
            )
            slopes = [
                (error - self.error(piece, drive + np.complex64(nudge * direction) * row))
                / np.float32(nudge)
                for direction in (1, 1j)
                for row, nudge in zip(rows, nudges, strict=True)
            ]
            parts = np.array([*slopes, error]).view(np.float32).astype(float)
            gram += parts @ parts.T
            own += model.regressors.basis().correlate(
                model.regressors.window(Recording.of(self.x[piece]), 0, len(drive)), drive
            )[:-1, :-1]
        return (
            gram[:-1, :-1],
            gram[:-1, -1],
            np.block([[own.real, -own.imag], [own.imag, own.real]]),
        )


def invert(
    amplifier: Model, x: np.ndarray, present: Model | None, max_terms: int, peak: float
) -> Model | None:
    """A better predistorter than the present one for this x, which has NaN between its captures.

    If there is none, the present one.
    """
    goal, target = _Goal(amplifier, x, peak), np.full_like(x, np.nan)
    for piece in goal.pieces:
        drive = goal.drive(present, piece)
        step = np.float32(STEP) * goal.error(piece, drive)
        target[piece][MARGIN:-MARGIN] = limited(drive[MARGIN:-MARGIN] + step, peak)
    model = replace(fit_aligned(x, target, max_terms), ceiling=UNLIMITED)
    cost, damping = goal.cost(model), DAMPING
    for _ in range(MOST_STEPS):
        (matrix, gradient, own), before = goal.equations(model), cost
        matrix += 1e-7 * np.diag(own.diagonal())
        while cost == before and damping < 1e3:
            real, imaginary = np.linalg.solve(matrix + damping * own, gradient).reshape(2, -1)
            trial = replace(model, coefficients=model.coefficients + real + 1j * imaginary)
            if (trial_cost := goal.cost(trial)) < cost:
                model, cost = trial, trial_cost
            else:
                damping *= 10
        if cost > (1 - WORTH) * before:
            break
    return model if cost < goal.cost(present) else present
