"""Flowgraphs for the benchmark: the same source and sink round each contender."""

from time import perf_counter
from typing import Any

import numpy as np

from gnuradio import blocks, digital, gr
from pucg.blocks.adaptive_filter import adaptive_filter_cc, adaptive_filter_ff
from pucg.blocks.base import ITEMS_A_CALL
from pucg.blocks.equalizer import equalizer_cc
from pucg.receivers.equalizer import middle_delay

# The stock equalizers are fastest with their own QPSK object, so everyone uses its points.
QPSK = digital.constellation_qpsk()
POINTS = np.array(QPSK.points())
TAG = "training"


def our_equalizer(algorithm: str, num_taps: int, sent: np.ndarray, trained: int) -> Any:
    return equalizer_cc(num_taps, POINTS, sent[:trained], 1, algorithm, TAG)


def stock_equalizer(method: str, step: float, num_taps: int, sent: np.ndarray, trained: int) -> Any:
    """It has no decision delay, so it is given the training late, to make up for that."""
    algorithm = getattr(digital, f"adaptive_algorithm_{method}")(QPSK.base(), step).base()
    training = np.roll(sent, middle_delay(num_taps, 1))[:trained]
    return digital.linear_equalizer(num_taps, 1, algorithm, True, training, TAG)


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


def time_equalizer(block: Any, x: np.ndarray, count: int, kept: int) -> tuple[float, np.ndarray]:
    """The seconds that `count` symbols of the repeated signal take, and the last `kept` outputs."""
    top, size = gr.top_block(), x.itemsize
    tagger = blocks.stream_to_tagged_stream(size, 1, 2**31 - 1, TAG)
    skip, sink = blocks.skiphead(size, count - kept), blocks.vector_sink_c()
    head = _repeated(top, x, count)
    # The stock blocks get the large buffers that ours ask for.
    for each in head, tagger, block:
        each.set_min_output_buffer(0, 2 * ITEMS_A_CALL)
    top.connect(head, tagger, block, skip, sink)
    return _timed(top), np.array(sink.data())


def time_filters(num_taps: int, x: np.ndarray, d: np.ndarray, count: int, copies: int = 1) -> float:
    """The seconds that settled default adaptive filters take over `count` samples each."""
    top = gr.top_block()
    inputs = _repeated(top, x, count), _repeated(top, d, count)
    for _ in range(copies):
        block = (adaptive_filter_cc if x.dtype.kind == "c" else adaptive_filter_ff)(num_taps)
        block.core.process(x, d)
        for port, source in enumerate(inputs):
            top.connect(source, (block, port))
        top.connect(block, blocks.null_sink(x.itemsize))
    return _timed(top)
