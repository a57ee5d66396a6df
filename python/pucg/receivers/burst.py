"""Finds bursts by their training sequence and equalizes their payloads."""

from dataclasses import dataclass
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.receivers.acquisition import fit_length, fit_training
from pucg.receivers.detector import Detector, noise_quantile
from pucg.receivers.equalizer import Equalizer
from pucg.settings.algorithms import Algorithm
from pucg.settings.checks import signal, whole_number
from pucg.settings.constellations import decision_evm

MIN_TRAINING, MAX_PAYLOAD = 24, 2**24


@dataclass(frozen=True, eq=False)
class Burst:
    start: int  # the input sample at which the training's strongest path begins
    symbols: np.ndarray  # the payload, as soft symbols
    evm: float  # rms distance from the decisions, as a fraction of the constellation's rms
    frequency: float  # carrier offset, in cycles a symbol
    taps: np.ndarray


class BurstReceiver:
    """A burst is the training followed by `payload_length` symbols of the constellation.

    Each burst is equalized afresh, and nothing adapts in the gaps. `feedback_taps=None` gives 2 at
    one sample a symbol, where an unlucky timing phase makes a spectral null, and otherwise 0.
    """

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike,
        payload_length: int,
        sps: int = 1,
        algorithm: Algorithm | str | None = None,
        *,
        delay: int | None = None,
        feedback_taps: int | None = None,
        max_offset: float = 0.02,
        backend: str = "auto",
    ) -> None:
        self.payload_length = whole_number("payload_length", payload_length, 1, MAX_PAYLOAD)
        if feedback_taps is None:
            feedback_taps = 2 if sps == 1 else 0
        self.equalizer = equalizer = Equalizer(
            num_taps,
            constellation,
            training,
            sps,
            algorithm,
            delay=delay,
            feedback_taps=feedback_taps,
            max_offset=max_offset,
            wait=True,
            backend=backend,
        )
        known = len(equalizer.training)
        if known < MIN_TRAINING:
            raise ValueError(f"training has {known} symbols; a burst needs at least {MIN_TRAINING}")
        self._sps, self._max_offset = equalizer.sps, max_offset
        self._marker = equalizer.training[: fit_length(equalizer.num_taps, known)]
        self._detector = Detector(self._marker, self._sps, max_offset)
        paths = self._detector.paths
        # In symbols: before a burst, to fill the filter; and the burst with the filter's delay.
        self._lead = equalizer.num_taps // self._sps + 1
        self._length = known + self.payload_length + equalizer.delay
        # In samples. A training with repeats in it first scores on a side lobe.
        spare = self.payload_length + equalizer.delay - 2 * paths
        self._look_ahead = int(np.clip(spare, paths, len(self._marker))) * self._sps
        self._lock = RLock()
        self.reset()

    def reset(self) -> None:
        """Forget past input; the next sample is number 0."""
        with self._lock:
            silence = (self._lead + self._detector.paths) * self._sps
            self._pieces = [np.zeros(silence, np.complex64)]
            self._first, self._end = -silence, 0  # the sample numbers that the pieces cover
            self._searched = -self._detector.paths * self._sps
            self._start: int | None = None  # of a burst whose end has not come yet

    def process(self, x: ArrayLike) -> list[Burst]:
        """Return the bursts that these samples complete."""
        x = signal("x", x, np.complex64)
        bursts = []
        with self._lock:
            for at in range(0, len(x), 2**18):
                piece = x[at : at + 2**18]
                self._pieces.append(np.where(np.abs(piece) < 1e15, piece, 0))
                self._end += len(piece)
                if self._has_a_burst_length():
                    bursts += self._work()
        return bursts

    def flush(self) -> list[Burst]:
        """At the end of a signal: return a burst that lacks only the filter's delay, and reset."""
        with self._lock:
            paths = self._detector.paths
            bursts = self.process(np.zeros((self.equalizer.delay + 3 * paths) * self._sps))
            self.reset()
            return bursts

    def _has_a_burst_length(self) -> bool:
        earliest = self._searched if self._start is None else self._start
        return self._end - earliest >= self._length * self._sps

    def _work(self) -> list[Burst]:
        samples, bursts = np.concatenate(self._pieces), []
        while self._has_a_burst_length():
            if self._start is None:
                if not self._search(samples):
                    break
                continue
            start, self._start = self._start, None
            at = start - self._first
            burst = samples[at - self._lead * self._sps : at + self._length * self._sps]
            if self._is_burst(burst):
                bursts.append(self._equalize(start, burst))
                # The next burst may follow at once, with another path the strongest.
                symbols = self._length - self.equalizer.delay - 2 * self._detector.paths
                self._searched = start + symbols * self._sps
        keep = self._searched if self._start is None else min(self._searched, self._start)
        keep -= self._lead * self._sps
        self._pieces, self._first = [samples[keep - self._first :].copy()], keep
        return bursts

    def _search(self, samples: np.ndarray) -> bool:
        """Scan one frame for a candidate; return False if there are too few samples."""
        frame = samples[self._searched - self._first :][: self._detector.frame_length]
        positions = len(frame) - self._detector.reach - self._look_ahead
        if positions <= 0:
            return False
        scores, strongest = self._detector.scan(frame)
        above = np.flatnonzero(scores[:positions] > self._detector.threshold)
        if len(above) == 0:
            self._searched += positions
            return True
        peak = int(above[0] + scores[above[0] :][: self._look_ahead].argmax())
        window = (self._detector.paths - 1) * self._sps + 1
        self._start = self._searched + peak + int(strongest[peak : peak + window].argmax())
        self._searched += peak + window
        return True

    def _is_burst(self, burst: np.ndarray) -> bool:
        """A tone or coloured noise can fool a correlator, but no filter makes it the training."""
        equalizer, length = self.equalizer, len(self._marker)
        x = burst[: (self._lead + equalizer.delay + length) * self._sps]
        fit = fit_training(
            x, self._marker, equalizer.num_taps, self._sps, equalizer.delay, self._max_offset
        )
        return fit.explained > noise_quantile(fit.taps, length, 1e-10)

    def _equalize(self, start: int, burst: np.ndarray) -> Burst:
        equalizer = self.equalizer
        equalizer.reset()
        equalizer.retrain(self._lead * self._sps)
        symbols = equalizer.process(burst)[-self.payload_length :]
        evm = decision_evm(symbols, equalizer.constellation)
        return Burst(start, symbols, evm, equalizer.frequency, equalizer.taps)
