"""Tells data from a tone or an idle pattern.

A small error proves nothing, since a filter can make one point out of DC or a tone. So the outputs
must also use the constellation as data do: many distinct points, in no repeating pattern.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pucg.settings import tuning as t
from pucg.settings.constellations import Geometry

WINDOW = 32  # decisions that are compared with earlier ones


class PatternDetector:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry, self.numbers = geometry, np.zeros(WINDOW + t.FRAME, np.intp)

    def looks_like_data(self, decisions: np.ndarray) -> bool:
        """From those of an update interval."""
        self.numbers = np.append(self.numbers[t.FRAME :], self.geometry.nearest(decisions))
        recent, bins = self.numbers[-WINDOW:], min(64, len(self.geometry.points))
        earlier = sliding_window_view(self.numbers[:-1], WINDOW)
        if ((earlier - recent) % 256 == 0).sum(axis=1).max() >= t.REPEATS:
            return False
        return len(np.unique(recent % 64)) > t.VARIETY * bins * (1 - (1 - 1 / bins) ** WINDOW)
