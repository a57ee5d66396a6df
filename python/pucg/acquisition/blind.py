"""From unknown symbols to estimates that are worth a trial: clock, then taps, then carrier."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import fft

from pucg.acquisition.budget import CALL, Steps
from pucg.acquisition.fit import central_taps, load_diagonal
from pucg.acquisition.likelihood import JUDGED, log_likelihoods, model_of
from pucg.acquisition.pilots import Framing, find_framing, pilot_carrier
from pucg.acquisition.spectral_lines import BAND_ERROR, Band, band_of, carrier_line, harmonic_of
from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout
from pucg.engine.tools import DataMatrix, make_data_matrix
from pucg.settings.constellations import Geometry, power
from pucg.settings.tuning import ANCHOR
from pucg.signals import root_raised_cosine_at, wrapped

# Symbols for each tap that a fit without known symbols may have.
SYMBOLS_A_TAP = 8
MOST_ITERATIONS = 20
# A start is whitened down to this share of the mean power.
WHITENED = 0.03
# Deviations by which a signal's kurtosis is below noise's, once the window is long enough to tell.
TELLING, TELLING_WINDOW = 3.5, 2048

# Takes an estimate for the window's first output, the number of values fitted, and any frame.
# Returns whether the search may end.
Judge = Callable[[Estimate, int, Framing | None], Steps[bool]]


def shortest_window(layout: Layout) -> int:
    """Symbols below which a search has no chance."""
    return min(256, 32 * len(layout.geometry.points) * (1 + layout.offset))


def longest_window(layout: Layout) -> int:
    """Enough for the carrier of QPSK at 0 dB to show."""
    return 16384 * (1 + layout.offset)


def _kurtosis(y: np.ndarray) -> float:
    squares, energy = y * y, float(np.vdot(y, y).real)
    return float(np.vdot(squares, squares).real) * len(y) / (energy**2 + 1e-30)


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
    return min(max((gaussian - _kurtosis(y)) / max(gaussian - own, 0.1), 0.1), 0.99) ** 0.5


@lru_cache(maxsize=16)
def _pulses(taps: range, sps: int, delay: int, phases: int, symbol: int) -> np.ndarray:
    """Filters for a symbol of so many outputs: a row for each of the timing's phases."""
    times = np.array(taps) / sps - delay - (np.arange(phases)[:, None] - phases // 2) / phases
    if phases == 1:
        return 1.0 * (np.abs(times) == np.abs(times).min())
    return root_raised_cosine_at(times / symbol, 0.5)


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

    The carrier is searched within `max_offset`, or left alone with None.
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
        self.strong = False  # a longer window would show nothing more

    def run(self, judge: Judge) -> Steps[None]:
        layout, count, timing = self.layout, self.count, self.now
        if (band := (yield from self._band())) is None:
            return
        # Less than a tenth of a symbol over the window does no harm, and may be only noise.
        if layout.steer_clock and abs(band.rate_error) * count > 0.1:
            timing = timing._replace(step=timing.step / (1 + band.rate_error), resampling=True)
        start = timing.after(-count)

        def offer(taps: np.ndarray, y: np.ndarray, fitted: int) -> Steps[bool]:
            yield (100 * CALL + 800 * count) * (self.frame is not None)
            framing = None if self.frame is None else find_framing(y, self.frame)
            for each in dict.fromkeys([framing, None]):
                yield 900 * CALL + 1000 * count if each else self._carrier_cost
                found = self._with_carrier(start, taps, y, band, each)
                if found and (yield from judge(found, fitted, each)):
                    return True
            return False

        yield from self._filters(start, band, offer)

    @property
    def _carrier_cost(self) -> float:
        return (220 * CALL + 240 * self.count) * (1 + self.layout.offset)

    def _band(self) -> Steps[Band | None]:
        """None if the spectrum leans too far for a carrier to be found without its band."""
        layout, length = self.layout, self.count * self.layout.sps
        if layout.input_sps == 1 and not layout.offset:
            return Band(0.0, None)
        yield (cost := 110 * CALL + (250 + 100 * layout.offset) * length * layout.inputs)
        samples = self.stretch.read(self.now, -length, length)
        band = band_of(samples, layout.sps, layout.offset)
        if band.centre is not None or not (lean := self._lean(samples)):
            return band
        yield cost
        back = Estimate(0, 0, frequency=-lean / layout.sps).carrier(length)
        band = band_of(samples * back, layout.sps, layout.offset)
        if band.centre is not None:
            return band._replace(centre=band.centre + lean)
        return None if self.count < TELLING_WINDOW else band

    def _lean(self, samples: np.ndarray) -> float:
        """The spectrum's centroid, or 0 if it is too near to make the carrier's line ambiguous."""
        lean = np.angle(np.vdot(samples[:, :-1], samples[:, 1:])) * self.layout.sps / (2 * np.pi)
        blind = self.kept is None and self.max_offset and self.layout.sps > 1
        return float(lean) if blind and abs(lean) * self.geometry.symmetry > 1 / 4 else 0.0

    def _filters(
        self,
        start: Estimate,
        band: Band,
        offer: Callable[[np.ndarray, np.ndarray, int], Steps[bool]],
    ) -> Steps[None]:
        """Offers taps, their outputs, and how many were fitted, until one is taken. The simplest
        come first."""
        layout, taps, count = self.layout, self.taps, self.count
        ffts = 9 if layout.offset else self.geometry.dimensions == 1
        yield 60 * CALL + (100 + 150 * ffts + 2 * layout.inputs * len(taps)) * count
        samples = self.stretch.behind(start, count, taps)
        matrix = make_data_matrix(samples, len(taps), layout.sps)
        starts = self._matched_filters(matrix, band)
        matched = matrix.times(starts[0])
        below = (2 - _kurtosis(matched)) * count**0.5 / 2
        if self.geometry.dimensions == 1:  # whose square has a line, through any channel
            below = max(below, (_squared_line(matched) - np.log(count)) / 3)
        gaussian = below < TELLING * min(1, count / TELLING_WINDOW)
        if gaussian and band.centre is None and layout.inputs == 1 and layout.dtype.kind == "c":
            return
        if self.kept:
            yield 30 * CALL + (40 + layout.size / 2) * count
            kept = linear_taps(self.kept, self.stretch).astype(np.complex64)
            every = self.stretch.behind(start, count, range(layout.forward_taps))
            first = kept, make_data_matrix(every, layout.forward_taps, layout.sps).times(kept)
            starts.insert(0, kept[:, taps.start : taps.stop].ravel())
        else:
            first = self._padded(starts[0]), matched
        if (yield from offer(*first, 0)):
            return
        fitted, turns = matrix, np.ones(1)
        if layout.offset:  # the real part of the output is a real filter on I and Q
            yield self._carrier_cost
            if (line := self._carrier(start, matched, band)) is None:
                return
            fitted, turns = self._in_quadrature(samples, line)
            starts = [np.append((each * turns).real, (each * turns).imag) for each in starts]
        size = len(starts[0])
        yield 90 * CALL + 4 * size**3 + size * layout.sps * layout.inputs * count
        gram = fitted.gram()
        load_diagonal(gram)
        inverse = np.linalg.inv(gram)
        # The last start whitens the input, which rids it of any tone. Where the input has nothing
        # but noise, whitening would only bring that out.
        floor = WHITENED * gram.trace().real / size
        starts.append(np.linalg.solve(gram + floor * np.eye(size), starts[bool(self.kept)]))
        found: list[np.ndarray] = []
        for weights in starts:
            weights = yield from self._least_gaussian(fitted, gram, inverse, weights)
            if all(abs(np.vdot(weights, other)) < 0.99 * count for other in found):
                found.append(gram @ weights)
                if layout.offset:
                    weights = [1, 1j] @ weights.real.reshape(2, -1) / turns
                if (yield from offer(self._padded(weights), matrix.times(weights), size)):
                    return

    def _in_quadrature(self, samples: np.ndarray, line: Estimate) -> tuple[DataMatrix, np.ndarray]:
        """The data matrix of I and -Q without this carrier, and the rotation of each tap."""
        layout, sps = self.layout, self.layout.sps
        each = line.after(-(self.taps.stop - 1) / sps)
        each = each._replace(frequency=each.frequency / sps, ramp=each.ramp / sps**2)
        turned = samples * each.carrier(samples.shape[1]).conj()
        rows = np.vstack([turned.real, -turned.imag]).astype(np.complex64)
        cycles = -line.after(self.count // 2).frequency / sps * np.tile(self.taps, layout.inputs)
        return make_data_matrix(rows, len(self.taps), sps), np.exp(2j * np.pi * cycles)

    def _padded(self, taps: np.ndarray) -> np.ndarray:
        rows = np.zeros((self.layout.inputs, self.layout.forward_taps), np.complex64)
        rows[:, self.taps.start : self.taps.stop] = taps.reshape(len(rows), -1)
        return rows

    def _matched_filters(self, matrix: DataMatrix, band: Band) -> list[np.ndarray]:
        """For the first input, the one with the most open eye and another half a symbol from it."""
        layout, phases = self.layout, 4 if self.layout.input_sps > 1 or self.layout.offset else 1
        taps, centre = self.taps, (band.centre or 0) * (layout.dtype.kind == "c")
        places = np.arange(taps.start, taps.stop) / layout.sps - layout.delay
        filters = np.zeros((phases, layout.inputs * len(taps)), np.complex64)
        pulses = _pulses(taps, layout.sps, layout.delay, phases, 1 + layout.offset)
        filters[:, : len(taps)] = pulses * np.exp(2j * np.pi * centre * places)
        outputs = map(matrix.times, filters)
        if layout.offset:
            closed = [-max(_squared_line(y), _squared_line(_edges(y))) for y in outputs]
        else:
            closed = [_kurtosis(y) for y in outputs]
        best = int(np.argmin(closed))
        return [filters[k] for k in dict.fromkeys([best, (best + phases // 2) % phases])]

    def _least_gaussian(
        self, matrix: DataMatrix, gram: np.ndarray, inverse: np.ndarray, taps: np.ndarray
    ) -> Steps[np.ndarray]:
        """Shalvi and Weinstein's iteration, which needs no carrier, no scale and no step size.

        The taps give outputs of unit power.
        """
        count, real = self.count, self.layout.offset or self.layout.dtype.kind != "c"
        improper = not real and abs(np.mean(self.geometry.points**2)) > self.geometry.power / 2
        cost = (7 + 10 * improper) * CALL + (len(taps) + 150 * improper) * count
        taps = taps * (count / (abs(np.vdot(taps, gram @ taps)) + 1e-30)) ** 0.5
        for iteration in range(MOST_ITERATIONS):
            yield cost
            cumulant, fourths = matrix.cumulant(taps)
            if real:
                cumulant -= gram @ taps
            elif improper:
                # Without this term, two BPSK symbols at right angles look as good as one.
                y = matrix.times(taps)
                square = fft.fft(y * y)
                line = fft.ifft(square * (np.abs(square) > 4 * count**0.5))
                cumulant -= matrix.correlate(y.conj() * line)
            last, taps = taps, inverse @ cumulant
            scale = (count / (abs(np.vdot(cumulant, taps)) + 1e-30)) ** 0.5
            taps *= scale
            cosine = abs(np.vdot(last, cumulant)) * scale / count
            if cosine > 1 - max(1e-5, 0.01 / count) or (iteration == 8 and fourths > 1.9 * count):
                break
        return taps

    def _carrier(self, start: Estimate, y: np.ndarray, band: Band) -> Estimate | None:
        """`start` with the carrier of these outputs, if they have a clear line."""
        geometry, turn = self.geometry, self.layout.turn
        share = 0.5 if self.layout.offset else _signal_share(y, geometry)
        if share > 0.9 and self.count >= max(2048, 256 * len(geometry.points)):
            # A tone looks strong too, but may hide a signal. Symbols are white.
            self.strong |= bool(2 * abs(np.vdot(y[1:], y[:-1])) < np.vdot(y, y).real)
        y = y * np.float32(np.sqrt(geometry.power / (power(y) or 1)))
        harmonic = harmonic_of(geometry, round(-np.log2(1 - share)))
        expected = self.kept.frequency if self.kept and self.max_offset else turn
        if (
            band.centre is not None
            and self.max_offset
            and abs(turn + band.centre - expected) > BAND_ERROR
        ):
            expected = turn + min(max(band.centre, -self.max_offset), self.max_offset)
        line = carrier_line(y, harmonic, expected, turn, self.max_offset or 0.0)
        if self.layout.offset and not line.clear:
            line = carrier_line(_edges(y), harmonic, expected, turn, self.max_offset or 0.0)
        if not line.clear:
            return None
        found = start._replace(phase=line.phase, frequency=line.frequency, ramp=line.ramp)
        if harmonic.order > geometry.symmetry:  # which leaves phases and frequencies that differ
            steps = np.arange(harmonic.order // geometry.symmetry) / harmonic.order
            faster = (
                wrapped((steps + line.frequency - expected) * geometry.symmetry) / geometry.symmetry
                + expected
            )
            faster, steps = (
                each.reshape(-1, 1)
                for each in np.meshgrid(faster[: None if self.max_offset else 1], steps)
            )
            n = np.arange(min(len(y), JUDGED)) + max(0, len(y) - JUDGED) // 2
            phases = line.phase + steps + (faster + line.ramp / 2 * n) * n
            model = model_of(geometry, share)
            best = log_likelihoods(y[n], phases.astype(np.float32), geometry, model).argmax()
            found = found._replace(phase=line.phase + steps[best, 0], frequency=faster[best, 0])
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
