"""The terms that a model may be built from, and their normal equations."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import fft

from pucg.filters.models.terms import Term, product

_V, _CONJUGATE = ("sample", 0), ("conjugate", 0)
CONSTANT, LINEAR = product(), product(_V)
# A shape is a term at lag 0, and is tried at every lag near a path. The simplest come first.
FEW_SHAPES = (
    LINEAR,
    CONSTANT,
    product(_CONJUGATE),  # I/Q imbalance
    product(("power", 0, 2)),  # second-order distortion
    *(product(_V, ("power", 0, order)) for order in (2, 1, 4)),
)
# The generalized memory polynomial, a spline, and the first terms of a Volterra series.
AMPLIFIER_SHAPES = (
    *(product(_V, ("power", 0, order)) for order in (3, 5, 6, 8)),
    *(product(_V, ("ramp", 0, knot / 10)) for knot in range(1, 10)),
    *(
        product(_V, ("power", side * lag, order))
        for lag, orders in {1: (2, 1, 3, 4, 6), 2: (2, 1, 4), 3: (2, 1), 5: (2,), 8: (2,)}.items()
        for order in orders
        for side in (1, -1)
    ),
    *(product(_V, ("ramp", lag, knot)) for lag in (1, -1) for knot in (0.2, 0.4, 0.6)),
    *(product(_V, _V, ("conjugate", lag)) for lag in (1, -1, 2, -2, 3, -3, 4, -4, 6, -6)),
    *(product(_V, _V, ("conjugate", lag), ("power", 0, 1)) for lag in (1, -1, 2, -2)),
)
# What mixers add, and even orders, which a real signal keeps in its band.
MIXER_SHAPES = (
    product(_CONJUGATE, ("power", 0, 2)),
    product(_V, _V),
    product(_V, _V, _V),
    product(_CONJUGATE, _CONJUGATE, _CONJUGATE),
    *(product(("power", 0, order)) for order in (1, 4)),
    *(product(_V, ("sample", lag)) for lag in (1, 2)),
)
# Tried further from the strongest path too.
ECHO_SHAPES = (LINEAR, product(_V, ("power", 0, 2)), product(_CONJUGATE))
SHAPES = (*FEW_SHAPES, *AMPLIFIER_SHAPES, *MIXER_SHAPES)


class Candidates:
    """The normal equations of some shapes, each at `lags` lags in a row from its own.

    A shape's lags are shifts of one stream, so the Gram matrix is block Toeplitz but for the ends
    of the runs. It is never formed: the streams' cross-correlations give any column.
    """

    def __init__(
        self,
        shapes: Sequence[Term],
        lags: int,
        centre: int,
        runs: Iterable[tuple[np.ndarray, np.ndarray]],
    ) -> None:
        """A run is a row of each shape's values, and d, which starts `lags` - 1 samples later."""
        self._shapes, self._lags, past = shapes, lags, lags - 1
        size, count = fft.next_fast_len(4 * lags), len(shapes)
        step = size - past
        spectra, edges = np.zeros((size, count + 1, count + 1), complex), []
        self.energy, self.count, self._columns = 0.0, 0, dict[int, np.ndarray]()
        for streams, d in runs:
            # Zeros after the run cut the sums off there, and the edges mend that.
            rows = np.zeros((count + 1, -(-streams.shape[1] // step) * step + past), complex)
            rows[:-1, : streams.shape[1]], rows[-1, past : streams.shape[1]] = streams, d
            blocks = np.lib.stride_tricks.sliding_window_view(rows.T, size, 0)[::step]
            blocks = blocks.transpose(2, 0, 1)
            short = fft.fft(blocks[:step], size, axis=0).conj()
            spectra += short.transpose(0, 2, 1) @ fft.fft(blocks, axis=0)
            edges.append(np.array([streams[:, :past], streams[:, streams.shape[1] - past :]]))
            self.energy, self.count = self.energy + np.vdot(d, d).real, self.count + len(d)
        # [k, p, q] is Σ conj(stream p at n) · stream q at n + k.
        ahead = fft.ifft(spectra, axis=0, overwrite_x=True)[:lags]
        self.cross = ahead[:, :-1, -1].T.flatten()
        ahead = ahead[:, :-1, :-1]
        self._correlations = np.concatenate([ahead[:0:-1].conj().transpose(0, 2, 1), ahead])
        heads, tails = np.array(edges, complex).transpose(1, 2, 0, 3)
        # [sample, shape, run], with the heads reversed, so that both end at the outer end.
        self._heads, self._tails = (
            each.transpose(2, 0, 1).conj().copy() for each in (heads[..., ::-1], tails)
        )
        inner = [np.square(np.abs(edge)).sum(axis=1) for edge in (heads[..., ::-1], tails)]
        before, after = (np.cumsum(np.c_[np.zeros(count), each[:, ::-1]], axis=1) for each in inner)
        # From 0 to 1: later shapes, and lags further from the centre, are less simple.
        away = np.abs([shape.lag for shape in shapes] + np.arange(lags)[:, None] - centre).T
        self.rank = (np.arange(count)[:, None] + 1 - 1 / (1 + away)).ravel() / count
        self.diagonal = (ahead[0].diagonal().real[:, None] - before[:, ::-1] - after).ravel()

    def term(self, index: int) -> Term:
        shape, lag = divmod(index, self._lags)
        return self._shapes[shape].delayed(lag)

    def column(self, index: int) -> np.ndarray:
        if index not in self._columns:
            self._columns[index] = self._column(*divmod(index, self._lags))
        return self._columns[index]

    def _column(self, shape: int, lag: int) -> np.ndarray:
        past = self._lags - 1
        column = self._correlations[past - lag :][: self._lags, :, shape].T
        before = self._overhang(self._heads, shape, past - lag)[:, ::-1]
        return (column - before - self._overhang(self._tails, shape, lag)).ravel()

    def _overhang(self, edges: np.ndarray, shape: int, depth: int) -> np.ndarray:
        """For each shape, and each number of its samples that hang over this end, the sum of
        products with the one shape, of which `depth` samples hang over."""
        past = self._lags - 1
        own = edges[past - depth :, shape].conj()
        products = (own @ edges.reshape(-1, edges.shape[2]).T).reshape(depth, *edges.shape[:2])
        sums = np.zeros((self._lags, edges.shape[1]), complex)
        for k in range(depth):
            sums[k + 1 :] += products[k, k:][::-1]
        return sums.T
