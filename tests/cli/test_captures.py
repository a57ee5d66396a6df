"""From a raw capture to symbols or bytes, in one command."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

import pucg
from helpers import COMPLEX_CHANNEL, RECORDINGS, blind_ser, link, mse_db, needs_recordings, rotated
from pucg.signals import PAPER_CHANNEL, noise
from radios import through_the_air
from truths import ax25_frames

DATA = np.random.default_rng(0).bytes(5500)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("real").symlink_to(RECORDINGS)
    Path("file").write_bytes(DATA)


@needs_recordings
@pytest.mark.parametrize(
    ("name", "raw", "seconds", "centre"),
    [("hfdl_a", "iq24k", 1.204, 0), ("hfdl_b", "audio", 1.46, 1440)],
)
def test_the_hf_bursts(run, name, raw, seconds, centre):
    known = f"--training real/{name}.symbols.cf32 --training-length 531"
    found = run(f"equalize real/{name}.{raw}.wav --symbol-rate 1800 {known} --plot report.png")
    assert found["error_db"] < run(f"equalize real/{name}.rx.cf32 --sps 2 {known}")["error_db"] + 1
    assert found["ser"] < 0.005 and found["start_seconds"] == pytest.approx(seconds, abs=2e-3)
    assert found["centre_hz"] == pytest.approx(centre, abs=20) and Path("report.png").stat().st_size


@needs_recordings
@pytest.mark.parametrize(
    "rate", ["--symbol-rate 2400 --training-length 80", "--sps 4.59375 --training-length 300"]
)
def test_the_stanag_recording(run, rate):
    found = run(f"equalize real/stanag4285.wav {rate} --training real/stanag4285.symbols.cf32")
    assert found["ser"] == 0 and found["scored_symbols"] > 23000


@needs_recordings
@pytest.mark.parametrize(
    ("name", "rate"),
    [("picsat_9k6", 9600), ("entrysat", 9600), ("pwsat2", 1200), ("kr01", 1200), ("gr01", 1200)],
)
def test_the_satellites(run, name, rate):
    run(
        f"equalize real/sat_{name}.wav --symbol-rate {rate} --blind --constellation bpsk -o raw.npy"
    )
    run(f"equalize real/sat_{name}.rx.cf32 --sps 2 --blind --constellation bpsk -o prepared.npy")
    raw, prepared = np.load("raw.npy"), np.load("prepared.npy")
    assert set(ax25_frames(raw)) >= set(ax25_frames(prepared)) > set()
    errors = [mse_db((y - np.sign(y.real))[len(y) // 2 : -10]) for y in (raw, prepared)]
    assert errors[0] < errors[1] + 1


@pytest.mark.parametrize("centre", [1900, -1900])
@pytest.mark.parametrize(
    "start", ["--training sent.npy --training-length 100", "--blind --constellation qpsk"]
)
def test_real_audio_in_either_sideband(run, centre, start):
    sent, x = link(6000, COMPLEX_CHANNEL, 25, sps=11025 / 2400, ppm=200)
    x = rotated(np.append(np.zeros(5000), x), centre / 11025).real
    (
        np.save("sent.npy", sent),
        soundfile.write(
            "x.wav", x / 4 + noise(np.random.default_rng(0), len(x), 1e-6, True), 11025
        ),
    )
    found = run(f"equalize x.wav --symbol-rate 2400 {start} -o y.npy")
    if "blind" in start:  # which cannot know the sideband
        assert (
            blind_ser(np.load("y.npy")[1088:], sent.conj() if centre < 0 else sent, pucg.psk(4))
            == 0
        )
    else:
        assert found["ser"] == 0 and found["centre_hz"] == pytest.approx(centre, abs=1)


def test_a_short_filter_gets_its_best_delay(run):
    proakis_a = (0.04, -0.05, 0.07, -0.21, -0.5, 0.72, 0.36, 0, 0.21, 0.03, 0.07)
    sent, x = link(5000, proakis_a, 20)
    np.save("sent.npy", sent), np.save("x.npy", x)
    found = run("equalize x.npy --training sent.npy --training-length 300 --taps 11")
    assert (
        found["error_db"] < 10 * np.log10(pucg.theory.mmse_equalizer(proakis_a, 11, 20).mse) + 0.5
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("x.npy --symbol-rate 1000 --blind --constellation qpsk", "needs --sample-rate"),
        ("noise.npy --sps 8 --blind --constellation qpsk", "no signal of that width"),
        ("x.npy --sps 7 --blind --constellation qpsk", "off by about 12.5%; check --sps"),
        ("x.npy --sps 8.2 --blind --constellation qpsk", "check --sps"),
        ("x.npy --sps 8 --training other.npy", "the training is not in the recording"),
        ("zeros.npy --sps 8 --training other.npy", "silent"),
    ],
)
def test_when_nothing_locks_the_cause_is_named(refusal, options, named):
    (
        np.save("x.npy", link(3000, (1,), 20, sps=8)[1]),
        np.save("other.npy", pucg.random_symbols("qpsk", 200, 9)),
    )
    (
        np.save("noise.npy", noise(np.random.default_rng(0), 30000)),
        np.save("zeros.npy", np.zeros(9000)),
    )
    assert named in refusal(f"equalize {options} -o y.npy --plot y.png")


def test_a_file_comes_back_from_an_rtl_sdr_capture(run):
    rng = np.random.default_rng(0)
    run("send file -o sent.npy")
    x = through_the_air(np.pad(np.load("sent.npy"), 5000), PAPER_CHANNEL, 40, rng, ppm=60)
    x = rotated(signal.resample_poly(x, 512, 25), 201_300 / 2.048e6) / 8
    neighbour = signal.resample_poly(link(len(x) // 40 + 1, (1,), 40, sps=2)[1], 20, 1)[: len(x)]
    x += rotated(neighbour, 290e3 / 2.048e6) / 2 + 0.1 + noise(rng, len(x), 1e-3)
    np.round(127.5 + 127.5 * x.view(float)).clip(0, 255).astype("u1").tofile("capture.cu8")
    found = run("receive capture.cu8 --sample-rate 2.048e6 --symbol-rate 50e3 -o copy")
    assert Path("copy").read_bytes() == DATA
    assert found["centre_hz"] == pytest.approx(201_300, abs=20) and found["failed"] == 0


@pytest.mark.parametrize("size", [1e3, 1e30, np.nan])
def test_an_impulse_does_not_hide_the_signal(run, size):
    sent, x = link(4000, COMPLEX_CHANNEL, 25, sps=10.3)
    x = rotated(np.pad(x, 3000), 0.21)
    x[100] = size
    np.save("sent.npy", sent[:-10]), np.save("x.npy", x)
    assert run("equalize x.npy --sps 10.3 --training sent.npy --training-length 200")["ser"] == 0
    assert run("equalize x.npy")["sps"] == pytest.approx(10.3, rel=1e-3)
