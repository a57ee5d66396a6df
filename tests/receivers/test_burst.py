"""BurstReceiver on simulated links."""

import numpy as np
import pytest

import pucg
from helpers import QAM16, QPSK, rotated
from pucg.settings.constellations import nearest
from pucg.signals import PAPER_CHANNEL, PULSE_HALF_LENGTH, fir, link_response, noise, upsample

TRAINING = pucg.random_symbols(QPSK, 100, seed=1)


def burst_link(count, sps, points=QPSK, snr_db=20, seed=0, gaps=(20, 1000), payload_length=500):
    """Each burst has its own timing, phase, offset and gain; the gain scales its noise too."""
    rng = np.random.default_rng(seed)
    pieces, truths, position = [], [], 0
    for _ in range(count):
        payload = pucg.random_symbols(points, payload_length, rng)
        response = link_response(PAPER_CHANNEL, sps, timing=rng.uniform())
        offset, gap = rng.uniform(-0.01, 0.01), rng.integers(*gaps) * sps
        clean = np.convolve(upsample(np.append(TRAINING, payload), sps), response)
        clean = np.append(np.zeros(gap), rotated(clean, offset / sps))
        x = clean + noise(rng, len(clean), np.vdot(response, response).real / 10 ** (snr_db / 10))
        pieces.append(x * 10 ** rng.uniform(-1, 1) * np.exp(2j * np.pi * rng.uniform()))
        truths.append((position + gap + (PULSE_HALF_LENGTH + 2) * sps, payload, offset))
        position += len(x)
    return np.concatenate(pieces), truths


def payload_ser(bursts, truths, points):
    assert len(bursts) == len(truths)
    pairs = zip(bursts, truths, strict=True)
    return np.mean([nearest(b.symbols, points) != nearest(truth[1], points) for b, truth in pairs])


@pytest.mark.parametrize("sps", [1, 2])
@pytest.mark.parametrize(("points", "snr_db"), [(QPSK, 20), (QAM16, 28)], ids=["qpsk", "16qam"])
def test_every_burst_is_found_once_and_decoded(sps, points, snr_db):
    x, truths = burst_link(200, sps, points, snr_db)
    rx = pucg.BurstReceiver(30, points, TRAINING, 500, sps)
    bursts = rx.process(x) + rx.flush()
    print(payload_ser(bursts, truths, points))
    assert payload_ser(bursts, truths, points) < 1e-3
    for burst, (start, _, offset) in zip(bursts, truths, strict=True):
        assert abs(burst.start - start) <= 2 * sps
        assert burst.frequency == pytest.approx(offset, abs=5e-4)
        assert 0.02 < burst.evm < 0.3


@pytest.mark.parametrize("sps", [1, 2])
def test_noise_gives_no_burst_and_does_no_harm(sps):
    rx, rng = pucg.BurstReceiver(30, QPSK, TRAINING, 500, sps), np.random.default_rng(sps)
    for _ in range(10):
        assert rx.process(noise(rng, 1_000_000)) == []
    x, truths = burst_link(1, sps)
    assert payload_ser(rx.process(x) + rx.flush(), truths, QPSK) == 0


def test_other_signals_give_no_burst():
    rng = np.random.default_rng(0)
    signals = [
        np.zeros(20000),
        np.ones(20000),
        np.full(5000, np.nan),
        np.full(5000, np.inf),
        np.exp(1j * np.pi * np.arange(50000) ** 2 / 50000),
        fir(np.ones(16), noise(rng, 200_000)),
        noise(rng, 200_000, real=True),
        pucg.random_symbols(QPSK, 200_000, rng),
    ]
    assert pucg.BurstReceiver(30, QPSK, TRAINING, 500).process(np.concatenate(signals)) == []


@pytest.mark.parametrize("size", [1, 97, 5000])
def test_bursts_do_not_depend_on_buffer_size(size):
    x, _ = burst_link(5, 2)
    whole = pucg.BurstReceiver(30, QPSK, TRAINING, 500, 2).process(x)
    rx = pucg.BurstReceiver(30, QPSK, TRAINING, 500, 2)
    cut = [burst for at in range(0, len(x), size) for burst in rx.process(x[at : at + size])]
    assert [burst.start for burst in cut] == [burst.start for burst in whole] and len(cut) == 5
    assert all(np.array_equal(a.symbols, b.symbols) for a, b in zip(cut, whole, strict=True))


@pytest.mark.parametrize("payload_length", [1, 40, 300])
def test_clean_bursts_back_to_back_from_the_first_sample_to_the_last(payload_length):
    payloads = pucg.random_symbols(QPSK, 4 * payload_length, 2).reshape(4, -1)
    x = np.concatenate([np.append(TRAINING, payload) for payload in payloads])
    rx = pucg.BurstReceiver(11, QPSK, TRAINING, payload_length)
    bursts = rx.process(x) + rx.flush()
    assert [burst.start for burst in bursts] == [k * (100 + payload_length) for k in range(4)]
    np.testing.assert_allclose([burst.symbols for burst in bursts], payloads, atol=0.01)


def test_a_cut_off_burst_is_not_reported():
    x, _ = burst_link(1, 1)
    rx = pucg.BurstReceiver(30, QPSK, TRAINING, 500)
    assert rx.process(x[:-200]) + rx.flush() == []


def test_short_training_is_refused():
    with pytest.raises(ValueError, match="training has 8"):
        pucg.BurstReceiver(30, QPSK, TRAINING[:8], 500)
