"""The passive radar example."""

import re
import subprocess
import sys

from helpers import ROOT


def test_the_target_shows_only_once_the_clutter_is_cancelled(tmp_path):
    said = subprocess.check_output(
        [sys.executable, ROOT / "apps" / "passive_radar.py"], cwd=tmp_path, text=True, timeout=60
    )
    before, after = (tuple(map(int, row)) for row in re.findall(r"(\d+), (-?\d+) Hz, (\d+)", said))
    assert before[:2] == (0, 0)
    assert after[0] == 10 and abs(after[1] - 50) <= 2 and after[2] > 35
    assert (tmp_path / "range_doppler.png").stat().st_size > 10_000
