"""What differs on Windows, imitated here."""

import os
import subprocess
import sys

from pucg.cli import COMMANDS

WINDOWS = """
import enum, os, signal, sys
import scipy.signal, matplotlib.figure, tqdm, multiprocessing.pool, concurrent.futures.process
kept = {each.name: each.value for each in signal.Signals if each.name in ("SIGINT", "SIGTERM")}
for each in signal.Signals:
    if each.name not in kept:
        delattr(signal, each.name)
signal.Signals = enum.IntEnum("Signals", kept)
for name in "sched_getaffinity", "fork", "getuid", "mkfifo":
    delattr(os, name)
sys.modules.update(dict.fromkeys(["resource", "fcntl", "termios", "pwd"]))
from pucg.cli import main
for line in sys.argv[1:]:
    try:
        assert main(line.split()) == 0, line
    except SystemExit as end:
        assert end.code == 0, line
"""


def test_the_commands_need_nothing_that_windows_lacks(tmp_path):
    (tmp_path / "data").write_bytes(data := bytes(range(256)))
    lines = [f"{name} --help" for name in COMMANDS]
    lines += ["send data -o x.sigmf-meta", "receive x.sigmf-meta -o λ"]
    command, environment = [sys.executable, "-c", WINDOWS, *lines], {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode("cp1252")
    assert (tmp_path / "λ").read_bytes() == data
