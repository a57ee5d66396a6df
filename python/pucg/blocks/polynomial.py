"""A memory polynomial from stock blocks: the benchmark's peer for a frozen model."""

import numpy as np

from gnuradio import blocks, filter, gr


def memory_polynomial(taps: np.ndarray) -> gr.hier_block2:
    """Row k of `taps` filters x |x|^2k."""
    stream = gr.io_signature(1, 1, gr.sizeof_gr_complex)
    whole, power, total = (
        gr.hier_block2("memory_polynomial", stream, stream),
        blocks.multiply_conjugate_cc(),
        blocks.add_cc(),
    )
    whole.connect(whole, (power, 0))
    whole.connect(whole, (power, 1))
    last, inner = whole, [power, total]
    for order, row in enumerate(taps):
        if order:
            whole.connect(last, last := blocks.multiply_cc())
            whole.connect(power, (last, 1))
            inner.append(last)
        inner.append(filter.fir_filter_ccc(1, row.tolist()))
        whole.connect(last, inner[-1], (total, order))
    whole.connect(total, whole)
    # In place of the hierarchical block's own, which logs a line for each block inside.
    whole.set_min_output_buffer = lambda *size: [
        each.set_min_output_buffer(*size) for each in inner
    ]
    return whole
