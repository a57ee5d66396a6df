"""Which symbol rate and modulation explain a recording best.

Each hypothesis is equalized over the same samples, and weighed by the log-likelihood ratio of its
symbols against Gaussian noise. A strong signal gives about ln(SNR / points) a symbol. So too many
points lose, and so does half the true rate, which explains only every other symbol.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import log
from typing import Any, NamedTuple

import numpy as np

from pucg.engine.reference.posterior import Model, posterior
from pucg.frontend.spectrum import spectrum_of
from pucg.frontend.survey import Signal, find_signals
from pucg.receivers.capture import Capture
from pucg.receivers.equalizer import Equalizer
from pucg.receivers.playback import Played, play
from pucg.recording import Recording, finite
from pucg.settings.constellations import as_points, geometry_of, modulation_of, power
from pucg.settings.tuning import LARGEST_CLOCK_ERROR
from pucg.signals import wrapped

LINEAR = ("bpsk", "qpsk", "8psk", "4pam", "16qam", "16apsk", "32apsk", "64qam", "256qam")
# Each gives the same symbols as its twin, on another carrier.
TWINS = {"qpsk": "pi4qpsk", "pi4qpsk": "qpsk", "msk": "bpsk"}
TAPS = 31
# Symbols that are weighed: at first, and unless those are clear. Weak or dense signals lock late.
WINDOW, LONG_WINDOW = 4608, 36000
# Nats below which a ratio, or the difference of two, may be chance.
CHANCE = 30
# One hypothesis beats another clearly by this share of its evidence, or by so many nats a symbol:
# half of what doubling the points costs.
CLEAR_SHARE, CLEAR_GAP = 0.5, log(2) / 2
# Nats that one symbol can take away, since it may be a pilot or an impulse.
SURPRISE = 6
# The share of new symbols below which they repeat: midway between data's and twice its rate's.
FEWEST_NEW = 0.75
# The power in an outer third of a signal's band is at least this share of any other third's.
LEAST_FILL = 0.2


class Hypothesis(NamedTuple):
    sps: float
    centre: float  # cycles a sample
    modulation: Any  # a name, or points

    def has_rate(self, sps: float) -> bool:
        return abs(self.sps / sps - 1) < LARGEST_CLOCK_ERROR

    def is_like(self, other: "Hypothesis") -> bool:
        """Whether both give the same symbols, as π/2-BPSK and mistuned BPSK do."""
        ours, theirs = self.unpaired(), other.unpaired()
        a, b = (np.sort(np.abs(as_points(each.modulation))) for each in (ours, theirs))
        same = len(a) == len(b) and np.allclose(a / a[-1], b / b[-1], atol=0.02)
        return same and ours.has_rate(theirs.sps) and ours._away(theirs) < 1 / 3

    def is_same(self, other: "Hypothesis") -> bool:
        near = self._away(other) < 0.01
        return near and self.has_rate(other.sps) and str(self.modulation) == str(other.modulation)

    def _away(self, other: "Hypothesis") -> float:
        return abs(wrapped(self.centre - other.centre)) * self.sps

    def unpaired(self) -> "Hypothesis":
        paired = modulation_of(self.modulation).paired
        return Hypothesis(self.sps / 2, self.centre, "msk") if paired else self


class Trial(NamedTuple):
    hypothesis: Hypothesis
    evidence: float = 0.0  # nats
    symbols: int = 0  # in lock, without repeats
    clear: bool = False  # the eye is open
    dependent: bool = False  # its symbols are, as at a multiple of the true rate

    def beats(self, other: "Trial") -> bool:
        """The ratio assumes independent symbols, and is too high for others."""
        slower = self.hypothesis.sps / other.hypothesis.sps
        if self.dependent and slower < 0.75 and other.evidence > CHANCE:
            return False
        if other.dependent and not self.dependent and slower > 1.5:
            return self.evidence > other.evidence * FEWEST_NEW
        margin = min(CLEAR_SHARE * max(other.evidence, 0), CLEAR_GAP * other.symbols)
        return self.evidence > other.evidence + margin + CHANCE

    def rules_out(self, other: Hypothesis) -> bool:
        """With clear decisions, more points at the same rate can only do worse."""
        ours, theirs = self.hypothesis.unpaired(), other.unpaired()
        more = len(as_points(theirs.modulation)) >= len(as_points(ours.modulation))
        return self.clear and more and theirs.has_rate(ours.sps)


def _new_share(decisions: np.ndarray) -> float:
    """Of symbols that are no repeat of the last: 1/k at k times the rate of rectangular pulses.

    Manchester coding's chips alternate instead, and do count.
    """
    centred = decisions - decisions.mean()
    correlation = np.vdot(centred[:-1], centred[1:]) / (np.vdot(centred, centred).real or 1)
    return 1 - max(correlation.real, abs(correlation.imag))


def _fills_its_band(hypothesis: Hypothesis, recording: Recording) -> bool:
    """Independent symbols need the whole of it: their rate, or half that for offset ones."""
    powers = spectrum_of(recording, hypothesis.sps, 2**18).mean
    away = wrapped(np.fft.fftfreq(len(powers), 1) - hypothesis.centre) * hypothesis.unpaired().sps
    away *= 1 + modulation_of(hypothesis.modulation).offset
    lower, middle, upper = (powers[np.abs(away - at) <= 1 / 6].sum() for at in (-1 / 3, 0, 1 / 3))
    return bool(min(lower, upper) > LEAST_FILL * max(lower, middle, upper))


def weigh(hypothesis: Hypothesis, symbols: np.ndarray) -> Trial:
    """`symbols` are an equalizer's outputs in lock. Gain and noise are fitted by EM."""
    points, symbols = as_points(hypothesis.modulation), finite(symbols).astype(complex)
    if len(symbols) < 2 or not symbols.real.any():
        return Trial(hypothesis)
    geometry = geometry_of(points)
    dimensions, least = geometry.dimensions, 1e-6 * geometry.power
    y, points = (symbols, points) if dimensions == 2 else (symbols.real, points.real)
    energy, some = power(y), y[:: 1 + len(y) // 1024]
    model = Model(1.0, max(geometry.evm(some) ** 2 * geometry.power / dimensions, least))
    for _ in range(8):
        belief = posterior(some, points, model)
        match = float((some * belief.mean.conj()).real.mean())
        gain = match / float(belief.power.mean())
        model = Model(gain, max((power(some) - gain * match) / dimensions, least))
    spread = energy / dimensions
    ratios = posterior(y, points, model).log_likelihood + np.abs(y) ** 2 / (2 * spread)
    ratio = np.fmax(ratios + log(spread / model.variance) * dimensions / 2, -SURPRISE).mean()
    offset = dimensions == 1 and modulation_of(hypothesis.modulation).offset
    if dimensions == 1 and not offset:  # real points also explain why Q is weaker than I
        across = max(power(symbols.imag), model.variance)
        ratio += log((energy + across) / (2 * (energy * across) ** 0.5))
    new = _new_share(geometry.decide(y / model.gain))
    count = round(len(y) * new)
    clear = model.gain**2 * geometry.cell > 8 * 5 * model.variance  # 1e-3 of them are wrong
    return Trial(hypothesis, float(ratio) * count, count, clear, new < FEWEST_NEW)


def in_lock(played: Iterable[Played], count: int) -> tuple[int, np.ndarray]:
    """The number of the first data symbol in lock, and those in lock among so many from there."""
    first, seen, kept = None, 0, [np.zeros(0, np.complex64)]
    for symbols, locked, training, *_ in played:
        usable = locked & ~training
        if first is None and usable.any():
            first = seen + int(usable.argmax())
        if first is not None:
            usable[max(0, first + count - seen) :] = False
            kept.append(symbols[usable])
        seen += len(symbols)
        if first is not None and seen >= first + count:
            break
    return first or 0, np.concatenate(kept)


@dataclass(frozen=True)
class Comparison:
    """Of hypotheses, each with a blind start on the same samples."""

    recording: Recording
    frame: np.ndarray | None = None
    backend: str = "auto"

    def run(self, hypothesis: Hypothesis) -> Trial:
        sps, centre, modulation = hypothesis
        capture, count = Capture(self.recording, sps, backend=self.backend), self.recording.count
        tuning = None if sps == 1 and not centre else centre
        equalizer = Equalizer(
            TAPS,
            modulation,
            sps=capture.sps_of(tuning),
            blind=True,
            frame=self.frame,
            latency=min(int(count / sps), 2**20),
            backend=self.backend,
        )
        kept, frequencies = [], []
        for played in play(equalizer, capture.samples(tuning, 0, 512)):
            kept.append(played.symbols[played.locked])
            if equalizer.locked:
                frequencies.append(equalizer.frequency * (-1 if equalizer.inverted else 1))
        if frequencies and tuning is not None and (tuning or self.recording.dtype.kind == "c"):
            centre = wrapped(centre + float(np.median(frequencies)) / sps)
        trial = weigh(hypothesis._replace(centre=centre), np.concatenate(kept))
        if trial.symbols and not _fills_its_band(trial.hypothesis, self.recording):
            return trial._replace(dependent=True)
        return trial

    def trials(self, hypotheses: Iterable[Hypothesis], *known: Trial) -> list[Trial]:
        """Those that lock, the best first. Of those that are alike, the first stands for all.

        Trials that are `known` only spare the ones that cannot beat them.
        """
        trials: list[Trial] = []
        failed: list[Hypothesis] = []
        for hypothesis in hypotheses:
            if any(each.rules_out(hypothesis) for each in (*known, *trials)):
                continue
            if any(hypothesis.is_like(each.hypothesis) for each in trials):
                continue
            if any(hypothesis.is_same(each) for each in failed):
                continue
            if (trial := self.run(hypothesis)).evidence > CHANCE:
                trials.append(trial)
            else:
                failed.append(hypothesis)
        return sorted(trials, key=lambda trial: -trial.evidence)


def winner(trials: list[Trial]) -> Trial:
    """The first that no other beats."""
    return next((a for a in trials if not any(b.beats(a) for b in trials)), trials[0])


def _hypotheses(
    signals: Iterable[Signal], modulation: Any = None, every: bool = False
) -> Iterator[Hypothesis]:
    """What their spectral lines suggest, and then perhaps `every` other modulation."""
    for signal in signals:
        others = LINEAR if signal.family == "linear" and every else ()
        names = list(dict.fromkeys([*signal.modulations, *others]))
        if modulation is not None:
            names = [modulation][: modulation_of(modulation).paired == ("oqpsk" in names)]
        yield from (Hypothesis(1 / signal.symbol_rate, signal.centre, name) for name in names)


def _beside(ours: Hypothesis, signals: Iterable[Signal], recording: Recording) -> list[Signal]:
    """Those that may be other interpretations of the same signal.

    In real samples a carrier looks binary itself, so a baseband one does not count for passband.
    """
    passband = recording.dtype.kind != "c" and abs(ours.centre) * ours.sps > 0.25
    return [
        each
        for each in signals
        if abs(wrapped(each.centre - ours.centre)) < (each.symbol_rate + 1 / ours.sps) / 2
        and (each.centre or not passband)
    ]


def _centred(hypothesis: Hypothesis, signal: Signal) -> Hypothesis:
    """Of two names for the same symbols, that whose carrier is nearer the middle of the band."""
    sps, centre, name = hypothesis
    if not hypothesis.has_rate(1 / signal.symbol_rate) or name not in TWINS:
        return hypothesis
    # At one sample a symbol the signal fills the spectrum.
    away = wrapped(centre - signal.centre * (not hypothesis.has_rate(1))) * sps
    shift = abs(modulation_of(name).turn - modulation_of(TWINS[name]).turn)
    if not shift / 2 < abs(away) < 1.5 * shift:
        return hypothesis
    return Hypothesis(sps, wrapped(centre - np.sign(away) * shift / sps), TWINS[name])


def identify(
    recording: Recording,
    sps: float | None = None,
    centre: float | None = None,
    modulation: Any = None,
    frame: np.ndarray | None = None,
    backend: str = "auto",
) -> Hypothesis | None:
    """The likeliest signal that locks, among those that agree with what is given."""
    signals = [
        signal
        for signal in find_signals(recording)
        if (sps is None or Hypothesis(1 / signal.symbol_rate, 0, None).has_rate(sps))
        and (centre is None or abs(wrapped(signal.centre - centre)) < signal.symbol_rate / 2)
    ]
    if not signals:  # at 1 sample a symbol there is no line to find
        capture = Capture(recording, sps or 1, centre, raw=False)
        guess = capture.centres[:1] or [0.0] if centre is None else [centre]
        signals = [Signal(guess[0], 1 / capture.sps, "linear", 0, (), 0, 0, recording.count)]
    for rank, signal in enumerate(signals):
        found = None
        for window in WINDOW, LONG_WINDOW:
            length = round(window / signal.symbol_rate)
            start = min((signal.start + signal.stop - length) // 2, recording.count - length)
            comparison = Comparison(recording.part(max(0, start), length), frame, backend)
            if trials := comparison.trials(_hypotheses([signal], modulation, every=True)):
                found = comparison, trials[0]
            if length >= recording.count or (found and found[1].clear):
                break
        # With no spectral line at its rate, symbols that repeat are no answer.
        if found and (signal.strength or sps or not found[1].dependent):
            comparison, best = found
            beside = _beside(best.hypothesis, signals[rank + 1 :], recording)
            others = [h for h in _hypotheses(beside, modulation) if not h.is_like(best.hypothesis)]
            if sps is None and signal.symbol_rate > 1 / 1.5:  # no true line is so high
                names = LINEAR if modulation is None else [modulation]
                others += [Hypothesis(1, centre or 0.0, name) for name in names]
            chosen = winner([best, *comparison.trials(others, best)]).hypothesis
            return _centred(chosen, signal) if modulation is None else chosen
    return None


def rivals(comparison: Comparison, own: Trial, any_rate: bool) -> list[Trial]:
    """Of the other modulations at the user's rate, and of the signals that `find_signals` lists."""
    sps, centre, modulation = ours = own.hypothesis
    part = comparison.recording
    signals = _beside(ours, find_signals(part), part) if any_rate else []
    surveyed = [*_hypotheses(signals[:1], every=True), *_hypotheses(signals[1:])]
    names = () if modulation_of(modulation).offset else LINEAR
    nearby = [Hypothesis(sps, centre, name) for name in names]
    return comparison.trials([ours, *surveyed, *nearby], own)
