"""Any number of bytes as interleaved LDPC codewords ("words" below), and their decoding."""

from functools import cache, lru_cache
from itertools import count
from math import gcd

import numpy as np

from pucg.engine.tools import LdpcDecoder, make_ldpc_decoder
from pucg.packets.ldpc_tables import SHIFTS

RATES, SIZES, COLUMNS = ("1/2", "2/3", "3/4", "5/6"), (27, 54, 81), 24
# No soft bit counts for more, so that one check can overrule a bit that an impulse has turned.
SUREST_SOFT_BIT = 12.0
KNOWN_ZERO = -1000.0


@cache
def base_matrix(size: int, rate: str) -> np.ndarray:
    """The rotation of each block of the parity-check matrix, or -1 for zeros."""
    lines = SHIFTS[size, rate].replace("-", "-1").strip().splitlines()
    data, rows = np.array([line.split() for line in lines], int), len(lines)
    parity = np.eye(rows, dtype=int) + np.eye(rows, k=1, dtype=int) - 1
    parity[[0, rows // 2, -1], 0] = 1, 0, 1
    return np.hstack([data, parity])


def data_bits(size: int, rate: str) -> int:
    return size * (COLUMNS - len(base_matrix(size, rate)))


def _encoded(data: np.ndarray, size: int, rate: str) -> np.ndarray:
    """Each row of bits with its parity after it."""
    shifts, blocks = base_matrix(size, rate), data.reshape(len(data), -1, size).swapaxes(0, 1)
    twice = np.concatenate([blocks, blocks], axis=2)
    rotated = np.lib.stride_tricks.sliding_window_view(twice, size, axis=2)
    rows, columns = np.nonzero(shifts[:, : len(blocks)] >= 0)
    terms = rotated[columns, :, shifts[rows, columns]]
    ends = np.cumsum(np.bincount(rows)) - 1
    # The other parity blocks form a staircase, so each is the sum of all the checks above it.
    for term in range(1, len(terms)):
        terms[term] ^= terms[term - 1]
    first, others = terms[-1], terms[ends[:-1]]
    others ^= np.roll(first, -1, axis=1)
    others[len(shifts) // 2 :] ^= first
    return np.hstack([data, first, *others])


class Code:
    """The fewest words that hold `length` bytes, shortened alike, and the order of their bits."""

    def __init__(self, length: int, rate: str) -> None:
        self.length, self.rate = length, rate
        self.words = -(-8 * length // data_bits(SIZES[-1], rate))
        self.used = -(-8 * length // self.words)
        self.size = next(size for size in SIZES if data_bits(size, rate) >= self.used)
        self.word_bits, self._data_bits = COLUMNS * self.size, data_bits(self.size, rate)
        self.bits = self.words * (self.word_bits - self._data_bits + self.used)

    def places(self) -> np.ndarray:
        """Where each bit that is sent lies in the words."""
        return self.orders()[0]

    def orders(self) -> tuple[np.ndarray, np.ndarray]:
        """`places`; and when each bit of the words is sent, or `bits` for one that is not."""
        return _orders(self.words, self.word_bits, self.used, self._data_bits)

    def encode(self, bits: np.ndarray) -> np.ndarray:
        shares = np.zeros(self.words * self.used, np.uint8)
        shares[: len(bits)] = bits
        data = np.zeros((self.words, self._data_bits), np.uint8)
        data[:, : self.used] = shares.reshape(self.words, -1)
        return _encoded(data, self.size, self.rate).take(self.places())


@lru_cache(maxsize=16)
def _orders(words: int, word_bits: int, used: int, data_bits: int) -> tuple[np.ndarray, np.ndarray]:
    sent = (word_bits * np.arange(words)[:, None] + np.r_[:used, data_bits:word_bits]).ravel()
    # Steps of the golden section keep bits that are close on the air far apart in the words.
    step = next(each for each in count(len(sent) * 382 // 1000) if gcd(each, len(sent)) == 1)
    places = sent[np.arange(len(sent), dtype=np.int64) * step % len(sent)]
    turns = np.full(words * word_bits, len(sent))
    turns[places] = np.arange(len(sent))
    return places, turns


class Decoders(dict[tuple[int, str], LdpcDecoder]):
    """One receiver's own, by size and rate."""

    def __init__(self, backend: str = "auto") -> None:
        self._backend = backend

    def __missing__(self, key: tuple[int, str]) -> LdpcDecoder:
        return self.setdefault(key, make_ldpc_decoder(base_matrix(*key), key[0], self._backend))


class Decoding:
    """Keeps what the checks have found, so that it can go on when the soft bits improve."""

    def __init__(self, code: Code, decoders: Decoders) -> None:
        self._code, self._decoder = code, decoders[code.size, code.rate]
        edges = np.count_nonzero(base_matrix(code.size, code.rate) >= 0)
        self._messages = np.zeros((code.words, edges, -(-code.size // 16) * 16), np.float32)
        self._beliefs = np.empty((code.words, code.word_bits), np.float32)
        self._failing = np.ones(code.words, np.int32)

    def run(self, soft: np.ndarray, iterations: int) -> int:
        """Take ln P(1)/P(0) of the bits as sent. Return the number of checks that are not met."""
        code = self._code
        limited = np.zeros(code.bits + 1, np.float32)
        np.minimum(soft[: code.bits], SUREST_SOFT_BIT, out=limited[:-1])
        np.maximum(limited, -SUREST_SOFT_BIT, out=limited)[-1] = KNOWN_ZERO
        soft = limited.take(code.orders()[1]).reshape(code.words, -1)
        self._decoder.decode(soft, self._messages, iterations, self._beliefs, self._failing)
        return int(self._failing.sum())

    def beliefs(self) -> np.ndarray:
        """ln P(1)/P(0) of the bits as sent. Those of a word that meets its checks are sure."""
        surer = np.where(self._failing, np.float32(1), np.float32(1e6))
        return (self._beliefs * surer[:, None]).take(self._code.places())

    def data(self) -> bytes:
        return np.packbits(self._beliefs[:, : self._code.used] > 0)[: self._code.length].tobytes()
