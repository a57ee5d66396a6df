"""Each row of the packet lab's expected results is run and checked."""

import re
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT
from screen import drive

HANDOUT = (ROOT / "apps" / "labs" / "lab6_packets.md").read_text()
SCRIPT = """
top.run()
wait(0.6)  # for the labels
titles = "No turbo round", "One round", "Two rounds", "All turbo rounds"
result = [number(title) for title in titles]
"""


@pytest.mark.parametrize("row", re.findall(r"^\| (\d.*) \|$", HANDOUT, re.MULTILINE))
def test_each_turbo_round_gains_what_the_handout_says(compiled, run, row, tmp_path, monkeypatch):
    snr_db, *ranges = row.split(" | ")
    monkeypatch.chdir(tmp_path)
    Path("file").write_bytes(data := np.random.default_rng(0).bytes(30000))
    run("send file -o sent.cf32")
    counts = drive(compiled["lab6_packets"], SCRIPT, snr_db=float(snr_db))
    for count, expected in zip(counts, ranges, strict=True):
        assert int(expected.split()[0]) <= count <= int(expected.split()[-1])
    run("receive lab6_received.cf32 -o copy")
    assert Path("copy").read_bytes() == data
