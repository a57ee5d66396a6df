"""The centre, symbol rate and modulation of a signal of which nothing is known."""

import numpy as np
import pytest
from scipy import ndimage, signal

import pucg
from helpers import RECORDINGS, needs_recordings, rotated
from pucg.files.sources import open_source
from pucg.frontend.excerpt import EXCERPT
from pucg.frontend.survey import find_signals
from pucg.recording import Recording
from pucg.signals import fir, noise, root_raised_cosine_at

FINE = 16
TURNS = {"pi2bpsk": ("bpsk", 1 / 4), "pi4qpsk": ("qpsk", 1 / 8), "oqpsk": ("qpsk", 0)}


def waveform(name, sps, rng, count=4000, rolloff=0.35):
    """Of unit power, with an echo."""
    if name == "msk":
        x = np.exp(0.5j * np.pi * np.cumsum(rng.choice([-1, 1], count).repeat(FINE)) / FINE)
    else:
        points, turn = TURNS.get(name, (name, 0))
        pulse = root_raised_cosine_at(np.arange(-16 * FINE, 16 * FINE + 1) / FINE, rolloff)
        x = signal.upfirdn(pulse, rotated(pucg.random_symbols(points, count, rng), turn), FINE)
        x = x.real + 1j * np.roll(x.imag, FINE // 2 * (name == "oqpsk"))
    x = x + 0.15j * np.roll(x, 21)
    x = ndimage.map_coordinates(x, [np.arange(0, len(x) - 1, FINE / sps)], order=1)
    return x / x.std()


def survey(x):
    return find_signals(Recording.of(x.astype("c8" if np.iscomplexobj(x) else "f4")))


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    "name", ["bpsk", "qpsk", "8psk", "16qam", "pi4qpsk", "pi2bpsk", "oqpsk", "msk"]
)
def test_a_signal_in_part_of_a_recording_beside_a_carrier(name, real):
    rng = np.random.default_rng(len(name))
    sps, centre = rng.uniform(7, 20), rng.uniform(0.15, 0.35)
    x = rotated(np.pad(waveform(name, sps, rng), (30000, 9000)), centre)
    x += noise(rng, len(x), sps / 100) + rotated(np.ones(len(x)), centre + 0.3 / sps)
    best = survey(x.real if real else x)[0]
    assert best.symbol_rate == pytest.approx(1 / sps, rel=2e-4)
    assert best.centre == pytest.approx(centre, abs=0.002 / sps)
    assert name in best.modulations and best.start < 30000 + 4000 * sps and best.stop > 30000


def test_neighbours_are_each_found():
    rng = np.random.default_rng(0)
    x = rotated(waveform("qpsk", 8, rng, 10000), -0.2)[:80000] + noise(rng, 80000, 0.1)
    x += 0.2 * rotated(waveform("bpsk", 40, rng, 2000), 0.1)[:80000]
    found = {(round(1 / s.symbol_rate, 1), round(s.centre, 3), s.order) for s in survey(x)[:2]}
    assert found == {(8, -0.2, 4), (40, 0.1, 2)}


def test_a_real_signal_at_baseband():
    rng = np.random.default_rng(0)
    x = waveform("bpsk", 6.3, rng).real
    best = survey(x + noise(rng, len(x), 0.1, real=True))[0]
    assert (best.centre, best.order) == (0, 2) and 1 / best.symbol_rate == pytest.approx(6.3, 1e-4)


def test_a_short_signal_late_in_a_long_recording():
    rng = np.random.default_rng(0)
    x, burst = noise(rng, 3 * EXCERPT, 0.3), rotated(waveform("qpsk", 10, rng), 0.3)
    x[-200_000:][: len(burst)] += burst
    best = survey(x)[0]
    assert 1 / best.symbol_rate == pytest.approx(10, 1e-4)
    assert best.start < len(x) - 160_000 and best.stop > len(x) - 200_000


def test_what_has_no_symbols_gives_nothing():
    z = noise(np.random.default_rng(0), 100_000)
    empty = [np.zeros(0), np.ones(1), np.zeros(9000), np.ones(9000), np.full(9000, np.nan)]
    for x in z, z.real, 1e30 * z, fir(np.ones(20), z), z + rotated(np.full(len(z), 9), 0.1), *empty:
        assert survey(x) == []


@needs_recordings
@pytest.mark.parametrize(
    ("name", "rate", "centre", "modulation"),
    [
        ("aero_bursts_1200.flac", 1200, 1820, "pi2bpsk"),
        ("aero_oqpsk_10k5.flac", 5250, 5757, "oqpsk"),
        ("hfdl_a.iq24k.wav", 1800, 0, "bpsk"),
        ("hfdl_b.audio.wav", 1800, 1440, "bpsk"),
        ("sat_ao73.flac", 1200, 1100, "bpsk"),
        ("sat_by02.flac", 9600, 12290, "bpsk"),
    ],
)
def test_real_recordings(name, rate, centre, modulation):
    recording = open_source(RECORDINGS / name)
    best = find_signals(recording)[0]
    assert best.symbol_rate * recording.rate == pytest.approx(rate, rel=0.005)
    assert best.centre * recording.rate == pytest.approx(centre, abs=0.03 * rate)
    assert modulation in best.modulations
