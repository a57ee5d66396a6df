"""How much each block counts in least squares, and how fast the past fades.

The memory tunes itself. An error that points the way the taps have lately been moving means that
they lag; one that opposes it means that they chase noise.

A canceller is also robust to double talk. A block counts by one over its rms error, so a wanted
signal on top hardly moves the taps. The past fades only as fast as new information replaces it, so
a pause in x does no harm. Both would hide a real change, so it says when the error keeps pointing
one way: see candidates.py.
"""

from math import exp, log, sqrt

from pucg.settings import tuning as t


def cosine(inner: float, first: float, second: float) -> float:
    """Between two vectors, from their inner product and their energies; 0 if either is zero."""
    return min(max(inner / sqrt(first * second), -1), 1) if first > 0 and second > 0 else 0.0


class Memory:
    def __init__(self, taps: int, tuning_rate: float) -> None:
        self.taps, self.unit = taps, max(taps, t.FEWEST_TUNED_TAPS)
        self.tuning_rate = tuning_rate

    def configure(self, forgetting: float | None, robust: bool) -> None:
        self.forgetting, self.tuned = forgetting or 1.0, forgetting is None
        self.robust = robust and self.tuned

    def restart(self, age: float) -> None:
        self.age, self.tuned_length = age, float(t.LONGEST_MEMORY * self.unit)
        self.information = self.error = self.reference = self.lag = 0.0
        self.pace = 1.0  # of forgetting, against the usual

    @property
    def length(self) -> float:
        return self.tuned_length if self.tuned else 1 / max(1 - self.forgetting, 1e-12)

    @property
    def reach(self) -> float:
        """The length at the present pace of forgetting, which counts up to a few groups."""
        return max(
            self.length, min(self.length / max(self.pace, 1e-6), t.FEWEST_BLOCKS * 2.0 * t.GROUP)
        )

    @property
    def young(self) -> bool:
        return self.age < t.YOUTH * self.taps

    @property
    def hurried(self) -> bool:
        return self.tuned and self.tuned_length < t.MOVING_MEMORY * self.unit

    @property
    def lagging(self) -> bool:
        return self.lag > t.LAG_COSINE

    def fade_of_motion(self, count: int) -> float:
        return max(0.0, 1 - count / min(self.age, self.reach))

    def weigh(self, error: float, target: float, count: int) -> float:
        """The weight of `count` samples, from the energies of their errors and targets."""
        # A few samples say little about the level, so they must stand far above it to raise it.
        few = max(0, t.GROUP - count)
        level = ((min(error, target) if self.young else error) + few * self.error) / (count + few)
        self.error = max(level, self.error * exp(-t.ERROR_FALL * count))
        if self.error == 0:
            return 1.0
        # A young fit's error falls because it learns, which makes its first samples no worse.
        if self.young or self.reference == 0:
            self.reference = min(self.reference or self.error, self.error)
        # Until x has filled the line, d may hold nothing yet, and so says little of the noise.
        if self.age < self.taps + t.GROUP:
            self.reference = max(self.reference, self.error / t.INPUT_ONSET)
        return min(sqrt(self.reference / self.error), t.HEAVIEST_WEIGHT)

    def forget(
        self, count: int, information: float, lag_cosine: float, least: float = 0.0
    ) -> float:
        """What is left of the past after a block that brings this much energy to each tap.

        `lag_cosine` is a cosine that is positive if the taps are behind the system.
        """
        rate, pace = information / count, 1.0
        if self.robust and self.information > 0:
            pace = min(
                1, rate * min(self.age, self.tuned_length) / (t.THIN_DATA * self.information)
            )
        self.pace = pace
        if self.tuned and not self.young:
            length = self.tuned_length * exp(
                -min(2, self.tuning_rate * count / self.unit) * pace * lag_cosine
            )
            self.tuned_length = min(
                max(length, t.SHORTEST_MEMORY * self.unit), t.LONGEST_MEMORY * self.unit
            )
        self.tuned_length = max(self.tuned_length, least)
        decay = exp(count * (-pace / self.tuned_length if self.tuned else log(self.forgetting)))
        self.age += count
        if not self.robust or rate == 0:
            return decay

        if not self.young:
            self.lag += (lag_cosine - self.lag) * min(0.5, count / t.LAG_WINDOW)
        self.information = decay * self.information + information
        # Data far richer than all before them make the fit young again.
        self.age = min(self.age, 8 * self.information / rate)
        return decay
