"""Takes off an offset and mixes down."""

import numpy as np


class Mixer:
    def mix(
        self, x: np.ndarray, offset: complex, tone: np.ndarray, rotor: complex, y: np.ndarray
    ) -> None:
        with np.errstate(all="ignore"):
            np.multiply(x - np.complex64(offset), tone * np.complex64(rotor), y)

    def moments(self, x: np.ndarray) -> tuple[complex, float]:
        with np.errstate(all="ignore"):
            return complex(x.mean()), float(x.var())
