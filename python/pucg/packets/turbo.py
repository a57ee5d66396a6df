"""Turbo equalization of one frame: equalizer and decoder exchange soft values in rounds."""

from functools import lru_cache
from math import ceil, floor, tau
from typing import NamedTuple

import numpy as np

from pucg.acquisition.whitener import without_tones
from pucg.engine.interface import ONE_SAMPLE
from pucg.engine.pulses import low_pass
from pucg.engine.tools import make_interpolator
from pucg.packets import pilots
from pucg.packets.channel import GUARD, HOP, Channel, fit_known, powers, spectra_of
from pucg.packets.code import Decoders, Decoding
from pucg.packets.format import GROUP, PILOT, Frame
from pucg.packets.pilots import CELL

# Known symbols before a frame to which its channel is first fitted, in whole cells of 64.
MOST_KNOWN = 5 * CELL
# Iterations of the decoder in a round; rounds in all; and rounds with no gain after which to stop.
ITERATIONS, MOST_ROUNDS, PATIENCE = 6, 24, 4
# A sample is blanked if it has this many times the magnitude that a fifth of them pass.
IMPULSE = 7
# Blocks over which the noise is measured, where it differs from the rest of the frame's.
NOISE_BLOCKS = 5
NEARBY = np.ones(NOISE_BLOCKS)
HALF_SYMBOLS = np.arange(0, CELL, 0.5)
WITHIN_CELL = ((np.arange(CELL) - (CELL - 1) / 2) / CELL).astype(np.float32)


class Timing(NamedTuple):
    """Clock and carrier at a symbol. Time counts symbols, and phase cycles."""

    position: float  # a sample
    step: float = 2.0
    frequency: float = 0.0
    ramp: float = 0.0

    def after(self, symbols: float) -> "Timing":
        position, frequency = (
            self.position + symbols * self.step,
            self.frequency + symbols * self.ramp,
        )
        return Timing(position, self.step, frequency, self.ramp)


class Decoded(NamedTuple):
    data: bytes
    known: np.ndarray  # the last symbols, for the next frame to begin with
    timing: Timing  # at the first of those
    snr: float  # after the equalizer
    frequency: float  # in the middle
    rounds: int  # after the first


def _levelled(samples: np.ndarray) -> np.ndarray:
    """At a level of about one, and with no impulses."""
    sizes, rank = np.abs(samples), samples.shape[1] // 20
    usual = np.partition(sizes[:, ::16], rank)[:, rank, None]
    if (impulses := sizes > IMPULSE * usual).any():
        samples = np.where(impulses, 0, samples)
    return samples * (1 / np.maximum(usual, 1e-30))


class TurboEqualizer:
    """`reach` is the symbols that a channel's response may span to each side of its main path."""

    def __init__(self, reach: int, rounds: int, backend: str) -> None:
        self.reach, self.rounds, self.decoders = reach, rounds, Decoders(backend)
        self.interpolator = make_interpolator(low_pass(1), backend)

    def extent(self, timing: Timing, symbols: int) -> tuple[int, int]:
        """The samples that are needed for so many symbols, the known ones included."""
        first, last = timing.after(-self.reach), timing.after(symbols + self.reach)
        return floor(first.position), ceil(last.position)

    def decode(
        self, samples: np.ndarray, timing: Timing, known: np.ndarray, frame: Frame
    ) -> Decoded | None:
        """`timing` is that of known[0], and counts these samples."""
        state = FrameEstimate(self, samples, timing, known, frame)
        decoding, fewest, gained = Decoding(frame.code, self.decoders), np.inf, 0
        for rounds in range(self.rounds + 1):
            # With no round to come, the decoder has their iterations too.
            last = rounds == self.rounds
            failing = decoding.run(state.soft_bits(), ITERATIONS * (8 if last else 1))
            if not failing:
                return state.result(decoding, rounds)
            if failing < 0.97 * fewest:
                fewest, gained = failing, rounds
            if last or rounds - gained >= PATIENCE:
                break
            state.learn(*frame.mapping.expected(frame.filled(decoding.beliefs())))
        return None


class FrameEstimate:
    """Symbol n arrives as gain[n] · symbol[n] through its block's response, at `timing`.

    The gain is what changes fast, in all paths alike. Arrays of symbols begin with the known ones
    and fill whole blocks.
    """

    def __init__(
        self,
        owner: TurboEqualizer,
        samples: np.ndarray,
        timing: Timing,
        known: np.ndarray,
        frame: Frame,
    ) -> None:
        self._interpolator, self._known, self._frame = owner.interpolator, known, frame
        self._end = len(known) + frame.length
        self._count = -(-self._end // HOP) * HOP
        self._pilots = slice(len(known) + PILOT, self._end, GROUP)
        # Silence on both sides, as far as the guards and any clock reach.
        lead = 2 * GUARD + 64 + self._count // 32
        self._samples = np.zeros((len(samples), 2 * (lead + self._count + GUARD)), np.complex64)
        self._timing = timing._replace(position=timing.position + lead)
        self._lead, held = lead, self._samples[:, lead : lead + samples.shape[1]]
        held[:] = _levelled(samples)

        tone = self._carrier(0, len(known))
        fit = fit_known(self._read(0, len(known)) * tone, tone, known, owner.reach)
        if fit.coloured:  # DC is left to the fit, which harms the signal less
            held[:] = without_tones(held - held.mean(axis=1, keepdims=True))
            fit = fit_known(self._read(0, len(known)) * tone, tone, known, owner.reach)
        held -= fit.offsets[:, None].astype(np.complex64)
        whitening = fit.whitening.astype(np.complex64)
        held[:] = whitening @ held if len(held) > 1 else whitening[0, 0] * held
        self._channel = Channel(fit)
        if frame.length > pilots.COHERENT * CELL:
            self._search()
        self._transform()
        self._equalize(None, np.ones(1, np.float32))
        means = np.zeros(self._count, np.complex64)
        means[: len(known)], means[self._pilots] = known, frame.pilots
        self._gain = np.zeros(self._count, np.complex64)
        self._follow(means, None)

    def _read(self, first: float, symbols: int) -> np.ndarray:
        """Two samples for each symbol."""
        timing, x = self._timing.after(first), np.empty((len(self._samples), 2 * symbols), "c8")
        position = round((timing.position + 1 - low_pass(1).shape[1] // 2) * ONE_SAMPLE)
        for row, values in zip(self._samples, x, strict=True):
            self._interpolator.run(row, position, round(timing.step / 2 * ONE_SAMPLE), values)
        return x

    def _carrier(self, first: float, symbols: int) -> np.ndarray:
        """What takes the carrier off those samples."""
        _, _, frequency, ramp = self._timing
        if not ramp:
            rotors = _turns(frequency * (first + CELL * np.arange(-(-symbols // CELL))))
            return (rotors[:, None] * _turns(frequency * HALF_SYMBOLS)).ravel()[: 2 * symbols]
        times = first + np.arange(0, symbols, 0.5)
        return _turns(times * (frequency + ramp / 2 * times))

    def _search(self) -> None:
        known, frame = len(self._known), self._frame
        margin = ceil(pilots.margin(self._end) / 2)
        span = known - margin, frame.length + 2 * margin
        x = self._read(*span) * self._carrier(*span)
        found = pilots.search(x, frame.pilots, known, *self._channel.filter())
        middle = self._timing.after(known / 2)
        step, frequency = middle.step * (1 + found.stretch), middle.frequency + found.frequency
        self._timing = Timing(middle.position, step, frequency, found.ramp).after(-known / 2)

    def _transform(self) -> None:
        span = -GUARD, self._count + 2 * GUARD
        self._spectra = spectra_of(self._read(*span) * self._carrier(*span), 2)

    def _equalize(self, means: np.ndarray | None, variances: np.ndarray) -> None:
        """The noise that the model expects is corrected where the pilots clearly show another."""
        symbols, noise = self._channel.equalize(self._spectra, means, variances)
        self._symbols, noise = symbols.ravel(), noise.repeat(len(symbols) // len(noise))
        errors = pilots.noise_at(self._symbols[self._pilots] * self._frame.pilots.conj())
        blocks, nearby = _pilot_blocks(len(self._known), self._end)
        ratios = errors / noise[blocks]
        whole = _clear_part(ratios.sum() / len(ratios), len(ratios))
        sums = np.convolve(np.bincount(blocks, ratios, len(noise)), NEARBY)[NOISE_BLOCKS // 2 :]
        local = _clear_part((sums[: len(noise)] / whole + 1) / nearby, nearby)
        self._noise = (noise * whole * local).astype(np.float32)

    def _follow(self, means: np.ndarray, variances: np.ndarray | None) -> None:
        """Fit the gain to the equalizer's output."""
        cells, precisions = -(-self._end // CELL), np.repeat(1 / self._noise, HOP // CELL)
        sums = (self._symbols * means.conj()).reshape(-1, CELL).sum(axis=1)
        if variances is not None:
            sums -= (self._gain * variances).reshape(-1, CELL).sum(axis=1)
        weights = powers(means).reshape(-1, CELL).sum(axis=1)
        gains = pilots.smoothed((sums * precisions)[:cells], (weights * precisions)[:cells])
        self._cells = gains = gains.astype(np.complex64)
        slopes = np.empty_like(gains)
        slopes[1:-1] = (gains[2:] - gains[:-2]) / 2
        slopes[0], slopes[-1] = slopes[1], slopes[-2]
        lines = slopes[:, None] * WITHIN_CELL + gains[:, None]
        self._gain[: lines.size] = lines.ravel()

    def soft_bits(self) -> np.ndarray:
        frame, at = self._frame, self._frame.data_at + len(self._known)
        strengths = powers(self._gain) + np.float32(1e-12)
        symbols = (self._symbols * self._gain.conj() * (1 / strengths)).take(at)
        snrs = (strengths.reshape(-1, HOP) / self._noise[:, None]).take(at)
        self._snr = float(snrs.sum()) / len(snrs)
        soft = frame.room_for_bits()
        frame.mapping.write_soft_bits(symbols, 1 / self._snr, soft)
        snrs /= self._snr
        for place in range(frame.mapping.bits_per_symbol):
            soft[place :: frame.mapping.bits_per_symbol] *= snrs
        return soft

    def learn(self, data: np.ndarray, data_variances: np.ndarray) -> None:
        """Fit everything again to the data symbols' means and variances, and equalize again."""
        known, guarded = len(self._known), np.zeros(self._count + 2 * GUARD, np.complex64)
        means, variances = guarded[GUARD:-GUARD], np.zeros(self._count, np.float32)
        means[:known], means[known : self._end] = self._known, self._frame.among_pilots(data)
        variances[known:][self._frame.data_at] = data_variances
        self._follow(means, variances)
        means *= self._gain
        variances = (variances * powers(self._gain)).reshape(-1, HOP).mean(axis=1)
        late, later = self._channel.refit(self._spectra, guarded, variances)
        if later:
            position, step = self._timing[:2]
            late, step = late - later / 2, step + later / HOP
            if abs(late) < GUARD and abs(step / 2 - 1) < 0.01:
                self._timing = self._timing._replace(position=position + late, step=step)
                self._transform()
        self._equalize(guarded, variances)

    def result(self, decoding: Decoding, rounds: int) -> Decoded:
        frame = self._frame
        count = min(MOST_KNOWN, self._end // CELL * CELL)
        known = np.concatenate([self._known, frame.ending(decoding.beliefs() > 0, count)])[-count:]
        products = self._symbols[self._end - count : self._end] * known.conj()
        sums = products.reshape(-1, CELL).sum(axis=1)
        further = np.angle(np.vdot(sums[:-2], sums[2:])) / (2 * CELL * tau)
        middle = self._timing.after(self._end - count / 2)
        profile = powers(self._channel.response[:, -1]).sum(axis=0) ** 2
        late = profile @ (np.arange(len(profile)) + 1 - len(profile) // 2) / (profile.sum() + 1e-30)
        position = middle.position - self._lead + round(late)
        timing = Timing(position, middle.step, middle.frequency + float(further)).after(-count / 2)
        turning = np.angle(np.vdot(self._cells[:-1], self._cells[1:])) / (CELL * tau)
        frequency = self._timing.after(self._end / 2).frequency + float(turning)
        return Decoded(decoding.data(), known, timing, self._snr, frequency, rounds)


def _turns(cycles: np.ndarray) -> np.ndarray:
    angles, tone = ((cycles - np.rint(cycles)) * -tau).astype("f4"), np.empty(len(cycles), "c8")
    tone.real, tone.imag = np.cos(angles), np.sin(angles)
    return tone


@lru_cache(maxsize=16)
def _pilot_blocks(known: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pilot's block; and for each block, one more than the pilots near it."""
    blocks, count = np.arange(known + PILOT, end, GROUP) // HOP, -(-end // HOP)
    nearby = np.convolve(np.bincount(blocks, minlength=count), NEARBY)[NOISE_BLOCKS // 2 :]
    return blocks, nearby[:count] + 1


def _clear_part(ratio: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """A ratio of powers from so many values, brought towards one by its standard deviation."""
    spread = np.exp(1.5 * count**-0.5)
    return np.minimum(np.maximum(ratio / spread, 1), ratio * spread + 1e-9)
