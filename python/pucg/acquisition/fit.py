"""From known symbols to an Estimate: carrier, clock, level, offset and taps, by least squares."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pucg.acquisition.stretch import Stretch
from pucg.engine.interface import Estimate, Layout
from pucg.settings.tuning import ANCHOR, LARGEST_CLOCK_ERROR

MOST_FIT_TAPS = 128
# Complex multiplications from which OpenBLAS shares a product among threads.
THREADED_PRODUCT = 32767
# Carrier offsets searched with a training, unless the user says: at first, and if that fails.
USUAL_OFFSET, WIDEST_OFFSET = 0.02, 0.25
# Of the mean power, on the diagonal: 47 dB down, and still above single precision's rounding.
LOADING = 2e-5
# An estimate replaces the expected value only if their squared distance is this many variances.
# Otherwise its noise would do more harm. Clock errors and ramps are rare, and fading imitates them.
CLEAR_FREQUENCY, CLEAR_OFFSET, CLEAR_DRIFT = 9, 12, 20
# In fewer symbols, a clock error is too small to tell from fading, and the loop is left to find it.
FEWEST_TIMED = 96
# The slope of a raised-cosine pulse, one and two symbols from its peak.
PULSE_SLOPES = np.array([-0.3, 0.89, 0, -0.89, 0.3])
# Changes of the response that fading can make and a clock error cannot, which measure the fading.
FADING_SHAPES = np.array([[0, 1, 0, 1, 0], [1, 0, 0, 0, 1]])


class Fit(NamedTuple):
    estimate: Estimate  # at the first known symbol
    symbols: np.ndarray  # as the fit gives them
    error: float  # the power that it would have on other symbols, as a share of theirs
    chance: float  # the log of how likely noise is to fit this well, or more
    plain: bool  # it found no carrier, clock or offset other than was expected


def fit_length(layout: Layout, training_length: int) -> int:
    """Training symbols that one fit is made over."""
    taps = min(layout.forward_taps * layout.inputs, MOST_FIT_TAPS)
    return min(training_length, max(128, 4 * taps))


def central_taps(layout: Layout, most: int) -> range:
    """The taps around the decision delay, at most so many over all inputs."""
    count = max(1, min(layout.forward_taps, min(most, MOST_FIT_TAPS) // layout.inputs))
    first = min(max(0, layout.delay * layout.sps - count // 2), layout.forward_taps - count)
    return range(first, first + count)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b, in parts that OpenBLAS leaves to one thread.

    More are no faster at this size, and then spin for so long that they take a whole core.
    """
    rows = THREADED_PRODUCT // b.size
    if not 4 <= rows < len(a):
        return a @ b
    return np.concatenate([a[at : at + rows] @ b for at in range(0, len(a), rows)])


def load_diagonal(gram: np.ndarray) -> None:
    gram.flat[:: len(gram) + 1] += LOADING * gram.trace().real / len(gram) + 1e-30


def whiten(regressors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis of their span, orthonormal but for diagonal loading, and the matrix that makes it."""
    gram = _product(regressors.conj().T, regressors).astype(np.complex128)
    load_diagonal(gram)
    from scipy.linalg import lapack  # slow to import

    root = lapack.ztrtri(lapack.zpotrf(gram)[0])[0].astype(np.complex64)
    return _product(regressors, root), root


@lru_cache(maxsize=8)
def search_grid(length: int, max_offset: float, density: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, `density` to a cycle over the length, and a column of their tone for each."""
    steps = int(np.ceil(max_offset * density * length))
    frequencies = np.arange(-steps, steps + 1) / (density * length)
    tones = np.exp(2j * np.pi * np.outer(np.arange(length), frequencies))
    return frequencies, tones.astype(np.complex64)


def _strongest(basis: np.ndarray, wanted: np.ndarray, max_offset: float) -> float:
    frequencies, tones = search_grid(len(wanted), max_offset)
    projections = _product(basis.conj().T * wanted, tones)
    explained = (projections.real**2 + projections.imag**2).sum(axis=0)
    # Of those that are as good to within the noise, the one that was expected.
    most = float(explained.max())
    least = most - 2 * max(0, np.vdot(wanted, wanted).real - most) / len(wanted)
    return min(frequencies[explained >= least].tolist(), key=abs, default=0.0)


class _Refinement(NamedTuple):
    """Gauss-Newton steps for the frequency, its ramp and the clock's error, about the middle."""

    steps: list[float]
    variances: list[float]


@lru_cache(maxsize=4)
def _slopes(symbols: bytes) -> np.ndarray:
    """In columns: the symbols, and how frequency, ramp, clock and fading would change them."""
    known = np.frombuffer(symbols, np.complex64)
    n = np.arange(len(known)) - (len(known) - 1) / 2
    neighbours = [n * np.convolve(known, shape)[2:-2] for shape in (-PULSE_SLOPES, *FADING_SHAPES)]
    rows = [known, 2j * np.pi * n * known, 1j * np.pi * n * n * known, *neighbours]
    return np.array(rows, np.complex64).T


def _refine(basis: np.ndarray, known: np.ndarray, carrier: np.ndarray) -> _Refinement:
    columns = _slopes(known.tobytes()) * carrier[:, None]
    left = columns - basis @ (basis.conj().T @ columns)
    gram = (left.conj().T @ left).tolist()
    sizes = [max(gram[k][k].real, 1e-12) for k in range(6)]
    steps = [-gram[0][k] / sizes[k] for k in range(6)]
    gains = [step.real**2 * size for step, size in zip(steps, sizes, strict=True)]
    noise = max(sizes[0] - sum(gains[1:4]), 1e-6 * len(known))
    noise /= 2 * max(1, len(known) - basis.shape[1])
    # Fading also changes the response in ways that no clock or carrier does, and about as much.
    faded = sorted([*(steps[k].imag ** 2 * sizes[k] for k in (1, 3, 4, 5)), *gains[4:]])
    spread = max(noise, faded[2] + faded[3] - 3 * noise)
    variances = [noise / sizes[1], spread / sizes[2], spread / sizes[3]]
    return _Refinement([step.real for step in steps[1:4]], variances)


def fit_known(
    stretch: Stretch,
    known: np.ndarray,
    expected: Estimate,
    max_offset: float | None,
    most_taps: int = MOST_FIT_TAPS,
    shift: float = 0.0,
) -> Fit:
    """Fit an equalizer whose output at `expected` is known[0].

    The carrier is searched within `max_offset` of `shift` above the expected one, or left alone
    with None.
    """
    layout, length, known = stretch.layout, len(known), known.astype(np.complex64)
    taps, middle = central_taps(layout, min(length // 2, most_taps)), (length - 1) / 2
    found, constant = (
        expected._replace(phase=0.0, frequency=expected.frequency + shift),
        np.full((length, 1), layout.geometry.power**0.5, np.complex64),
    )
    for attempt in range(4):
        basis, root = whiten(np.hstack([stretch.regressors(found, length, taps), constant]))
        if max_offset and attempt == 0:
            further = _strongest(basis, known * found.carrier(length), max_offset)
            found = found._replace(frequency=found.frequency + further)
        (faster, steeper, longer), variances = _refine(basis, known, found.carrier(length))
        ramps = max_offset is not None and (found.ramp or steeper**2 > CLEAR_DRIFT * variances[1])
        if ramps:
            found = found._replace(
                frequency=found.frequency - steeper * middle, ramp=found.ramp + steeper
            )
        if max_offset is not None:
            found = found._replace(
                frequency=found.frequency + min(max(faster, -0.25 / length), 0.25 / length)
            )
        drifts = (
            layout.steer_clock
            and longer**2 > (CLEAR_DRIFT if found.step == expected.step else 4) * variances[2]
        )
        drifts = drifts and length >= FEWEST_TIMED and abs(longer) < 0.6 * LARGEST_CLOCK_ERROR
        if attempt == 3 or not (drifts or (ramps and attempt == 0)):
            break
        if drifts:
            stretched = np.clip(
                found.step * (1 + longer) / layout.input_sps - 1,
                -LARGEST_CLOCK_ERROR,
                LARGEST_CLOCK_ERROR,
            )
            found = found._replace(step=layout.input_sps * (1 + stretched), resampling=True)
    if (
        found.ramp == expected.ramp
        and (found.frequency - expected.frequency) ** 2 < CLEAR_FREQUENCY * variances[0]
    ):
        found = found._replace(frequency=expected.frequency)
    return _solve(stretch, known, found, expected, taps, basis, root)


def _widely_linear(
    basis: np.ndarray, known: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Refit for the real part alone. Returns the weights, the symbols and the values fitted.

    That doubles the free values, so the complex fit is left only as far as the noise allows.
    """
    rows = basis.view(np.float32)
    gains, axes = np.linalg.eigh(rows.T @ rows)
    left = known - rows @ weights.view(np.float32)
    along = left @ rows @ axes
    explained = along @ (along / (gains + 1e-4))
    noise = max(left @ left - explained, 0) / max(1, len(known) - len(gains))
    loaded = gains + 1e-4 + 4 * noise
    parts = weights.view(np.float32) + (axes @ (along / loaded)).astype(np.float32)
    fitted = round(len(weights) / 2 + (gains / loaded).sum() / 2)
    return parts.view(np.complex64), rows @ parts, fitted


def _solve(
    stretch: Stretch,
    known: np.ndarray,
    found: Estimate,
    expected: Estimate,
    taps: range,
    basis: np.ndarray,
    root: np.ndarray,
) -> Fit:
    layout, (length, fitted) = stretch.layout, basis.shape
    carrier = found.carrier(length)
    weights = basis.conj().T @ (known * carrier)
    symbols = basis @ weights * carrier.conj()
    if layout.offset:
        weights, symbols, fitted = _widely_linear(
            basis.conj() * carrier[:, None], known.real, weights
        )
    solution, left = root @ weights, known - symbols
    missed = min(1.0, max(np.vdot(left, left).real / max(np.vdot(known, known).real, 1e-30), 1e-9))
    free = max(1, length - fitted)
    error = missed * (length / free) ** 2

    by_input = solution[:-1].reshape(layout.inputs, -1)
    all_taps: np.ndarray = np.zeros(layout.size, np.complex128)
    all_taps[: layout.inputs * layout.forward_taps].reshape(layout.inputs, -1)[
        :, taps.start : taps.stop
    ] = by_input
    # The offsets for which the fit would need no constant. The mean alone would be thrown off by
    # the symbols' own.
    sums, constant = by_input.sum(axis=1), solution[-1] * layout.geometry.power**0.5
    offsets = stretch.means * stretch.gains - constant * sums.conj() / (
        np.vdot(sums, sums).real + np.vdot(by_input, by_input).real / 64 + 1e-30
    )
    level = layout.geometry.power
    clear = (
        abs(offsets @ sums) ** 2 > CLEAR_OFFSET * level * max(missed, 1e-4) / free
        or np.vdot(offsets, offsets).real > level / 4
    )
    if layout.dtype.kind != "c":
        offsets, all_taps = offsets.real, all_taps.real
    estimate = found._replace(
        gains=stretch.gains,
        offsets=offsets / stretch.gains * clear,
        taps=all_taps,
        weight=ANCHOR * layout.size * min(2 * error**2, 1),
        snr=max(0.0, 1 / error - 1),
        span=length,
    )

    # Chernoff's bound on the share of noise that so many free values explain.
    usual = free / length
    chance = (
        free * np.log(missed / usual) + fitted * np.log((1 - missed + 1e-30) * length / fitted)
        if missed < usual
        else 0.0
    )
    plain = not clear and (found.frequency, found.ramp, found.step) == (
        expected.frequency,
        expected.ramp,
        expected.step,
    )
    return Fit(estimate, symbols, error, float(chance), plain)
