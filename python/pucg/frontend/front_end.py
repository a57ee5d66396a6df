"""From a radio's or a sound card's samples to a signal at the centre, at 2 samples a symbol."""

from cmath import isfinite, rect
from itertools import pairwise
from math import tau

import numpy as np
from numpy.typing import ArrayLike

from pucg.engine.pulses import channel_filter, decimator, root_raised_cosine
from pucg.engine.tools import make_mixer
from pucg.filters.adaptive import Lockable
from pucg.frontend.resampler import Resampler
from pucg.settings import checks

SPS = 2
MOST_SPS = 2**16
# DC is measured in blocks of about so many symbols, and averaged over so many blocks.
BLOCK_SYMBOLS, MEMORY_BLOCKS = 256, 8
# It is taken off if it is this many variances from zero; otherwise that would only add noise.
CLEAR_OFFSET = 9
# A short filter first brings the rate down to this many samples a symbol, if that divides it by as
# much again. The sharp filter then has far fewer samples to weight.
COARSE_SPS = 4
PIECE = 2**15  # samples that stay in the cache between the mixer and the filter


class FrontEnd(Lockable):
    """Removes DC, mixes `centre` down, filters and resamples. Rates are in Hz.

    With a `rolloff` the filter is the matched root-raised cosine, and otherwise one that passes
    any usual pulse. Output k belongs to input sample k · `step`: there is no delay to allow for.
    """

    def __init__(
        self,
        sample_rate: float,
        symbol_rate: float,
        centre: float = 0.0,
        rolloff: float | None = None,
        *,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.sample_rate = checks.number("the sample rate", sample_rate, 1e-9, 1e15)
        self.symbol_rate = checks.number(
            "the symbol rate", symbol_rate, sample_rate / MOST_SPS, sample_rate
        )
        sps = self.sample_rate / self.symbol_rate
        self._decimation = int(sps / COARSE_SPS) if sps >= COARSE_SPS**2 else 1
        coarse = sps / self._decimation
        if rolloff is None:
            pulse = channel_filter(coarse)
        else:
            pulse = root_raised_cosine(coarse, checks.number("rolloff", rolloff, 0.01, 1))
        self._stages = [Resampler(pulse, coarse / SPS, 1, backend)]
        if self._decimation > 1:
            self._stages.insert(
                0, Resampler(decimator(self._decimation), self._decimation, 1, backend)
            )
        self.step, self._mixer = self._decimation * self._stages[-1].step, make_mixer(backend)
        self._block = np.empty(int(np.clip(BLOCK_SYMBOLS * sps, 2048, 2**15)), np.complex64)
        self._keep = 1 - min(0.25, len(self._block) / (MEMORY_BLOCKS * BLOCK_SYMBOLS * sps))
        self._centre, self._phase, self._filled = 0.0, 0.0, 0
        self.centre = centre
        self.reset()

    @property
    def centre(self) -> float:
        return self._centre

    @centre.setter
    def centre(self, centre: float) -> None:
        half = self.sample_rate / 2
        centre = checks.number("the signal's centre", centre, -half, half)
        with self._lock:
            self._phase += (self._centre - centre) / self.sample_rate * self._filled
            cycles = centre / self.sample_rate * np.arange(len(self._block))
            self._centre, self._tone = centre, np.exp(-1j * tau * cycles).astype(np.complex64)

    def reset(self) -> None:
        """Forget past input; the next sample is number 0."""
        with self._lock:
            for stage in self._stages:
                stage.reset()
            self._phase, self._filled, self._count = 0.0, 0, 0
            self._sum, self._weight, self.offset = 0j, 0.0, 0j

    def process(self, x: ArrayLike) -> np.ndarray:
        samples = checks.signal("x", x, np.complex64)
        outputs = [np.zeros(0, np.complex64)]
        with self._lock:
            self._count += len(samples)
            for at in range(0, len(samples), PIECE):
                piece = samples[at : at + PIECE]
                self._mix(piece, self._stages[0].room(len(piece))[0])
                for early, late in pairwise(self._stages):
                    late.take(list(early.give()))
                outputs.append(self._stages[-1].give()[0])
        return np.concatenate(outputs)

    def flush(self) -> np.ndarray:
        """At the end of a signal: return the outputs that the filter still holds, and reset."""
        with self._lock:
            for early, late in pairwise(self._stages):
                late.take(list(early.flush()))
            last = self._stages[-1].flush(self._count / self._decimation)[0]
            self.reset()
            return last

    def _mix(self, x: np.ndarray, y: np.ndarray) -> None:
        at, block = 0, self._block
        while at < len(x):
            some = x[at : at + len(block) - self._filled]
            here, rotor = slice(self._filled, self._filled + len(some)), rect(1, -tau * self._phase)
            self._mixer.mix(some, self.offset, self._tone[here], rotor, y[at : at + len(some)])
            block[here] = some
            at, self._filled = at + len(some), here.stop
            if self._filled == len(block):
                self._end_block()

    def _end_block(self) -> None:
        """Quiet blocks count most, so neither a burst nor an impulse is taken for DC."""
        block, self._filled = self._block, 0
        self._phase = (self._phase + self._centre / self.sample_rate * len(block)) % 1
        mean, variance = self._mixer.moments(block)
        variance *= SPS * self.step / len(block)  # of the mean, as if all lay in the signal's band
        if isfinite(mean + variance) and variance > 0:
            self._sum = self._keep * self._sum + mean / variance
            self._weight = self._keep * self._weight + 1 / variance
            offset = self._sum / self._weight
            clear = abs(offset) ** 2 * self._weight > CLEAR_OFFSET
            self.offset = offset if clear or abs(self._centre) > self.symbol_rate else 0j
