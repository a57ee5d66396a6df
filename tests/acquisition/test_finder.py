"""The search for known symbols: detector, whitener and budget."""

import numpy as np
import pytest

import pucg
from helpers import BACKENDS, COMPLEX_CHANNEL, QPSK, mse_db, rotated
from pucg.acquisition.detector import Detector
from pucg.acquisition.finder import FALSE_ALARM_RATE, FALSE_ALARMS, Finder
from pucg.acquisition.sync_word import pattern_of
from pucg.acquisition.whitener import Whitener, without_tones
from pucg.receivers.equalizer import equalizer_layout
from pucg.signals import fir, noise, root_raised_cosine, transmit

TRAINING = pucg.random_symbols(QPSK, 128, 1)
PROAKIS_B = 0.407, 0.815, 0.407


def bursts(count, channel, snr_db, sps=2, seed=0, training=TRAINING):
    """The training of burst k starts at symbol 300 + 1000 k."""
    rng = np.random.default_rng(seed)
    sent = pucg.random_symbols(QPSK, 1000 * count, rng).reshape(count, -1)
    sent[:, :300], sent[:, 800:], sent[:, 300:][:, : len(training)] = 0, 0, training
    return transmit(sent.ravel(), channel, snr_db + 3.01, rng, sps)


def detections(x, sps=2, piece=2**30, training=TRAINING, backend="auto"):
    x = np.atleast_2d(x).astype(np.complex64)
    layout = equalizer_layout(6 * sps + 1, QPSK, sps, inputs=len(x))
    finder, found = Finder(layout, training, 0.04, backend, invertible=True), []
    for at in range(0, x.shape[1], piece):
        finder.take(list(x[:, at : at + piece]))
        found += iter(finder.next, None)
    return found


@pytest.fixture
def examined(monkeypatch):
    calls, examine = [], Detector.examine
    monkeypatch.setattr(Detector, "examine", lambda *a: calls.append(a[2]) or examine(*a))
    return calls


@pytest.mark.parametrize(
    ("channel", "snr_db", "sps"), [([1], -1, 2), (PROAKIS_B, 3, 2), ([1], 1.5, 8)]
)
def test_weak_trainings_are_found_and_their_carrier_is_near_the_bound(channel, snr_db, sps):
    x = rotated(bursts(50, channel, snr_db, sps), 0.0313 / sps)
    found = detections(np.convolve(x, root_raised_cosine(2), "same") if sps == 2 else x, sps)
    starts = np.array([each.start for each in found]) / sps - 300 - np.argmax(channel)
    np.testing.assert_allclose(starts, 1000 * np.arange(50), atol=0.5)
    cramer_rao = (6 / 10 ** (snr_db / 10) / 128**3) ** 0.5 / (2 * np.pi)
    errors = np.array([each.estimate.frequency for each in found]) - 0.0313
    assert np.mean(errors**2) ** 0.5 < 2 * cramer_rao


@pytest.mark.parametrize("backend", BACKENDS)
def test_echoes_do_not_bias_the_carrier(backend):
    detector = Detector(TRAINING, 1, 0.02, backend)
    for turn in 1j ** np.arange(4):
        x = rotated(bursts(1, [1, 0.7 * turn, 0.5j], 40, 1), 0.011)
        assert detector.search(x.astype("F")[None], 0).frequency == pytest.approx(0.011, abs=5e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_candidate_has_the_channels_paths_carrier_and_noise(backend):
    x = rotated(bursts(1, [0.4j, 0, 1, -0.3], 20, 1), -0.017).astype(np.complex64)
    detector = Detector(TRAINING, 1, 0.02, backend, invertible=True)
    # The noise, and the two unknown symbols that the early path brings in.
    unexplained = (np.var(x[:290]) + 2 * 0.4**2 / 128) / np.var(x[302:430])
    for inverted in False, True:
        found = detector.search((x.conj() if inverted else x)[None] + 3, 5000)
        assert (found.start, found.first_path, found.inverted) == (5302, 5300, inverted)
        assert found.confirmed and found.noise == pytest.approx(unexplained, rel=0.3)
        assert found.offset == pytest.approx(3, abs=0.02)
        assert found.frequency == pytest.approx(0.017 if inverted else -0.017, abs=4e-4)
    assert Detector(TRAINING, 1, 0.02, backend).search(x.conj()[None], 0) > 800


def test_the_pattern_is_told_from_the_sync_word():
    for pattern in np.ones(40), np.resize([1, -1], 40), np.resize([1, 1, -1, -1], 40):
        marks = pattern_of(np.r_[TRAINING[:9], pattern, TRAINING[:16]])
        assert marks[9:49].all() and marks.sum() == 40
    assert not pattern_of(TRAINING).any()


def test_the_whitener_leaves_noise_alone_and_notches_a_carrier():
    whitener, rng = Whitener(1, 2, TRAINING[None] / 128**0.5), np.random.default_rng(0)
    z = noise(rng, whitener.memory + whitener.before)[None].astype(np.complex64)
    tone = rotated(np.full(z.size, 30), 0.07).astype(np.complex64)
    whitener.learn(z)
    assert whitener.filters is None
    whitener.learn(z + tone)
    assert mse_db(whitener.apply(tone[None])) < mse_db(whitener.apply(z)) - 15
    for cycles in 0.14, -0.14:
        whitener = Whitener(1, 2, rotated(np.ones(64) / 8, cycles)[None])
        whitener.learn(z + tone)
        assert (whitener.filters is None) == (cycles > 0)


def test_the_first_samples_of_a_stream_are_not_taken_for_interference():
    whitener, rng = Whitener(1, 2, TRAINING[None] / 128**0.5), np.random.default_rng(0)
    for count in range(1, 600):
        z = np.zeros((1, whitener.memory + whitener.before), np.complex64)
        z[0, -count:] = noise(rng, count)
        whitener.learn(z)
        assert whitener.filters is None


def test_another_link_costs_next_to_no_candidates(examined):
    rng = np.random.default_rng(0)
    x = transmit(pucg.random_symbols(QPSK, 100_000, rng), [1, 0.4j, -0.3], 20, rng, 2)
    assert not detections(x) and len(examined) < FALSE_ALARMS / 4


def test_carriers_are_subtracted_with_no_harm_to_the_rest():
    z = noise(np.random.default_rng(0), 8000)
    x = z + rotated(np.full(8000, 10), 0.0481) + rotated(np.full(8000, 2j), -0.3)
    assert mse_db(without_tones(x[None]) - z) < -25
    assert mse_db(without_tones(z[None]) - z) < -100


@pytest.mark.parametrize("inputs", [2, 4])
def test_a_jammer_that_inputs_share_is_cancelled(inputs):
    rng, x = np.random.default_rng(0), bursts(10, [1], 100)
    jammer = noise(rng, len(x), 100)
    rows = [fir(noise(rng, 2), x) + fir(noise(rng, 2), jammer) for _ in range(inputs)]
    found = detections(rows + noise(rng, inputs * len(x), 1e-3).reshape(inputs, -1))
    starts = [each.start for each in found]
    np.testing.assert_allclose(starts, 600 + 2000 * np.arange(10), atol=6)


def test_a_steady_carrier_costs_next_to_no_candidates(examined):
    z = noise(np.random.default_rng(0), 200_000)
    for cycles in np.linspace(-0.25, 0.25, 9):
        assert not detections(z + rotated(np.full(len(z), 3), cycles + 0.01))
    assert len(examined) < 9 * FALSE_ALARMS / 8


def test_no_signal_can_outspend_the_budget_or_hide_a_strong_burst(examined):
    rng = np.random.default_rng(0)
    hopping = np.exp(1j * np.cumsum(rng.uniform(-3, 3, 2000).repeat(200)))
    x = np.append(hopping + noise(rng, len(hopping), 0.01), bursts(1, COMPLEX_CHANNEL, 20))
    assert [each.start for each in detections(x)] == [len(hopping) + 602]
    assert FALSE_ALARMS < len(examined) < 2 * (FALSE_ALARMS + FALSE_ALARM_RATE * len(x) / 2)


def test_nothing_depends_on_the_cut_through_interference():
    rng, x = np.random.default_rng(0), bursts(100, COMPLEX_CHANNEL, 15)
    x += np.exp(1j * np.cumsum(rng.uniform(-3, 3, 400).repeat(500))) * np.linspace(2, 0, len(x))
    x[50_000:90_000] = x[50_000:90_000].conj()
    whole, cut = (
        [(each.start, each.inverted, each.error) for each in detections(x, piece=piece)]
        for piece in (len(x), 173)
    )
    assert whole == cut and len(whole) > 50
