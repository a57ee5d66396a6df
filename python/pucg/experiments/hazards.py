"""Inputs that radios produce every day and that break unguarded adaptive filters."""

from collections.abc import Callable

import numpy as np

from pucg.signals import fir, noise

NOISE_VARIANCE = 1e-4


def _low_pass_fade_in(x: np.ndarray) -> np.ndarray:
    quarter_band = np.sinc(np.arange(-64, 65) / 4) * np.blackman(129) / 2
    return fir(quarter_band, x) * np.linspace(0, 1, len(x))


def _tone(x: np.ndarray) -> np.ndarray:
    phase = 0.3 * np.arange(len(x))
    return np.exp(1j * phase) if np.iscomplexobj(x) else np.sin(phase)


def _spike(x: np.ndarray) -> np.ndarray:
    return np.append(x[:-1], 1e4)


# What the unknown system is fed in place of white noise.
INPUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "zeros": np.zeros_like,
    "constant": np.ones_like,
    "tone": _tone,
    "drop": lambda x: 1e-4 * x,
    "fade-in": _low_pass_fade_in,
    "spike": _spike,
}
# What happens to one of the filter's two inputs on the way to it.
FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nan": lambda x: np.full_like(x, np.nan),
    "infinity": lambda x: np.full_like(x, np.inf),
    "spike": _spike,
}
HAZARDS = [*INPUTS, *(f"{fault} in {name}" for fault in FAULTS for name in "xd")]


def hazard(
    name: str, system: np.ndarray, lengths: tuple[int, int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """x and d for white noise, then the hazard, then white noise, of these three lengths."""
    real, during = np.isrealobj(system), slice(lengths[0], lengths[0] + lengths[1])
    x = noise(rng, sum(lengths), real=real)
    if name in INPUTS:
        x[during] = INPUTS[name](x[during])
    d = fir(system, x) + noise(rng, len(x), NOISE_VARIANCE, real)
    if name not in INPUTS:
        fault, _, which = name.split()
        damaged = x if which == "x" else d
        damaged[during] = FAULTS[fault](damaged[during])
    return x, d
