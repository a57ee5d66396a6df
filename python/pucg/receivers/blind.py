"""From unknown symbols to an Estimate: clock, then taps, then carrier, then decisions.

Once there are decisions they stand in for a training, so the rest is pucg.acquisition.fit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.acquisition.fit import Fit, central_taps, fit_known, whiten
from pucg.acquisition.spectral_lines import CLEAR_LINE, carrier_line, harmonic_of, symbol_rate_error
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout
from pucg.engine.reference.lock import is_varied, miss_of
from pucg.receivers.landmark import find_symbols, linear_taps
from pucg.settings.constellations import power
from pucg.settings.tuning import LOCK_ERROR

# Symbols for each tap that a fit without known symbols may have.
SYMBOLS_A_TAP = 8
MOST_ITERATIONS = 40
DECISION_ROUNDS = 4
# A poor local minimum may be good enough to lock, so only a far smaller miss ends the search.
CLEAN, BETTER = LOCK_ERROR / 5, 0.8


class Found(NamedTuple):
    estimate: Estimate  # at the output after the stretch
    miss: float  # as the lock's


def shortest_window(layout: Layout) -> int:
    """Symbols below which a search has no chance."""
    return min(256, 32 * len(layout.geometry.points))


def longest_window(layout: Layout) -> int:
    """Denser constellations need a more exact filter before decisions are any good."""
    return int(np.clip(256 * len(layout.geometry.points), 2048, 16384))


def _decided_length(layout: Layout) -> int:
    return int(np.clip(64 * len(layout.geometry.points), 256, 2048))


def _kurtosis(y: np.ndarray) -> float:
    powers = y.real**2 + y.imag**2
    return float(powers @ powers) * len(y) / (float(powers.sum()) ** 2 + 1e-30)


def _is_white(decided: np.ndarray) -> bool:
    """A tone or an idle pattern is not, even under a wrong carrier that makes it look varied."""
    sums = np.abs(fft.ifft(np.abs(fft.fft(decided, 2 * len(decided))) ** 2)[: len(decided) // 2])
    return bool(sums[1:].max() < 0.6 * sums[0])


def _least_gaussian(basis: np.ndarray, weights: np.ndarray, improper: bool) -> np.ndarray:
    """Shalvi and Weinstein's iteration, which needs no carrier, no scale and no step size."""
    length, adjoint = len(basis), basis.conj().T.copy()
    for iteration in range(MOST_ITERATIONS):
        y = basis @ weights
        y /= np.float32(power(y) ** 0.5 + 1e-30)
        cumulant = (y.real**2 + y.imag**2 - 2) * y
        if improper:
            # Without this term, two neighbouring BPSK symbols at right angles look as good as one.
            square = fft.fft(y * y)
            cumulant -= y.conj() * fft.ifft(square * (np.abs(square) > 4 * length**0.5))
        last, weights = weights, adjoint @ cumulant
        weights /= np.float32(np.linalg.norm(weights) + 1e-30)
        settled = abs(np.vdot(last, weights)) > (1 - 1e-5) * np.linalg.norm(last)
        if settled or (iteration == 8 and _kurtosis(y) > 1.9):
            break
    return basis @ weights


class BlindSearch:
    """Over the `count` outputs before `now`. `kept` is the last state that worked, at `now`."""

    def __init__(
        self,
        stretch: Stretch,
        now: Estimate,
        count: int,
        kept: Estimate | None,
        max_offset: float | None,
    ) -> None:
        self.stretch, self.layout, self.geometry = stretch, stretch.layout, stretch.layout.geometry
        self.count, self.kept, self.max_offset = count, kept, max_offset
        self.now = Estimate(now.position, (kept or now).step, now.resampling)
        self.decided = min(count, _decided_length(self.layout))
        self.most_taps = self.decided // SYMBOLS_A_TAP

    def best(self, in_place: bool) -> Found | None:
        """The first clean estimate, or else the best that has a clear carrier.

        With `in_place`, it keeps the symbols where the kept state had them.
        """
        best = None
        for timing, symbols in self._candidates():
            fit = self._polish(timing, symbols)
            if fit and (not best or self._miss(fit) < BETTER * self._miss(best)):
                best = fit
                if self._miss(fit) < CLEAN:
                    break
        if best is None:
            return None
        self.kept = self.kept if in_place else None
        return Found(self._placed(best), self._miss(best))

    def _miss(self, fit: Fit) -> float:
        """A fit to its own decisions flatters itself, by as much as it has free values."""
        free = (
            1 - len(central_taps(self.layout, self.most_taps)) * self.layout.inputs / self.decided
        )
        return miss_of(fit.symbols, self.geometry.decide(fit.symbols), self.geometry) / free**2

    def _timings(self) -> Iterator[Estimate]:
        if self.kept:
            yield self.now
        if self.layout.steer_clock:
            sps = self.layout.sps
            error = symbol_rate_error(
                self.stretch.read(self.now, -self.count * sps, self.count * sps), sps
            )
            # Less than a tenth of a symbol over the window does no harm, and may be only noise.
            if error and abs(error) * self.count > 0.1:
                yield self.now._replace(step=self.now.step / (1 + error), resampling=True)
        if not self.kept:
            yield self.now

    def _candidates(self) -> Iterator[tuple[Estimate, np.ndarray]]:
        """Timings, and outputs that may be the symbols but for their carrier and scale."""
        layout, recent = self.layout, slice(-self.decided, None)
        taps = central_taps(layout, self.count // SYMBOLS_A_TAP)
        improper = abs(np.mean(self.geometry.points**2)) > self.geometry.power / 2
        for timing in self._timings():
            regressors = self.stretch.regressors(timing.after(-self.count), self.count, taps)
            middle = min(max(layout.delay * layout.sps - taps.start, 0), len(taps) - 1)
            # Half a symbol apart, since the eye is open at one of them.
            starts = [regressors[:, k] for k in {middle, max(0, middle - layout.sps // 2)}]
            if self.kept:
                every = self.stretch.regressors(
                    timing.after(-self.count), self.count, range(layout.forward_taps)
                )
                starts.insert(0, every @ linear_taps(self.kept, self.stretch))
            for start in sorted(starts, key=_kurtosis)[:1] if not self.kept else starts[:1]:
                yield timing, start[recent]
            basis, root = whiten(regressors)
            # The last start predicts the middle sample from the others, which rids it of any tone.
            for weights in [*(basis.conj().T @ start for start in starts[:2]), root[middle].conj()]:
                yield timing, _least_gaussian(basis, weights, improper)[recent]

    def _polish(self, timing: Estimate, y: np.ndarray) -> Fit | None:
        geometry, harmonic = self.geometry, harmonic_of(self.geometry)
        mean = geometry.points.mean()
        y = y * np.sqrt((geometry.power - abs(mean) ** 2) / (power(y) or 1))
        estimate = timing.after(-self.decided)
        if self.layout.dtype.kind == "c":
            expected = self.kept.frequency if self.kept and self.max_offset else 0.0
            line = carrier_line(y, harmonic, expected, self.max_offset or 0.0)
            if line.strength < CLEAR_LINE + 4 and not mean:
                return None
            frequency = self._alias(line.frequency, harmonic.order)
            estimate = estimate._replace(phase=line.phase, frequency=frequency, ramp=line.ramp)
            y = y * estimate.carrier(len(y)).conj()
        turns = np.exp(
            2j
            * np.pi
            * np.arange(
                0, 1 / geometry.symmetry - 1e-9, 1 / max(harmonic.order, 16 * (abs(mean) > 1e-6))
            )
        )
        y = min((y * turn + mean for turn in turns), key=geometry.evm)

        numbers = geometry.nearest(y)
        for _ in range(DECISION_ROUNDS):
            if not is_varied(numbers, len(geometry.points)):
                return None
            fit = fit_known(
                self.stretch,
                geometry.points[numbers],
                estimate,
                None if self.max_offset is None else 0.0,
                self.most_taps,
            )
            # Least squares shrinks what it is unsure of, which would favour the inner points.
            unbiased = (
                fit.symbols * np.sqrt(geometry.power / (power(fit.symbols) or 1))
                if len(geometry.points) > 8 and fit.error > 0.02
                else fit.symbols
            )
            before, numbers, estimate = numbers, geometry.nearest(unbiased), fit.estimate
            if np.mean(numbers != before) < 0.005:
                break
        return fit if _is_white(geometry.points[numbers] - mean) else None

    def _alias(self, frequency: float, order: int) -> float:
        """Frequencies 1/order apart give the same line. Far out, the band's own place decides."""
        other = frequency - np.sign(frequency) / order
        if (
            self.kept
            or self.layout.sps == 1
            or abs(frequency) < 0.25 / order
            or abs(other) > (self.max_offset or 0) + 0.25 / order
        ):
            return frequency
        x = self.stretch.read(self.now, -self.count * self.layout.sps, self.count * self.layout.sps)
        centre = np.angle(np.vdot(x[:, :-1], x[:, 1:])) / (2 * np.pi) * self.layout.sps
        return min(frequency, other, key=lambda each: abs(each - centre))

    def _placed(self, fit: Fit) -> Estimate:
        """With the symbols where the kept state had them, or else under the filter's middle."""
        layout, geometry = self.layout, self.geometry
        known, estimate = geometry.decide(fit.symbols), fit.estimate
        match = self.kept and find_symbols(
            self.stretch, self.kept, estimate, known * estimate.carrier(len(known))
        )
        if match:
            lag = match.lag
        else:
            assert estimate.taps is not None
            energies = (
                (np.abs(estimate.taps[: layout.size - layout.feedback_taps]) ** 2)
                .reshape(layout.inputs, -1)
                .sum(axis=0)
            )
            lag = round(
                layout.delay - energies @ np.arange(len(energies)) / energies.sum() / layout.sps
            )
        if lag:
            kept_part = known[: len(known) - lag] if lag > 0 else known[-lag:]
            timing = estimate.after(max(0, -lag))._replace(
                position=estimate.position + max(0, lag) * estimate.step
            )
            estimate = fit_known(
                self.stretch,
                kept_part,
                timing,
                None if self.max_offset is None else 0.0,
                self.most_taps,
            ).estimate
        estimate = estimate.after(len(known) - max(0, lag))
        if self.kept and (
            match := find_symbols(
                self.stretch,
                self.kept,
                estimate.after(-len(known)),
                self._outputs(estimate, len(known)),
            )
        ):
            # Of the rotations that look alike, the one nearest to where the kept carrier has got.
            turns = round((self.kept.phase - estimate.phase - match.phase) * geometry.symmetry)
            estimate = estimate._replace(phase=estimate.phase + turns / geometry.symmetry)
        return estimate

    def _outputs(self, estimate: Estimate, count: int) -> np.ndarray:
        regressors = self.stretch.regressors(
            estimate.after(-count), count, range(self.layout.forward_taps)
        )
        return regressors @ linear_taps(estimate, self.stretch)
