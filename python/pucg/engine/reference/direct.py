"""Says when to solve the normal equations outright, and under which ridge.

Conjugate-gradient steps stall if R is badly conditioned, and cannot tell that they have. So a
Cholesky factor now and then measures what they have left. Noise alone leaves N times the error's
power. More than that is taken, and the next factor comes soon; otherwise the wait triples. The
ridge is the largest that adds little to the error, which keeps noise out of empty bands.
"""

from pucg.engine.reference.equations import Equations
from pucg.settings import tuning as t


class DirectSolver:
    def __init__(self, taps: int) -> None:
        self.taps, self.price = taps, taps**2 / t.FACTORS_A_SQUARE  # of a factor, in samples
        self.wait = self.interval = 2.0 * taps
        self.budget = t.SAVED_FACTORS * self.price
        self.ridge, self.noise, self.least_noise, self.tried = 1.0, 0.0, 0.0, False

    def due(self, count: int, error: float) -> bool:
        """After a block with this weighted error energy."""
        self.noise += (error / count - self.noise) * min(1, count / (2 * t.GROUP))
        self.least_noise = min(self.least_noise, self.noise)
        self.budget = min(self.budget + count, t.SAVED_FACTORS * self.price)
        self.wait -= count
        risen = self.tried and self.noise > t.RISEN_ERROR * self.least_noise
        return (self.wait <= 0 or risen) and self.budget > 0 and self.taps <= t.MOST_FACTORED_TAPS

    def solve(self, equations: Equations, memory: float, loading: float) -> tuple[float, bool]:
        """Returns R's least pivot, and whether it needed the least ridge that it was allowed."""

        def attempt(ridge: float) -> tuple[float, float]:
            self.budget -= self.price
            return equations.try_ridge(ridge)

        least = min(equations.least_ridge, loading)
        (best, pivot), chance = attempt(least), self.taps * self.noise
        if worthwhile := best > chance:
            # Only the share of the error that the solution leaves is noise.
            cost = equations.present_cost()
            chance *= 1 - best / cost if cost > best else 0
            enough = best - chance * max(
                1, t.RIDGE_COST * min(memory / self.taps, t.LONGEST_MEMORY)
            )
            self.ridge = min(loading, self.ridge * t.RIDGE_STEP)
            # Far below every pivot, one ridge is as good as another.
            matters = pivot < t.RIDGE_STEP * loading
            while matters and attempt(self.ridge)[0] < enough and self.ridge > least:
                self.ridge = max(self.ridge / t.RIDGE_STEP, least)
            equations.accept()
            self.wait = self.interval = self.taps / 2
        elif self.wait <= 0:
            longest = t.LONGEST_WAIT * (self.taps + self.price)
            self.wait = self.interval = min(3 * self.interval, longest)
        self.least_noise, self.tried = self.noise, True
        return pivot, pivot == 0 or (worthwhile and self.ridge <= least)
