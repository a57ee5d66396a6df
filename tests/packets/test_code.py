"""The LDPC codes and their decoder."""

import numpy as np
import pytest

import pucg
from parity import checks_of
from pucg.packets.code import RATES, SIZES, Code, Decoders, Decoding, data_bits


def over_noise(code, bits, eb_n0_db, rng):
    variance = code.bits / len(bits) / (2 * 10 ** (eb_n0_db / 10))
    y = 2.0 * code.encode(bits) - 1 + variance**0.5 * rng.standard_normal(code.bits)
    return (2 * y / variance).astype(np.float32)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("size", SIZES)
def test_words_meet_the_checks_and_decode_where_they_should(size, rate):
    rng, code, decoders = (
        np.random.default_rng(0),
        Code(data_bits(size, rate) // 8, rate),
        Decoders(),
    )
    assert (code.words, code.size) == (1, size)
    # Shannon's limit for binary inputs at this rate, and what a block of this length costs.
    limit = {"1/2": 0.19, "2/3": 1.06, "3/4": 1.63, "5/6": 2.36}[rate]
    eb_n0_db, right = limit + {27: 2.2, 54: 1.7, 81: 1.5}[size], 0
    for _ in range(200):
        bits, decoding = rng.integers(2, size=8 * code.length), Decoding(code, decoders)
        decoding.run(over_noise(code, bits, eb_n0_db, rng), 50)
        right += decoding.data() == np.packbits(bits).tobytes()
    assert right >= 195
    word = np.zeros(code.word_bits, int)
    word[code.places()] = code.encode(bits)
    assert not (checks_of(size, rate) @ word % 2).any()


@pytest.mark.parametrize("isa", pucg.instruction_sets())
@pytest.mark.parametrize(("length", "rate"), [(5, "1/2"), (400, "1/2"), (130, "5/6")])
def test_the_kernel_agrees_with_the_reference(isa, length, rate, monkeypatch):
    monkeypatch.setenv("PUCG_ISA", isa)
    rng, code = np.random.default_rng(0), Code(length, rate)
    bits = rng.integers(2, size=8 * length)
    ours, reference = (Decoding(code, Decoders(backend)) for backend in ("native", "numpy"))
    for eb_n0_db in -2, -1:  # the second goes on from the first's messages
        soft = over_noise(code, bits, eb_n0_db, rng)
        assert ours.run(soft, 3) == reference.run(soft, 3) > 0
        np.testing.assert_allclose(ours.beliefs(), reference.beliefs(), atol=2e-3)
    soft = over_noise(code, bits, 8, rng)
    assert ours.run(soft, 20) == reference.run(soft, 20) == 0
    assert (
        ours.data() == np.packbits(bits).tobytes()
        and reference.data() == np.packbits(bits).tobytes()
    )


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_silence_is_no_code_word(backend):
    code = Code(100, "1/2")
    assert Decoding(code, Decoders(backend)).run(np.zeros(code.bits, np.float32), 5)
