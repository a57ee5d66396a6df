"""Measures a carrier offset and a clock error between two recordings, and takes them off.

The model is d[n] = exp(2πj · offset · n) · y(n · (1 - clock)), with y the filtered x. A short
segment gives the delay and roughly the offset, as the peak of the cross-ambiguity function. Ever
longer segments then compare their paths with their neighbours'. Gauss-Newton steps on the
least-squares residual finish the job.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from pucg.engine.interface import ONE_SAMPLE
from pucg.engine.pulses import windowed_sinc
from pucg.filters.alignment import CLEAR_PEAK
from pucg.filters.normal import NormalEquations, Pair, Rows, pieces_of
from pucg.recording import Recording

# The search reaches this far: in cycles a sample, and as a share of the sample rate.
MOST_OFFSET, MOST_CLOCK = 1 / 128, 2e-3
# Samples in which 500 ppm smears a path by two.
STRETCH = 4096
MOST_SEGMENTS = 16
# Of the interpolator, which is then 65 dB accurate over 0.93 of the band.
WIDTH = 64


@dataclass(frozen=True)
class Drift:
    offset: float = 0.0  # cycles a sample
    clock: float = 0.0
    dc: complex = 0  # of d, beyond its mean; with the carrier off, it would be a tone

    def __bool__(self) -> bool:
        return bool(self.offset or self.clock)

    def carrier(self, start: int, count: int) -> np.ndarray:
        return np.exp(2j * np.pi * (self.offset * (start + np.arange(count)) % 1))

    def removed(self, pair: Pair, whole: bool = True) -> Pair:
        """With x on the clock of d, and d on the carrier of x.

        Unless the `whole` is wanted, nothing is read ahead, and NaN is not looked for.
        """
        *inputs, d = pair.recordings

        def turned(start: int, count: int) -> np.ndarray:
            return (d.read(start, count) - pair.means[-1] - self.dc) * self.carrier(
                start, count
            ).conj()

        inputs = [self._resampled(x) if self.clock else x for x in inputs]
        # A short one is resampled once, and a long one each time that it is read.
        if whole and self.clock and sum(x.count for x in inputs) <= 2**21:
            inputs = [Recording.of(np.concatenate(list(x.pieces()))) for x in inputs]
        means = None if whole else (*pair.means[:-1], 0 if self.offset else pair.means[-1])
        return Pair(inputs, Recording(d.count, turned) if self.offset else d, means)

    def _resampled(self, x: Recording) -> Recording:
        rows, step = windowed_sinc(1, WIDTH, 2048), round((1 - self.clock) * ONE_SAMPLE)

        def samples(start: int, count: int) -> np.ndarray:
            first, fraction = divmod(start * step, ONE_SAMPLE)
            whole, parts = np.divmod(fraction + step * np.arange(count), ONE_SAMPLE)
            held = x.read(first + 1 - WIDTH // 2, int(whole[-1]) + WIDTH)
            windows = np.lib.stride_tricks.sliding_window_view(held, WIDTH)
            phases = (parts * (len(rows) - 1) + ONE_SAMPLE // 2) // ONE_SAMPLE
            pieces = (slice(at, at + 1024) for at in range(0, count, 1024))
            return np.concatenate(
                [np.einsum("nk,nk->n", windows[whole[at]], rows[phases[at]]) for at in pieces]
            )

        return Recording((x.count - 1) * ONE_SAMPLE // step + 1, samples)


def _whitening(powers: np.ndarray) -> np.ndarray:
    powers = ndimage.uniform_filter1d(powers, len(powers) // 64 + 1, mode="wrap")
    return 1 / (powers + 1e-2 * powers.mean() + 1e-300)


def _first_lively(pair: Pair, earliest: int, latest: int) -> int:
    """The first segment of x that has its share of the power, and whose echo d may hold."""
    begin = max(0, -(earliest + latest) // 2)
    count = max(1, min(pair.recordings[0].count - begin, 256 * STRETCH) // STRETCH)
    energies = np.linalg.norm(
        pair.inputs(begin, count * STRETCH).reshape(-1, count, STRETCH), axis=(0, 2)
    )
    return begin + STRETCH * int(np.argmax(energies >= 0.8 * energies.mean()))


def _ambiguity_peak(
    pair: Pair, start: int, earliest: int, latest: int
) -> tuple[int, int, float] | None:
    """The input, delay and offset of the strongest path in a segment of x."""
    lags, best, found = latest - earliest + 1, 1.2 * CLEAR_PEAK, None
    size = fft.next_fast_len(max(2 * STRETCH, STRETCH + lags))
    d = pair.read(-1, start + earliest, size)
    present = ndimage.uniform_filter1d(np.abs(d) ** 2, STRETCH, origin=-STRETCH // 2)[:lags]
    spectrum, step = fft.fft(d / (np.abs(d).max() or 1)).astype(np.complex64), size // STRETCH
    most = int(MOST_OFFSET * size / step) * (pair.dtype.kind == "c")
    for which, x in enumerate(fft.fft(pair.inputs(start, STRETCH), size)):
        matched = x.conj() * _whitening(np.abs(x) ** 2) ** 0.75
        matched = (matched / (np.abs(matched).max() or 1)).astype(np.complex64)
        for shift in step * np.arange(-most, most + 1):
            strength = np.abs(fft.ifft(matched * np.roll(spectrum, -shift))) ** 2
            lag = int(strength[:lags].argmax())
            # Against the lags that see as much of d as this one does.
            floor = strength.mean() * max(1, present[lag] / (np.mean(np.abs(d) ** 2) or 1))
            if strength[lag] > best * floor:
                best, found = strength[lag] / floor, (which, earliest + lag, shift / size)
    return found


def _between_segments(
    pair: Pair, which: int, starts: Sequence[int], length: int, lags: range, reach: float
) -> tuple[float, float]:
    """By how many cycles and samples the path moves on from each segment of d to the next."""
    size, powers = fft.next_fast_len(2 * len(lags)), np.zeros(1)
    paths = np.zeros((len(starts), len(lags)), pair.dtype)
    for path, start in zip(paths, starts, strict=True):
        # Of a long segment, some pieces will do.
        pieces = list(pieces_of([(start, start + length)], len(lags)))
        for at, count in pieces[len(pieces) // 2 :][:2]:
            x = pair.read(which, at - lags[-1], count + len(lags) - 1)
            path += Rows(x[None, None], len(lags)).adjoint(pair.read(-1, at, count)[None])[0]
            some = np.resize(x, (max(1, min(16, len(x) // size)), size)) * np.hanning(size)
            powers = powers + (np.abs(fft.fft(some)) ** 2).sum(axis=0)
    spectra = fft.fft(paths, size) * _whitening(powers) ** 0.75
    product = (spectra[1:] * spectra[:-1].conj()).sum(axis=0)
    fine = fft.ifft(np.insert(product, (size + 1) // 2, np.zeros(63 * size)))
    shifts = np.arange(-round(64 * reach), round(64 * reach) + 1)
    near = fine.take(shifts, mode="wrap")
    peak = int((np.abs(near) if pair.dtype.kind == "c" else near.real).argmax())
    return np.angle(near[peak]) / (2 * np.pi) * (pair.dtype.kind == "c"), shifts[peak] / 64


def rough_drift(pair: Pair, earliest: int, latest: int, num_taps: int) -> tuple[Drift, int] | None:
    """The drift, and the strongest path's delay once it is removed, if one is in this range."""
    start = _first_lively(pair, earliest, latest)
    if (peak := _ambiguity_peak(pair, start, earliest, latest)) is None:
        return None
    which, delay, offset = peak
    drift, length, reach = Drift(offset), STRETCH // 16, 0.0
    middle, begin, half = start + STRETCH // 2, max(0, start + delay), min(max(num_taps, 32), 256)
    end = min(pair.recordings[-1].count, pair.recordings[0].count + delay)

    def strongest() -> int:
        return delay - round(drift.clock * middle)

    while (count := min(MOST_SEGMENTS, (end - begin) // length)) >= 2:
        starts = [begin + k * length for k in range(count)]
        lags = range(strongest() - half, strongest() + half)
        turn, shift = _between_segments(
            drift.removed(pair, False), which, starts, length, lags, reach
        )
        drift = Drift(drift.offset + turn / length, drift.clock + shift / length)
        if 2 * length > (end - begin) // 2:
            break
        length = min(4 * length, (end - begin) // 2)
        reach = min(MOST_CLOCK * length, 16)
    return drift, strongest()


def refined(drift: Drift, equations: NormalEquations, taps: np.ndarray) -> Drift | None:
    """One Gauss-Newton step, from the fit that was made with `drift` removed.

    None if it would gain less than a hundredth of the residual, or what chance may give.
    """
    pieces = list(pieces_of(equations.runs, equations.num_taps))
    turning, centre = equations.pair.dtype.kind == "c", equations.runs[-1][1] / 2
    gram, gradient, left, seen = np.zeros((4, 4)), np.zeros(4), 0.0, 0
    dc = 0j
    for start, count in pieces[:: 1 + len(pieces) // 8]:
        if count < 5:
            continue
        y = equations.output(taps, start, count)
        e = (equations.pair.read(-1, start, count) - y - equations.offset(taps))[2:-2]
        fall = (8 * (y[1:-3] - y[3:-1]) - (y[:-4] - y[4:])) / 12
        turn = 2j * np.pi * y[2:-2] if turning else 0 * fall
        time = (start + np.arange(2, count - 2)) / centre - 1
        columns = np.array([turn * time, fall * time, turn, fall]).view(float)
        gram, gradient = gram + columns @ columns.T, gradient + columns @ e.view(float)
        dc += e @ drift.carrier(start + 2, len(e)) if drift.offset else 0
        left, seen = left + float(np.vdot(e, e).real), seen + len(e)

    def best(used: list[int]) -> tuple[float, np.ndarray]:
        step = np.zeros(4)
        step[used] = np.linalg.lstsq(gram[np.ix_(used, used)], gradient[used], rcond=1e-9)[0]
        return float(step @ gradient), step

    # Each part must improve the fit by itself, since resampling is never exact.
    enough = left * max(0.01, 30 / max(seen, 1)) + 1e-10 * gram[3, 3]
    (none, _), (turned, turn_step), (both, step) = best([2, 3]), best([0, 2, 3]), best([0, 1, 2, 3])
    if both - none + abs(dc) ** 2 / max(seen, 1) < enough:
        return None
    if not drift.clock and both - turned < enough:
        step = turn_step
    elif not drift.offset and both - (clocked := best([1, 2, 3]))[0] < enough:
        step = clocked[1]
    offset, clock = (step[:2] / centre).tolist()
    return Drift(drift.offset + offset, drift.clock + clock, drift.dc + dc / seen)
