"""The equalizer and soft bits blocks with named modulations, frames and real samples."""

import numpy as np
import pmt
import pytest

from flowgraph import run_block, tag
from gnuradio import blocks, digital, gr, pucg
from helpers import link, mse_db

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


def test_a_costas_loop_is_not_sent_to_a_phase_that_has_been_removed():
    sent, x = link(3000, [1], 30)
    tags = [tag(1000, "phase_est", pmt.from_double(2))]
    block = pucg.equalizer_cc(11, "qpsk", sent[:200])
    top, sink = gr.top_block(), blocks.vector_sink_c()
    source = blocks.vector_source_c(x * np.exp(2j), False, 1, tags)
    top.connect(source, block, digital.costas_loop_cc(0.1, 4), sink)
    top.run()
    y = np.array(sink.data())[block.delay() :]
    # The loop may have settled on any quarter turn during the training.
    assert mse_db(y[1000:2000] * np.vdot(y[500:900], sent[500:900]) / 400 - sent[1000:2000]) < -20


def test_a_latency_is_refused_with_an_output_that_cannot_be_held_back():
    top, block = gr.top_block(), pucg.equalizer_cc(11, "qpsk", blind=True, latency=100)
    top.connect(blocks.vector_source_c(link(3000, [1], 30)[1]), block, blocks.null_sink(8))
    top.connect((block, 1), blocks.null_sink(8))
    top.run()
    assert "latency" in str(block.error)
