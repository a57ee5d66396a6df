"""Gray bits and soft bits."""

from pathlib import Path

import numpy as np
import pmt
import pytest
from scipy import special

import pucg
from flowgraph import wait_for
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

    encoder = fec.extended_encoder(fec.cc_encoder_make(*code, fec.CC_TERMINATED, False), None, "11")
    coded = streamed(blocks.vector_source_b(bits), encoder, blocks.vector_sink_b())
    y = pucg.BitMapping("qpsk").symbols(coded)
    soft = streamed(
        blocks.vector_source_c(y + noise(rng, len(y), 0.25)),
        soft_bits_cf("qpsk"),
        blocks.vector_sink_f(),
    )
    assert np.mean((soft > 0) != coded) > 0.01
    decoder = fec.extended_decoder(
        fec.cc_decoder.make(*code, -1, fec.CC_TERMINATED, False), None, puncpat="11"
    )
    found = streamed(blocks.vector_source_f(soft), decoder, blocks.vector_sink_b())
    assert len(found) >= 6144 and np.array_equal(found, bits[: len(found)])


def test_random_symbols_are_those_of_the_first_release():
    assert pucg.BitMapping("qpsk").bits(pucg.random_symbols("qpsk", 16, 1)).tolist() == [
        int(bit) for bit in "10000100011111000000011111000100"
    ]
    np.testing.assert_allclose(
        pucg.random_symbols("16qam", 4) * 10**0.5, [3 + 3j, -3 - 1j, 1 - 3j, 3 - 1j]
    )


def streamed(source, block, sink):
    top = gr.top_block()
    top.connect(source, block, sink)
    top.run()
    return np.array(sink.data())


def ldpc_pair():
    path = Path(gr.prefix(), "share/gnuradio/fec/ldpc/n_0100_k_0042_gap_02.alist")
    return fec.ldpc_encoder_make(str(path)), fec.ldpc_decoder.make(str(path))


def polar_pair():
    frozen = sorted(sorted(range(128), key=lambda k: (k.bit_count(), k))[:64])
    code = 128, 64, frozen, [0] * 64
    return fec.polar_encoder.make(*code, False), fec.polar_decoder_sc.make(*code)


CC = (1024, 7, 2, [109, 79], 0)
STOCK_CODES = {
    "convolutional": lambda: (
        fec.cc_encoder_make(*CC, fec.CC_TERMINATED, False),
        fec.cc_decoder.make(*CC, -1, fec.CC_TERMINATED, False),
    ),
    "repetition": lambda: (
        fec.repetition_encoder_make(1024, 5),
        fec.repetition_decoder.make(1024, 5, 0.5),
    ),
    "ldpc": ldpc_pair,
    "polar": polar_pair,
}


@pytest.mark.parametrize(("name", "snr_db"), [("qpsk", 9), ("qpsk", 40), ("16qam", 16)])
@pytest.mark.parametrize("code", STOCK_CODES)
def test_stock_decoders_take_the_blocks_default(code, name, snr_db):
    rng, (encoder, decoder) = np.random.default_rng(0), STOCK_CODES[code]()
    bits = rng.integers(2, size=8192, dtype=np.uint8)
    coded = streamed(
        blocks.vector_source_b(bits),
        fec.extended_encoder(encoder, None, "11"),
        blocks.vector_sink_b(),
    )
    y = pucg.BitMapping(name).symbols(coded)
    y = y + noise(rng, len(y), 10 ** (-snr_db / 10))
    soft = streamed(blocks.vector_source_c(y), soft_bits_cf(name), blocks.vector_sink_f())
    # The asynchronous convolutional decoder of GNU Radio 3.10.5 wraps what does not fit a byte.
    assert np.abs(48 * soft).max() < 127 and np.abs(soft).mean() > 0.9
    decoding = fec.extended_decoder(decoder, None, puncpat="11")
    found = streamed(blocks.vector_source_f(soft), decoding, blocks.vector_sink_b())
    assert len(found) >= 6144 and np.array_equal(found, bits[: len(found)])


def test_the_block_also_gives_log_likelihood_ratios():
    rng = np.random.default_rng(0)
    y = pucg.random_symbols("bpsk", 4000) + noise(rng, 4000, 0.25)
    block = soft_bits_cf("bpsk", scaled=False)
    soft = streamed(blocks.vector_source_c(y), block, blocks.vector_sink_f())
    np.testing.assert_allclose(soft, 4 * y.real / 0.25, rtol=0.1, atol=0.01)


@pytest.mark.parametrize(
    "make",
    [
        digital.constellation_bpsk,
        digital.constellation_dqpsk,
        digital.constellation_8psk,
        digital.constellation_16qam,
        lambda: digital.constellation_calcdist(
            [-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j], [0, 1, 3, 2], 4, 1
        ),
    ],
)
def test_differential_coding_is_that_of_the_stock_modulator(make):
    constellation = make().base()
    data = np.random.default_rng(0).integers(256, size=600, dtype=np.uint8)
    modulator = digital.generic_mod(constellation, True, 2)
    x = streamed(blocks.vector_source_b(data), modulator, blocks.vector_sink_c())
    bits, mapping = np.unpackbits(data), pucg.BitMapping(constellation, differential=True)
    cut = 7 * mapping.bits_per_symbol
    ours = np.r_[mapping.symbols(bits[:cut]), mapping.symbols(bits[cut:])][:1000]
    y = np.convolve(x, pucg.signals.root_raised_cosine(2))
    y = y[np.abs(np.correlate(y[:2200], pucg.signals.upsample(ours, 2))).argmax() :: 2][:1000]
    y *= np.linalg.norm(ours) / np.linalg.norm(y)
    np.testing.assert_allclose(y, ours, atol=0.1)
    bits = bits[: 1000 * mapping.bits_per_symbol]
    assert np.array_equal(np.r_[mapping.bits(y[:7]), mapping.bits(y[7:])], bits)
    block = soft_bits_cf(constellation, differential=True)
    assert np.array_equal(
        streamed(blocks.vector_source_c(y), block, blocks.vector_sink_f()) > 0, bits
    )


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "8psk"])
def test_differential_soft_bits_bear_a_rotation_and_are_true_to_their_odds(name):
    rng, mapping = np.random.default_rng(0), pucg.BitMapping(name, differential=True)
    bits, noise_power = rng.integers(2, size=120_000), 4 / len(mapping.points) ** 2
    y = mapping.symbols(bits) * np.exp(2j * np.pi / len(mapping.points))
    y = y + noise(rng, len(y), noise_power)
    soft = np.concatenate(
        [mapping.soft_bits(part, noise_power) for part in np.split(y, [0, 5, 999])]
    )
    mapping.reset()
    np.testing.assert_allclose(mapping.soft_bits(y, noise_power), soft, atol=1e-4)
    expected = np.mean(1 / (1 + np.exp(np.abs(soft))))
    assert 0.01 < expected < 0.2 and np.mean((soft > 0) != bits) == pytest.approx(expected, 0.05)
    with pytest.raises(ValueError, match="differential coding needs PSK"):
        pucg.BitMapping("16qam", differential=True)


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "8psk", "64qam"])
def test_expected_symbols_are_the_sum_over_all_points(name):
    mapping = pucg.BitMapping(name)
    soft = np.random.default_rng(0).normal(0, 3, (50, mapping.bits_per_symbol)).astype(np.float32)
    labels = mapping.bits(mapping.points).reshape(len(mapping.points), -1)
    chances = np.exp(soft @ labels.T)
    chances /= chances.sum(axis=1, keepdims=True)
    means, variances = mapping.expected(soft.ravel())
    np.testing.assert_allclose(means, chances @ mapping.points, atol=1e-5)
    np.testing.assert_allclose(
        variances, chances @ abs(mapping.points) ** 2 - abs(means) ** 2, atol=1e-5
    )


def test_the_asynchronous_viterbi_decoder_takes_scaled_soft_bits():
    rng, (encoder, decoder) = np.random.default_rng(0), STOCK_CODES["convolutional"]()
    bits, mapping = rng.integers(2, size=1024, dtype=np.uint8), pucg.BitMapping("qpsk")
    encoding = fec.extended_encoder(encoder, None, "11")
    y = mapping.symbols(streamed(blocks.vector_source_b(bits), encoding, blocks.vector_sink_b()))
    soft = mapping.soft_bits(y + noise(rng, len(y), 0.01), scaled=True)
    top, block = gr.top_block(), fec.async_decoder(decoder, False, False, 1500)
    top.msg_connect(block, "out", sink := blocks.message_debug(), "store")
    top.start()
    message = pmt.cons(pmt.PMT_NIL, pmt.init_f32vector(len(soft), soft.tolist()))
    block.to_basic_block()._post(pmt.intern("in"), message)
    wait_for(sink.num_messages)
    top.stop(), top.wait()
    assert np.array_equal(pmt.u8vector_elements(pmt.cdr(sink.get_message(0))), bits)


@pytest.mark.parametrize("rings", [((4, 1), (12, 2.85)), ((4, 1), (12, 2.84), (16, 5.27))])
def test_apsk_is_labelled_in_the_order_of_its_points(rings):
    rng = np.random.default_rng(0)
    points = rng.permutation(np.concatenate([radius * pucg.psk(count) for count, radius in rings]))
    mapping = pucg.BitMapping(points)
    labels = np.unpackbits(np.arange(len(points), dtype=np.uint8)[:, None], axis=1)
    labels = labels[:, -mapping.bits_per_symbol :].ravel()
    np.testing.assert_allclose(mapping.symbols(labels), points, atol=1e-6)
    assert np.array_equal(mapping.soft_bits(points + 0.05, scaled=True) > 0, labels)
