"""What an equalizer made of a recording: its errors, and its carrier and clock over time."""

from collections import Counter
from typing import Any

import numpy as np

from pucg.measure.plots import ErrorCurve, draw_constellation, draw_taps, figure, label_hertz
from pucg.receivers.equalizer import Equalizer
from pucg.receivers.playback import Played
from pucg.recording import Recording
from pucg.settings.constellations import Geometry, power
from pucg.signals import decibels
from pucg.tracking.lock import LONG_LOOK

SHOWN = 3000


class Score:
    """Against the true symbols if they go on past the training; else against decisions in lock."""

    def __init__(self, equalizer: Equalizer, known: Recording | None, expected: int) -> None:
        self._equalizer, self._geometry = equalizer, Geometry(equalizer.constellation)
        self._known, self._trained = known, len(equalizer.training)
        self._scale = 1.0
        if known:  # as the equalizer has scaled its training
            self._scale = (power(equalizer.training) / power(known.read(0, self._trained))) ** 0.5
        # A file that is all training is scored over its second half.
        self._first = self._trained if self._trained < expected else expected // 2
        self.has_truth = known is not None and known.count > self._first
        self.curve, self.shown = ErrorCurve(expected), np.zeros(0, np.complex64)
        self.trace: list[tuple[float, ...]] = []  # symbol, carrier, clock and SNR, in lock
        self.seen = self.in_lock = self.data_in_lock = self._count = self._errors = 0
        self._decisions = np.zeros(len(equalizer.constellation), int)  # for each point, in lock
        self.events: Counter[str] = Counter()
        self._energy = self._beating = self._now = 0.0
        self.misfit = False
        self._beat: float | None = None

    def add(self, played: Played) -> None:
        # The filter runs off the end of the signal for the very last ones.
        whole = slice(max(0, len(played.symbols) - played.last * (self._equalizer.delay + 1)))
        symbols, locked, training = (
            played.symbols[whole],
            played.locked[whole],
            played.training[whole],
        )
        for name in played.events:
            self.events[name] += 1
            self.misfit |= name == "misfit" and self.events["training"] < 2
        self.data_in_lock += int(np.count_nonzero(locked & ~training))
        decided = self._geometry.nearest(symbols)
        self._decisions += np.bincount(decided[locked], minlength=len(self._decisions))
        targets, known = self._equalizer.constellation.take(decided), 0
        if self._known and (known := int(np.clip(self._known.count - self.seen, 0, len(symbols)))):
            targets[:known] = self._scale * self._known.read(self.seen, known)
        errors, scored = targets - symbols, locked.copy()
        if self.has_truth:
            scored[:known], scored[known:] = True, False
        scored[: max(0, self._first - self.seen)] = False
        self.curve.add(errors)
        errors[~scored] = 0
        self._count += int(np.count_nonzero(scored))
        self._energy += float(np.vdot(errors, errors).real)
        if self.has_truth:
            wrong = self._geometry.nearest(targets) != decided
            self._errors += int(np.count_nonzero(wrong & scored))
        self.seen += len(symbols)
        self.in_lock += int(np.count_nonzero(locked))
        latest = symbols[-SHOWN:][locked[-SHOWN:]] if self.in_lock else symbols[-SHOWN:]
        self.shown = np.append(self.shown, latest)[-SHOWN:]
        equalizer = self._equalizer
        now = equalizer.counts[0] / equalizer.sps
        if equalizer.beat:
            self._beat, self._beating = equalizer.beat, self._beating + now - self._now
        self._now = now
        if equalizer.locked and not played.last:  # it is ahead of these symbols by its latency
            frequency = equalizer.frequency * (-1 if equalizer.inverted else 1)
            self.trace.append((now, frequency, equalizer.clock_ppm, equalizer.snr_db))
        if len(self.trace) > SHOWN:  # a pipe has no end
            del self.trace[::2]

    def points_used(self) -> int:
        """Those with a tenth of an even share of the decisions. With few decisions, all."""
        even = self._decisions.mean()
        return int(np.count_nonzero(self._decisions >= (even / 10 if even >= 20 else 0)))

    def beat(self) -> float | None:
        """The equalizer's last error in the symbol rate, unless lock outlasted it."""
        return self._beat if self.in_lock < self._beating + 2 * LONG_LOOK else None

    def loops(self) -> tuple[float, float]:
        """The median carrier offset and clock error."""
        if not self.trace:
            return self._equalizer.frequency, self._equalizer.clock_ppm
        _, frequency, ppm, _ = np.median(self.trace, axis=0)
        return float(frequency), float(ppm)

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "snr_db": float(np.median(self.trace, axis=0)[3]) if self.trace else None,
            "scored_symbols": self._count,
            "scored_against": "true symbols" if self.has_truth else "decisions",
        }
        if not self._count:
            return found
        error = max(self._energy / self._count / self._geometry.power, 1e-30)
        found |= {"error_db": float(decibels(error)), "evm_percent": 100 * error**0.5}
        return found | ({"ser": self._errors / self._count} if self.has_truth else {})

    def picture(
        self, spectrum: np.ndarray, taps: np.ndarray, rate: float | None, sps: float, centre: float
    ) -> Any:
        """`spectrum` is in FFT order, and `centre` in cycles a sample."""
        picture, (band, points, weights, error, carrier, clock) = figure(2, 3, 4.2, 3.5)
        scale, unit = (rate, "Hz") if rate else (1, "cycles a sample")
        frequencies = np.fft.fftshift(np.fft.fftfreq(len(spectrum), 1 / scale))
        band.plot(
            frequencies, np.fft.fftshift(decibels(spectrum / spectrum.max() + 1e-9)), linewidth=0.8
        )
        band.axvspan(*((centre + side / sps) * scale for side in (-0.5, 0.5)), alpha=0.15)
        band.set(title="Spectrum", xlabel=unit[0].upper() + unit[1:], ylabel="dB")
        label_hertz(band, rate)
        draw_constellation(points, self.shown, "Symbols")
        draw_taps(weights, taps)
        self.curve.draw(error, "Symbol", self._geometry.power)
        at, frequency, ppm, _ = np.array(self.trace).reshape(-1, 4).T
        carrier.plot(at, (centre + frequency / sps) * scale, ".", markersize=3)
        carrier.set(title="Carrier, in lock", xlabel="Symbol", ylabel=unit, xlim=error.get_xlim())
        clock.plot(at, ppm, ".", markersize=3)
        clock.set(title="Clock, in lock", xlabel="Symbol", ylabel="ppm", xlim=error.get_xlim())
        clock.set_ylim(np.add(clock.get_ylim(), (-5, 5)))  # a steady clock is not magnified
        return picture
