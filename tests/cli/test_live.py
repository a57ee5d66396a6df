"""pucg equalize on a pipe."""

import json
import subprocess
import sys

import numpy as np
import pytest

import pucg
from helpers import COMPLEX_CHANNEL, QPSK
from pucg.signals import noise, transmit

TOLD = "--sps 2 --constellation qpsk"


@pytest.mark.parametrize("how", ["", f"{TOLD} --blind", f"{TOLD} --training known.npy"])
def test_a_signal_that_appears_late_is_equalized_to_its_end(tmp_path, how):
    rng, sent = np.random.default_rng(0), pucg.random_symbols(QPSK, 100_000)
    np.save(tmp_path / "known.npy", sent[:300])
    x = np.append(noise(rng, 150_000, 0.01), transmit(sent, COMPLEX_CHANNEL, 25, rng, 2))
    line = f"equalize - --format cf32 {how} -o - --json"
    done = subprocess.run(
        [sys.executable, "-m", "pucg", *line.split()],
        input=x.astype(np.complex64).tobytes(),
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    symbols = np.frombuffer(done.stdout, np.complex64)
    summary = json.loads(done.stderr[done.stderr.index(b"{") :])
    assert summary["start"] + 2 * len(symbols) == pytest.approx(len(x), abs=40)
    lag = np.argmax(abs(np.correlate(symbols[-1100:], sent[-1050:-50]))) - 50
    turns = symbols[-80_000 + lag :][:79_000] / sent[-80_000:][:79_000]
    assert abs(np.angle(turns / turns.mean())).max() < np.pi / 4
