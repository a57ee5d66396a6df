"""Things that happen to a working link, drawn at random with their sizes, signs and lengths."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pucg.settings.constellations import power
from pucg.signals import fir, noise


@dataclass
class Scene:
    """A link in the making. Mishaps change the symbols first, and then what was received."""

    rng: np.random.Generator
    points: np.ndarray
    sps: int
    sent: np.ndarray
    # Where the output may be wrong, and where no receiver could keep the rotation or the count.
    excused: np.ndarray = field(init=False)
    unknowable: list[int] = field(default_factory=list)
    received: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.excused = np.zeros(len(self.sent), bool)

    def samples(self, start: int, length: int | None = None) -> slice:
        return slice(start * self.sps, None if length is None else (start + length) * self.sps)

    def excuse(self, start: int, length: int) -> None:
        self.excused[start : start + length + 1] = True

    def rms(self, start: int) -> float:
        before = self.received[self.samples(start - 1000, 1000)]
        before = before[np.isfinite(before)]
        return power(before - before.mean()) ** 0.5 if len(before) else 1.0

    def decibels(self, lowest: float, highest: float) -> float:
        return 10 ** (self.rng.uniform(lowest, highest) / 20)

    def turn(self) -> complex:
        return np.exp(2j * np.pi * self.rng.uniform())


Mishap = Callable[[Scene, int, int], None]


def idle(scene: Scene, start: int, length: int) -> None:
    pattern = scene.rng.choice(scene.points, scene.rng.choice([1, 2, 2, 3, 4, 8, 15]))
    scene.sent[start : start + length] = np.resize(pattern, length)


def gain_step(scene: Scene, start: int, length: int) -> None:
    scene.received[scene.samples(start)] *= scene.decibels(-1, 1) ** scene.rng.choice([6, 20, 60])
    scene.excuse(start, 0)


def gain_dip(scene: Scene, start: int, length: int) -> None:
    scene.received[scene.samples(start, length)] *= scene.decibels(-20, 20)
    scene.excuse(start, 0), scene.excuse(start + length, 0)  # type: ignore[func-returns-value]


def dc_step(scene: Scene, start: int, length: int) -> None:
    scene.received[scene.samples(start)] += (
        scene.rms(start) * scene.decibels(-20, 15) * scene.turn()
    )
    scene.excuse(start, 0)


def tone(scene: Scene, start: int, length: int) -> None:
    cycles = scene.rng.uniform(-0.5, 0.5) * np.arange(length * scene.sps)
    size = scene.rms(start) * scene.decibels(-10, 25) * scene.turn()
    scene.received[scene.samples(start, length)] += size * np.exp(2j * np.pi * cycles)
    scene.excuse(start, length)


def noise_burst(scene: Scene, start: int, length: int) -> None:
    size = scene.rms(start) * scene.decibels(-10, 30)
    scene.received[scene.samples(start, length)] += size * noise(scene.rng, length * scene.sps)
    scene.excuse(start, length)


def impulses(scene: Scene, start: int, length: int) -> None:
    for at in scene.rng.integers(start, start + length, scene.rng.integers(1, 6)):
        scene.received[at * scene.sps] += scene.rms(start) * scene.decibels(15, 80) * scene.turn()
        scene.excuse(at, 0)


def gap(scene: Scene, start: int, length: int) -> None:
    """The signal gives way to zeros, NaN, faint noise or a bare carrier."""
    count, rms = length * scene.sps, scene.rms(start)
    faint = rms * scene.decibels(-40, -15) * noise(scene.rng, count)
    fillings = 0, np.nan, faint, faint + rms * scene.turn()
    scene.received[scene.samples(start, length)] = fillings[scene.rng.integers(4)]
    scene.excuse(start, length)


def carrier_step(scene: Scene, start: int, length: int) -> None:
    rest = scene.received[scene.samples(start)]
    rest *= np.exp(2j * np.pi * scene.rng.uniform(-0.02, 0.02) / scene.sps * np.arange(len(rest)))
    scene.excuse(start, 0)


def phase_step(scene: Scene, start: int, length: int) -> None:
    """One that is nearly a whole quarter turn looks like a small one."""
    quarters = scene.rng.uniform(0, 4)
    scene.received[scene.samples(start)] *= 1j**quarters
    scene.excuse(start, 0)
    if abs(quarters - round(quarters)) < 0.25:
        scene.unknowable.append(start)


def new_echo(scene: Scene, start: int, length: int) -> None:
    echo = np.zeros(scene.rng.integers(1, 3 * scene.sps + 1) + 1, complex)
    echo[[0, -1]] = 1, scene.decibels(-25, -9) * scene.turn()
    scene.received[scene.samples(start)] = fir(echo, scene.received)[scene.samples(start)]
    scene.excuse(start, 0)


def lost_samples(scene: Scene, start: int, length: int) -> None:
    """As when a radio's buffer overflows. A whole number of symbols may leave no trace."""
    lost = int(scene.rng.integers(1, 40))
    rest = scene.received[scene.samples(start)]
    rest[:-lost] = rest[lost:].copy()
    scene.excuse(start, 0)
    scene.unknowable.append(start)


BEFORE_THE_CHANNEL: dict[str, Mishap] = {"idle": idle}
AFTER_THE_CHANNEL: dict[str, Mishap] = {
    each.__name__.replace("_", " "): each
    for each in (
        gain_step,
        gain_dip,
        dc_step,
        tone,
        noise_burst,
        impulses,
        gap,
        carrier_step,
        phase_step,
        new_echo,
        lost_samples,
    )
}
MISHAPS = BEFORE_THE_CHANNEL | AFTER_THE_CHANNEL
