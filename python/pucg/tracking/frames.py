"""The frame synchronizer: finds the known symbols of a repeating frame in the outputs, and by them
corrects a rotation, a slip, OQPSK's pairing and an inverted spectrum."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, log
from typing import NamedTuple

import numpy as np

from pucg.acquisition.alignment import evidence_of, nearest_turn, realigned
from pucg.acquisition.pilots import circular_match, pilot_carrier
from pucg.engine.interface import NEVER
from pucg.settings.constellations import power
from pucg.settings.tuning import FRAME
from pucg.tracking.link import RECENT, Link
from pucg.tracking.lock import LONG_LOOK, has_open_eye
from pucg.tracking.reference import in_turn

# The most evidence that a look's known symbols can give is at least this, in nats. If they do not
# show, the look grows to this many times its length.
ENOUGH, GROWTH = 40, 4
# Outputs between looks at a link that is right, or that shows no frame. A clean link waits longest,
# since its known symbols alone would break the lock.
SHORTEST_REST, LONGEST_REST = 2**12, 2**15
# Evidence for a frame, beyond the log of the shifts and turns tried. Chance reaches it once in 2e4.
FOUND = 10.0
# Outputs that tell the carrier from the aliases that evenly spaced known symbols allow, and how far
# those are sought, in cycles a symbol.
ALIAS_WINDOW, ALIAS_REACH = 4096, 0.12


class Fix(NamedTuple):
    origin: int
    turn: float
    inverted: bool


class FrameSynchronizer:
    """It is never due if the reference has no frame."""

    def __init__(self, link: Link) -> None:
        self._link, self._reference, frame = link, link.reference, link.reference.frame
        self.length = self._shortest = 0
        if frame is not None:
            most = np.count_nonzero(~np.isnan(frame)) * log(len(link.layout.geometry.points))
            self.length, self._shortest = len(frame), len(frame) * ceil(ENOUGH / most)
        self._window, self.longest = self._shortest, GROWTH * self._shortest + FRAME
        self.kept = max(self.longest, ALIAS_WINDOW) * bool(self.length)
        self._started, self._alias_due = 0, NEVER
        self.due, self._rest = NEVER, 0
        self._doubted = 0  # the last output at which the symbols may have moved
        self._origins: list[tuple[int, int | None]] = []  # each from an output on

    def begin(self, origin: int | None, output: int) -> None:
        """After a blind start at this output, which may have found the frame."""
        self._set_origin(origin, output)
        self.doubt(output)
        if origin is not None:  # so the carrier came from the known symbols
            self._started, self._alias_due = output, output + self.kept

    def doubt(self, output: int) -> None:
        if self.length:
            self._window = self._window if self._rest else self._shortest
            self._doubted, self.due = output, min(self.due, output + min(self._rest, SHORTEST_REST))

    def starts(self, first: int, stop: int) -> Iterator[int]:
        """The outputs between these that begin a frame. Earlier ones are not asked for again."""
        while len(self._origins) > 1 and self._origins[1][0] <= first:
            del self._origins[0]
        for (start, origin), (end, _) in pairwise([*self._origins, (NEVER, None)]):
            if origin is not None:
                start = max(start, first)
                yield from range(
                    start + (origin - start) % self.length, min(end, stop), self.length
                )

    def _set_origin(self, origin: int | None, first: int) -> None:
        self._reference.set_origin(origin)
        first = max(first, self._link.final)
        self._origins = [each for each in self._origins if each[0] < first] + [(first, origin)]

    def review(self) -> None:
        link, driver, count = self._link, self._link.driver, self._link.driver.count
        first, known = count - self._window, self._reference.origin
        if first < driver.aimed_from or not link.established:
            self.due = driver.aimed_from + self._window if link.established else NEVER
            return
        if (
            count >= self._alias_due
            and link.may_learn
            and known is not None
            and self._unalias(known)
        ):
            return self.doubt(count)
        fix = self._find(driver.outputs(first, count), first)
        if not fix or (
            not link.may_learn and (fix.inverted or fix.origin % 2 * self._reference.paired)
        ):
            if self._window + FRAME >= self.longest:
                self._rest = min(max(2 * self._rest, SHORTEST_REST), LONGEST_REST)
            self.due = count + max(self._window, self._rest)
            self._window = min(2 * self._window, self.longest - FRAME)
            return
        # Outputs that are still held back are corrected too.
        self._put_right(fix, first, max(0 if known is None else self._doubted, link.final))
        changed = known is not None and fix != (known, 0, False)
        confirmed = known is None or (not changed and self._doubted <= first)
        if changed:
            link.lock.add(count, "ambiguous")
        clean = has_open_eye(driver.status(), link.layout.geometry)
        confirmed &= clean or self._alias_due != self._started + self.kept  # one check has passed
        link.lock.ambiguous &= not confirmed
        self._window, self._rest = self._shortest, 0
        self.due = count + max(self._window, confirmed * (LONGEST_REST if clean else SHORTEST_REST))

    def _unalias(self, origin: int) -> bool:
        """Move the carrier off an alias, at which only known symbols are steady."""
        link, driver, geometry = self._link, self._link.driver, self._link.layout.geometry
        count, status = driver.count, driver.status()
        self._alias_due = 4 * count - 3 * self._started
        if has_open_eye(status, geometry):
            return False
        # Backwards in time, so that the phase found is the latest.
        y = driver.outputs(count - self.kept, count)[::-1]
        known = self._reference.frames_at(origin, self.length)
        known = known[(count - 1 - origin - np.arange(len(y))) % self.length]
        y = y * np.sqrt(geometry.power / (power(y) or 1))
        share = status.snr / (1 + status.snr)
        phase, frequency = pilot_carrier(y, known, geometry, share, 0.0, ALIAS_REACH)
        if not abs(frequency) * self.length > 0.5:
            return False
        now = driver.estimate()
        now = now._replace(
            phase=now.phase + phase, frequency=now.frequency - frequency, ramp=0.0, span=len(y)
        )
        link.restart(now.after(-RECENT), count - RECENT)
        link.lock.add(count, "ambiguous")
        self._started, self._alias_due = count, count + self.kept
        return True

    def _put_right(self, fix: Fix, first: int, since: int) -> None:
        """`first` is where the outputs that showed the fix begin."""
        link, driver, layout = self._link, self._link.driver, self._link.layout
        count, origin, estimate = driver.count, fix.origin, None
        outputs = driver.outputs(min(since, first), count)
        if fix.inverted:
            estimate = driver.estimate().mirrored()
            estimate = estimate._replace(frequency=estimate.frequency + 2 * layout.turn)
            link.invert(min(since, first))
            outputs *= np.exp(4j * np.pi * layout.turn * np.arange(len(outputs), 0, -1))
        if self._reference.paired and origin % 2:
            estimate, origin = realigned(layout, estimate or driver.estimate(), 1, 0), origin - 1
            outputs[:-1] = outputs[1:]
        turn = (
            self._check(driver.outputs(first, count), first, origin)[0]
            if fix != (self._reference.origin, 0, False)
            else 0
        )
        if turn:
            driver.outputs(since, count)[:] *= (
                np.exp(-2j * np.pi * turn) if layout.dtype.kind == "c" else -1
            )
        if origin != self._reference.origin:
            self._set_origin(origin, since)
        if estimate:
            estimate = estimate._replace(phase=estimate.phase + turn, span=LONG_LOOK)
            link.restart(estimate.after(-RECENT), count - RECENT)
        elif turn:
            driver.engine.turn_carrier(turn)

    def _check(self, outputs: np.ndarray, first: int, origin: int) -> tuple[float, float]:
        """The turn of these outputs, from number `first` on, and the evidence for this origin."""
        start = (first - origin) % (2 * self.length)
        known = self._reference.frames_at(origin, start + len(outputs))[start:]
        there = ~np.isnan(known)
        return self._weigh(outputs[there], known[there])

    def _weigh(self, outputs: np.ndarray, known: np.ndarray) -> tuple[float, float]:
        turn, size = nearest_turn(complex(np.vdot(known, outputs)), self._link.symmetry)
        energies = power(outputs) * power(known) * len(known) ** 2
        return turn, evidence_of(
            size**2 / energies, len(known), self._link.layout
        ) if energies else 0.0

    def _find(self, outputs: np.ndarray, first: int) -> Fix | None:
        """The present origin if it holds, or else any other."""
        if (origin := self._reference.origin) is not None:
            turn, evidence = self._check(outputs, first, origin)
            if evidence > FOUND * (1 if turn else 0.5):
                return Fix(origin, turn, False)
        reference, best, most = self._reference, None, 0.0
        assert reference.frame is not None
        frames = np.tile(reference.frame, 1 + reference.paired)
        frames = in_turn(frames, 0) if reference.paired else frames
        # Conjugated, a modulation such as π/4-QPSK seems to rotate twice as far the other way.
        mirror = np.exp(-4j * np.pi * self._link.layout.turn * np.arange(len(outputs)))
        for inverted, y in enumerate(
            [outputs, outputs.conj() * mirror][: 1 + (self._link.symmetry > 1)]
        ):
            shift = int(np.abs(circular_match(y, np.nan_to_num(frames))).argmax())
            known = np.resize(np.roll(frames, shift), len(y))
            turn, evidence = self._weigh(y[~np.isnan(known)], known[~np.isnan(known)])
            if evidence > max(most + 1, FOUND + log(2 * self.length * self._link.symmetry)):
                best, most = Fix(first + shift, turn, bool(inverted)), evidence
        return best
