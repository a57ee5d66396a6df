"""The bandwidth of a loop: it narrows with time, and widens while the loop lags."""

from dataclasses import dataclass

from pucg.settings import tuning as t


def pole_for(bandwidth: float, interval: int, order: int) -> float:
    """The pole, in radians an update, of a critically damped loop with this noise bandwidth."""
    return bandwidth * interval / (1 / 4, 5 / 8, 33 / 32)[order - 1]


def lags(power: float, variance: float, threshold: float = t.LAG_VARIANCES) -> bool:
    """`power` is that of the mean error, and `variance` is what noise gives a single error."""
    return power * (2 * t.LAG_UPDATES - 1) > threshold * variance


def clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@dataclass
class Narrowing:
    narrowest: float
    widest: float
    pole: float = 0.0
    mean: float = 0.0

    def adjust(self, lagging: bool) -> None:
        if lagging:
            self.pole = min(max(self.pole * t.WIDEN, self.narrowest), self.widest)
        else:
            self.pole = max(self.pole * (1 - min(t.NARROWING * self.pole, 0.02)), self.narrowest)

    def update(self, error: float, variance: float) -> None:
        self.mean += (error - self.mean) / t.LAG_UPDATES
        self.adjust(lags(self.mean**2, variance))
