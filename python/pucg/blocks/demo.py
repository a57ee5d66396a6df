"""Runs the headless demo flowgraph and keeps what is needed to describe it."""

from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from gnuradio import blocks
from pucg.blocks.companion import load_flowgraph
from pucg.engine.backend import instruction_sets

RECORDED = 6000


class DemoRun(NamedTuple):
    flowgraph: Any
    seconds: float
    received: np.ndarray
    symbols: np.ndarray
    errors: np.ndarray


def run_demo(program: Path, snr_db: float) -> DemoRun:
    """Run it briefly with its streams recorded, then in full and timed."""
    flowgraph = load_flowgraph(program)
    top = flowgraph(snr_db=snr_db, count=RECORDED)
    sinks = [blocks.vector_sink_c() for _ in range(3)]
    for port, sink in zip(
        [top.received, (top.equalizer, 0), (top.equalizer, 1)], sinks, strict=True
    ):
        top.connect(port, sink)
    top.run()

    top = flowgraph(snr_db=snr_db, count=1_000_000 if instruction_sets() else 50_000)
    started = perf_counter()
    top.run()
    seconds = perf_counter() - started
    if error := top.equalizer.error or top.ser_sink.error:
        raise RuntimeError(f"the flowgraph failed: {error}")
    return DemoRun(top, seconds, *(np.array(sink.data()) for sink in sinks))
