"""Flowgraphs for the benchmark: the same source and sink round each block that is timed."""

import sys
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter, process_time, sleep
from typing import Any

import numpy as np

from gnuradio import blocks, gr
from pucg.blocks.adaptive_filter import adaptive_filter_cc, adaptive_filter_ff
from pucg.blocks.scheduler import ITEMS_A_CALL


def _repeated(top: Any, samples: np.ndarray, count: int) -> Any:
    make = blocks.vector_source_c if samples.dtype.kind == "c" else blocks.vector_source_f
    source, head = make(samples, True), blocks.head(samples.itemsize, count)
    source.set_min_output_buffer(0, 2 * ITEMS_A_CALL)
    top.connect(source, head)
    return head


def _timed(top: Any) -> float:
    started = perf_counter()
    top.run()
    return perf_counter() - started


def _feed(top: Any, source: Any, block: Any) -> None:
    for port in range(block.input_signature().min_streams()):
        top.connect(source, (block, port))


def time_chain(
    chain: Sequence[Any], x: np.ndarray, count: int, skipped: int | None = None
) -> tuple[float, np.ndarray]:
    """The seconds for `count` samples of the repeated signal, and the outputs after `skipped`."""
    top = gr.top_block()
    last = _repeated(top, x, count)
    for block in chain:
        # The stock blocks get the large buffers that ours ask for.
        last.set_min_output_buffer(0, 2 * ITEMS_A_CALL)
        _feed(top, last, block)
        last = block
    sink = blocks.vector_sink_c()
    if last.output_signature().max_streams():
        last.set_min_output_buffer(0, 2 * ITEMS_A_CALL)
        size = last.output_signature().sizeof_stream_item(0)
        top.connect(
            last,
            *(
                [blocks.null_sink(size)]
                if skipped is None
                else [blocks.skiphead(size, skipped), sink]
            ),
        )
    return _timed(top), np.array(sink.data())


def _thread_seconds(name: str) -> float:
    """The processor time so far of the scheduler's thread for this block.

    Only Linux tells; elsewhere the rest of the flowgraph is counted too.
    """
    if sys.platform != "linux":
        return process_time()
    for task in Path("/proc/self/task").iterdir():
        if (task / "comm").read_text().startswith(name):
            return int((task / "schedstat").read_text().split()[0]) / 1e9
    raise RuntimeError(f"no thread is named {name}")


def live_load(
    chain: Sequence[Any], x: np.ndarray, rate: float, packet: int, seconds: float
) -> float:
    """The share of a core that the chain's last block takes when samples come as from a radio."""
    top, throttle, block = gr.top_block(), blocks.throttle(x.itemsize, rate), chain[-1]
    throttle.set_max_noutput_items(packet)
    top.connect(_repeated(top, x, 2**62), *chain[:-1], throttle)
    _feed(top, throttle, block)
    if block.output_signature().max_streams():
        top.connect(block, blocks.null_sink(x.itemsize))
    name = block.name()[:8]  # a long one is shortened in its thread's
    top.start()
    try:
        sleep(min(seconds, 0.2))
        before, started = _thread_seconds(name), perf_counter()
        sleep(seconds)
        return (_thread_seconds(name) - before) / (perf_counter() - started)
    finally:
        top.stop()
        top.wait()


def time_filters(num_taps: int, x: np.ndarray, d: np.ndarray, count: int, copies: int = 1) -> float:
    """The seconds that converged default adaptive filters take over `count` samples each."""
    top = gr.top_block()
    inputs = _repeated(top, x, count), _repeated(top, d, count)
    for _ in range(copies):
        block = (adaptive_filter_cc if x.dtype.kind == "c" else adaptive_filter_ff)(num_taps)
        block.core.process(x, d)
        for port, source in enumerate(inputs):
            top.connect(source, (block, port))
        top.connect(block, blocks.null_sink(x.itemsize))
    return _timed(top)
