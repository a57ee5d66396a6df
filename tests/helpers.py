"""Signals and independent truths that several test files share."""

from pathlib import Path

import numpy as np
import pytest

import pucg
from pucg.settings.constellations import nearest, power
from pucg.signals import PAPER_SYSTEM, decibels, fir, noise

ROOT = Path(__file__).resolve().parents[1]
FLOWGRAPHS = sorted((ROOT / "apps").rglob("*.grc"))
RECORDINGS = ROOT.parent / "shared" / "recordings"
QPSK, QAM16 = pucg.psk(4), pucg.qam(16)
COMPLEX_CHANNEL = (0.3 - 0.2j, 1.0, 0.4j, -0.2 + 0.1j)
METHODS = [pucg.ExactCG, pucg.CG, pucg.RLS, pucg.EDS, pucg.NLMS]
BACKENDS = ["native", "numpy"]

needs_recordings = pytest.mark.skipif(
    not RECORDINGS.is_dir(), reason="the recordings are not in ../shared/recordings"
)


def rules(m):
    return [None, pucg.Periodic(m), pucg.Sequential(m), pucg.Stochastic(m, 7), pucg.MMax(m)]


def mse_db(errors):
    return decibels(power(errors))


def system(real):
    taps = np.array(PAPER_SYSTEM)
    return taps if real else taps * np.exp(1j * np.arange(16) ** 2)


def identification(count, real=False, seed=0, taps=None):
    """White x, and d with a noise floor of -40 dB."""
    rng = np.random.default_rng(seed)
    x = noise(rng, count, real=real)
    return x, fir(system(real) if taps is None else taps, x) + noise(rng, count, 1e-4, real)


def aligned(equalizer, out, sent, skip=0):
    """The estimates and the symbols that they stand for, from symbol `skip` on."""
    estimates = out[equalizer.delay + skip :]
    return estimates, sent[skip:][: len(estimates)]


def error_db(equalizer, out, sent, skip=0):
    estimates, truth = aligned(equalizer, out, sent, skip)
    return mse_db(estimates - truth)


def ser(equalizer, out, sent, skip=0):
    estimates, truth = aligned(equalizer, out, sent, skip)
    points = equalizer.constellation
    return np.mean(nearest(estimates, points) != nearest(truth, points))


def rotated(x, cycles_per_sample):
    return x * np.exp(2j * np.pi * cycles_per_sample * np.arange(len(x)))
