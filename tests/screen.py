"""Runs programs and Qt flowgraphs on a virtual screen."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def python_on_screen(*arguments, **environment):
    """The JSON that a program prints last."""
    command = ["xvfb-run", "-a", "-s", "-screen 0 1280x900x24", "timeout", "100", sys.executable]
    done = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def drive(program, script, **keywords):
    return python_on_screen(HERE / "drive_flowgraph.py", program, json.dumps(keywords), script)
