"""Frames from sync words."""

import numpy as np
import pytest

import pucg
from pucg.settings.constellations import NAMED

ASM = np.unpackbits(np.array([0x1A, 0xCF, 0xFC, 0x1D], np.uint8))


@pytest.mark.parametrize("name", [*NAMED, "16apsk:2/3"])
def test_the_frame_starts_with_the_whole_symbols_of_the_word(name):
    mapping, frame = pucg.BitMapping(name), pucg.sync_frame(name, "1ACFFC1D", 100)
    known = 32 // mapping.bits_per_symbol
    assert np.isnan(frame).tolist() == [False] * known + [True] * (100 - known)
    assert mapping.bits(frame[:known]).tolist() == ASM[: known * mapping.bits_per_symbol].tolist()
    assert len(pucg.Equalizer(21, name, sps=2, frame=frame).frame) == 100


@pytest.mark.parametrize(
    "word",
    [
        "1acffc1d",
        "0x1ACF_FC1D",
        " 1A CF FC 1D\n",
        "0x1A, 0xCF, 0xFC, 0x1D",
        b"\x1a\xcf\xfc\x1d",
        ASM,
    ],
)
def test_every_way_to_write_a_word(word):
    np.testing.assert_array_equal(pucg.sync_frame("bpsk", word, 40)[:32], 2.0 * ASM - 1)


def test_leading_zeros_and_an_odd_number_of_digits_count():
    assert pucg.sync_frame("bpsk", "00B", 20)[:12].tolist() == [-1] * 8 + [1, -1, 1, 1]


@pytest.mark.parametrize(
    ("word", "length", "message"),
    [
        ("1ACFFC1G", 100, "in hex"),
        (0x1ACFFC1D, 100, "text in hex"),
        ([0x1A, 0xCF], 100, "zeros and ones"),
        ("", 100, "has 0 bits"),
        ("1ACFFC1D", 15, "takes 16 symbols"),
        ("1ACFFC1D", 100.5, "length"),
        ("1ACFFC1D", 10**9, "length"),
    ],
)
def test_bad_words_and_lengths_are_named(word, length, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pucg.sync_frame("qpsk", word, length)
