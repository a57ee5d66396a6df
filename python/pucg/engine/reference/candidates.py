"""The estimates of the path that compete for a canceller's output: a two-path canceller.

Nothing tells at once whether a risen error is a talker or a changed path, so nothing is undone on
suspicion. The current taps take it for a talker. If they seem to lag, a fresh fit takes it for a
change. Taps that were replaced stay for a while, in case the change was a talker after all. And no
taps at all is always a candidate. One likelihood test picks among them.
"""

import numpy as np

from pucg.engine.reference.likelihood import SequentialTest
from pucg.engine.reference.lines import Lines, energy
from pucg.engine.reference.path import Path
from pucg.settings import tuning as t


class Candidates:
    def __init__(self, current: Path, fresh: Path, former: Path) -> None:
        self.current, self.fresh, self.former = current, fresh, former
        self.trust(bool(current.taps.any()))

    def trust(self, given: bool) -> None:
        """Drop all but the current taps. The user's are believed until they fail."""
        self.against_none, self.of_fresh, self.of_former = (SequentialTest() for _ in range(3))
        self.share = 1.0  # of the estimate, what is subtracted
        self.tried = self.kept = 0  # samples since the newest fit began, and since taps were kept
        self.grace = t.GRACE * len(self.current.taps)
        self.level = 0.0  # of the input, when the taps began to learn
        self.earned, self.proved = given, False  # they have reduced the error: ever, and lately
        self.stop_trials()

    def stop_trials(self) -> None:
        self.trying = self.keeping = False
        self.fresh_share = 0.0

    @property
    def running(self) -> list[Path]:
        return [self.current] + [self.fresh] * self.trying + [self.former] * self.keeping

    @property
    def cancelling(self) -> bool:
        return self.against_none.score > t.TEST_CEILING / 2

    def mixed(self, current: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        return current + self.fresh_share * (fresh - current) if self.fresh_share else current

    def filter(self, lines: Lines, slot: int, targets: np.ndarray) -> np.ndarray:
        current, *_ = [path.filter(lines, slot, targets) for path in self.running]
        return self.mixed(current, self.fresh.outputs[slot : slot + len(targets)])

    def outgrown(self, level: float) -> bool:
        """Whether the taps were only fitted to the noise before x rose to this level."""
        if self.earned or not level > t.INPUT_ONSET * self.level:
            return False
        first = self.level == 0
        self.trust(False)
        self.level = level
        return not first

    def end_group(
        self, targets: np.ndarray, estimates: np.ndarray, slot: int, robust: bool
    ) -> bool:
        """After the group that starts at `slot`. Returns whether other taps have taken over, or
        with a fixed memory, whether the statistics should restart."""

        def left_by(outputs: np.ndarray) -> float:
            return energy((targets - outputs)[slot : slot + t.GROUP])

        test, whole, error = self.against_none, left_by(0 * targets), left_by(estimates)
        test.add(whole, error)
        self.share = test.share(-t.TEST_FADE)
        if test.accepted:
            self.earned = self.proved = True
        if failed := self.proved and test.score <= t.TEST_FLOOR + robust * t.TEST_CEILING:
            self.proved = False
        if not robust:
            return failed

        changed, self.tried = False, self.tried + t.GROUP
        if self.trying or self.keeping:
            left = left_by(self.current.outputs)
            if self.trying:
                self.of_fresh.add(left, left_by(self.fresh.outputs))
            if self.keeping:
                self.of_former.add(left, left_by(self.former.outputs))
            changed = self._settle()
        newest = self.fresh if self.trying else self.current
        self.grace = max(0, self.grace - t.GROUP)
        lagging = not (self.grace and self.share) and newest.learner.lagging
        if self._had_its_chance and (failed or lagging):
            self.try_afresh(from_current=error < whole)
        return changed

    def try_afresh(self, from_current: bool) -> None:
        self.current.learner.heed()
        self.fresh.taps[:] = self.current.taps if from_current else 0
        self.fresh.restart(0)
        self.trying, self.tried, self.of_fresh, self.fresh_share = True, 0, SequentialTest(), 0.0

    @property
    def _had_its_chance(self) -> bool:
        return self.tried >= t.YOUTH * len(self.fresh.taps)

    def _settle(self) -> bool:
        changed, self.kept = False, self.kept + t.GROUP
        if self.keeping and self.of_former.score > t.TEST_FADE:
            self.current, self.former = self.former, self.current
            self.current.drop()
            self.current.learner.heed()
            self.against_none.score = max(self.against_none.score, 0.0)
            self.trying, self.keeping, changed = False, False, True
        elif self.trying and self.of_fresh.accepted:
            if not self.keeping:
                self.current, self.former = self.former, self.current
                self.keeping, self.kept, self.of_former = True, 0, SequentialTest(t.TEST_FLOOR)
            self.current, self.fresh = self.fresh, self.current
            self.trying, changed, self.grace = False, True, t.GRACE * len(self.fresh.taps)
        elif self.trying and self.of_fresh.score < 0 and self._had_its_chance:
            self.trying = False
            self.current.learner.heed()
        self.keeping &= self.kept < t.KEEPING
        self.fresh_share = self.of_fresh.share(t.TEST_FADE) if self.trying else 0.0
        return changed
