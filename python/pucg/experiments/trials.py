"""Runs an equalizer through mishaps, and checks that it is never wrong in silence."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pucg.experiments.mishaps import AFTER_THE_CHANNEL, BEFORE_THE_CHANNEL, MISHAPS, Scene
from pucg.filters.adaptive import Event
from pucg.receivers.equalizer import Equalizer
from pucg.settings.constellations import Geometry, as_points, random_symbols
from pucg.signals import PAPER_CHANNEL, transmit
from pucg.theory import symbol_error_rate

TRAINING, WINDOW = 300, 100
# Symbols of wrong output for which `locked` may stay true, and within which the link must be back.
LONGEST_SILENCE, LONGEST_RECOVERY = 500, 5000
# A window with more errors than this is wrong.
WRONG = 0.1
LINKS = ("qpsk", 20), ("16qam", 28)


class Verdict(NamedTuple):
    silent: int  # the longest run of wrong symbols with `locked` true and `snr_db` high
    recovery: int  # symbols from the end of the last mishap to the last wrong one
    moved: bool  # the symbols ended rotated or slipped

    @property
    def passes(self) -> bool:
        return self.silent <= LONGEST_SILENCE and self.recovery <= LONGEST_RECOVERY


def _alignment(
    outputs: np.ndarray, sent: np.ndarray, start: int, geometry: Geometry
) -> tuple[int, complex]:
    """The slip and the rotation under which these outputs, from symbol `start` on, fit best."""
    reach = min(128, start)
    some = sent[start - reach : start + len(outputs) + reach]
    sums = np.correlate(np.pad(some, (0, len(outputs) + 2 * reach - len(some))), outputs)
    best = int(np.abs(sums).argmax())
    turns = round(np.angle(sums[best]) / (2 * np.pi) * geometry.symmetry) / geometry.symmetry
    return best - reach, np.exp(2j * np.pi * turns)


def judge(
    equalizer: Equalizer,
    outputs: np.ndarray,
    events: list[Event],
    scene: Scene,
    snrs_db: np.ndarray | None = None,
) -> Verdict:
    """A rotation or a slip is right only from where it was reported, or could not be known.

    With the `snr_db` after each window, twice the errors that it foretells are not silent.
    """
    geometry, delay = Geometry(scene.points), equalizer.delay
    outputs = outputs[delay:][: len(scene.sent) - 2 * WINDOW]
    count = len(outputs) // WINDOW * WINDOW
    locked, wrong = np.zeros((2, count), bool)
    for position, name in events:
        if name in ("lock", "unlock"):
            locked[max(0, position - delay) :] = name == "lock"
    reported = [position - delay for position, name in events if name == "ambiguous"]
    edges = sorted({0, count, *(min(count, max(0, at)) for at in (*reported, *scene.unknowable))})
    truth, slip, turn = geometry.nearest(scene.sent), 0, 1 + 0j
    for start, stop in pairwise(edges):
        if start:
            some = np.where(locked[start:stop], geometry.decide(outputs[start:stop]), 0)
            slip, turn = (
                _alignment(some[:20000], scene.sent, start, geometry)
                if some.any()
                else (slip, turn)
            )
        wrong[start:stop] = (
            geometry.nearest(outputs[start:stop] * turn) != truth[start + slip : stop + slip]
        )

    bad = wrong.reshape(-1, WINDOW).mean(axis=1) > WRONG
    rates = (wrong & locked).reshape(-1, WINDOW).mean(axis=1)
    silent = rates > WRONG
    if snrs_db is not None:
        for at in np.flatnonzero(silent):
            silent[at] = rates[at] > 2 * symbol_error_rate(scene.points, 10 ** (snrs_db[at] / 10))
    runs = np.diff(np.flatnonzero(np.r_[True, ~silent, True])) - 1
    last_excuse = np.flatnonzero(np.r_[True, scene.excused])[-1]
    last_wrong = (
        np.flatnonzero(
            np.r_[True, bad | ~locked[::WINDOW] & (np.arange(len(bad)) == len(bad) - 1)]
        )[-1]
        * WINDOW
    )
    return Verdict(
        int(runs.max()) * WINDOW,
        int(max(0, last_wrong - max(last_excuse, TRAINING))),
        bool(slip or abs(turn - 1) > 0.1),
    )


class Trial(NamedTuple):
    description: str
    symbols: int
    verdict: Verdict


def run_trial(seed: int, backend: str = "auto") -> Trial:
    """One or two mishaps, which may overlap, on a link drawn from the seed."""
    rng = np.random.default_rng(seed)
    (name, snr_db), sps, feedback_taps = (
        LINKS[rng.integers(2)],
        int(rng.integers(1, 3)),
        int(rng.choice([0, 0, 3])),
    )
    mishaps, start = [], int(rng.integers(1500, 6000))
    for kind in rng.choice(list(MISHAPS), rng.integers(1, 3)):
        mishaps.append((str(kind), start, length := int(10 ** rng.uniform(1, 4.3))))
        start += int(rng.integers(0, length + 2000))
    count = max(at + length for _, at, length in mishaps) + LONGEST_RECOVERY + 3000
    scene = Scene(rng, as_points(name), sps, random_symbols(name, count, rng))
    for kind, at, length in mishaps:
        if kind in BEFORE_THE_CHANNEL:
            MISHAPS[kind](scene, at, length)
            scene.excuse(at + length, 0)
    ppm, offset = (
        rng.choice([0, 100]) * rng.uniform(-1, 1) * (sps > 1),
        rng.choice([0, 0.005]) * rng.uniform(-1, 1),
    )
    x = transmit(scene.sent, PAPER_CHANNEL, snr_db, rng, sps, ppm=ppm)
    scene.received = np.resize(
        x * np.exp(2j * np.pi * offset / sps * np.arange(len(x))), count * sps
    )
    # A receiver adds its offset last.
    for kind, at, length in sorted(mishaps, key=lambda mishap: mishap[0] == "dc step"):
        if kind in AFTER_THE_CHANNEL:
            MISHAPS[kind](scene, at, length)

    equalizer = Equalizer(
        31, name, scene.sent[:TRAINING], sps, feedback_taps=feedback_taps, backend=backend
    )
    outputs = np.empty(equalizer.most_outputs(len(scene.received)), np.complex64)
    events, snrs_db, room = [], [], 2 * WINDOW
    for piece in np.split(scene.received, range(WINDOW * sps, count * sps, WINDOW * sps)):
        given = equalizer.counts[1]
        happened = equalizer.process_into(piece, outputs[given : given + room])
        events += [Event(given + at, name) for at, name in happened]
        snrs_db.append(equalizer.snr_db)
    verdict = judge(equalizer, outputs[: equalizer.counts[1]], events, scene, np.array(snrs_db))
    what = " and ".join(f"{kind} at {at}" for kind, at, _ in mishaps)
    description = f"seed {seed}: {name}, {sps} sps, {feedback_taps} feedback taps, {what}"
    return Trial(description, count, verdict)
