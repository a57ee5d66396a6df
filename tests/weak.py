"""Links on which many decisions are wrong, and the best that a linear equalizer can do on them."""

from itertools import pairwise

import numpy as np
from scipy import linalg, signal

import pucg
from helpers import MILD, modulated, rotated
from pucg.signals import decibels, fir, root_raised_cosine


def weak_link(name, snr_db, count, seed=0, ramp=1e-8, sps=2):
    """With multipath, a clock and a carrier error, and a Doppler ramp in cycles a symbol²."""
    rng = np.random.default_rng(seed)
    sent = pucg.random_symbols(name, count, rng)
    x = modulated(name, sent, sps, snr_db, rng)
    x *= np.exp(1j * np.pi * ramp * (np.arange(len(x)) / sps) ** 2).astype(np.complex64)
    return sent, x


def best_snr_db(name, snr_db, sps=2, symbols=41):
    """The unbiased SNR of the MMSE equalizer, which is widely linear for OQPSK and MSK."""
    msk = name == "msk"
    pulse = (
        np.sin(np.pi * np.arange(2 * sps + 1) / (2 * sps)) if msk else root_raised_cosine(sps, 0.5)
    )
    pulse = fir(MILD, np.r_[pulse, np.zeros(len(MILD))])
    paths = linalg.convolution_matrix(pulse / linalg.norm(pulse), symbols * sps)
    paths = paths[:, :: sps // 2 if name == "oqpsk" else sps]
    snr = 10 ** (snr_db / 10)
    if msk or name == "oqpsk":  # real symbols, each a quarter turn from the last
        paths = paths * rotated(np.ones(paths.shape[1]), 1 / 4)
        paths, snr = np.vstack([paths.real, paths.imag]), snr * (1 + msk)
    errors = linalg.inv(np.eye(paths.shape[1]) + snr * paths.conj().T @ paths)
    middle = len(errors) // 2
    return decibels((1 / errors[middle, middle].real - 1) / (1 + msk))


def snr_and_slips(out, sent, first, symmetry, block=4000):
    """The unbiased SNR in dB from symbol `first` on, and how often delay or rotation changed."""
    snrs, places = [], []
    for at in range(first, min(len(out), len(sent)) - block - 400, block):
        near, truth = out[at - 300 : at + block + 300], sent[at : at + block]
        sums = signal.correlate(near, truth, "valid", "fft")
        lag = np.abs(sums).argmax()
        gain = sums[lag] / np.vdot(truth, truth)
        error = near[lag : lag + block] / gain - truth
        real = not np.imag(truth).any()  # so half of the noise does no harm
        snrs.append(1 / np.mean(2 * error.real**2 if real else np.abs(error) ** 2))
        places.append((lag, round(np.angle(gain) / (2 * np.pi) * symmetry) % symmetry))
    return decibels(np.mean(snrs)), sum(a != b for a, b in pairwise(places))
