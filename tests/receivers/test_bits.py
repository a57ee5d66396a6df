"""Gray bits and soft bits."""

import numpy as np
import pytest
from scipy import special

import pucg
from gnuradio import blocks, digital, fec, gr
from pucg.blocks import soft_bits_cf
from pucg.settings.constellations import NAMED, spacing
from pucg.signals import noise

pytestmark = pytest.mark.timeout(60, method="thread")


@pytest.mark.parametrize("name", NAMED)
def test_neighbours_differ_in_one_bit(name):
    mapping, points = pucg.BitMapping(name), NAMED[name]
    bits = mapping.bits(points).reshape(len(points), -1)
    np.testing.assert_allclose(mapping.symbols(bits.ravel()), points, atol=1e-6)
    near = np.isclose(np.abs(points[:, None] - points), spacing(points))
    assert ((bits[:, None] != bits).sum(axis=2)[near] == 1).all()


@pytest.mark.parametrize(
    ("name", "variance"), [("bpsk", 1), ("8psk", 0.1), ("16qam", 0.1), ("64qam", 0.01)]
)
def test_soft_bits_are_the_log_likelihood_ratios(name, variance):
    mapping, y = (
        pucg.BitMapping(name),
        pucg.random_symbols(name, 2000) + noise(np.random.default_rng(1), 2000, variance),
    )
    scores, bits = (
        -(np.abs(y[:, None] - NAMED[name]) ** 2) / variance,
        mapping.bits(NAMED[name]).reshape(len(NAMED[name]), -1),
    )
    exact = np.array(
        [
            special.logsumexp(scores[:, bit == 1], 1) - special.logsumexp(scores[:, bit == 0], 1)
            for bit in bits.T
        ]
    ).T.ravel()
    np.testing.assert_allclose(
        mapping.soft_bits(y, variance).clip(-60, 60), exact.clip(-60, 60), atol=2e-3
    )
    assert mapping.noise_power(y.astype(np.complex64)) == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize(
    "make",
    [
        digital.constellation_16qam,
        digital.constellation_8psk,
        digital.constellation_dqpsk,
        lambda: digital.psk_constellation(8),
    ],
)
def test_an_object_keeps_the_mapping_of_gnu_radios_modulator(make):
    constellation, data = (
        make().base(),
        np.random.default_rng(0).integers(256, size=300, dtype=np.uint8),
    )
    top, sink = gr.top_block(), blocks.vector_sink_c()
    top.connect(
        blocks.vector_source_b(data),
        digital.generic_mod(constellation, False, 2),
        sink,
    )
    top.run()
    pulse = pucg.signals.root_raised_cosine(2)
    y, mapping = np.convolve(sink.data(), pulse, "same"), pucg.BitMapping(constellation)
    y *= mapping.points.std() / y[100:1100:2].std()
    assert np.unpackbits(data)[:1500].tobytes() in b"".join(
        mapping.bits(y[phase::2]).tobytes() for phase in (0, 1)
    )


def test_the_stock_viterbi_decoder_takes_the_blocks_output():
    rng = np.random.default_rng(0)
    bits, code = rng.integers(2, size=8192, dtype=np.uint8), (2048, 7, 2, [109, 79], 0)

    def run(source, block, sink):
        top = gr.top_block()
        top.connect(source, block, sink)
        top.run()
        return np.array(sink.data())

    encoder = fec.extended_encoder(fec.cc_encoder_make(*code, fec.CC_TERMINATED, False), None, "11")
    coded = run(blocks.vector_source_b(bits), encoder, blocks.vector_sink_b())
    y = pucg.BitMapping("qpsk").symbols(coded)
    soft = run(
        blocks.vector_source_c(y + noise(rng, len(y), 0.25)),
        soft_bits_cf("qpsk"),
        blocks.vector_sink_f(),
    )
    assert np.mean((soft > 0) != coded) > 0.01
    decoder = fec.extended_decoder(
        fec.cc_decoder.make(*code, -1, fec.CC_TERMINATED, False), None, puncpat="11"
    )
    found = run(blocks.vector_source_f(soft), decoder, blocks.vector_sink_b())
    assert len(found) >= 6144 and np.array_equal(found, bits[: len(found)])


def test_random_symbols_are_those_of_the_first_release():
    assert pucg.BitMapping("qpsk").bits(pucg.random_symbols("qpsk", 16, 1)).tolist() == [
        int(bit) for bit in "10000100011111000000011111000100"
    ]
    np.testing.assert_allclose(
        pucg.random_symbols("16qam", 4) * 10**0.5, [3 + 3j, -3 - 1j, 1 - 3j, 3 - 1j]
    )
