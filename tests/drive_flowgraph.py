"""Runs a compiled Qt flowgraph under a script: drive_flowgraph.py PROGRAM KEYWORDS SCRIPT.

The script sees `top` (not yet started), `tap`, `until` and `screenshot`, and sets `result`,
which is printed as JSON.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
from PyQt5 import Qt

from gnuradio import blocks
from pucg.blocks.companion import load_flowgraph

program, keywords, script = Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3]
sys.path.insert(0, str(program.parent))
application = Qt.QApplication([])
top = load_flowgraph(program)(**keywords)
top.resize(1100, 860)
top.show()
if hasattr(top, "flowgraph_started"):  # later releases hold their probes until this is set
    top.flowgraph_started.set()


def tap(block, port=0, kind="c", vlen=1):
    """Record a stream; the result is a function that returns it so far."""
    sink = getattr(blocks, f"vector_sink_{kind}")(vlen)
    top.connect((block, port), sink)
    return lambda: np.array(sink.data())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the flowgraph did not get there in time"
        application.processEvents()
        time.sleep(0.05)


def screenshot(path):
    ready = time.monotonic() + 1
    until(lambda: time.monotonic() > ready)
    top.grab().save(str(path))


scope = {"top": top, "tap": tap, "until": until, "screenshot": screenshot, "np": np}
exec(script, scope)
if folder := os.environ.get("PUCG_SCREENSHOTS"):
    screenshot(Path(folder, f"{program.stem}.png"))
top.stop()
top.wait()
print(json.dumps(scope["result"]), flush=True)
# Qt's sinks crash now and then as the interpreter takes them apart.
os._exit(0)
