"""liquid-dsp and speexdsp, for the benchmark, where they and a C compiler are installed."""

import ctypes
import os
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

SPEEX_FRAME = 128


@cache
def library(name: str) -> Any:
    """Our loop round "liquid" or "speexdsp", or None if it cannot be built."""
    source = Path(__file__).with_name(f"{name.removesuffix('dsp')}_loop.c")
    with TemporaryDirectory() as folder:
        built = Path(folder, "loop.so")
        flags = ["-O2", "-shared", "-fPIC", "-o", str(built), str(source), f"-l{name}", "-lm"]
        try:
            subprocess.run([os.environ.get("CC", "cc"), *flags], check=True, capture_output=True)
            return ctypes.CDLL(str(built))
        except (OSError, subprocess.CalledProcessError):
            return None


def _address(array: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def time_liquid(
    kind: str,
    num_taps: int,
    x: np.ndarray,
    desired: np.ndarray,
    trained: int,
    count: int,
    kept: int,
) -> tuple[float, np.ndarray]:
    """As blocks.timing.time_chain, but with no flowgraph."""
    y, run = np.zeros_like(x), getattr(library("liquid"), f"run_{kind}")
    lengths = map(ctypes.c_long, (len(x), trained, count))
    started = perf_counter()
    run(num_taps, _address(x), _address(desired), *lengths, _address(y))
    return perf_counter() - started, y[np.arange(count - kept, count) % len(x)]


def liquid_frame(data: bytes) -> np.ndarray:
    x = np.empty(8 * len(data) + 2048, np.complex64)
    return x[: library("liquid").send_frame(data, len(data), _address(x))]


def liquid_frames_in(x: np.ndarray) -> int:
    x = np.ascontiguousarray(x, np.complex64)
    return library("liquid").receive_frames(_address(x), ctypes.c_long(len(x)))


def speex_cancel(far: np.ndarray, microphone: np.ndarray, num_taps: int, rate: int) -> np.ndarray:
    """What speexdsp leaves of the microphone. Full scale is 1."""
    a, b = (np.round(32767 * np.clip(each, -1, 1)).astype(np.int16) for each in (far, microphone))
    out = b.copy()
    library("speexdsp").cancel(
        num_taps, SPEEX_FRAME, rate, _address(a), _address(b), ctypes.c_long(len(a)), _address(out)
    )
    return out / 32767
