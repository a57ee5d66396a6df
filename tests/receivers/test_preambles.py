"""Bursts with the trainings that standards use."""

import numpy as np
import pytest

import pucg
from helpers import COMPLEX_CHANNEL, QPSK, rotated
from pucg.settings.constellations import nearest
from pucg.signals import link_response, noise, transmit, upsample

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


def bits(text):
    return np.array([2 * int(bit) - 1 for bit in text]) * QPSK[0]


def sent_with(training, channel, snr_db, count=40):
    """Each at its own timing and carrier. Returns the samples and the payloads' decisions."""
    rng = np.random.default_rng(0)
    payloads, parts = pucg.random_symbols(QPSK, 100 * count, rng).reshape(count, -1), []
    for payload in payloads:
        response = link_response(channel, 2, rng.uniform())
        x = np.convolve(upsample(np.r_[np.zeros(200), training, payload], 2), response)
        parts.append(rotated(x, rng.uniform(-0.008, 0.008)) / np.linalg.norm(response))
    x = np.concatenate(parts)
    return x + noise(rng, len(x), 10 ** (-snr_db / 10)), nearest(payloads.ravel(), QPSK)


SHORT = {
    "Barker-13": bits("10" * 32 + "1111100110101"),
    "Barker-11": bits("10" * 32 + "11100010010"),
    "tone and word": bits("1" * 64 + "011010011100"),
    "short tone and word": bits("1" * 16 + "011010011100"),
    "16 bits": bits(f"{0xD391:016b}"),
    "16 symbols": WORD,
}


@pytest.mark.parametrize("name", SHORT)
@pytest.mark.parametrize(("channel", "snr_db"), [([1], 20), ([1], 40), ([1, 0.3j], 20)])
def test_short_sync_words(name, channel, snr_db):
    x, sent = sent_with(SHORT[name], channel, snr_db)
    receiver = pucg.BurstReceiver(21, QPSK, SHORT[name], 100, 2)
    bursts = receiver.process(x) + receiver.flush()
    assert len(bursts) == 40
    assert np.mean(nearest(np.concatenate([b.symbols for b in bursts]), QPSK) != sent) < 0.01


@pytest.mark.parametrize("word", ["1101001110010001", "1111100110111", "0101011001111"])
@pytest.mark.parametrize("snr_db", [15, 40])
def test_another_word_after_the_same_pattern_is_not_ours(word, snr_db):
    x, _ = sent_with(bits("10" * 32 + word), [1, 0.2j], snr_db)
    assert pucg.BurstReceiver(21, QPSK, SHORT["Barker-13"], 100, 2).process(x) == []


def test_a_short_training_is_not_found_in_other_data():
    rng = np.random.default_rng(0)
    x = transmit(pucg.random_symbols(QPSK, 200_000, rng), [1, 0.3j], 20, rng, 2)
    assert pucg.BurstReceiver(21, QPSK, WORD, 100, 2).process(np.r_[x, noise(rng, 10**6)]) == []


def test_bursts_with_random_sync_words_are_passed_over():
    rng, training = np.random.default_rng(0), PREAMBLES["alternating"]
    parts = [(np.zeros(99), training[:80], pucg.random_symbols(QPSK, 116, rng)) for _ in range(60)]
    x = transmit(np.concatenate(sum(parts, ())), COMPLEX_CHANNEL, 20, rng, 2)
    assert len(pucg.BurstReceiver(21, QPSK, training, 100, 2).process(x)) <= 1


@pytest.mark.parametrize(
    "training", [np.ones(64), np.resize([1, -1], 64), 1j ** np.arange(64)], ids=range(3)
)
def test_a_training_that_cannot_be_timed_is_refused(training):
    with pytest.raises(ValueError, match="sync word"):
        pucg.BurstReceiver(21, QPSK, training * QPSK[0], 200, 2)


def test_a_long_period_is_not_taken_early():
    training = np.tile(pucg.random_symbols(QPSK, 100, 1), 5)
    x = transmit(
        np.r_[np.zeros(500), training, WORD, np.zeros(20)],
        [1, 0.2],
        20,
        np.random.default_rng(0),
        2,
    )
    receiver = pucg.BurstReceiver(41, QPSK, training, 16, 2)
    assert [burst.start for burst in receiver.process(x) + receiver.flush()] == [1000]
