"""pucg doctor"""

import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pucg
from pucg.resources import EXAMPLES

PYTHON = shlex.quote(sys.executable)
PACKAGE = Path(pucg.__file__).parent


class Finding(NamedTuple):
    subject: str
    state: str
    remedy: str = ""


def add_arguments(parser: ArgumentParser) -> None:
    """There are none."""


def _attempt(code: str, python: str = sys.executable) -> tuple[bool, str]:
    """In a process of its own, since a mismatched GNU Radio can crash on import."""
    try:
        done = subprocess.run([python, "-c", code], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    return done.returncode == 0, lines[-1] if lines else ""


def _gnu_radio() -> Iterator[Finding]:
    version = "from gnuradio import gr, blocks; print(gr.version())"
    works, said = _attempt(version)
    if not works:
        command = "sudo apt install" if shutil.which("apt") else "conda install -c conda-forge"
        remedy = f"{command} gnuradio, then run `pucg doctor` again"
        if _attempt(version, "/usr/bin/python3")[0]:
            remedy = (
                "in the source folder: /usr/bin/python3 -m venv --system-site-packages ~/pucg-env "
                "&& ~/pucg-env/bin/pip install ."
            )
        yield Finding("GNU Radio", f"not usable from this Python ({said})", remedy)
        return
    yield Finding("GNU Radio", said)
    works, said = _attempt("from gnuradio import pucg; pucg.equalizer_cc")
    if not works:
        remedy = f"export PYTHONPATH={shlex.quote(str(PACKAGE.parent))}:$PYTHONPATH"
        yield Finding("Blocks", f"`from gnuradio import pucg` fails ({said})", remedy)
        return
    yield Finding("Blocks", "`from gnuradio import pucg` works")
    if not _attempt("import gi; gi.require_version('Gtk', '3.0')")[0]:
        yield Finding("GRC", "cannot start without GTK 3", "sudo apt install gir1.2-gtk-3.0")
    elif _attempt("from pucg.blocks.companion import *; assert grc_finds_blocks()")[0]:
        yield Finding("GRC", "sees the blocks")
    else:
        yield Finding("GRC", "sees the blocks only when started with `pucg grc`")


def _install_command(names: list[str]) -> str:
    marker = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    if sys.prefix != sys.base_prefix or not marker.exists():
        return f"{PYTHON} -m pip install {' '.join(names)}"
    # The system's Python refuses a plain pip, and Debian has no package of sigmf.
    packages = " ".join(
        f"python3-{name.replace('sigmf', 'pip').replace('_', '-')}" for name in names
    )
    sigmf = f" && {PYTHON} -m pip install --user --break-system-packages sigmf"
    return f"sudo apt install {packages}{sigmf if 'sigmf' in names else ''}"


def _findings() -> Iterator[Finding]:
    yield Finding("gr-pucg", f"{pucg.__version__} in {PACKAGE}")
    yield Finding(
        "Python", f"{platform.python_version()}, {sys.executable}, NumPy {np.__version__}"
    )
    if sets := pucg.instruction_sets():
        yield Finding("Kernel", f"{pucg.kernel()}; this machine has {', '.join(sets)}")
    else:
        remedy = "sudo apt install g++ python3-dev pybind11-dev, then install gr-pucg again"
        if sys.platform == "win32":
            remedy = "install gr-pucg under WSL, since Microsoft's compiler cannot build the kernel"
        yield Finding("Kernel", "numpy, which is far slower than the C++ kernel", remedy)
    names = ("charset_normalizer", "matplotlib", "sigmf", "soundfile", "tqdm", "zfec")
    if missing := [name for name in names if not find_spec(name)]:
        yield Finding("Commands", f"some need {', '.join(missing)}", _install_command(missing))
    yield from _gnu_radio()
    yield Finding("Examples", str(EXAMPLES))


def run(arguments: Namespace) -> int:
    faults = 0
    for subject, state, remedy in _findings():
        print(f"{subject:<11}{state}")
        if remedy:
            print(f"{'':<11}To mend it: {remedy}")
            faults += 1
    return int(faults > 0)
