"""liquid-dsp's equalizers, for the benchmark, where the library and a C compiler are installed."""

import ctypes
import os
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np


@cache
def library() -> ctypes.CDLL | None:
    source = Path(__file__).with_name("liquid_loop.c")
    with TemporaryDirectory() as folder:
        built = Path(folder, "loop.so")
        flags = ["-O2", "-shared", "-fPIC", "-o", str(built), str(source), "-lliquid", "-lm"]
        try:
            subprocess.run([os.environ.get("CC", "cc"), *flags], check=True, capture_output=True)
            return ctypes.CDLL(str(built))
        except (OSError, subprocess.CalledProcessError):
            return None


def time_liquid(
    kind: str,
    num_taps: int,
    x: np.ndarray,
    desired: np.ndarray,
    trained: int,
    count: int,
    kept: int,
) -> tuple[float, np.ndarray]:
    """As blocks.timing.time_equalizer, but with no flowgraph."""
    y = np.zeros_like(x)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, desired, y)]
    lengths = map(ctypes.c_long, (len(x), trained, count))
    started = perf_counter()
    getattr(library(), f"run_{kind}")(num_taps, *pointers[:2], *lengths, pointers[2])
    return perf_counter() - started, y[np.arange(count - kept, count) % len(x)]
