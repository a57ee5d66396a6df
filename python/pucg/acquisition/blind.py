"""From unknown symbols to estimates that are worth a trial: clock, then taps, then carrier."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from pucg.acquisition.fit import central_taps, whiten
from pucg.acquisition.pilots import Framing, find_framing, pilot_carrier
from pucg.acquisition.spectral_lines import BAND_ERROR, Band, band_of, carrier_line, harmonic_of
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout
from pucg.settings.constellations import Geometry, power
from pucg.settings.tuning import ANCHOR
from pucg.signals import root_raised_cosine_at, wrapped

# Symbols for each tap that a fit without known symbols may have.
SYMBOLS_A_TAP = 8
MOST_ITERATIONS = 20
# Deviations by which a signal's kurtosis is below noise's, once the window is long enough to tell.
TELLING, TELLING_WINDOW = 3.5, 2048


def shortest_window(layout: Layout) -> int:
    """Symbols below which a search has no chance."""
    return min(256, 32 * len(layout.geometry.points) * (1 + layout.offset))


def longest_window(layout: Layout) -> int:
    """Enough for the carrier of QPSK at 0 dB to show."""
    return 16384 * (1 + layout.offset)


def _kurtosis(y: np.ndarray) -> float:
    powers = y.real**2 + y.imag**2
    return float(powers @ powers) * len(y) / (float(powers.sum()) ** 2 + 1e-30)


def _squared_line(y: np.ndarray) -> float:
    """The power of the strongest line in y², over what noise gives a bin."""
    return float(np.abs(fft.fft(y * y, 2 * len(y))).max()) ** 2 / (2 * len(y) * power(y) ** 2 or 1)


def _edges(y: np.ndarray) -> np.ndarray:
    """OQPSK's line comes from the band's edges alone, and the rest only hides it."""
    for _ in range(2):
        y = (np.roll(y, -1) - np.roll(y, 1)) * np.complex64(-0.5j)
    return y


def _signal_share(y: np.ndarray, geometry: Geometry) -> float:
    """Of the outputs' power, from their second and fourth moments."""
    gaussian = 2 if y.dtype.kind == "c" else 3
    own = _kurtosis(geometry.points - geometry.points.mean())
    return float(np.clip((gaussian - _kurtosis(y)) / max(gaussian - own, 0.1), 0.1, 0.99)) ** 0.5


def linear_taps(estimate: Estimate, stretch: Stretch) -> np.ndarray:
    """A row for each input at the stretch's own levels, with any feedback as a forward filter."""
    layout = stretch.layout
    assert estimate.taps is not None and estimate.gains is not None
    forward = layout.inputs * layout.forward_taps
    levels = (estimate.gains / stretch.gains)[:, None]
    taps = estimate.taps[:forward].reshape(layout.inputs, -1) * levels
    for lag in range(layout.sps, layout.forward_taps if layout.feedback_taps else 0):
        earlier = taps[:, lag - layout.sps :: -layout.sps][:, : layout.feedback_taps]
        taps[:, lag] += earlier @ estimate.taps[forward:][: earlier.shape[1]]
    largest = np.abs(taps).max()
    return taps / (largest if 0 < largest < np.inf else np.inf)


class BlindSearch:
    """Over the `count` outputs before `now`. `kept` is the last state that worked.

    The carrier is searched within `max_offset`, or left alone with None. `cost` counts
    multiplications.
    """

    def __init__(
        self,
        stretch: Stretch,
        now: Estimate,
        count: int,
        kept: Estimate | None,
        max_offset: float | None,
        frame: np.ndarray | None = None,
    ) -> None:
        self.stretch, self.layout, self.geometry = stretch, stretch.layout, stretch.layout.geometry
        self.count, self.kept, self.max_offset = count, kept, max_offset
        # One frame's known symbols give too coarse a frequency.
        usable = (
            frame is not None and 2 * len(frame) <= count and max_offset and not self.layout.offset
        )
        self.frame = frame if usable else None
        self.now = Estimate(now.position, (kept or now).step, now.resampling)
        self.taps = central_taps(self.layout, count // SYMBOLS_A_TAP)
        self.cost = 1e7  # the interpreter's own
        self.strong = False  # a longer window would show nothing more

    def estimates(self) -> Iterator[tuple[Estimate, int, Framing | None]]:
        """Each for the window's first output, with the number of values fitted and any frame."""
        layout, count, timing, band = self.layout, self.count, self.now, Band(0.0, None)
        if layout.input_sps > 1 or layout.offset:
            samples = self.stretch.read(self.now, -count * layout.sps, count * layout.sps)
            band = band_of(samples, layout.sps, layout.offset)
            self.cost += 400 * samples.size
            if band.centre is None and (lean := self._lean(samples)):
                back = Estimate(0, 0, frequency=-lean / layout.sps).carrier(samples.shape[1])
                band = band_of(samples * back, layout.sps, layout.offset)
                self.cost += 400 * samples.size
                if band.centre is not None:
                    band = band._replace(centre=band.centre + lean)
                elif count < TELLING_WINDOW:
                    return
        # Less than a tenth of a symbol over the window does no harm, and may be only noise.
        if layout.steer_clock and abs(band.rate_error) * count > 0.1:
            timing = timing._replace(step=timing.step / (1 + band.rate_error), resampling=True)
        start = timing.after(-count)
        for taps, y, fitted in self._filters(start, band):
            framing = None if self.frame is None else find_framing(y, self.frame)
            self.cost += 2000 * len(y) * (self.frame is not None)
            for each in dict.fromkeys([framing, None]):
                if found := self._with_carrier(start, taps, y, band, each):
                    yield found, fitted, each

    def _lean(self, samples: np.ndarray) -> float:
        """The spectrum's centroid, or 0 if it is too near to make the carrier's line ambiguous."""
        lean = np.angle(np.vdot(samples[:, :-1], samples[:, 1:])) * self.layout.sps / (2 * np.pi)
        blind = self.kept is None and self.max_offset and self.layout.sps > 1
        return float(lean) if blind and abs(lean) * self.geometry.symmetry > 1 / 4 else 0.0

    def _filters(self, start: Estimate, band: Band) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """Taps, their outputs, and how many were fitted: the simplest first."""
        layout, taps = self.layout, self.taps
        regressors = self.stretch.regressors(start, self.count, taps)
        starts = self._matched_filters(regressors, band)
        matched = regressors @ starts[0]
        self.cost += 20 * regressors.size
        below = (2 - _kurtosis(matched)) * self.count**0.5 / 2
        if self.geometry.dimensions == 1:  # whose square has a line, through any channel
            below = max(below, (_squared_line(matched) - np.log(self.count)) / 3)
        gaussian = below < TELLING * min(1, self.count / TELLING_WINDOW)
        if gaussian and band.centre is None and layout.inputs == 1 and layout.dtype.kind == "c":
            return
        if self.kept:
            kept = linear_taps(self.kept, self.stretch).astype(np.complex64)
            every = self.stretch.regressors(start, self.count, range(layout.forward_taps))
            yield kept, every @ kept.ravel(), 0
            starts.insert(0, kept[:, taps.start : taps.stop].ravel())
        else:
            yield self._padded(starts[0]), matched, 0
        columns = regressors
        if layout.offset:  # the real part of the output is a real filter on I and Q
            if (line := self._carrier(start, matched, band)) is None:
                return
            turned = regressors * line.carrier(self.count).conj()[:, None]
            columns = np.hstack([turned.real, -turned.imag]).astype(np.complex64)
            starts = [np.append(each.real, each.imag) for each in starts]
        basis, root = whiten(columns)
        adjoint = basis.conj().T.copy()
        self.cost += 8 * columns.size * columns.shape[1]
        # The last start predicts the middle sample from the others, which rids it of any tone.
        middle = min(max(layout.delay * layout.sps - taps.start, 0), len(taps) - 1)
        found: list[np.ndarray] = []
        for weights in [*(adjoint @ (columns @ each) for each in starts), root[middle].conj()]:
            weights = self._least_gaussian(basis, adjoint, weights)
            if all(abs(np.vdot(weights, other)) < 0.99 for other in found):
                found.append(weights)
                solution = root @ weights
                if layout.offset:
                    solution = [1, 1j] @ solution.real.reshape(2, -1)
                solution = solution.astype(np.complex64)
                yield self._padded(solution), regressors @ solution, len(weights)

    def _padded(self, taps: np.ndarray) -> np.ndarray:
        rows = np.zeros((self.layout.inputs, self.layout.forward_taps), np.complex64)
        rows[:, self.taps.start : self.taps.stop] = taps.reshape(len(rows), -1)
        return rows

    def _matched_filters(self, regressors: np.ndarray, band: Band) -> list[np.ndarray]:
        """For the first input, the one with the most open eye and another half a symbol from it."""
        layout, phases = self.layout, 4 if self.layout.input_sps > 1 or self.layout.offset else 1
        places = np.arange(self.taps.start, self.taps.stop) / layout.sps - layout.delay
        times = places - (np.arange(phases)[:, None] - phases // 2) / phases
        if phases == 1:
            filters = 1.0 * (np.abs(times) == np.abs(times).min())
        else:
            filters = root_raised_cosine_at(times / (1 + layout.offset), 0.5)
        if layout.dtype.kind == "c":
            filters = filters * np.exp(2j * np.pi * (band.centre or 0) * places)
        filters = np.pad(filters, ((0, 0), (0, regressors.shape[1] - len(places))))
        filters = filters.astype(np.complex64)
        outputs = filters @ regressors.T
        if layout.offset:
            closed = [-max(_squared_line(y), _squared_line(_edges(y))) for y in outputs]
        else:
            closed = [_kurtosis(y) for y in outputs]
        best = int(np.argmin(closed))
        return [filters[k] for k in dict.fromkeys([best, (best + phases // 2) % phases])]

    def _least_gaussian(
        self, basis: np.ndarray, adjoint: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Shalvi and Weinstein's iteration, which needs no carrier, no scale and no step size."""
        length = len(basis)
        improper = abs(np.mean(self.geometry.points**2)) > self.geometry.power / 2
        weights = (weights / (np.linalg.norm(weights) + 1e-30)).astype(np.complex64)
        for iteration in range(MOST_ITERATIONS):
            y = basis @ (weights * np.float32(length**0.5))
            cumulant = (y.real**2 + y.imag**2 - 2) * y
            if improper:
                # Without this term, two BPSK symbols at right angles look as good as one.
                square = fft.fft(y * y)
                cumulant -= y.conj() * fft.ifft(square * (np.abs(square) > 4 * length**0.5))
            last, weights = weights, adjoint @ cumulant
            weights /= np.float32(np.linalg.norm(weights) + 1e-30)
            self.cost += 8 * basis.size + 100 * length
            settled = abs(np.vdot(last, weights)) > 1 - max(1e-5, 0.01 / length)
            if settled or (iteration == 8 and _kurtosis(y) > 1.9):
                break
        return weights

    def _carrier(self, start: Estimate, y: np.ndarray, band: Band) -> Estimate | None:
        """`start` with the carrier of these outputs, if they have a clear line."""
        geometry, turn = self.geometry, self.layout.turn
        share = 0.5 if self.layout.offset else _signal_share(y, geometry)
        self.strong |= share > 0.9 and self.count >= max(2048, 256 * len(geometry.points))
        y = y * np.float32(np.sqrt(geometry.power / (power(y) or 1)))
        harmonic = harmonic_of(geometry, round(-np.log2(1 - share)))
        expected = self.kept.frequency if self.kept and self.max_offset else turn
        if (
            band.centre is not None
            and self.max_offset
            and abs(turn + band.centre - expected) > BAND_ERROR
        ):
            expected = turn + float(np.clip(band.centre, -self.max_offset, self.max_offset))
        line = carrier_line(y, harmonic, expected, turn, self.max_offset or 0.0)
        self.cost += line.cost
        if self.layout.offset and not line.clear:
            line = carrier_line(_edges(y), harmonic, expected, turn, self.max_offset or 0.0)
            self.cost += line.cost
        if not line.clear:
            return None
        found = start._replace(phase=line.phase, frequency=line.frequency, ramp=line.ramp)
        if harmonic.order > geometry.symmetry:  # which leaves phases and frequencies that differ
            steps = np.arange(harmonic.order // geometry.symmetry) / harmonic.order
            faster = (
                wrapped((steps + line.frequency - expected) * geometry.symmetry) / geometry.symmetry
                + expected
            )
            rivals = [
                found._replace(phase=line.phase + a, frequency=b)
                for a in steps
                for b in faster[: None if self.max_offset else 1]
            ]
            middle, some = len(y) // 2, y[len(y) // 2 :][:1024]
            found = min(
                rivals,
                key=lambda each: geometry.evm(some * each.after(middle).carrier(len(some)).conj()),
            )
        return found

    def _with_carrier(
        self, start: Estimate, taps: np.ndarray, y: np.ndarray, band: Band, framing: Framing | None
    ) -> Estimate | None:
        layout, geometry, stretch = self.layout, self.geometry, self.stretch
        # A mean is taken for DC if it stands out from what the symbols' own would be.
        means, offsets = stretch.means * stretch.gains, np.zeros(layout.inputs, complex)
        if abs(geometry.points.mean()) ** 2 > 1e-6 * geometry.power:
            y = y + np.complex64(means @ taps.sum(axis=1))
        else:
            offsets = stretch.means * (np.abs(means) ** 2 * self.count > 12 * geometry.power)
        if layout.dtype.kind != "c":
            y, taps, offsets = y.real, taps.real, offsets.real
        elif framing and self.frame is not None:
            known = np.resize(np.roll(self.frame, framing.origin), len(y))
            middle = layout.turn * (1 - 2 * framing.mirrored) + (band.centre or 0)
            unit = y * np.sqrt(geometry.power / power(y))
            phase, frequency = pilot_carrier(
                unit,
                known.conj() if framing.mirrored else known,
                geometry,
                _signal_share(y, geometry),
                middle,
                self.max_offset or 0,
            )
            start = start._replace(phase=phase, frequency=frequency)
        elif (line := self._carrier(start, y, band)) is None:
            return None
        else:
            start = line
            y = (y * start.carrier(len(y)).conj()).real if layout.offset else y
        share = _signal_share(y, geometry)
        scale = np.sqrt(share * geometry.power / (power(y) or 1))
        return start._replace(
            gains=stretch.gains,
            offsets=offsets,
            taps=np.append(taps * scale, np.zeros(layout.feedback_taps)),
            weight=(1 - share) * max(ANCHOR * layout.size, self.count // 8),
            snr=share / (1 - share),
            span=self.count,
            hold=True,
        )
