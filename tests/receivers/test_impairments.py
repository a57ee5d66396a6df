"""What oscillators, tuners, fades and wrong marks do to a stream: right, or said to be in doubt."""

import numpy as np
import pytest

import pucg
from helpers import BACKENDS, QPSK, aligned, blind_ser, error_db, events_of, link, rotated, ser
from pucg.experiments.trials import LONGEST_RECOVERY, run_trial
from pucg.settings.constellations import nearest
from pucg.signals import transmit


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "snr_db", "radians"), [("qpsk", 15, 0.05), ("16qam", 26, 0.015)])
def test_phase_noise_costs_no_symbol(name, snr_db, radians, seed):
    sent, x = link(20_000, [1], snr_db, name, 4, seed)
    walk = np.cumsum(np.random.default_rng(seed).normal(0, radians / 2, len(x)))
    equalizer = pucg.Equalizer(31, name, sent[:200], 4)
    assert ser(equalizer, equalizer.process(x * np.exp(1j * walk)), sent, 2000) < 1e-4
    assert equalizer.locked


def test_phase_noise_is_left_to_the_carrier_loop():
    """A channel tracker that follows it instead leaves an error 1 to 2 dB higher."""
    errors = []
    for seed in range(20):
        sent, x = link(12_000, [1], 15, "qpsk", 4, seed)
        walk = np.cumsum(np.random.default_rng(seed).normal(0, 0.025, len(x)))
        out = pucg.Equalizer(31, "qpsk", sent[:200], 4).process(x * np.exp(1j * walk))[-3000:]
        errors.append(np.mean(np.abs(out - QPSK[nearest(out, QPSK)]) ** 2))
    assert 10 * np.log10(max(errors)) < -13.5


@pytest.mark.parametrize("name", ["bpsk", "qpsk"])
@pytest.mark.parametrize(
    ("channel", "doppler", "snr_db"), [([1], 5e-4, 15), ([1], 2e-3, 20), ([1, 0.7], 1e-3, 20)]
)
def test_a_slip_in_a_fade_is_reported(name, channel, doppler, snr_db):
    for seed in range(8):
        sent, x = link(20_000, channel, snr_db, name, 2, seed, doppler=doppler)
        equalizer, outputs = pucg.Equalizer(21, name, sent[:200], 2), []
        for piece in x.reshape(-1, 400):
            out = equalizer.process(piece)
            if equalizer.ambiguous:
                break
            outputs.append(out if equalizer.locked else np.full_like(out, np.nan))
        estimates, truth = aligned(equalizer, np.hstack([np.zeros(5), *outputs])[5:], sent)
        points = equalizer.constellation
        wrong = nearest(np.nan_to_num(estimates), points) != nearest(truth, points)
        assert (wrong & np.isfinite(estimates)).sum() < 300, seed


@pytest.mark.parametrize("lost", [2, 364, 4096])
def test_lost_samples_are_ambiguous_until_a_training(lost):
    sent = np.tile(pucg.random_symbols("qpsk", 6000), 2)
    x = transmit(sent, [1, 0.4j], 25, np.random.default_rng(0), 2)
    equalizer = pucg.Equalizer(21, "qpsk", sent[:200], 2)
    equalizer.mark_gap(4000), equalizer.retrain(12_000 - lost)
    x = np.delete(x, np.s_[4000 : 4000 + lost])
    doubts = [at for at, name in events_of(equalizer, x[:7000])[1] if name == "ambiguous"]
    assert 1990 <= doubts[0] <= 2010 and equalizer.ambiguous
    equalizer.process(x[7000:])
    assert equalizer.locked and not equalizer.ambiguous


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "8psk", "16qam"])
@pytest.mark.parametrize("offset", [0.1, -0.125, 0.2, -0.25, 0.3, -0.45])
def test_a_blind_start_takes_no_alias_of_the_carrier(name, offset):
    sent, x = link(8000, [1], 24, name, 4)
    equalizer = pucg.Equalizer(21, name, sps=4, blind=True)
    out = equalizer.process(rotated(x, offset / 4))
    assert blind_ser(out, sent, equalizer.constellation) == 0
    assert equalizer.frequency == pytest.approx(offset, abs=1e-4)


@pytest.mark.parametrize(("gain", "skew"), [(1.122, 0.0872), (0.9, -0.05), (1, 0.1)])
@pytest.mark.parametrize("offset", [1e-3, -0.01])
def test_iq_imbalance_is_corrected(gain, skew, offset):
    sent, x = link(20_000, [1, 0.2j], 32, "64qam", 2)
    x, errors = rotated(x, offset), []
    for received in x, gain * x.real + 1j * (np.cos(skew) * x.imag + np.sin(skew) * x.real):
        equalizer = pucg.Equalizer(31, "64qam", sent[:300], 2)
        errors.append(error_db(equalizer, equalizer.process(received), sent, 5000))
    assert errors[1] < errors[0] + 1


@pytest.mark.parametrize("known", [16, 19, 32])
@pytest.mark.parametrize("late", [-2, -1, 1, 2])
def test_the_payload_event_is_right_although_the_mark_is_not(known, late):
    rng = np.random.default_rng(0)
    sent = pucg.random_symbols("qpsk", 4000, rng)
    sent[3000 : 3000 + known] = sent[:known]
    equalizer = pucg.Equalizer(7, "qpsk", sent[:known], 2)
    equalizer.retrain(2 * (3000 + late))
    out, events = events_of(equalizer, transmit(sent, [1, 0.2j], 30, rng, 2))
    assert max(at for at, name in events if name == "payload") == 3000 + known + equalizer.delay
    assert ser(equalizer, out, sent, 500) == 0


@pytest.mark.parametrize("sps", [1, 2])
@pytest.mark.parametrize("known", [4, 8, 32, 64])
def test_a_false_mark_does_no_harm(known, sps):
    for seed in range(10):
        sent, x = link(7000, [1, 0.3j], 25, sps=sps, seed=seed)
        teacher = pucg.Equalizer(11, QPSK, sent[:300], sps, carrier=False)
        teacher.process(x[: 2000 * sps])
        equalizer = pucg.Equalizer(11, QPSK, sent[:known], sps, wait=True)
        equalizer.taps = teacher.taps
        equalizer.retrain(5000 * sps)
        assert ser(equalizer, equalizer.process(x), sent, 1000) == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_short_trainings_with_jittering_marks_in_fading(backend):
    rng = np.random.default_rng(3)
    sent = pucg.random_symbols("qpsk", 128 * 60, rng).reshape(-1, 128)
    sent[:, :16] = sent[0, :16]
    equalizer = pucg.Equalizer(11, "qpsk", sent[0, :16], 2, feedback_taps=2, backend=backend)
    for frame in range(1, len(sent)):
        equalizer.retrain(256 * frame + int(rng.integers(-1, 2)))
    out, events = events_of(
        equalizer, transmit(sent.ravel(), (1, 0.7, 0.5), 15, rng, 2, doppler=1e-3)
    )
    payloads = [out[at : at + 112] for at, name in events if name == "payload"][:-1]
    wrong = nearest(np.ravel(payloads), QPSK) != nearest(sent[: len(payloads), 16:].ravel(), QPSK)
    assert len(payloads) >= len(sent) - 2 and wrong.mean() < 0.1


@pytest.mark.parametrize("off", [-24, -9, 11, 24])
def test_a_training_beside_its_mark_is_found_and_reported(off):
    sent, x = link(3000, [1, 0.3j], 25, sps=2)
    equalizer = pucg.Equalizer(11, "qpsk", sent[1000:1128], 2, wait=True)
    equalizer.retrain(2000 + off)
    out, events = events_of(equalizer, x)
    payload = dict((name, at) for at, name in events)["payload"]
    assert "offset" in [name for _, name in events]
    assert np.array_equal(nearest(out[payload:][:1500], QPSK), nearest(sent[1128:][:1500], QPSK))


@pytest.mark.parametrize("seed", [1206, 2295, 2881, 2988, 3177, 5409])
def test_a_false_lock_or_a_fallen_snr_is_soon_reported(seed):
    assert run_trial(seed).verdict.passes


@pytest.mark.timeout(20)
@pytest.mark.parametrize(("taps", "delay"), [(30, 0), (30, 200), (1, 0)])
def test_a_training_that_the_taps_cannot_fit_is_not_sought_for_ever(taps, delay):
    sent = pucg.random_symbols("qpsk", 8192)
    x = transmit(np.tile(sent, 4), [0.5, 1.2, 1.5, -1], 10, np.random.default_rng(0))
    equalizer = pucg.Equalizer(taps, "qpsk", sent[:500], delay=delay, carrier=False)
    out, events = events_of(equalizer, x)
    assert len(out) == len(x) and len(events) < 200


@pytest.mark.parametrize("length", [48, 200])
@pytest.mark.parametrize("start", range(3000, 33000, 6100))
def test_a_first_training_is_found_anywhere_in_other_data(start, length):
    sent = np.r_[pucg.random_symbols("qpsk", start, 1), pucg.random_symbols("qpsk", 6000)]
    x = transmit(sent, [1, 0.3j], 20, np.random.default_rng(0))
    equalizer = pucg.Equalizer(11, "qpsk", sent[start:][:length])
    out = equalizer.process(x)[equalizer.delay :]
    assert equalizer.locked and not equalizer.ambiguous
    assert np.abs(out[-3000:] - sent[: len(out)][-3000:]).max() < 0.6


@pytest.mark.parametrize("seed", [462, 1637, 3053, 3716, 4074, 4248, 4689, 5312])
def test_mishaps_that_leave_a_poor_lock_or_a_step_in_the_searchs_window(seed):
    assert run_trial(seed).verdict.recovery <= LONGEST_RECOVERY


def test_each_mark_of_a_call_is_located_where_its_training_begins():
    rng, training = np.random.default_rng(0), pucg.random_symbols("qpsk", 128)
    packets = [
        transmit(np.r_[training, rng.choice(QPSK, 400 + 7 * k)], [1], 30, rng, 2)[: -1 - k % 2]
        for k in range(20)
    ]
    marks = np.cumsum([0, *map(len, packets[:-1])]).tolist()
    equalizer = pucg.Equalizer(21, "qpsk", training, 2, wait=True)
    for mark in marks:
        equalizer.retrain(mark)
    begun = [at for at, name in events_of(equalizer, np.hstack(packets))[1] if name == "training"]
    assert [equalizer.locate(mark)[0] for mark in marks] == begun


@pytest.mark.parametrize("seed", range(3))
def test_short_gaps_between_packets_build_up_no_dc_offset(seed):
    rng, training = np.random.default_rng(seed), pucg.random_symbols("qpsk", 128)
    packets = []
    for length in rng.integers(300, 900, 60):
        header = np.where(rng.random(128) < 0.8, 1, -1) * training[0]
        packets.append(np.r_[training, header, pucg.random_symbols("qpsk", length, rng), [0] * 20])
    equalizer = pucg.Equalizer(30, "qpsk", training, 2)
    for start in np.cumsum([len(packet) for packet in packets[:-1]]):
        equalizer.retrain(2 * start)
    out, events = events_of(equalizer, transmit(np.concatenate(packets), [1], 80, rng, 2))
    errors = [out[at - 100 : at] - training[-100:] for at, name in events if name == "payload"]
    assert len(errors) == 60 and 10 * np.log10(np.mean(np.abs(errors[1:]) ** 2)) < -29
