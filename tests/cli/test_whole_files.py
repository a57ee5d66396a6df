"""pucg equalize has the whole file: it goes back, uses every training, and holds weak links."""

import numpy as np
import pytest
import soundfile

import pucg
from helpers import MILD, RECORDINGS, link, modulated, mse_db, needs_recordings, recording, rotated
from pucg.receivers.sync_words import sync_frame
from pucg.settings.constellations import as_points, nearest
from pucg.signals import noise, root_raised_cosine, transmit


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def matched(y, sent, reach=60):
    """The outputs for these symbols, with one delay and one gain taken out."""
    y = np.pad(y, reach)
    sums = np.correlate(y[: len(sent) + 2 * reach], sent)
    best = int(np.abs(sums).argmax())
    return y[best:][: len(sent)] * np.vdot(sent, sent) / sums[best]


def best_snr_db(snr_db):
    """Of the unbiased MMSE linear equalizer, from the folded spectrum."""
    pulse = np.convolve(root_raised_cosine(2, 0.5), MILD)
    folded = (abs(np.fft.fft(pulse, 4096)) ** 2).reshape(2, -1).mean(axis=0) / sum(abs(pulse) ** 2)
    return 10 * np.log10(1 / np.mean(1 / (1 + folded * 10 ** (snr_db / 10))) - 1)


@pytest.mark.parametrize("start", ["--blind", "--training known.npy"])
@pytest.mark.parametrize(
    ("name", "snr_db"), [("bpsk", 0), ("qpsk", 1), ("16qam", 10), ("8psk", 12)]
)
def test_a_weak_link_is_held_from_its_first_symbol(run, name, snr_db, start):
    rng = np.random.default_rng(snr_db)
    sent = pucg.random_symbols(name, 60000, rng)
    np.save("x.npy", modulated(name, sent, 2, snr_db, rng)), np.save("known.npy", sent[:500])
    found = run(f"equalize x.npy --sps 2 --taps 21 --constellation {name} {start} -o y.npy")
    errors = matched(np.load("y.npy"), sent[:-20]) - sent[:-20]
    assert found["snr_db"] == pytest.approx(-mse_db(errors), abs=0.5)
    limit = best_snr_db(snr_db)
    assert -mse_db(errors[20000:]) > limit - 0.3 and -mse_db(errors[:2000]) > limit - 1


@pytest.mark.parametrize("rate", ["--sps 4", "--symbol-rate 1 --sample-rate 4"])
@pytest.mark.parametrize("name", ["qpsk", "oqpsk", "pi4qpsk", "msk"])
def test_every_training_is_used(run, name, rate):
    rng, sent = np.random.default_rng(0), pucg.random_symbols(name, 2000)
    burst = np.pad(modulated(name, sent, 4, 80, rng, ppm=0), (0, 4000))
    x = np.concatenate([burst * np.exp(1j * phase) for phase in rng.uniform(0, 7, 6)])
    np.save("x.npy", np.pad(x, 999) + noise(rng, len(x) + 1998, 0.007))
    np.save("known.npy", sent[:200])
    found = run(f"equalize x.npy {rate} --training known.npy --modulation {name} -o y.npy")
    y, points = np.load("y.npy"), as_points(name)
    y, data = y if len(points) > 2 else y.real, nearest(sent[200:-10], points)
    for first in range(200, 18000, 3000):
        right = (nearest(y[first + lag :][: len(data)], points) == data for lag in range(-5, 6))
        assert any(each.all() for each in right)
    assert found["trainings"] == 6


def test_weak_bursts_among_strong_ones_are_used_and_lookalikes_are_not(run):
    rng, sent = np.random.default_rng(0), pucg.random_symbols("qpsk", 2000)
    alike = np.r_[sent[:64], pucg.random_symbols("qpsk", 1936, 1)]
    bursts = [(alike, 1), (sent, 0.25), (sent, 1), (alike, 1), (sent, 0.3), (sent, 1)]
    x = np.concatenate(
        [np.pad(gain * transmit(each, (1, 0.4j), 80, rng, 4), (0, 4000)) for each, gain in bursts]
    )
    np.save("x.npy", x + noise(rng, len(x), 0.02)), np.save("known.npy", sent[:200])
    found = run("equalize x.npy --sps 4 --training known.npy")
    assert found["start"] == pytest.approx(12000, abs=4) and found["trainings"] == 4


def test_a_short_burst_in_a_long_recording_is_no_failure(run):
    sent, x = link(300, (1, 0.3j), 25, sps=2)
    np.save("x.npy", np.pad(x, 9000) + noise(np.random.default_rng(1), len(x) + 18000, 1e-3))
    np.save("known.npy", sent[:200])
    run("equalize x.npy --sps 2 --training known.npy -o y.npy")
    assert mse_db(np.load("y.npy")[200:290] - sent[200:290]) < -15


@pytest.mark.parametrize("rate", ["--sps 8", "--symbol-rate 6000"])
@pytest.mark.parametrize("hz", [1200, 4800])
def test_a_mistuned_signal_is_taken_at_no_alias(run, rate, hz):
    sent, x = link(4000, (1,), 22, sps=8)
    np.save("x.npy", rotated(x, hz / 48000))
    found = run(f"equalize x.npy --sample-rate 48000 {rate} --blind --constellation qpsk -o y.npy")
    assert found["centre_hz"] == pytest.approx(hz, abs=1)
    assert mse_db(matched(np.load("y.npy"), sent[:-20]) - sent[:-20]) < -19


def test_points_come_from_a_file(run, refusal):
    points = np.array([-3, -1, 1, 3.0])
    sent = pucg.random_symbols(points, 6000)
    np.savetxt("points.csv", points)
    np.save("x.npy", transmit(sent, (1, 0.2), 28, np.random.default_rng(0), 4))
    run("equalize x.npy --sps 4 --constellation points.csv -o y.npy")
    assert mse_db(matched(np.load("y.npy"), sent[:-20]) - sent[:-20]) < -15
    assert "give a file, or bpsk" in refusal("equalize x.npy --constellation qspk")


def test_a_modulation_with_no_name_is_not_given_another(refusal):
    sent = pucg.random_symbols(sorted(pucg.qam(36), key=abs)[:32], 20000)  # 32-QAM
    np.save("x.npy", transmit(sent, (1, 0.2j), 30, np.random.default_rng(0), 4))
    assert "--constellation" in refusal("equalize x.npy -o y.npy")


def test_a_start_past_the_training_is_named(refusal):
    sent, x = link(3000, (1, 0.3j), 20, sps=2)
    np.save("x.npy", x), np.save("known.npy", sent[:200])
    assert "leave out --start" in refusal("equalize x.npy --sps 2 --training known.npy --start 300")


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("qpsk", "--sync-word 1ACFFC1D --frame-length 500"),
        ("oqpsk", "--sync-word 1ACFFC1D --frame-length 500"),
        ("qpsk", "--sps 4 --modulation qpsk --frame frame.npy"),
    ],
)
def test_a_frame_puts_the_symbols_right(run, name, how, inverted):
    rng, frame = np.random.default_rng(3), sync_frame(name, "1ACFFC1D", 500)
    sent = np.resize(frame, 7950)[123:]
    sent = np.where(np.isnan(sent), pucg.random_symbols(name, len(sent)), sent)
    x = modulated(name, sent, 4, 15, rng) * 1j
    np.save("x.npy", x.conj() if inverted else x), np.save("frame.npy", np.nan_to_num(frame))
    found, y = run(f"equalize x.npy {how} -o y.npy"), np.load("y.npy")
    assert found["inverted"] == inverted and found["frames"] == 15
    assert min(mse_db(y[50 + lag :][:7700] - sent[50:7750]) for lag in range(-9, 10)) < -13


def test_a_frame_that_is_not_there_is_a_failure(refusal):
    np.save("x.npy", link(8000, (1,), 22, sps=4)[1])
    line = "equalize x.npy --sps 4 --modulation qpsk -o y.npy --sync-word 1ACFFC1D"
    assert "its frame is not found" in refusal(f"{line} --frame-length 500")
    assert "go together" in refusal(line)


def cut(name, samples):
    x, rate = soundfile.read(RECORDINGS / name)
    soundfile.write("x.wav", x[samples:], rate)


@needs_recordings
@pytest.mark.parametrize("samples", [0, 777, 5003])
def test_the_sync_vector_of_ao73(run, samples):
    """It is spread one bit in 80 over the frame."""
    cut("sat_ao73.flac", samples)
    run("equalize x.wav --symbol-rate 1200 --blind --constellation bpsk -o y.npy")
    y = np.load("y.npy")
    bits = (y[1:] * y[:-1].conj()).real > 0
    sync = [c == "1" for c in "11111110000111011110010110010010000001000100110001011101011011000"]
    assert {int(sum(bits[k : k + 5200 : 80] == sync)) for k in range(len(bits) - 5200)} & {0, 65}


@needs_recordings
@pytest.mark.parametrize("samples", [0, 777, 5003])
def test_the_parity_of_by02(run, samples):
    """Stock blocks keep the CCSDS code's parity in 14 to 16 blocks of 1000 symbols."""
    cut("sat_by02.flac", samples)
    run("equalize x.wav --symbol-rate 9600 --blind --constellation bpsk -o y.npy")
    bits, shares = np.load("y.npy").real > 0, []
    taps = np.array([[1, 1, 1, 1, 0, 0, 1], [1, 0, 1, 1, 0, 1, 1]])
    for order in taps, taps[::-1]:
        checks = np.convolve(bits, order.T.ravel(), "same") % 2
        failed = checks[: len(checks) // 1000 * 1000].reshape(-1, 500, 2).mean(axis=1)
        shares += list(np.minimum(failed, 1 - failed).T)
    assert np.count_nonzero(np.min(shares, axis=0) < 0.35) >= 14


@needs_recordings
def test_32apsk_told_only_its_pilots(run):
    sent, frame = recording("qo100_32apsk.symbols"), np.full(1550, np.nan, complex)
    frame[::50] = sent[::50]
    np.save("pilots.npy", frame)
    run(f"equalize {RECORDINGS}/qo100_32apsk.cs16 --frame pilots.npy -o y.npy")
    y = np.load("y.npy")
    blocks = y[: len(y) // 1550 * 1550].reshape(-1, 1550)
    shift = np.abs(np.fft.ifft(np.fft.fft(blocks[37]) * np.fft.fft(sent).conj())).argmax()
    assert sum(mse_db(block - np.roll(sent, shift)) < -12 for block in blocks) >= 72
