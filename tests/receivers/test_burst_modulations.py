"""Bursts in modulations that turn, in offset ones and in APSK."""

import numpy as np
import pytest
from scipy import ndimage, signal

import pucg
from flowgraph import messages_of
from helpers import RECORDINGS, needs_recordings, rotated
from pucg.blocks import receive_chain_c
from pucg.files.sources import open_source
from pucg.settings.constellations import as_points, nearest
from pucg.signals import noise, root_raised_cosine_at

FINE = 16
TURNS = {"pi2bpsk": 1 / 4, "pi4qpsk": 1 / 8, "msk": 1 / 4}
NAMES = "pi2bpsk", "pi4qpsk", "oqpsk", "msk", "16apsk", "32apsk"


def modulated(name, symbols):
    """At FINE samples a symbol, with the first pulse's peak at symbol 8."""
    times = np.arange(-8 * FINE, 8 * FINE + 1) / FINE
    pulse = root_raised_cosine_at(times, 0.5)
    if name == "msk":
        pulse = np.cos(np.pi / 2 * times) * (abs(times) < 1)
    x = signal.upfirdn(pulse, rotated(symbols, TURNS.get(name, 0)), FINE)
    return x.real + 1j * np.roll(x.imag, FINE // 2 * (name == "oqpsk"))


def link(name, lengths, sps, snr_db, offset):
    rng = np.random.default_rng(0)
    training = pucg.random_symbols(name, 128 if "apsk" in name else 64, rng)
    payloads, parts = [pucg.random_symbols(name, length, rng) for length in lengths], []
    for payload in payloads:
        x = modulated(name, np.r_[training, payload]) * np.exp(2j * np.pi * rng.uniform())
        parts += [np.zeros(rng.integers(100 * FINE, 200 * FINE)), x + 0.25j * np.roll(x, 19)]
    x = np.concatenate([*parts, np.zeros(100 * FINE)])
    x = ndimage.map_coordinates(x, [np.arange(0, len(x) - 1, FINE / sps)], order=1)
    x = rotated(x, offset / sps) + noise(rng, len(x), sps / 10 ** (snr_db / 10))
    return training, payloads, x


def test_noise_does_not_start_the_clock_of_an_offset_modulation():
    training, payloads, x = link("oqpsk", [600] * 100, 2, 10, 0.012)
    rx, points = pucg.BurstReceiver(25, "oqpsk", training, 600, 2), as_points("oqpsk")
    for burst, payload in zip(rx.process(x) + rx.flush(), payloads, strict=True):
        assert (
            np.mean(nearest(burst.symbols[-100:], points) != nearest(payload[-100:], points)) < 0.2
        )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("sps", "inverted"), [(2, False), (4, True), (3, False), (5.3, False)])
def test_every_burst_is_right(name, sps, inverted):
    snr_db, points = 28 if "apsk" in name else 17, as_points(name)
    training, payloads, x = link(name, [400, 251] * 10, sps, snr_db, 0.012)
    rx = pucg.BurstReceiver(25, name, training, 400, sps)
    bursts = rx.process(x.conj() if inverted else x) + rx.flush()
    for burst, payload in zip(bursts, payloads, strict=True):
        assert 0 <= len(burst.symbols) - len(payload) <= 1 and burst.inverted == inverted
        assert (
            np.mean(nearest(burst.symbols[: len(payload)], points) != nearest(payload, points))
            < 0.01
        )
        assert burst.frequency == pytest.approx(-0.012 if inverted else 0.012, abs=1e-3)
        assert burst.evm < 0.25


@pytest.mark.timeout(120, method="thread")
def test_the_receive_chain_takes_oqpsk():
    training, payloads, x = link("oqpsk", [300] * 5, 8, 18, 1.52)
    chain = receive_chain_c(8e3, 1e3, "oqpsk", training, 300, offset=1500, rolloff=0.5)
    points = as_points("oqpsk")
    for (metadata, symbols), payload in zip(messages_of(chain, "bursts", x), payloads, strict=True):
        assert np.array_equal(nearest(symbols, points), nearest(payload, points))
        assert metadata["frequency"] == pytest.approx(0.02, abs=1e-3)


@needs_recordings
def test_both_inmarsat_aero_bursts():
    recording = open_source(RECORDINGS / "aero_bursts_1200.flac")
    front_end = pucg.FrontEnd(recording.rate, 1200, 1820)
    x = np.append(front_end.process(recording.read(0, recording.count)), front_end.flush())
    word = [2 * int(bit) - 1 for bit in f"{0xE15AE893:032b}"]
    # Only the sync word's first half is given, so that its second must be received.
    training = np.cumprod([1, *[-1, 1] * 32, *word[:16]])
    rx = pucg.BurstReceiver(11, "pi2bpsk", training, 4000, 2)
    bursts = rx.process(x) + rx.flush()
    assert len(bursts) == 2
    for burst in bursts:
        assert (
            np.sign(burst.symbols.real[:16]).tolist()
            == (training[-1] * np.cumprod(word[16:])).tolist()
        )
        assert 2000 < len(burst.symbols) < 2100 and burst.snr_db > 3  # enough for its code
