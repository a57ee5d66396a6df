"""Products with a filter's data matrix."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class DataMatrix:
    def __init__(self, x: np.ndarray, taps: int, sps: int) -> None:
        windows = sliding_window_view(x, taps, axis=1)[:, ::sps, ::-1]
        self._matrix = np.hstack(list(windows))

    def times(self, taps: np.ndarray) -> np.ndarray:
        return self._matrix @ taps.astype(np.complex64)

    def correlate(self, values: np.ndarray) -> np.ndarray:
        return (values.conj() @ self._matrix).conj().astype(complex)

    def cumulant(self, taps: np.ndarray) -> tuple[np.ndarray, float]:
        y = self.times(taps)
        powers = y.real**2 + y.imag**2
        return self.correlate((powers - 2) * y), float(powers @ powers)

    def gram(self) -> np.ndarray:
        wide = self._matrix.astype(complex)
        return wide.conj().T @ wide
