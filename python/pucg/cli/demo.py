"""pucg demo"""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from pucg.blocks.companion import compile_flowgraphs
from pucg.blocks.demo import run_demo
from pucg.files.outputs import Outputs
from pucg.measure.plots import PICTURE_SUFFIXES, ErrorCurve, equalizer_picture
from pucg.resources import EXAMPLES
from pucg.theory import mmse_equalizer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--gui", action="store_true", help="open the Qt flowgraph instead")
    parser.add_argument("--snr", type=float, default=10, help="in dB (default: 10)")
    parser.add_argument(
        "--picture",
        type=Path,
        help="where to draw it (default: pucg-demo.png, numbered if that exists)",
    )


def _unused_name() -> Path:
    names = (Path(f"pucg-demo-{n}.png" if n > 1 else "pucg-demo.png") for n in count(1))
    return next(name for name in names if not name.exists())


def _show_gui(folder: Path) -> int:
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise RuntimeError("--gui needs a display")
    (program,) = compile_flowgraphs([EXAMPLES / "equalizer_demo_qt.grc"], folder)
    return subprocess.call([sys.executable, program])


def run(arguments: Namespace) -> int:
    with TemporaryDirectory() as folder, Outputs(overwrite=False) as outputs:
        if arguments.gui:
            return _show_gui(Path(folder))
        picture = arguments.picture or _unused_name()
        staged = outputs.stage(picture, PICTURE_SUFFIXES)
        (program,) = compile_flowgraphs([EXAMPLES / "equalizer_demo.grc"], Path(folder))
        top, seconds, received, symbols, errors = run_demo(program, arguments.snr)
        equalizer, curve = top.equalizer.core, ErrorCurve(len(errors))
        curve.add(errors)
        half = len(symbols) // 2
        equalizer_picture(received[half:], symbols[half:], curve, 1, equalizer.taps).savefig(staged)
        outputs.commit()
    best = mmse_equalizer(
        top.channel_taps, equalizer.num_taps, top.snr_db, top.points, equalizer.delay
    )
    print(f"4-QAM through {top.channel_taps} at {top.snr_db:g} dB")
    print(f"Equalizer  {equalizer.algorithm.label}, {equalizer.num_taps} taps")
    print(f"SER        {top.ser_sink.summary()}")
    print(f"MMSE SER   {best.ser:.2e}")
    print(f"Rate       {top.count / seconds / 1e6:.2f} million symbols a second, whole flowgraph")
    print(f"Kernel     {equalizer.kernel}")
    print(f"Picture    {picture}")
    return 0
