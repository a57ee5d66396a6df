"""The likeliest timing, carrier and paths of a training, and how unlikely noise is to fit as well.

Evidence is -ln of that probability, by Chernoff's bound.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pucg.engine.tools import PathFit
from pucg.settings.tuning import DETUNINGS, MOST_PATHS, RIVALS, WEAKEST_PATH


def _powers(values: np.ndarray) -> np.ndarray:
    return (values * values.conj()).real


def _centred(rows: np.ndarray) -> np.ndarray:
    """Each with no mean and unit energy."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows * (_powers(rows).sum(axis=1, keepdims=True) + np.finfo(rows.dtype).tiny) ** -0.5


def _evidence(share: np.ndarray, fitted: np.ndarray | int, length: int) -> np.ndarray:
    """That so many free values explain this share of the power."""
    share, free = np.clip(share, fitted / length, 1 - 1e-5), length - fitted
    return -free * np.log((1 - share) * length / free) - fitted * np.log(share * length / fitted)


class PathModel:
    def __init__(
        self,
        symbols: np.ndarray,
        word: np.ndarray,
        steps: int,
        senses: int,
        timings: np.ndarray,
        sps: int,
        order: int,
        ambiguous: bool,
    ) -> None:
        self._length = length = len(symbols)
        self._word, self._timings, self._steps = word, timings, steps
        cycles = np.outer(np.arange(-steps, steps + 1), np.arange(length)) / (4 * length)
        templates = [each * np.exp(2j * np.pi * cycles) for each in (symbols, symbols.conj())]
        self._templates = _centred(np.vstack(templates[:senses])).conj().T.astype(np.complex64)
        self._sps, self._order, self._ambiguous = sps, order, ambiguous
        # Each path's delay in symbols: the main one, then its neighbours, late before early.
        paths = np.arange(1, min(MOST_PATHS, max(1, length // 3)) + 1)
        self._delays = paths // 2 * (1 - paths % 2 * 2)
        # A column for each delay.
        self._shifts = sliding_window_view(np.pad(symbols, MOST_PATHS), length)[::-1].T
        self._basis = np.linalg.qr(self._shifts[:, MOST_PATHS + self._delays])[0].conj()

    def locate(self, rows: np.ndarray) -> PathFit:
        length, timings = self._length, self._timings
        given = rows.astype(np.complex128)
        rows = _centred(given)
        windows = rows.astype(np.complex64)[:, timings[:, None] + self._sps * np.arange(length)]
        windows = _centred(windows.reshape(-1, length))
        shares = _powers(windows @ self._templates)
        tried = np.arange(len(shares))
        if not self._ambiguous:  # the best correlation is then the strongest path
            peaks = shares.max(axis=1).reshape(len(rows), -1).argmax(axis=1)
            tried = tried[:: len(timings)] + peaks
        frequencies, inverted = self._carriers(shares[tried])
        evidence = self._weigh(windows[tried], frequencies, inverted)
        if self._ambiguous:  # other paths pull the correlation's peak off the carrier
            steps = np.arange(-DETUNINGS, DETUNINGS + 1) / (4 * DETUNINGS * length)
            rivals = np.argsort(-evidence.max(axis=1), kind="stable")[:RIVALS].repeat(len(steps))
            tried, inverted = tried[rivals], inverted[rivals]
            frequencies = frequencies[rivals] + np.resize(steps, len(rivals))
            evidence = self._weigh(windows[tried], frequencies, inverted)
        best, paths = divmod(int(evidence.argmax()), evidence.shape[1])

        row, timing = divmod(int(tried[best]), len(timings))
        carrier = self._refined(windows[tried[best]], frequencies[best], inverted[best])
        start, delays = int(timings[timing]), self._delays[: paths + 1]
        for _ in range(2):
            x = rows[row].take(start + self._sps * np.arange(-self._order, length), mode="clip")
            powers, measures, offset = self._fit(x, *carrier, delays)
            strongest = int(delays[powers.argmax()])
            start, delays = start + strongest * self._sps, delays - strongest
            # Off the strongest path, the window leaves out one end of a sync word.
            if not strongest or self._word.all():
                break
        early = -int(delays[powers >= WEAKEST_PATH * powers.sum()].min())
        offset = complex(given[row].mean() + offset * given[row].std() * given.shape[1] ** 0.5)
        return PathFit._make((row, start, early, *carrier, len(delays), *measures, offset))

    def _carriers(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row: the frequency at the top of a parabola, and whether it is inverted."""
        count = 2 * self._steps + 1
        sense, column = np.divmod(shares.argmax(axis=1), count)
        column = column.clip(1, count - 2)
        columns = (sense * count + column)[:, None] + (-1, 0, 1)
        below, top, above = np.take_along_axis(shares, columns, 1).T
        step = (above - below) / np.maximum(4 * top - 2 * (above + below), 1e-9)
        return (column - self._steps + step.clip(-1, 1)) / (4 * self._length), sense > 0

    def _refined(self, window: np.ndarray, frequency: float, inverted: bool) -> tuple[float, bool]:
        """Echoes bias a correlation's peak, but not the minimum of the power that paths leave."""
        step = 1 / (8 * self._length)
        evidence = self._weigh(window, frequency + step * np.arange(-1, 2), np.full(3, inverted))
        below, above = np.exp((evidence[1].max() - evidence[::2].max(axis=1)) / self._length)
        shift = (below - above) / max(2 * (below + above) - 4, 1e-9)
        return float(frequency + step * np.clip(shift, -1, 1)), bool(inverted)

    def _weigh(
        self, windows: np.ndarray, frequencies: np.ndarray, inverted: np.ndarray
    ) -> np.ndarray:
        """For each window, the evidence for 1, 2, ... paths beside a DC offset."""
        constants = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(self._length)))
        both = np.array([windows * constants, constants])
        both[:, inverted] = both[:, inverted].conj()
        signal, constant = both @ self._basis
        rest = np.maximum(self._length - _powers(constant).cumsum(axis=1), 1e-3)
        overlap = (signal * constant.conj()).cumsum(axis=1)
        shares = _powers(signal).cumsum(axis=1) + _powers(overlap) / rest
        return _evidence(shares, np.arange(1, shares.shape[1] + 1), self._length - 1)

    def _fit(
        self, x: np.ndarray, frequency: float, inverted: bool, delays: np.ndarray
    ) -> tuple[np.ndarray, list[float], complex]:
        """The paths' powers, a PathFit's measures, and the DC. `x` begins `order` symbols early."""
        length, paths, order, word = self._length, len(delays), self._order, self._word
        model = self._shifts[:, MOST_PATHS + delays]
        tone = np.exp(2j * np.pi * frequency * np.arange(length))
        model = (model.conj() if inverted else model) * tone[:, None]
        columns = np.c_[model, np.ones(length), sliding_window_view(x, order + 1)]
        gram = columns.conj().T @ columns + 1e-12 * np.eye(columns.shape[1])
        solution = np.linalg.solve(gram[: paths + 1, : paths + 1], gram[: paths + 1, -1])
        channel, offset = solution[:-1], solution[-1]

        # A correlator is fooled by a tone or coloured noise that shares its spectrum, so the paths
        # must add to what the samples' own past predicts. Real samples have half as many values.
        with_paths, without = (
            np.linalg.cholesky(g)[-1, -1].real for g in (gram, gram[paths:, paths:])
        )
        evidence = _evidence(1 - (with_paths / without) ** 2, paths, length - order - 1)
        evidence /= 1 if x.imag.any() else 2
        x = x[order:] - offset
        powers, errors = _powers(x), _powers(x - model @ channel)
        if paths < word.sum() < length:  # early paths bring unknown symbols into the last sample
            unknown = _powers(channel) @ np.maximum(-delays, 0) / length
            errors[-1] = max(0, errors[-1] - 2 * unknown)
        noise = errors.sum() / (powers.sum() + 1e-30) * length / (length - paths - 1)
        measures = evidence, noise, errors[~word].sum(), errors[word].sum(), powers[word].sum()
        return _powers(channel), [float(each) for each in measures], offset
