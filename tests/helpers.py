"""Signals and independent truths that several test files share."""

from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import pucg
from pucg.settings.constellations import nearest, power
from pucg.signals import PAPER_SYSTEM, decibels, fir, noise, root_raised_cosine, transmit

ROOT = Path(__file__).resolve().parents[1]
FLOWGRAPHS = sorted((ROOT / "apps").rglob("*.grc"))
RECORDINGS = ROOT.parent / "shared" / "recordings"
QPSK, QAM16 = pucg.psk(4), pucg.qam(16)
COMPLEX_CHANNEL = (0.3 - 0.2j, 1.0, 0.4j, -0.2 + 0.1j)
MILD = (1, 0, 0.35j, 0, -0.2)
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


def link(count, channel, snr_db, points=QPSK, sps=1, seed=0, **impairments):
    rng = np.random.default_rng(seed)
    sent = pucg.random_symbols(points, count, rng)
    return sent, transmit(sent, channel, snr_db, rng, sps, **impairments)


def modulated(name, sent, sps, snr_db, rng, channel=MILD, rolloff=0.5, offset=0.002, ppm=-50):
    """Any named modulation, written out from its definition. The channel has a tap a sample."""
    turns = {"pi2bpsk": 1 / 4, "pi4qpsk": 1 / 8, "msk": 1 / 4}.get(name, 0)
    pulse = np.sin(np.pi * np.arange(2 * sps + 1) / (2 * sps))
    pulse = pulse if name == "msk" else root_raised_cosine(sps, rolloff)
    x = signal.upfirdn(pulse, rotated(sent, turns), sps)[len(pulse) // 2 :][: len(sent) * sps]
    if name == "oqpsk":
        x = x.real + 1j * np.roll(x.imag, sps // 2)
    x = signal.resample(fir(channel, x), round(len(x) * (1 - 1e-6 * ppm)))
    x = rotated(x * np.exp(1j) / (x.std() * sps**0.5), offset / sps)
    return (x + noise(rng, len(x), 10 ** (-snr_db / 10))).astype(np.complex64)


def events_of(equalizer, x):
    out = np.empty(equalizer.most_outputs(np.shape(x)[-1]), equalizer.dtype)
    events = equalizer.process_into(x, out)
    return out[: events.filled], events


def blind_ser(out, sent, points, last=2000):
    """Of the last symbols, over the delays and rotations that a blind start cannot know."""
    first = min(len(out), len(sent)) - last - 100
    decided, near = (
        points[nearest(out[first:][:last], points)],
        sent[first - 60 : first + last + 60],
    )
    sums = np.correlate(near, decided)
    best = np.abs(sums).argmax()
    return np.mean(
        nearest(decided * sums[best] / abs(sums[best]), points)
        != nearest(near[best:][:last], points)
    )


def recording(name):
    return np.fromfile(RECORDINGS / f"{name}.cf32", np.complex64)
