"""pucg equalize and pucg identify, on files as users have them."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import sigmf
import soundfile

from helpers import (
    RECORDINGS,
    identification,
    mse_db,
    needs_recordings,
    system,
)
from pucg.signals import fir, noise
from saved import EQUALIZE, SENT, X, write_sigmf

pytestmark = pytest.mark.usefixtures("saved_link")


@needs_recordings
@pytest.mark.parametrize(
    ("name", "least_squares"),
    [("modem_v32", -12.0), ("modem_v34", -11.6), ("pcie", -27.2), ("satellite_bpsk", -17.6)],
)
def test_full_cg_on_the_recordings(run, name, least_squares):
    for kind in "rx", "symbols":
        os.symlink(RECORDINGS / f"{name}.{kind}.cf32", f"{kind}.cf32")
    found = run(
        "equalize rx.cf32 --training symbols.cf32 --training-length 200 --sps 2 --algorithm cg"
    )
    assert (
        found["error_db"] < least_squares + 1
        and found["kernel"].startswith("native")
        and found["locked"]
    )


@needs_recordings
@pytest.mark.parametrize(
    ("algorithm", "margin"), [("--algorithm cg", 1), ("--algorithm exactcg", 0.5), ("", 0.1)]
)
@pytest.mark.parametrize(("name", "least_squares"), [("dpa", 25.6), ("apa", 22.8)])
def test_the_amplifiers(run, name, least_squares, algorithm, margin):
    for kind in "input", "output":
        os.symlink(RECORDINGS / f"amplifier_{name}.{kind}.csv", f"{kind}.csv")
    found = run(f"identify input.csv output.csv {algorithm}")
    assert found["cancellation_db"] > least_squares - margin and found["delay"] == 0


def test_results_are_aligned_and_open_elsewhere(run):
    write_sigmf("x", np.append(np.zeros(33, np.complex64), X), "cf32_le")
    command = f"equalize x.sigmf-meta {EQUALIZE} --start 33 --plot y.png"
    run(f"{command} -o y.sigmf-meta --save-taps taps.csv")
    written = sigmf.fromfile("y.sigmf-meta")
    written.validate()
    assert written.get_global_field("core:sample_rate") == 5e5
    assert mse_db((written.read_samples() - SENT)[200:]) < -15
    taps = np.loadtxt("taps.csv", delimiter=",", skiprows=1) @ [1, 1j]
    assert mse_db(fir(taps, X)[::2][8:] - SENT[:-8]) < -15
    run(f"{command} -o y.cf32 --force")
    assert np.array_equal(np.fromfile("y.cf32", np.complex64), written.read_samples())


def test_blind_and_failed_runs_say_so(run, refusal):
    found = run("equalize x.cf32 --blind --constellation qpsk --sps 2")
    assert found["locked"] and found["error_db"] < -14 and found["scored_against"] == "decisions"
    assert "nothing locks" in refusal(f"equalize x.cf32 {EQUALIZE} --start 500 -o y.npy")
    assert not run(f"equalize x.cf32 {EQUALIZE} --start 500 --unlocked")["locked"]


@pytest.mark.parametrize("delay", [0, 1234, -777])
@pytest.mark.parametrize("real", [True, False])
def test_identify_finds_the_delay_despite_dc(run, delay, real):
    x, d = identification(30000, real)
    np.save("x.npy", x[2000:28000] + 3), np.save("d.npy", d[2000 - delay : 27000] - 10)
    found = run("identify x.npy d.npy --taps 16 --save-taps taps.npy -o e.npy --plot i.png")
    assert found["first_tap"] == delay and found["delay"] - delay in (7, 8)
    assert found["cancellation_db"] == pytest.approx(mse_db(d) + 40, abs=0.5)
    np.testing.assert_allclose(np.load("taps.npy"), system(real), atol=0.005)
    assert np.load("e.npy").shape == (25000 + delay,) and np.isrealobj(np.load("e.npy")) == real


def test_identify_finds_a_signal_after_a_long_silence(run):
    x = np.append(np.zeros(600_000), noise(np.random.default_rng(0), 50000, real=True)).astype("f4")
    x.tofile("x.f32"), soundfile.write("d.wav", np.roll(x, 50) / 8, 8000)
    assert run("identify x.f32 d.wav")["delay"] == 50


def test_identify_refuses_unequal_rates_and_unrelated_files(refusal):
    write_sigmf("a", X, "cf32_le", 1e6), write_sigmf("b", X, "cf32_le", 2e6)
    assert "unequal sample rates: 1000000 and 2000000" in refusal(
        "identify a.sigmf-meta b.sigmf-meta"
    )
    np.save("other.npy", noise(np.random.default_rng(1), 8000))
    assert "do not match" in refusal("identify x.cf32 other.npy -o e.npy")


def long_recording(megabytes):
    with open("long.cf32", "wb") as file:
        for _ in range(megabytes * 2**20 // X.nbytes):
            file.write(X.tobytes())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_the_old_result(tmp_path, how):
    long_recording(20)
    SENT.tofile("y.cf32")
    before = sorted(os.listdir())
    command = f"equalize long.cf32 {EQUALIZE} --algorithm eds --taps 200 -o y.cf32 --force"
    process = subprocess.Popen(
        [sys.executable, "-m", "pucg", *command.split()],
        preexec_fn=lambda: signal.signal(how, signal.SIG_DFL),
    )
    while not list(tmp_path.glob(".pucg-*/y.cf32")):
        time.sleep(0.01)
    process.send_signal(how)
    assert process.wait() == 130
    assert sorted(os.listdir()) == before and np.array_equal(
        np.fromfile("y.cf32", np.complex64), SENT
    )


@pytest.mark.parametrize(
    "command", [f"equalize long.cf32 {EQUALIZE}", "identify long.cf32 long.cf32"]
)
def test_memory_stays_below_the_size_of_the_file(command):
    long_recording(320)
    program = "import pucg.cli; assert not pucg.cli.main(); print(open('/proc/self/status').read())"
    said = subprocess.check_output(
        [sys.executable, "-c", program, *command.split(), "-o", "y.npy", "--plot", "y.png"],
        text=True,
    )
    os.remove("long.cf32"), os.remove("y.npy")
    assert int(said.split("VmHWM:")[1].split()[0]) < 300 * 1024
