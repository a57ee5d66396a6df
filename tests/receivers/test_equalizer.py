"""Carrier tracking, decision feedback, blind start and retraining."""

import numpy as np
import pytest

import pucg
from helpers import (
    BACKENDS,
    COMPLEX_CHANNEL,
    METHODS,
    QAM16,
    QPSK,
    aligned,
    blind_ser,
    error_db,
    events_of,
    link,
    rotated,
    ser,
)
from pucg.settings.constellations import nearest
from pucg.signals import PAPER_CHANNEL, fir, noise, transmit

NULL_CHANNEL = (0.407, 0.815, 0.407)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("offset", [1e-4, -0.003, 0.019])
@pytest.mark.parametrize("sps", [1, 2])
def test_carrier_offset_is_tracked(method, offset, sps):
    sent, x = link(20000, COMPLEX_CHANNEL, 20, sps=sps)
    eq = pucg.Equalizer(21, QPSK, sent[:200], sps, method())
    assert ser(eq, eq.process(rotated(x, offset / sps)), sent, 200) == 0
    assert eq.frequency == pytest.approx(offset, abs=1e-4)


def test_carrier_tracking_costs_little_without_an_offset():
    sent, x = link(400_000, PAPER_CHANNEL, 10)
    equalizers = [pucg.Equalizer(30, QPSK, sent[:500], carrier=on) for on in (True, False)]
    tracked, fixed = (error_db(eq, eq.process(x), sent, 500) for eq in equalizers)
    print(tracked, fixed)
    assert tracked < fixed + 0.2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", [1, 1e-5])
def test_feedback_beats_linear_on_a_spectral_null(method, level):
    sent, x = link(100_000, NULL_CHANNEL, 20)
    equalizers = [
        pucg.Equalizer(15, QPSK, sent[:2000], 1, method(), feedback_taps=n) for n in (0, 4)
    ]
    linear, feedback = (ser(eq, eq.process(level * x), sent, 2000) for eq in equalizers)
    print(linear, feedback)
    assert feedback < linear / 10


@pytest.mark.parametrize("backend", BACKENDS)
def test_frozen_feedback_is_the_textbook_filter(backend):
    sent, x = link(2000, np.array(NULL_CHANNEL) * [3, 3j, -3], 25)
    eq = pucg.Equalizer(9, QPSK, sent[:500], feedback_taps=3, carrier=False, backend=backend)
    before = eq.process(x[:1000])
    eq.freeze()
    taps, after = eq.taps, eq.process(x[1000:])
    decisions = QPSK[nearest(np.append(before, after), QPSK)]
    expected = fir(taps[:9], x) + fir(np.append(0, taps[9:]), decisions)
    np.testing.assert_allclose(after, expected[1000:], atol=1e-4)
    assert ser(eq, np.append(before, after), sent, 1000) == 0


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize("channel", [COMPLEX_CHANNEL, PAPER_CHANNEL], ids=["mild", "paper"])
@pytest.mark.parametrize(("sps", "offset", "level"), [(1, 0, 1), (2, 0.005, 1e-4)])
def test_blind_start(order, channel, sps, offset, level):
    points = pucg.psk(order)
    for seed in range(5):
        sent, x = link(12000, channel, 25, points, sps, seed)
        eq = pucg.Equalizer(21, points, sps=sps, blind=True)
        out = eq.process(level * rotated(x, offset / sps))
        assert blind_ser(out, sent, points) == 0, seed
        assert eq.locked and eq.state == pucg.State.DECISIONS


@pytest.mark.parametrize("method", METHODS)
def test_blind_start_follows_silence_and_a_new_signal(method):
    _, first = link(10000, COMPLEX_CHANNEL, 25)
    sent, second = link(30000, [0.2, -0.3j, 1, 0.5], 25, seed=1)
    eq = pucg.Equalizer(21, QPSK, algorithm=method(), blind=True)
    out = eq.process(np.concatenate([np.zeros(3000), first, rotated(second, 0.01)]))
    assert blind_ser(out[13000:], sent, QPSK) == 0


def framed(frames, training, seed=0):
    payloads = pucg.random_symbols(QPSK, frames * 1000, seed).reshape(frames, -1)
    return np.concatenate([np.append(training, payload) for payload in payloads])


def test_retraining_recovers_from_a_new_channel_and_reports_lock():
    training, rng = pucg.random_symbols(QPSK, 100, 9), np.random.default_rng(0)
    sent = framed(6, training)
    x = transmit(sent, COMPLEX_CHANNEL, 25, rng)
    x[2700:] = rotated(transmit(sent, PAPER_CHANNEL, 25, rng), 0.008)[2700:] / 2
    eq = pucg.Equalizer(30, QPSK, training, wait=True)
    for start in range(0, len(sent), 1100):
        eq.retrain(start)
    out, events = events_of(eq, x)
    assert ser(eq, out, sent, 3400) == 0
    assert [at for at, name in events if name == "payload"] == list(range(115, 6600, 1100))
    changes = [event for event in events if event.name.endswith("lock")]
    assert [name for _, name in changes] == ["lock", "unlock", "lock"]
    assert 2700 < changes[1].position < 2900 and 2900 < changes[2].position < 3500


def test_a_short_repeated_training_keeps_what_was_learned():
    training = pucg.random_symbols(QPSK, 40, 9)
    sent = framed(20, training)
    x = transmit(sent, PAPER_CHANNEL, 20, np.random.default_rng(0))
    once, repeated = (pucg.Equalizer(21, QPSK, training) for _ in range(2))
    for start in range(1040, len(sent), 1040):
        repeated.retrain(start)
    errors = [error_db(eq, eq.process(x), sent, 3000) for eq in (once, repeated)]
    assert errors[1] == pytest.approx(errors[0], abs=0.05)


@pytest.mark.parametrize("points", [QPSK, QAM16, pucg.psk(2), pucg.psk(8)], ids=len)
def test_noise_does_not_lock(points):
    eq = pucg.Equalizer(21, points, pucg.random_symbols(points, 200))
    _, events = events_of(eq, noise(np.random.default_rng(0), 200_000))
    assert [event for event in events if event.name == "lock"] == []


def test_real_equalizer_on_pam():
    rng, pam = np.random.default_rng(0), np.array([-3.0, -1, 1, 3])
    sent = rng.choice(pam, 5000)
    x = fir([0.2, 1, -0.4], sent) + noise(rng, 5000, 1e-3, real=True)
    eq = pucg.Equalizer(15, pam, sent[:100], dtype=np.float32)
    out = eq.process(x)
    assert out.dtype == np.float32 and ser(eq, out, sent, 100) == 0


def test_flush_gives_the_last_symbols():
    sent, x = link(1000, [1, 0.3j], 30, sps=2)
    eq = pucg.Equalizer(11, QPSK, sent[:100], sps=2)
    out = np.append(eq.process(x), eq.flush())
    assert len(aligned(eq, out, sent)[0]) == 1000 and ser(eq, out, sent, 100) == 0
