"""Finds the signals in a recording of which nothing is known: centre, symbol rate and family.

A modulated signal is cyclostationary, so powers of it have spectral lines. With R symbols a second
on a carrier f, |x|² has a line at R, and xᴹ one at M·f if the points have M-fold symmetry. Real
symbols that rotate by 90° each (OQPSK, MSK, π/2-BPSK) give x² two lines, at 2f ± R/2.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from pucg.frontend.excerpt import CENTRE_ERROR, FEWEST_SYMBOLS, SPS, WIDTH_STEP, Excerpt
from pucg.frontend.spectral_line import Line, line_pair, strongest_line
from pucg.recording import Recording
from pucg.signals import wrapped

SAME_RATE = 0.01
# Of its power, each line in x² holds about 1/2 for MSK and at most 1/π for OQPSK, less filtering.
MSK_SHARE = 0.3
# Noise gives one band a line this strong once in 1e5 times, in nats.
LEAST_STRENGTH = log(1e5)
# A carrier line with less of the symbols' magnitude comes from pilots or a repeating frame.
LEAST_SHARE = 0.1
# The power and rotation a symbol that give a carrier line, and the modulations that have it.
CARRIER_LINES = (
    (2, 0, ("bpsk",)),
    (4, 0, ("qpsk", "16qam", "64qam")),
    (4, 1 / 8, ("pi4qpsk",)),
    (8, 0, ("8psk",)),
)


class Signal(NamedTuple):
    """Frequencies are in cycles a sample."""

    centre: float
    symbol_rate: float  # for OQPSK, of I/Q pairs
    family: str  # "linear", or "offset" for real symbols that rotate by 90° each
    order: int  # of the power that has the clearest carrier line, or 0 if none shows
    modulations: tuple[str, ...]  # those that the lines suggest, which may be none
    strength: float  # -ln of the probability that noise gives such lines
    start: int  # the samples in which they were clearest
    stop: int


def find_signals(recording: Recording, most: int = 5) -> list[Signal]:
    """The likeliest first. A line can mislead, so confirm each by demodulating it."""
    excerpt = Excerpt(recording)
    found = [each for rate, centre in excerpt.bands() for each in _clocks(excerpt, rate, centre)]
    # A line can lie just beyond one symbol a sample.
    found = [each._replace(symbol_rate=min(each.symbol_rate, 1.0)) for each in found]
    flat = {"linear": 0.4, "offset": 0.2}
    found.sort(key=lambda s: -s.strength * excerpt.weight(s.centre, s.symbol_rate, flat[s.family]))
    distinct = []
    while found:
        same = [each for each in found if _same(each, found[0])]
        distinct.append(_one_of(same))
        found = [each for each in found if each not in same]
    if excerpt.real and (passband := next((each for each in distinct if each.centre), None)):
        distinct = [each for each in distinct if not _is_image(each, passband)]
    signals = [
        each._replace(start=excerpt.first + each.start, stop=excerpt.first + each.stop)
        for signal in distinct[:most]
        for each in (_linear if signal.family == "linear" else _offset)(excerpt, signal)
    ]
    return signals[:most]


def _same(a: Signal, b: Signal) -> bool:
    near = abs(wrapped(a.centre - b.centre)) < a.symbol_rate / 3
    return near and abs(a.symbol_rate / b.symbol_rate - 1) < SAME_RATE


def _one_of(same: list[Signal]) -> Signal:
    """Offset signals may have a line in |x|² too, and BPSK has pairs in x² off its centre."""
    linear = next((each for each in same if each.family == "linear"), same[0])
    error = CENTRE_ERROR * linear.symbol_rate
    offset = [
        each
        for each in same
        if each.family == "offset" and abs(wrapped(each.centre - linear.centre)) < error
    ]
    return max(offset, key=lambda each: each.strength, default=linear)


def _is_image(signal: Signal, of: Signal) -> bool:
    """A real signal beats with its mirror image, as if there were a wider one at baseband."""
    beats = 2 * of.centre + of.symbol_rate * np.array([-1, -0.5, 0, 0.5, 1])
    return (
        not signal.centre
        and np.abs(beats - signal.symbol_rate).min() < CENTRE_ERROR * of.symbol_rate
    )


def _clocks(excerpt: Excerpt, rate: float, centre: float) -> Iterator[Signal]:
    """What the lines in |x|² and x² say. An offset signal's rate is that of its real symbols."""
    band = excerpt.cut(rate, centre)
    x, rate = band.samples, rate * band.step
    low, high, shortest = rate / WIDTH_STEP, rate * WIDTH_STEP, SPS * FEWEST_SYMBOLS

    def signal(family: str, line: Line, shift: float, clock: float) -> Signal:
        start, stop = (round(band.first + at * band.step) for at in (line.start, line.stop))
        centre = excerpt.shifted(band.centre, shift / band.step)
        return Signal(centre, clock / band.step, family, 0, (), line.strength, start, stop)

    line = strongest_line(np.square(np.abs(x)), low, min(high, band.step), shortest)
    if line.strength > LEAST_STRENGTH:
        shift = _middle(x[line.start : line.stop], line.frequency)
        yield signal("linear", line, shift, line.frequency)
    lower, upper = line_pair(x * x, low / 2, high, 4 * CENTRE_ERROR * rate, shortest)
    if 2 * upper.strength > LEAST_STRENGTH:
        shift = (upper.frequency + lower.frequency) / 4
        yield signal("offset", upper, shift, upper.frequency - lower.frequency)


def _middle(x: np.ndarray, rate: float) -> float:
    """The frequency midway between the two edges of the band that make the line in |x|².

    Multipath and neighbours move the middle of the power spectrum, but not this.
    """
    size = 32 * SPS
    x = x[: len(x) // size * size]
    turn = np.exp(1j * np.pi * rate * np.arange(len(x))).astype(np.complex64)
    window = np.hanning(size).astype(np.float32)
    lower, upper = (fft.fft((x * each).reshape(-1, size) * window) for each in (turn, turn.conj()))
    weights, frequencies = np.abs((upper * lower.conj()).mean(axis=0)), fft.fftfreq(size)
    # The coherence, which a channel does not tilt, as far down as noise lets it be measured.
    levels = np.sqrt(np.prod([np.square(np.abs(each)).mean(axis=0) for each in (lower, upper)], 0))
    floor = levels.max() / len(lower) + 1e-30
    weights = ndimage.uniform_filter1d(weights / (levels + floor), 3, mode="wrap")
    weights[np.abs(frequencies) > rate / 2] = 0
    weights = np.maximum(weights - weights.max() / 2, 0)
    return float(frequencies @ weights / (weights.sum() + 1e-60))


def _linear(excerpt: Excerpt, signal: Signal) -> list[Signal]:
    """Look for a carrier line in the symbols, where it is far clearer than in the samples."""
    rate = signal.symbol_rate
    for _ in range(2):  # a band that was cut off centre pulls its middle that way
        band = excerpt.cut(rate, signal.centre, flatten=False)
        shift = _middle(band.part(signal.start, signal.stop), rate * band.step) / band.step
        signal = signal._replace(centre=excerpt.shifted(band.centre, shift))
    band = excerpt.cut(rate, signal.centre, flatten=False)
    x, n = band.samples, np.arange(len(band.samples))
    # The phase of the line in |x|² is the clock's (Oerder and Meyr).
    cycles = rate * band.step * n
    line = np.square(np.abs(x)) * np.exp(-2j * np.pi * cycles)
    for _ in range(2):
        line = ndimage.uniform_filter1d(line, 4 * SPS * FEWEST_SYMBOLS, mode="constant")
    cycles += np.unwrap(np.angle(line)) / (2 * np.pi)
    instants = np.interp(np.arange(cycles[0] // 1 + 1, cycles[-1]), cycles, n)
    symbols = ndimage.map_coordinates(x, [instants], order=3)
    phases = symbols / (np.abs(symbols) + 1e-20)
    found, energies = [], []
    for order, turn, names in CARRIER_LINES:
        raised = np.square(np.abs(symbols)) * phases**order
        raised[1::2] *= -1 if turn else 1
        error = min(order * CENTRE_ERROR, 0.25) if turn or order < 8 else 0.5
        carrier = strongest_line(raised, -error, error, FEWEST_SYMBOLS // 2, LEAST_SHARE)
        if carrier.strength > LEAST_STRENGTH:
            centre = excerpt.shifted(band.centre, carrier.frequency / order * rate)
            energies.append(carrier.share**2 * (carrier.stop - carrier.start))
            found.append(signal._replace(centre=centre, order=order, modulations=names))
    if not found:
        return [signal]
    # BPSK has a line in every even power. A weak one in a low power may be a preamble's, or BPSK's
    # own through an echo in quadrature.
    best = next(k for k, energy in enumerate(energies) if 2 * energy >= max(energies))
    return [
        found[best]._replace(modulations=sum((each.modulations for each in found[best::-1]), ()))
    ]


def _offset(excerpt: Excerpt, signal: Signal) -> list[Signal]:
    """π/2-BPSK is twice as wide as the others, which only their pulses tell apart."""
    rate, signal = signal.symbol_rate, signal._replace(order=2)
    band = excerpt.cut(rate, signal.centre, flatten=False)
    if band.width > 0.95 * rate:
        return [signal._replace(modulations=("pi2bpsk", "msk"))]
    both = [
        signal._replace(modulations=("oqpsk",), symbol_rate=rate / 2),
        signal._replace(modulations=("msk", "pi2bpsk")),
    ]
    # In a short part, so that a drifting carrier takes nothing from the lines.
    middle, half = (signal.start + signal.stop) / 2, 2 * FEWEST_SYMBOLS / rate
    x, spacing = band.part(middle - half, middle + half), rate * band.step
    lines = line_pair(x * x, spacing / 4, spacing, spacing / 8, SPS * FEWEST_SYMBOLS)
    return both[::-1] if (lines[0].share + lines[1].share) / 2 > MSK_SHARE * band.purity else both
