"""pucg equalize and pucg identify, on files as users have them."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import sigmf
import soundfile

import pucg
from helpers import (
    COMPLEX_CHANNEL,
    QPSK,
    RECORDINGS,
    identification,
    mse_db,
    needs_recordings,
    system,
)
from pucg.cli import main
from pucg.files.sources import open_source
from pucg.settings.constellations import nearest
from pucg.signals import fir, noise, transmit

SENT = pucg.random_symbols(QPSK, 4000).astype(np.complex64)
X = (transmit(SENT, COMPLEX_CHANNEL, 20, np.random.default_rng(0), 2) / 3).astype(np.complex64)
PAIRS = X.view(np.float32).reshape(-1, 2)
EQUALIZE = "--training sent.cf32 --training-length 200 --sps 2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SENT.tofile("sent.cf32"), X.tofile("x.cf32")


@pytest.fixture
def run(capsys):
    def summary(command):
        assert main([*command.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return summary


@pytest.fixture
def refusal(capsys):
    def message(command):
        before = sorted(os.listdir())
        assert main(command.split()) == 1
        assert sorted(os.listdir()) == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return message


def write_sigmf(name, data, datatype, rate=1e6, **more):
    data.tofile(f"{name}.sigmf-data")
    fields = {"core:datatype": datatype, "core:sample_rate": rate, "core:version": "1.2.0"} | more
    with open(f"{name}.sigmf-meta", "w") as file:
        json.dump(
            {"global": fields, "captures": [{"core:sample_start": 0}], "annotations": []}, file
        )


def write_text(text, encoding="utf-8"):
    with open("x.csv", "w", encoding=encoding, newline="") as file:
        file.write(text)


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
@pytest.mark.parametrize(("algorithm", "margin"), [("cg", 1), ("exactcg", 0.5)])
@pytest.mark.parametrize(("name", "least_squares"), [("dpa", 25.6), ("apa", 22.8)])
def test_the_amplifiers(run, name, least_squares, algorithm, margin):
    for kind in "input", "output":
        os.symlink(RECORDINGS / f"amplifier_{name}.{kind}.csv", f"{kind}.csv")
    found = run(f"identify input.csv output.csv --algorithm {algorithm}")
    assert found["cancellation_db"] > least_squares - margin and found["delay"] == 0


WRITERS = {
    "x.ci16": lambda: np.round(PAIRS * 32768).astype("<i2").tofile("x.ci16"),
    "x.cu8": lambda: np.round(PAIRS * 127.5 + 127.5).astype("u1").tofile("x.cu8"),
    "x.bin --format cf32": lambda: X.tofile("x.bin"),
    "x.npy": lambda: np.save("x.npy", X.astype(">c16")),
    "pairs.npy": lambda: np.save("pairs.npy", np.asfortranarray(PAIRS)),
    "x.wav": lambda: soundfile.write("x.wav", PAIRS, 48000),
    "x.WAV": lambda: soundfile.write("x.WAV", PAIRS, 48000, "FLOAT"),
    "x.csv": lambda: np.savetxt("x.csv", PAIRS, delimiter=","),
    "x.sigmf-data": lambda: write_sigmf("x", X, "cf32_le"),
    "packed.sigmf": lambda: (
        write_sigmf("x", X, "cf32_le"),
        sigmf.fromfile("x.sigmf-meta").archive("packed.sigmf"),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_result(run, name):
    WRITERS[name]()
    expected = run(f"equalize x.cf32 {EQUALIZE} -o expected.npy")
    assert expected["ser"] == 0 and expected["error_db"] < -15
    assert run(f"equalize {name} {EQUALIZE} -o found.npy")["error_db"] == pytest.approx(
        expected["error_db"], abs=0.1
    )
    assert np.array_equal(
        *(nearest(np.load(f"{which}.npy")[200:], QPSK) for which in ("found", "expected"))
    )
    samples = open_source(Path(name.split()[0]), "cf32").read(0, len(X))
    np.testing.assert_allclose(samples, X, atol=1.5 * 2.0 ** (-8 if "u8" in name else -15), rtol=0)


@pytest.mark.parametrize("kind", "cr")
@pytest.mark.parametrize(
    "number",
    [
        "i8",
        "u8",
        *(f"{n}_{end}" for n in ("f32", "f64", "i16", "u16", "i32", "u32") for end in ("le", "be")),
    ],
)
def test_every_sigmf_datatype(tmp_path, kind, number):
    bits, expected = int(number[1:3]), X if kind == "c" else X.real
    values = (PAIRS if kind == "c" else X.real).astype(float)
    if number[0] != "f":
        values = np.round((values + (number[0] == "u")) * 2 ** (bits - 1))
    write_sigmf(
        "x",
        values.astype(f"{'>' if 'be' in number else '<'}{number[0]}{bits // 8}"),
        f"{kind}{number}",
    )
    source = open_source(tmp_path / "x.sigmf-meta")
    assert (source.count, source.rate) == (len(X), 1e6)
    np.testing.assert_allclose(
        source.read(100, 500), expected[100:600], atol=max(2.0 ** (1 - bits), 1e-6)
    )


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1\n2,3e-1\n",
        "I,Q\n0.5,-1\n2,0.3",
        "\ufeff0.5,-1\r\n2,0.3\r\n",
        "\ufeffI,Q\r\n\r\n0.5,-1\r\n\r\n2,0.3\r\n,\r\n",
        '\n"real","imag"\n"0.5", "-1"\n 2 , 0.3 \n  \n',
        ",I,Q,note\n0,0.5,-1,first\n1,2,0.3,\n",
        "Q,I\n-1,0.5\n0.3,2\n",
        "# I,Q\n0.5,-1,\r2,0.3,\r",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    write_text(text)
    source = open_source(tmp_path / "x.csv")
    np.testing.assert_allclose(source.read(0, source.count), [0.5 - 1j, 2 + 0.3j], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("I;Q\n0,5;1,5\n", "semicolons"),
        ("0.5;1.5\n", "semicolons"),
        ("0,5;1,5\n", "semicolons"),
        ("0.5\t1.5\n", "tabs"),
        ("0,5\n-1,25\n", "decimal commas"),
        ("1\n-1,25\n", "decimal commas"),
        ("level\n0,5\n-1,25\n", "decimal commas"),
        ("0,5,1,5\n", "decimal commas"),
        ('I,Q\n"0,5","1,5"\n', "decimal commas"),
        ("time,volts\n0.0,1.5\n", "columns"),
        ("0.5,1\n0.7\n", "line 2"),
        ("0.5,1\n,1\n", "line 2 is not numbers"),
        ("0.5,1\n#DIV/0!,1\n", "line 2 is not numbers"),
        ("n/a\n0.5\n", "line 1 is not numbers"),
        ("I,Q\n", "no samples"),
    ],
)
def test_doubtful_csv_is_refused_by_name(refusal, text, named):
    write_text(text)
    assert named in refusal(f"equalize x.csv {EQUALIZE}")


def cut(path, count):
    os.truncate(path, os.path.getsize(path) - count)


@pytest.mark.parametrize(
    ("prepare", "command", "named"),
    [
        (lambda: cut("x.cf32", 3), "x.cf32", "truncated"),
        (lambda: (WRITERS["x.npy"](), cut("x.npy", 160)), "x.npy", "truncated"),
        (lambda: (WRITERS["x.wav"](), cut("x.wav", 400)), "x.wav", "truncated"),
        (lambda: (WRITERS["x.sigmf-data"](), cut("x.sigmf-data", 3)), "x.sigmf-meta", "truncated"),
        (lambda: (WRITERS["x.sigmf-data"](), os.remove("x.sigmf-data")), "x.sigmf-meta", "missing"),
        (
            lambda: write_sigmf("x", X, "cf32_le", **{"core:sha512": "0" * 128}),
            "x.sigmf-meta",
            "hash",
        ),
        (lambda: write_sigmf("x", X, "cf16_le"), "x.sigmf-meta", "unknown sample format"),
        (lambda: write_sigmf("x", X, "cf32"), "x.sigmf-meta", "unknown sample format"),
        (
            lambda: write_sigmf("x", X, "cf32_le", **{"core:num_channels": 2}),
            "x.sigmf-meta",
            "2 channels",
        ),
        (lambda: X.tofile("x.bin"), "x.bin", "unknown sample format"),
        (lambda: write_text("0.5,1\n", "utf-16"), "x.csv", "UTF-8"),
        (lambda: np.save("x.npy", [{}]), "x.npy", "not a plain"),
        (lambda: X[:0].tofile("x.cf32"), "x.cf32", "no samples"),
        (lambda: X[:10].tofile("x.cf32"), "x.cf32", "shorter"),
        (lambda: None, "absent.cf32", "No such file"),
        (lambda: None, "x.cf32 --taps 5000", "num_taps"),
        (lambda: None, "x.cf32 -o y.txt", "must end in"),
        (lambda: None, "x.cf32 -o y.npy --save-taps y.npy", "two results"),
        (lambda: None, "x.cf32 -o nowhere/y.npy", "no folder"),
        (lambda: None, "x.cf32 -o x.cf32 --force", "is an input"),
        (lambda: os.link("sent.cf32", "y.cf32"), "x.cf32 -o y.cf32 --force", "is an input"),
        (lambda: X.tofile("y.sigmf-data"), "x.cf32 -o y.sigmf-meta", "exists"),
        (lambda: (3 * SENT).tofile("sent.cf32"), "x.cf32 --constellation qpsk", "power is 9"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(refusal, prepare, command, named):
    prepare()
    assert named in refusal(f"equalize {command} {EQUALIZE}")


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


def test_blind_and_failed_runs_say_so(run):
    found = run("equalize x.cf32 --blind --constellation qpsk --sps 2")
    assert found["locked"] and found["error_db"] < -14 and found["scored_against"] == "decisions"
    assert not run(f"equalize x.cf32 {EQUALIZE} --start 500")["locked"]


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


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_result(tmp_path, how):
    long_recording(20)
    SENT.tofile("y.cf32")
    before = sorted(os.listdir())
    command = f"equalize long.cf32 {EQUALIZE} --algorithm eds --taps 200 -o y.cf32 --force"
    process = subprocess.Popen(
        [sys.executable, "-m", "pucg", *command.split()],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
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
