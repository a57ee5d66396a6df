"""The delay and the carrier offset between a system's input and its output."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from pucg.filters.alignment import strongest_path
from pucg.filters.normal import Pair
from pucg.recording import Recording, finite
from pucg.signals import wrapped

# Samples over which a carrier offset is sought, and over which a path is.
STRETCH = 2**16
# Over that stretch, a carrier offset of fewer cycles is left for the fitted model to find.
LEAST_CYCLES = 0.02
# A path that explains this share of d ends the search.
ENOUGH = 0.5


class Alignment(NamedTuple):
    """d[n] - offset is a function of x[n - delay - fraction], times exp(2πj · carrier · n)."""

    delay: int
    fraction: float = 0.0
    carrier: float = 0.0
    offset: complex = 0j


def active_stretch(signal: Recording, first: int, last: int, length: int) -> int:
    """The start of a stretch between first and last that is not quiet, and is near the middle."""
    middle = max(first, (first + last - length) // 2)
    starts = sorted(
        {first, middle, *range(last - length, first, -length)}, key=lambda at: abs(at - middle)
    )
    levels = np.array([np.abs(finite(signal.read(at, length))).sum() for at in starts])
    return starts[int(np.argmax(levels >= levels.max() / 2))]


def _match_of_path(x: np.ndarray, d: np.ndarray, delay: int) -> tuple[float, float]:
    """The share of d that this one path explains, and at what carrier offset."""
    whole = min(len(x), len(d))
    x, d = x[max(0, -delay) :], d[max(0, delay) :]
    if (length := min(len(x), len(d))) < 2:
        return 0.0, 0.0
    x, d = x[:length] - x[:length].mean(), d[:length] - d[:length].mean()
    spectrum = np.abs(fft.fft(d * x.conj(), fft.next_fast_len(4 * length)))
    rotating = x.dtype.kind == d.dtype.kind == "c"
    top = int(spectrum.argmax()) if rotating else 0
    before, peak, after = spectrum.take([top - 1, top, top + 1], mode="wrap")
    between = (after - before) / (4 * peak - 2 * before - 2 * after or 1)
    carrier = float(wrapped((top + between) / len(spectrum)))
    share = peak**2 / (np.vdot(x, x).real * np.vdot(d, d).real + 1e-300)
    return share * length / whole, carrier if rotating and abs(
        carrier
    ) * length > LEAST_CYCLES else 0.0


def _envelopes_delay(x: np.ndarray, d: np.ndarray, reach: int) -> int:
    """The shortest delay at which the envelopes match about best."""
    size = fft.next_fast_len(len(x) + len(d) + reach, True)
    first, second = (fft.rfft(np.abs(each) - np.abs(each).mean(), size) for each in (x, d))
    delays = np.arange(-reach, reach + 1)
    match = fft.irfft(first.conj() * second, size).take(delays, mode="wrap")
    good = delays[match >= match.max() - 0.01 * abs(match.max())]
    return int(good[np.abs(good).argmin()])


def _matches(x: Recording, d: Recording, max_delay: int) -> Iterator[tuple[float, Alignment]]:
    """Shares of d and their alignments. A stretch of the shorter signal is sought in the other,
    one range of delays at a time and the nearest first, so that memory stays bounded."""
    reach, shorter = min(max_delay, STRETCH // 2), min(x, d, key=lambda each: each.count)
    start = active_stretch(shorter, 0, shorter.count, STRETCH)
    ranges = -(-max_delay // (STRETCH // 2))
    for centre in sorted((k * STRETCH // 2 for k in range(-ranges, ranges + 1)), key=abs):
        starts = (start, start + centre) if shorter is x else (start - centre, start)
        if not all(-STRETCH < at < each.count - 1 for each, at in zip((x, d), starts, strict=True)):
            continue
        a, b = (
            finite(each.read(at, min(STRETCH, each.count - at))).astype(
                np.result_type(each.dtype, float)
            )
            for each, at in zip((x, d), starts, strict=True)
        )
        views = [(a, b)]
        if a.dtype.kind == b.dtype.kind == "c":
            # Delay and multiply, which turns a carrier offset into a constant phase.
            views.append((a[1:] * a[:-1].conj(), b[1:] * b[:-1].conj()))
        for first, second in views:
            pair = Pair(Recording.of(first), Recording.of(second))
            delay = strongest_path(pair, min(reach, max(len(a), len(b))))
            if delay is not None and abs(centre + delay) <= max_delay:
                share, carrier = _match_of_path(a, b, delay)
                yield share, Alignment(centre + delay, 0.0, carrier)
        # A few tones have no clear path. This guess is tested by its share alone.
        delay = _envelopes_delay(a, b, min(reach, max(len(a), len(b))))
        share, carrier = _match_of_path(a, b, delay)
        if share > ENOUGH and abs(centre + delay) <= max_delay:
            yield share, Alignment(centre + delay, 0.0, carrier)


def align(x: Recording, d: Recording, max_delay: int) -> Alignment | None:
    """To the nearest sample. None if the signals are unrelated."""
    best, most = None, 0.0
    for share, alignment in _matches(x, d, max_delay):
        # A signal that repeats matches again further off, and about as well.
        if share > 1.2 * most:
            best, most = alignment, share
        if most > ENOUGH:
            break
    return best


def drift(
    starts: Sequence[int], predicted: Sequence[np.ndarray], observed: Sequence[np.ndarray]
) -> tuple[float, float]:
    """The carrier offset, in cycles a sample, from a prediction to some stretches of a signal.

    Also the energy of the error that an offset of one cycle a sample would cause, were it small.
    """
    powers = [np.square(np.abs(each), dtype=float) for each in predicted]
    energies = np.array([each.sum() for each in powers]) + 1e-300
    times = np.add(starts, [each @ np.arange(len(each)) for each in powers] / energies)
    times -= np.average(times, weights=energies)
    sums = np.array([np.vdot(*pair) for pair in zip(predicted, observed, strict=True)])
    active = energies > 0.01 * energies.max()
    weights, phases = (energies * times)[active], np.unwrap(np.angle(sums[active]))
    phases -= np.average(phases, weights=energies[active])
    spread = weights @ times[active] + 1e-300
    return float(weights @ phases / spread / (2 * np.pi)), float((2 * np.pi) ** 2 * spread)
