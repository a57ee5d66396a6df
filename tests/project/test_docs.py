"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

import pucg
from helpers import COMPLEX_CHANNEL, ROOT, identification, rotated
from pucg.cli import COMMANDS as SUBCOMMANDS
from pucg.cli import main
from pucg.signals import noise, transmit

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("apps/**/*.md")])
# These run for minutes as written; test_experiments.py runs shorter forms of them.
LONG = ("reproduce", "bench", "soak")


def fenced(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


COMMANDS = [
    line
    for page in PAGES
    for block in fenced(page, "sh")
    for line in block.splitlines()
    if line.startswith("pucg ")
]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if fenced(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(fenced(page, "python")))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.timeout(120, method="thread")
@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sent = pucg.random_symbols("qpsk", 4000).astype(np.complex64)
    sent.tofile("symbols.cf32")
    transmit(sent, COMPLEX_CHANNEL, 20, np.random.default_rng(0), 2).astype(np.complex64).tofile(
        "rx.cf32"
    )
    for name, values in zip(["input.csv", "output.csv"], identification(2000), strict=True):
        np.savetxt(name, np.c_[values.real, values.imag], delimiter=",")
    Path("notes.txt").write_text("Some notes.\n" * 200)
    raw = rotated(transmit(sent, COMPLEX_CHANNEL, 20, np.random.default_rng(0), 40.96), 0.1)
    np.round(127.5 + 100 * raw.view(float)).astype("u1").tofile("capture.cu8")
    if command.startswith("pucg receive"):
        assert (
            main(next(shlex.split(each)[1:] for each in COMMANDS if each.startswith("pucg send")))
            == 0
        )
    arguments = shlex.split(command, comments=True)[1:]
    if arguments[0] in LONG:
        monkeypatch.setattr(f"pucg.cli.{arguments[0]}.run", lambda parsed: 0)
    assert main(arguments) == 0


def pipelines(page):
    """Those that begin or end with a radio's own program."""
    blocks = (block.replace("|\n", "|") for block in fenced(ROOT / "docs" / page, "text"))
    return [line for block in blocks for line in block.splitlines() if "|" in line]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a line in which the radios' programs are stand-ins that read or write the file `air`."""
    monkeypatch.chdir(tmp_path)
    stand_ins = f"""
        pucg() {{ {shlex.quote(sys.executable)} -m pucg "$@"; }}
        rtl_sdr() {{ cat air; }}; arecord() {{ cat air; }}
        hackrf_transfer() {{ cat >air; }}; my_decoder() {{ cat >symbols.cf32; }}
    """
    return lambda line: subprocess.run(
        ["bash", "-eo", "pipefail", "-c", stand_ins + line], check=True
    )


def as_rtl_sdr(x):
    """With the signal 200 kHz above the centre, at 1.024 MS/s."""
    np.round(127.5 + 60 * rotated(x, 200 / 1024).view(float)).astype("u1").tofile("air")


def test_a_file_between_two_radios(shell):
    receiver, transmitter = pipelines("packets.md")
    rng = np.random.default_rng(0)
    Path("photo.jpg").write_bytes(photo := rng.bytes(5000))
    shell(transmitter)
    os.remove("photo.jpg")
    x = resample_poly(np.fromfile("air", "i1").astype(float).view(complex) / 128, 64, 125)
    as_rtl_sdr(x + noise(rng, len(x), 0.05))
    shell(receiver)
    assert Path("photo.jpg").read_bytes() == photo


@pytest.mark.parametrize("line", [line for line in pipelines("files.md") if "equalize" in line])
def test_symbols_from_a_pipe(shell, line):
    name, rng = re.search(r"--constellation (\w+)", line)[1], np.random.default_rng(0)
    sent = pucg.random_symbols(name, 4000)
    if line.startswith("rtl_sdr"):
        as_rtl_sdr(transmit(sent, [1, 0.3j], 20, rng, 1024 / 250))
    else:
        audio = rotated(transmit(sent, [1, 0.3j], 25, rng, 48000 / 1200), 1500 / 48000).real
        (20000 * audio).astype("<i2").tofile("air")
    shell(line)
    match = np.correlate(np.fromfile("symbols.cf32", np.complex64), sent[100:-100])
    assert np.abs(match).max() == pytest.approx(3800, rel=0.05)


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_option_has_help(name):
    import_module(f"pucg.cli.{name}").add_arguments(parser := ArgumentParser())
    assert [option.dest for option in parser._actions if not option.help] == []


def test_the_readme_demo(tmp_path):
    said = subprocess.check_output([ROOT / "run", "demo"], cwd=tmp_path, text=True)
    assert float(re.search(r"^SER +(\S+)", said, re.M)[1]) < 3.5e-3
    assert "MMSE SER   2.64e-03" in said and "Kernel     native" in said
    assert (tmp_path / "pucg-demo.png").stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [
                heading.lower().replace(",", "").replace(" ", "-") for heading in headings
            ]
