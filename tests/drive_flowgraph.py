"""Runs a compiled Qt flowgraph under a script: drive_flowgraph.py PROGRAM KEYWORDS SCRIPT.

The script sees `top` (not yet started), `tap`, `until`, `wait`, `screenshot`, and the window's own
widgets through `work`, `label`, `labels` and `number`. It sets `result`, which is printed as JSON.
"""

import json
import os
import re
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


def wait(seconds):
    ready = time.monotonic() + seconds
    until(lambda: time.monotonic() > ready)


def labels():
    """The text that each QT GUI Label shows, by its title."""
    application.processEvents()
    bars = (bar.findChildren(Qt.QLabel) for bar in top.findChildren(Qt.QToolBar))
    return {pair[0].text().strip(": "): pair[1].text() for pair in bars if len(pair) == 2}


def label(title):
    return labels()[title]


def number(title):
    """The first one in a label, or NaN."""
    found = re.search(r"-?\d+\.?\d*(e[-+]\d+)?", label(title))
    return float(found[0]) if found else float("nan")


def work(title, value):
    """Set the slider, chooser or check box with this title, as a hand would."""
    for box in top.findChildren(Qt.QCheckBox):
        if box.text() == title:
            return box.click() if box.isChecked() != value else None
    for group in top.findChildren(Qt.QGroupBox):
        if group.title().strip(": ") == title:
            (button,) = (b for b in group.findChildren(Qt.QRadioButton) if b.text() == value)
            return button.click()
    (holder,) = (
        text.parent() for text in top.findChildren(Qt.QLabel) if text.text().strip(": ") == title
    )
    if menu := holder.findChild(Qt.QComboBox):
        assert menu.findText(value) >= 0, value
        menu.setCurrentText(value)
    else:
        counter = holder.findChild(Qt.QDoubleSpinBox)
        counter.setValue(value)
        assert np.isclose(counter.value(), value), f"{title} cannot be set to {value}"
    application.processEvents()


def screenshot(path):
    wait(1)
    top.grab().save(str(path))


scope = {
    each.__name__: each for each in (tap, until, wait, screenshot, work, label, labels, number)
}
scope |= {"top": top, "np": np}
exec(script, scope)
if folder := os.environ.get("PUCG_SCREENSHOTS"):
    screenshot(Path(folder, f"{program.stem}.png"))
top.stop()
top.wait()
print(json.dumps(scope["result"]), flush=True)
# Qt's sinks crash now and then as the interpreter takes them apart.
os._exit(0)
