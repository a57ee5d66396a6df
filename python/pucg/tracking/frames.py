"""The frame synchronizer: finds the known symbols of a repeating frame in the outputs, and by them
puts right a rotation, a slip, OQPSK's pairing and an inverted spectrum."""

from math import ceil, log
from typing import NamedTuple

import numpy as np

from pucg.acquisition.alignment import evidence_of, nearest_turn
from pucg.acquisition.pilots import circular_match
from pucg.engine.interface import NEVER, Layout
from pucg.settings.constellations import power
from pucg.tracking.reference import Reference, in_turn

# The most evidence that a look's known symbols can give is at least this, in nats. If they do not
# show, the look grows to this many times its length.
ENOUGH, GROWTH = 40, 4
# Outputs between looks: for a link that is right, and at most for one that shows no frame.
SHORTEST_REST, LONGEST_REST = 2**12, 2**15
# Evidence for a frame, beyond the log of the places and turns tried. Chance reaches it once in 2e4.
FOUND = 10.0


class Fix(NamedTuple):
    origin: int
    turn: float
    inverted: bool


class FrameSynchronizer:
    def __init__(self, layout: Layout, reference: Reference, symmetry: int) -> None:
        assert reference.frame is not None
        self._layout, self._reference, self._symmetry = layout, reference, symmetry
        self.length, known = len(reference.frame), np.count_nonzero(~np.isnan(reference.frame))
        most = known * log(len(layout.geometry.points))
        self.window = self._shortest = self.length * ceil(ENOUGH / most)
        self.longest = GROWTH * self.window
        self.due = NEVER  # the output at which to look
        self.doubted = 0  # the last at which the symbols may have moved
        self._rest = 0

    def doubt(self, output: int) -> None:
        self.window = self.window if self._rest else self._shortest
        self.doubted, self.due = (
            output,
            min(self.due, output + 1 if self._rest < SHORTEST_REST else output + SHORTEST_REST),
        )

    def rest(self, output: int, confirmed: bool | None) -> None:
        """After a look that confirmed the symbols, put them right, or with None found nothing."""
        if confirmed is not None or self.window < self.longest:
            self._rest = 0
        else:
            self._rest = min(max(2 * self._rest, SHORTEST_REST), LONGEST_REST)
        self.due = output + max(self.window, self._rest, SHORTEST_REST if confirmed else 0)
        self.window = min(2 * self.window, self.longest) if confirmed is None else self._shortest

    def check(self, outputs: np.ndarray, first: int, origin: int) -> tuple[float, float]:
        """The turn of these outputs, from number `first` on, and the evidence for this origin."""
        start = (first - origin) % (2 * self.length)
        known = self._reference.frames_at(origin, start + len(outputs))[start:]
        there = ~np.isnan(known)
        return self._weigh(outputs[there], known[there])

    def _weigh(self, outputs: np.ndarray, known: np.ndarray) -> tuple[float, float]:
        turn, size = nearest_turn(complex(np.vdot(known, outputs)), self._symmetry)
        energies = power(outputs) * power(known) * len(known) ** 2
        return turn, evidence_of(size**2 / energies, len(known), self._layout) if energies else 0.0

    def find(self, outputs: np.ndarray, first: int) -> Fix | None:
        """The present origin if it holds, or else any other."""
        if (origin := self._reference.origin) is not None:
            turn, evidence = self.check(outputs, first, origin)
            if evidence > FOUND * (1 if turn else 0.5):
                return Fix(origin, turn, False)
        reference, best, most = self._reference, None, 0.0
        assert reference.frame is not None
        frames = np.tile(reference.frame, 1 + reference.paired)
        frames = in_turn(frames, 0) if reference.paired else frames
        # In a mirror, a modulation that turns seems to turn twice as far the other way.
        mirror = np.exp(-4j * np.pi * self._layout.turn * np.arange(len(outputs)))
        for inverted, y in enumerate(
            [outputs, outputs.conj() * mirror][: 1 + (self._symmetry > 1)]
        ):
            shift = int(np.abs(circular_match(y, np.nan_to_num(frames))).argmax())
            known = np.resize(np.roll(frames, shift), len(y))
            turn, evidence = self._weigh(y[~np.isnan(known)], known[~np.isnan(known)])
            if evidence > max(most + 1, FOUND + log(2 * self.length * self._symmetry)):
                best, most = Fix(first + shift, turn, bool(inverted)), evidence
        return best
