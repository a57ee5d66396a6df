"""Bursts with the trainings that standards use."""

import numpy as np
import pytest

import pucg
from helpers import COMPLEX_CHANNEL, QPSK, rotated
from pucg.settings.constellations import nearest
from pucg.signals import noise, transmit

WORD, BARKER = pucg.random_symbols(QPSK, 16, 3), np.array([1, -1, 1, 1, -1, 1, 1, 1, -1, -1, -1])
PREAMBLES = {
    "alternating": np.append(np.resize([QPSK[0], -QPSK[0]], 80), WORD),
    "repeated": np.tile(WORD, 10),
    "Barker": np.kron(pucg.random_symbols("bpsk", 12, 4), BARKER) * QPSK[0],
    "Zadoff-Chu": np.exp(-1j * np.pi * 25 * np.arange(139) * np.arange(1, 140) / 139),
    "random": pucg.random_symbols(QPSK, 100, 5),
}


@pytest.mark.parametrize("name", PREAMBLES)
@pytest.mark.parametrize("dc", [0, 2])
def test_bursts_are_found_and_rightly_timed(name, dc):
    rng, training = np.random.default_rng(dc), PREAMBLES[name]
    payloads = pucg.random_symbols(QPSK, 200 * 200, rng).reshape(200, -1)
    parts = [
        np.concatenate([np.zeros(rng.integers(50, 400)), training, payload]) for payload in payloads
    ]
    x = transmit(np.concatenate([*parts, np.zeros(30)]), COMPLEX_CHANNEL, 18, rng, 2)
    receiver = pucg.BurstReceiver(21, QPSK, training, 200, 2)
    bursts = receiver.process(rotated(x, 0.002) + dc * 0.8) + receiver.flush()
    sent = {nearest(payload, QPSK).tobytes() for payload in payloads}
    assert sum(nearest(burst.symbols, QPSK).tobytes() in sent for burst in bursts) >= 198
    assert len(bursts) <= 200


@pytest.mark.parametrize("name", PREAMBLES)
def test_noise_dc_and_tones_are_no_burst(name):
    rng, receiver = np.random.default_rng(0), pucg.BurstReceiver(21, QPSK, PREAMBLES[name], 200, 2)
    tones = [(0, 0, 10**6), (5, 0, 10**5), (5, 0.25, 10**5), (1, 0.252, 10**5), (30, 0.1, 10**5)]
    for _ in range(60):  # that begin and end, near the alternating pattern's own
        tones.append((10 ** rng.uniform(-0.5, 1.7), rng.choice([0, 0.25, -0.251]), 700))
    x = np.concatenate([rotated(np.full(count, size), at) for size, at, count in tones])
    assert receiver.process(x + noise(rng, len(x))) + receiver.flush() == []


def test_most_bursts_with_another_sync_word_are_passed_over():
    rng, training = np.random.default_rng(0), PREAMBLES["alternating"]
    parts = [(np.zeros(99), training[:80], pucg.random_symbols(QPSK, 116, rng)) for _ in range(60)]
    x = transmit(np.concatenate(sum(parts, ())), COMPLEX_CHANNEL, 20, rng, 2)
    assert len(pucg.BurstReceiver(21, QPSK, training, 100, 2).process(x)) < 15


@pytest.mark.parametrize(
    "training", [np.ones(64), np.resize([1, -1], 64), 1j ** np.arange(64)], ids=range(3)
)
def test_a_training_that_cannot_be_timed_is_refused(training):
    with pytest.raises(ValueError, match="sync word"):
        pucg.BurstReceiver(21, QPSK, training * QPSK[0], 200, 2)
