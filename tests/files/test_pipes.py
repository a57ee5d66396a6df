"""Samples through standard input, standard output and FIFOs."""

import os
import signal
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from threading import Event, Thread

import numpy as np
import pytest

from pucg.cli import common
from pucg.files.outputs import Facts, Outputs, signal_writer
from pucg.files.sources import open_source
from saved import X

pytestmark = pytest.mark.usefixtures("saved_link")


@pytest.fixture
def live():
    """Give a function that opens a FIFO as a command does, while `feed` writes to it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def opened(feed):
        def write():
            with open("fifo", "wb", 0) as file:
                feed(file)

        os.mkfifo("fifo")
        Thread(target=write, daemon=True).start()
        parser = ArgumentParser()
        common.add_capture_options(parser, 2), common.add_reading_options(parser)
        return common.open_capture(parser.parse_args(["fifo", "--format", "cf32"]), 500)

    yield opened
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("searched", [0, 3, 99])
def test_stretches_overlap_and_the_last_pass_loses_nothing(live, searched):
    data = X[:7777].tobytes() + b"cut"
    first = live(lambda file: [file.write(data[at : at + 333]) for at in range(0, len(data), 333)])
    for index, capture in enumerate(common.stretches(first)):
        stretch = capture.recording
        assert stretch.live and stretch.first == 500 * index
        assert np.array_equal(
            np.concatenate(list(stretch.pieces())), X[:7777][500 * index :][:1000]
        )
        if index == searched:
            break
    rest = np.concatenate(list(common.onwards(capture).recording.pieces(7, 300)))
    assert np.array_equal(rest, X[stretch.first + 7 : 7777])


def test_samples_come_at_once_and_ctrl_c_ends_them(live):
    over = Event()
    capture = live(lambda file: (file.write(X[:1010].tobytes()), over.wait(30)))
    pieces = common.onwards(capture).recording.pieces()
    assert [len(next(pieces)), len(next(pieces))] == [1000, 10]
    signal.raise_signal(signal.SIGINT)
    assert list(pieces) == []
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    over.set()


@pytest.mark.parametrize(("name", "bits"), [("cu8", 8), ("cs8", 8), ("ci16", 16)])
def test_integers_are_written_to_full_scale(name, bits):
    path, peak = Path(f"y.{name}"), 1.01 * float(abs(X).max())
    with Outputs(False) as outputs:
        with signal_writer(outputs, path, X.dtype, Facts(), peak=peak) as write:
            write(X)
        outputs.commit()
    np.testing.assert_allclose(open_source(path).read(0, len(X)), X / peak, atol=1.5 * 2.0**-bits)


def send(*more, **options):
    Path("data").write_bytes(bytes(range(256)) * 100)
    command = [sys.executable, "-m", "pucg", "send", "data", "-o", *more]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def test_standard_output_holds_the_samples_alone(run):
    samples, said = send("-").communicate(timeout=60)
    run("send data -o y.cf32")
    assert samples == Path("y.cf32").read_bytes() and b"Packets" in said
    assert not Path("-").exists()


def test_a_closed_pipe_ends_quietly():
    with send("-") as sender:
        assert len(sender.stdout.read(1000)) == 1000
        sender.stdout.close()
        assert (sender.stderr.read(), sender.wait(60)) == (b"", 141)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("receive fifo -o y", "needs --format"),
        ("identify fifo x.cf32 --format cf32", "must be a file"),
        ("identify x.cf32 x.cf32 --save-taps fifo.npy", "must go to a file"),
        ("identify x.cf32 x.cf32 -o fifo.npy", "must end in"),
    ],
)
def test_what_a_pipe_cannot_do_is_refused(refusal, command, named):
    os.mkfifo("fifo"), os.mkfifo("fifo.npy")
    assert named in refusal(command)
