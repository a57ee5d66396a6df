"""BurstReceiver on simulated links."""

import numpy as np
import pytest

import pucg
from helpers import COMPLEX_CHANNEL, QAM16, QPSK, rotated
from pucg.settings.constellations import nearest
from pucg.signals import (
    PAPER_CHANNEL,
    PULSE_HALF_LENGTH,
    fir,
    link_response,
    noise,
    transmit,
    upsample,
)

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


def assert_whole(bursts, payloads, points, surplus=0):
    for burst, payload in zip(bursts, payloads, strict=True):
        assert 0 <= len(burst.symbols) - len(payload) <= surplus
    symbols = np.concatenate([b.symbols[: len(p)] for b, p in zip(bursts, payloads, strict=True)])
    assert np.mean(nearest(symbols, points) != nearest(np.concatenate(payloads), points)) < 2e-3


def bursts_of(lengths, gap, points, channel, snr_db, sps=2, **impairments):
    rng = np.random.default_rng(0)
    payloads = [pucg.random_symbols(points, length, rng) for length in lengths]
    sent = np.concatenate([np.r_[np.zeros(gap), TRAINING, payload] for payload in payloads])
    sent = np.append(sent, np.zeros(gap))
    snr_db -= 10 * np.log10(np.mean(sent != 0))
    return transmit(sent, channel, snr_db, rng, sps, **impairments), payloads


@pytest.mark.parametrize(
    ("points", "channel", "snr_db", "gap", "ppm"),
    [
        (QPSK, [1], 30, 16, 0),
        (QPSK, COMPLEX_CHANNEL, 18, 50, 300),
        (QPSK, [1], 14, 50, -300),
        (QAM16, PAPER_CHANNEL, 28, 50, 0),
    ],
)
def test_bursts_may_end_before_payload_length(points, channel, snr_db, gap, ppm):
    lengths = [100, 7, 5000, 1, 333, 4900, 2048, 40]
    x, payloads = bursts_of(lengths, gap, points, channel, snr_db, ppm=ppm)
    x = rotated(x, 0.003) + 1j
    rx = pucg.BurstReceiver(31, points, TRAINING, 5000, 2)
    bursts = rx.process(x) + rx.flush()
    assert_whole(bursts, payloads, points, surplus=int(snr_db < 15))
    cut = [burst for at in range(0, len(x), 311) for burst in rx.process(x[at : at + 311])]
    for a, b in zip(cut + rx.flush(), bursts, strict=True):
        assert np.array_equal(a.symbols, b.symbols) and a.frequency == b.frequency


def test_a_fade_a_dropout_or_a_run_of_weak_symbols_is_no_end():
    x, _ = bursts_of([3000] * 20, 50, QPSK, [1], 25, doppler=2e-3)
    rx = pucg.BurstReceiver(21, QPSK, TRAINING, 3000, 2)
    lengths = [len(burst.symbols) for burst in rx.process(x) + rx.flush()]
    assert lengths.count(3000) >= 18 and min(lengths) > 2900  # one that fades out may lose that
    x, _ = bursts_of([3000], 50, QPSK, [1], 25)
    x[2000:2100] = 0
    assert [len(burst.symbols) for burst in rx.process(x) + rx.flush()] == [3000]
    points = pucg.qam(64)
    sent = np.r_[TRAINING, np.full(300, points[np.abs(points).argmin()]), np.zeros(30)]
    rx = pucg.BurstReceiver(21, points, TRAINING, 300, 2)
    (burst,) = rx.process(transmit(sent, [1, 0.2j], 35, np.random.default_rng(0), 2)) + rx.flush()
    assert len(burst.symbols) == 300


def test_the_spectrum_may_be_inverted_and_change_between_bursts():
    x, payloads = bursts_of([200], 50, QAM16, COMPLEX_CHANNEL, 28)
    x, senses = rotated(x, 0.005), [True, True, False, True]
    rx = pucg.BurstReceiver(21, QAM16, TRAINING, 200, 2)
    bursts = rx.process(np.concatenate([x.conj() if each else x for each in senses])) + rx.flush()
    assert [burst.inverted for burst in bursts] == senses
    assert payload_ser(bursts, [(0, payloads[0])] * 4, QAM16) == 0
    assert [b.frequency for b in bursts] == pytest.approx([-0.01, -0.01, 0.01, -0.01], abs=3e-4)


@pytest.mark.parametrize("cycles", [[0.003], [-0.11], [0.05, 0.21]])
@pytest.mark.parametrize("decibels", [0, 10, 20])
def test_bursts_beside_carriers(cycles, decibels):
    x, payloads = bursts_of([300, 200] * 5, 500, QPSK, [1, 0.3j], 25)
    x += sum(rotated(np.full(len(x), 0.7 * 10 ** (decibels / 20)), each) for each in cycles)
    rx = pucg.BurstReceiver(31, QPSK, TRAINING, 300, 2, feedback_taps=3)
    bursts = rx.process(x) + rx.flush()
    assert_whole(bursts, payloads, QPSK, surplus=16)  # the notch rings on


@pytest.mark.parametrize("cycles", [0.003, -0.003])
def test_a_carrier_near_dc_hides_no_end(cycles):
    x, payloads = bursts_of([200] * 40, 500, QPSK, [1, 0.3j], 25)
    rx = pucg.BurstReceiver(31, QPSK, TRAINING, 300, 2, feedback_taps=3)
    bursts = rx.process(x + rotated(np.full(len(x), 7), cycles)) + rx.flush()
    assert [200 <= len(burst.symbols) <= 216 for burst in bursts] == [True] * len(payloads)


@pytest.mark.parametrize("size", [100, 1e12])
@pytest.mark.parametrize("sps", [2, 4])
def test_an_impulse_hides_no_burst(size, sps):
    x, _ = bursts_of([200] * 4, 300, QPSK, [1, 0.3j], 25, sps)
    x[sps * np.array([200, 950, 1550, 2250]) + (0, 0, 1, 0)] = size
    rx = pucg.BurstReceiver(21, QPSK, TRAINING, 200, sps)
    assert [len(burst.symbols) for burst in rx.process(x) + rx.flush()] == [200] * 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dead", [0, 1, np.nan])
def test_a_dead_input_does_no_harm(dead):
    x, payloads = bursts_of([200] * 4, 300, QPSK, [1, 0.3j], 25)
    rx = pucg.BurstReceiver(21, QPSK, TRAINING, 200, 2, inputs=2)
    assert_whole(rx.process([np.full_like(x, dead), x]) + rx.flush(), payloads, QPSK)


@pytest.mark.parametrize("seed", range(24))
def test_any_settings_give_the_same_bursts_however_cut(seed):
    rng = np.random.default_rng(seed)
    sps, inputs, taps = rng.choice([1, 2, 2.7, 4]), rng.choice([1, 1, 2]), rng.choice([5, 21, 60])
    word = pucg.random_symbols(QPSK, rng.choice([16, 40, 600]), rng)
    training = [word, np.tile(word[:16], 20), np.r_[np.resize(QPSK[::2], 200), word]][seed % 3]
    longest = int(rng.choice([1, 50, 700]))
    lengths = [longest, longest // 2 + 1, longest]
    parts = [(np.zeros(400), training, pucg.random_symbols(QPSK, n, rng)) for n in lengths]
    sent = np.concatenate([*sum(parts, ()), np.zeros(20)])
    x = np.array([transmit(sent, [1, 0.2j], 25, rng, sps) for _ in range(inputs)])
    x = x + rng.choice([0, 0.5]) * (len(training) > 16) * rotated(np.ones(x.shape[1]), 0.13 / sps)
    delay = [None, 0][int(taps == 5)]
    rx = pucg.BurstReceiver(taps, QPSK, training, longest, sps, delay=delay, inputs=inputs)
    pieces = np.split(x, np.sort(rng.integers(x.shape[1], size=300)), axis=1)
    whole, cut = (
        [b for piece in each for b in rx.process(piece if inputs > 1 else piece[0])] + rx.flush()
        for each in ([x], pieces)
    )
    assert len(whole) == 3
    for a, b in zip(whole, cut, strict=True):
        assert a.start == b.start and np.array_equal(a.symbols, b.symbols)


@pytest.mark.parametrize(("points", "snr_db"), [(QPSK, 6), (QPSK, 25), (QAM16, 14)])
def test_the_snr_is_right_where_decisions_are_wrong(points, snr_db):
    x, payloads = bursts_of([1000] * 10, 100, points, [1], snr_db)
    rx = pucg.BurstReceiver(15, points, TRAINING, 1000, 2)
    bursts = rx.process(x) + rx.flush()
    errors = np.array([burst.symbols for burst in bursts]) - payloads
    truths = 10 * np.log10(1 / np.mean(np.abs(errors) ** 2, axis=1) - 1)
    assert np.median([burst.snr_db for burst in bursts] - truths) == pytest.approx(0, abs=0.5)
