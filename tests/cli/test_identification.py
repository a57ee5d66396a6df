"""pucg equalize finds its own settings, and refuses those that others clearly beat."""

import shlex

import numpy as np
import pytest

import pucg
from helpers import RECORDINGS, blind_ser, link, modulated, needs_recordings, rotated
from pucg.settings.constellations import as_points
from pucg.signals import noise, root_raised_cosine

RATE = "--sample-rate 48000"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, snr_db=22, count=6000, sps=8, centre=0.1):
    rng = np.random.default_rng(0)
    sent = pucg.random_symbols(name, count, rng)
    np.save("x.npy", rotated(modulated(name, sent, sps, snr_db, rng, offset=0), centre))
    return sent


@pytest.mark.parametrize(
    "name",
    ["bpsk", "qpsk", "8psk", "16qam", "64qam", "16apsk", "pi2bpsk", "pi4qpsk", "oqpsk", "msk"],
)
def test_with_only_a_file_name(run, name):
    sent = save(name, 28)
    found = run(f"equalize x.npy {RATE} -o y.npy")
    assert found["modulation"] == name and found["symbol_rate"] == pytest.approx(6000, rel=2e-4)
    assert found["centre_hz"] == pytest.approx(4800, abs=2)
    if name != "oqpsk":  # whose I and Q may be paired otherwise
        assert blind_ser(np.load("y.npy"), sent, as_points(name)) < 1e-3


@pytest.mark.parametrize("given", ["", RATE, "--sps 8", "--modulation qpsk --taps 21", "--blind"])
def test_the_printed_command_repeats_the_run(run, given):
    save("qpsk", centre=-0.23)
    words = shlex.split(run(f"equalize x.npy {given} -o y.npy")["command"])
    assert "command" not in run(" ".join([*words[1:], "-o again.npy"]))
    assert np.array_equal(np.load("y.npy"), np.load("again.npy"))


def test_a_weak_signal_is_identified(run):
    save("qpsk", 3, 30000, 4, 0.05)
    found = run("equalize x.npy")
    assert found["modulation"] == "qpsk" and found["sps"] == pytest.approx(4, rel=2e-4)


@pytest.mark.parametrize("name", ["16qam", "bpsk"])
def test_symbols_with_no_pulse_are_identified(run, name):
    np.save("x.npy", link(5000, (1, 0.3j), 25, as_points(name))[1])
    found = run("equalize x.npy")
    assert (found["modulation"], found["sps"]) == (name, 1)


@pytest.mark.parametrize("echo", [0.7j, -0.7j])
@pytest.mark.parametrize("name", ["qpsk", "pi4qpsk"])
def test_a_tilted_spectrum_does_not_change_the_name(run, name, echo):
    """The two give the same symbols on carriers an eighth of the symbol rate apart."""
    rng = np.random.default_rng(0)
    sent = pucg.random_symbols(name, 3000, rng)
    np.save("x.npy", rotated(modulated(name, sent, 4, 25, rng, (1, 0, echo), offset=0), 0.05))
    found = run("equalize x.npy")
    assert (found["modulation"], round(found["carrier_offset"], 3)) == (name, 0.2)


@pytest.mark.parametrize("tone", [0, 3])
def test_noise_and_tones_are_no_signal(refusal, tone):
    np.save("x.npy", noise(np.random.default_rng(0), 40000) + rotated(np.full(40000, tone), 0.1))
    assert "no signal locks" in refusal("equalize x.npy -o y.npy")


@pytest.mark.parametrize(
    ("sent", "rate", "name"),
    [
        *(("qpsk", rate, "qpsk") for rate in (1500, 3000, 4000, 12000)),
        *(("qpsk", 6000, name) for name in ("8psk", "16qam", "bpsk")),
        ("16qam", 6000, "qpsk"),
        ("bpsk", 6000, "qpsk"),
        ("oqpsk", 6000, "qpsk"),
    ],
)
def test_wrong_settings_fail_and_the_right_ones_are_named(refusal, sent, rate, name):
    save(sent, 14 if sent == "oqpsk" else 22)
    said = refusal(f"equalize x.npy {RATE} --symbol-rate {rate} --modulation {name} -o y.npy")
    advice = said[said.rindex("--symbol-rate") :].split()
    assert float(advice[1]) == pytest.approx(6000, rel=2e-4) and advice[5] == sent


def test_a_rate_that_was_left_out_is_named(refusal):
    """With --blind and a constellation, the default is 1 sample a symbol."""
    np.save("x.npy", link(4000, (1, 0.4j), 20, sps=2)[1])
    said = refusal("equalize x.npy --blind --constellation qpsk").split()
    assert float(said[said.index("--centre") - 1]) == pytest.approx(2, rel=1e-3)


def test_the_users_settings_can_be_kept(run):
    save("qpsk")
    assert run("equalize x.npy --sps 8 --modulation 16qam --unlocked")["symbols"] > 5990


def test_rectangular_pulses_are_not_taken_for_twice_their_rate(run, refusal):
    x = pucg.random_symbols("bpsk", 6000).repeat(8)
    np.save("x.npy", x + noise(np.random.default_rng(0), len(x), 0.05))
    assert run("equalize x.npy --sps 8 --modulation bpsk")["locked"]
    assert run("equalize x.npy")["sps"] == pytest.approx(8, rel=1e-3)
    assert "--constellation bpsk" in refusal("equalize x.npy --sps 4 --modulation bpsk")


def test_manchester_coding_is_taken_by_its_chips(run, refusal):
    bits = pucg.random_symbols("bpsk", 5000)
    chips = np.kron(bits, np.kron([1, -1], np.eye(10)[0]))
    x = rotated(np.convolve(chips, root_raised_cosine(10), "same"), 1e-3)
    np.save("x.npy", x + noise(np.random.default_rng(0), len(x), 0.06))
    said = refusal("equalize x.npy --sample-rate 8000 --symbol-rate 400 --modulation bpsk -o y.npy")
    assert "--centre 8 --constellation bpsk" in said
    found = run("equalize x.npy --sample-rate 8000")
    assert (round(found["symbol_rate"]), found["modulation"]) == (800, "bpsk")


@pytest.mark.parametrize("payload", ["16qam", "8psk", "noise"])
def test_lock_in_the_training_alone_is_a_failure(refusal, payload):
    rng, training = np.random.default_rng(0), pucg.random_symbols("qpsk", 200, 99)
    data = noise(rng, 8000) if payload == "noise" else pucg.random_symbols(payload, 8000)
    np.save("x.npy", pucg.signals.transmit(np.r_[training, data], [1, 0.4j, -0.2], 30, rng, 4))
    np.save("known.npy", training)
    said = refusal("equalize x.npy --sps 4 --training known.npy -o y.npy")
    assert ("lock ends with" if payload == "noise" else f"--constellation {payload}") in said


@needs_recordings
@pytest.mark.parametrize(
    ("name", "sps", "modulation"),
    [
        ("sat_ao73.flac", 48000 / 1200, "bpsk"),
        ("sat_by02.flac", 48000 / 9600, "bpsk"),
        ("sat_gr01.wav", 48000 / 1200, "bpsk"),
        ("aero_oqpsk_10k5.flac", 44100 / 5250, "oqpsk"),
        ("aero_pi2bpsk_600.flac", 16000 / 600, "pi2bpsk"),
        ("qo100_32apsk.cs16", 8000 / 2570, "32apsk"),
        ("usrp_qpsk.mat", 20, "qpsk"),
        ("stanag4285.wav", 11025 / 2400, "8psk"),
        ("hfdl_a.iq24k.wav", 24000 / 1800, "bpsk"),
    ],
)
def test_real_recordings_are_identified(run, name, sps, modulation):
    found = run(f"equalize {RECORDINGS / name}")
    assert found["modulation"] == modulation and found["sps"] == pytest.approx(sps, rel=0.005)
