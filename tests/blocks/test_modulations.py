"""The equalizer and soft bits blocks with named modulations, frames and real samples."""

import numpy as np
import pytest

from flowgraph import run_block
from gnuradio import blocks, gr, pucg

pytestmark = pytest.mark.timeout(60, method="thread")


@pytest.mark.parametrize(
    "name", ["oqpsk", "msk", "pi2bpsk", "pi4qpsk", "16apsk", "16apsk:2/3", "32apsk"]
)
def test_soft_bits_take_every_name(name):
    bits = np.random.default_rng(0).integers(0, 2, 2000)
    top, sink = gr.top_block(), blocks.vector_sink_f()
    source = blocks.vector_source_c(pucg.BitMapping(name).symbols(bits))
    top.connect(source, pucg.soft_bits_cf(name), sink)
    top.run()
    np.testing.assert_array_equal(np.array(sink.data()) > 0, bits)


@pytest.mark.parametrize("start", ["training", "blind"])
def test_the_float_block_opens_a_pam_eye(start):
    rng, points = np.random.default_rng(0), [-3, -1, 1, 3]
    sent = pucg.random_symbols(points, 30_000).real
    x = np.convolve(sent, [0.2, 1, 0.4, -0.1])[: len(sent)] + 0.05 * rng.standard_normal(len(sent))
    options = {"training": sent[:200]} if start == "training" else {"blind": True}
    block = pucg.equalizer_ff(21, points, **options)
    y = np.array(run_block(block, x).data())[-5000:]
    errors = [
        np.mean(np.square(sign * y - sent[-5000 - late : -late]))
        for late in ([block.delay()] if start == "training" else range(1, 21))
        for sign in ([1] if start == "training" else [1, -1])
    ]
    assert block.locked() and min(errors) < 0.01


def test_the_float_block_refuses_complex_points():
    with pytest.raises((TypeError, ValueError), match="complex"):
        pucg.equalizer_ff(21, "qpsk", blind=True)
