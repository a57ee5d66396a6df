"""A sync word as the `frame` of an equalizer."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.receivers.bits import BitMapping
from pucg.settings import checks
from pucg.settings.constellations import MAX_FRAME


def _bits(sync_word: str | bytes | ArrayLike) -> np.ndarray:
    if isinstance(sync_word, bytes | bytearray):
        return np.unpackbits(np.frombuffer(sync_word, np.uint8))
    if isinstance(sync_word, str):
        digits = re.sub(r"\b0x|[\s_,]", "", sync_word.lower())
        if not re.fullmatch("[0-9a-f]*", digits):
            raise ValueError(f"the sync word must be in hex, as in 1ACFFC1D, not {sync_word!r}")
        return np.array([int(bit) for digit in digits for bit in f"{int(digit, 16):04b}"])
    bits = np.asarray(sync_word)
    # A number would lose its leading zeros.
    if bits.ndim != 1 or not np.isin(bits, (0, 1)).all():
        raise ValueError(
            'the sync word must be text in hex, as in "1ACFFC1D", bytes, or a row of zeros and ones'
        )
    return bits


def sync_frame(constellation: Any, sync_word: str | bytes | ArrayLike, length: int) -> np.ndarray:
    """A frame of `length` symbols: those of the sync word, and then NaN for the data.

    The word is hex, bytes or a row of bits, and is mapped as by `BitMapping`, first bit first.
    A last symbol that the word only partly fills counts as data.
    """
    mapping, bits = BitMapping(constellation), _bits(sync_word)
    length = checks.whole_number("the frame's length", length, 2, MAX_FRAME)
    known = len(bits) // mapping.bits_per_symbol
    if not known:
        raise ValueError(
            f"the sync word has {len(bits)} bits, and a symbol takes {mapping.bits_per_symbol}"
        )
    if known > length:
        raise ValueError(
            f"the sync word takes {known} symbols, more than the frame's {length}; "
            "the length counts symbols, those of the sync word included"
        )
    frame = np.full(length, np.nan, np.complex64)
    frame[:known] = mapping.symbols(bits)[:known]
    return frame
