"""A talker, a room and a microphone, for trying an echo canceller."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from pucg.settings.constellations import power

RATE = 16000
FORMANTS = (300, 800), (900, 2200), (2400, 3200)  # Hz


def speech(rng: np.random.Generator, count: int) -> np.ndarray:
    """Syllables with pauses: a gliding pitch or a hiss, through three formants. Its rms is 0.05."""
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < count:
        length = int(RATE * rng.uniform(0.1, 0.3))
        sound = rng.standard_normal(length)
        if rng.uniform() < 0.75:
            cycles = (
                np.cumsum(np.linspace(rng.uniform(100, 220), rng.uniform(100, 220), length)) / RATE
            )
            sound = 0.2 * sound + 10 * np.diff(np.floor(cycles), prepend=0)
        for band in FORMANTS:
            sound += 4 * signal.lfilter(*signal.iirpeak(rng.uniform(*band), 8, RATE), sound)
        sound *= np.hanning(length) ** 0.5 * 10 ** rng.uniform(-0.4, 0) / sound.std()
        parts += [sound, np.zeros(int(RATE * rng.choice([0.02, 0.05, 0.1, 0.4])))]
    talk = np.concatenate(parts)[:count]
    return 0.05 * talk / talk.std()


def room(rng: np.random.Generator, length: int) -> np.ndarray:
    """A direct path, and reverberation that has fallen by 50 dB at the end. Its gain is a half."""
    response = rng.standard_normal(length) * 10 ** (-2.5 * np.arange(length) / length)
    response[: length // 32] = 0
    response[length // 32] = np.linalg.norm(response)
    return 0.5 * response / np.linalg.norm(response)


class Call(NamedTuple):
    far: np.ndarray
    echo: np.ndarray
    near: np.ndarray  # all else that the microphone hears

    @property
    def microphone(self) -> np.ndarray:
        return self.echo + self.near


def call(rng: np.random.Generator, length: int, seconds: float = 12, noise_db: float = -35) -> Call:
    """The far end opens with a second of faint noise. `noise_db` is against the echo."""
    count = int(seconds * RATE)
    far = np.append(np.zeros(RATE), speech(rng, count - RATE)) + 1.5e-4 * rng.standard_normal(count)
    echo = signal.fftconvolve(far, room(rng, length))[:count]
    return Call(
        far, echo, (power(echo) * 10 ** (noise_db / 10)) ** 0.5 * rng.standard_normal(count)
    )
