"""Checks an amplifier's feedback, and aligns it with the drive."""

import numpy as np

from pucg.filters.models.alignment import align, drift
from pucg.filters.models.data import active_span
from pucg.filters.models.model import rotation
from pucg.filters.models.terms import delay_pulse
from pucg.recording import Recording, finite
from pucg.settings.constellations import power
from pucg.signals import decibels

# Samples of feedback that must overlap their drive.
LEAST_FEEDBACK = 1000
# Samples at each end that are left out, since the amplifier's earlier input is not known.
MARGIN = 64
# Whole samples by which the delay may still move: with the interpolator, within that margin.
FURTHEST = 40


class Refusal(Exception):
    """Feedback that must not be learned from: the kind of fault, and the reason."""


def _clipped(feedback: np.ndarray) -> bool:
    """Whether I, Q or the amplitude piles up at its largest value, as it does in a full ADC."""
    distinct = np.unique(feedback)  # a waveform that repeats has the same peak many times
    for values in distinct.real, -distinct.real, distinct.imag, -distinct.imag, np.abs(distinct):
        top = values >= values.max() - 1e-6 * np.abs(values).max()
        if not top.all():
            below = values[~top]
            if top.sum() > 5 + 2 * np.count_nonzero(
                below >= below.max() - 1e-4 * np.abs(below).max()
            ):
                return True
    return False


def locate(
    drive: np.ndarray, feedback: np.ndarray, max_delay: int
) -> tuple[slice, np.ndarray, float]:
    """The part of the drive that the feedback covers, that feedback, and its carrier offset."""
    valid = np.isfinite(feedback)
    if np.count_nonzero(feedback[valid]) < LEAST_FEEDBACK or np.ptp(feedback[valid]) == 0:
        raise Refusal("missing", f"there are not {LEAST_FEEDBACK} samples of it")
    found = align(Recording.of(drive), Recording.of(feedback), max_delay)
    if found is None:
        raise Refusal("unrelated", f"it does not match the drive within {max_delay} samples")
    start, stop = active_span(Recording.of(feedback))
    first, last = max(0, start - found.delay), min(len(drive), stop - found.delay)
    if last - first < LEAST_FEEDBACK:
        raise Refusal("late", f"at a delay of {found.delay} samples, too little of it is left")
    covered = feedback[first + found.delay : last + found.delay]
    if not np.isfinite(covered).all():
        raise Refusal("missing", "it holds NaN or infinity")
    amplitudes = np.abs(drive[first:last])
    if np.count_nonzero(amplitudes[MARGIN:-MARGIN] > 0.1 * amplitudes.max()) < LEAST_FEEDBACK // 4:
        raise Refusal("unusable", "the drive is silent nearly throughout")
    if amplitudes.std() < 0.05 * amplitudes.mean():
        raise Refusal("unusable", "the envelope is constant, so it shows no distortion")
    if _clipped(covered):
        raise Refusal("clipped", "lower the gain of its receiver")
    return slice(first, last), covered.astype(complex), found.carrier


def match(
    expected: np.ndarray, feedback: np.ndarray, carrier: float, whole_within: float = 0
) -> tuple[np.ndarray, float]:
    """The feedback with the delay, gain, phase, carrier and DC of `expected`.

    Also the dB by which it then differs. The margins are NaN. A delay that is
    `whole_within` so much of a sample is taken as whole.
    """
    from scipy import optimize  # slow to import

    inner, count = slice(MARGIN, -MARGIN), len(expected)
    wanted, offset = finite(expected)[inner].astype(complex), feedback.mean()

    energy = np.vdot(wanted, wanted).real

    def shifted(signal: np.ndarray, shift: float) -> np.ndarray:
        pulse, whole = delay_pulse(shift - round(shift)), round(shift)
        reach = len(pulse) // 2
        window = signal[MARGIN - whole - reach : count - MARGIN - whole + reach]
        return np.convolve(window, pulse[::-1], "valid") if reach else window

    def mismatch(shift: float) -> float:
        moved = shifted(corrected, shift)
        return -(abs(np.vdot(wanted, moved)) ** 2) / (np.vdot(moved, moved).real * energy + 1e-300)

    # The search for paths can be some samples out on a narrow signal, or on two tones.
    corrected = (feedback - offset) * rotation(-carrier, 0, count)
    shift: float = min(
        sorted(range(-FURTHEST, FURTHEST + 1), key=abs), key=lambda k: round(mismatch(k), 3)
    )
    for _ in range(3):
        phasor = rotation(-carrier, 0, count)
        corrected = (feedback - offset) * phasor
        bounds = shift - 2, shift + 2
        shift = optimize.minimize_scalar(mismatch, bounds=bounds, method="bounded").x
        shift = round(shift) if abs(shift - round(shift)) < whole_within else shift
        moved = shifted(corrected, shift)
        parts = [np.array_split(each, 16) for each in (wanted, moved)]
        change, _ = drift(np.cumsum([0, *map(len, parts[0][:-1])]).tolist(), *parts)
        # The receiver's DC rotates with the carrier, and the transmitter's does not.
        columns = np.c_[wanted, shifted(phasor, shift), np.ones(len(wanted))]
        moved = moved * rotation(-change, MARGIN, len(moved))
        gain, *offsets = np.linalg.lstsq(columns, moved, rcond=1e-4)[0]
        carrier, offset = carrier + change, offset + offsets[0]
    matched = np.full(count, np.nan, np.complex64)
    matched[inner] = (moved - columns[:, 1:] @ offsets) / gain
    return matched, float(decibels(power(matched[inner] - wanted) / power(matched[inner]) + 1e-15))
