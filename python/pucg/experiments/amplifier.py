"""The benchmark's amplifier, its chosen terms, and the memory polynomial that does as well."""

from itertools import product
from typing import NamedTuple

import numpy as np

from pucg.filters.models.examples import multicarrier
from pucg.filters.models.fit import fit_model
from pucg.filters.models.model import Model
from pucg.settings.constellations import power
from pucg.signals import decibels, noise
from pucg.theory import regressors

TERMS, SNR_DB, SAMPLES = 30, 55, 2**14
# A polynomial is as good as the model if its error is at most this much higher.
AS_GOOD_DB = 0.5
MOST_ORDERS, MOST_TAPS = 6, 32


class Rivals(NamedTuple):
    x: np.ndarray
    d: np.ndarray
    model: Model
    taps: np.ndarray  # a row for each odd order
    errors_db: tuple[float, float]  # of the model and of the polynomial


def rivals() -> Rivals:
    """A smooth limiter with AM/PM, then a filter and a reflection. x is periodic."""
    rng, x = np.random.default_rng(0), multicarrier(SAMPLES, 0.3)
    response = np.zeros(SAMPLES, complex)
    response[[0, 1, 2, 3, 5, 8, 19]] = 1, 0.2j, -0.1, 0.05j, 0.04, -0.03j, 0.02
    limited = x / (1 + np.abs(x / 0.8) ** 4) ** 0.25 * np.exp(0.4j * np.abs(x) ** 2)
    d = np.fft.ifft(np.fft.fft(limited) * np.fft.fft(response))
    d = (d + noise(rng, SAMPLES, power(d) * 10 ** (-SNR_DB / 10))).astype(np.complex64)
    model, inner = fit_model(x, d, TERMS), slice(128, -128)
    ours = float(decibels(power((d - model.predict(x))[inner]) / power(d)))
    rows = np.hstack(
        [regressors(x * np.abs(x) ** (2 * k), MOST_TAPS)[inner] for k in range(MOST_ORDERS)]
    ).astype(complex)
    gram, cross = rows.conj().T @ rows, rows.conj().T @ d[inner]
    sizes = product(range(2, MOST_ORDERS + 1), range(1, MOST_TAPS + 1))
    for orders, length in sorted(sizes, key=np.prod):
        kept = np.add.outer(MOST_TAPS * np.arange(orders), np.arange(length)).ravel()
        matrix = gram[np.ix_(kept, kept)]
        taps = np.linalg.solve(matrix + 1e-10 * np.diag(matrix.diagonal()), cross[kept])
        theirs = float(decibels(1 - np.vdot(taps, cross[kept]).real / len(rows) / power(d[inner])))
        if theirs < ours + AS_GOOD_DB:
            break
    return Rivals(x, d, model, taps.reshape(orders, length), (ours, theirs))
