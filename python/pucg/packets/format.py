"""The symbols of a packet. docs/packets.md states both versions, and tests pin their waveforms."""

from binascii import crc32, crc_hqx
from functools import cache, lru_cache
from hashlib import shake_128
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pucg.packets.code import RATES, SIZES, Code, data_bits
from pucg.receivers.bits import BitMapping
from pucg.settings import checks

# A constellation's number in the header is its place here.
CONSTELLATIONS = ("bpsk", "qpsk", "8psk", "16qam", "64qam", "256qam")
# By the header's first four bits: the rate's number in two, and the version in two.
CODES = {1: None} | {2 + 4 * number: rate for number, rate in enumerate(RATES)}
MAX_BYTES = 65535
ROLLOFF, FEWEST_SPS, MOST_SPS = 0.35, 1.5, 4096
TRAINING_SYMBOLS, HEADER_BYTES, CHECK_BYTES = 128, 5, 4
# Version 1 repeats its header.
HEADER_COPIES = 3
HEADER_SYMBOLS = 4 * HEADER_BYTES * HEADER_COPIES
# Version 2 has a pilot in each group of symbols, and at most so many codewords in a frame.
GROUP, PILOT, FRAME_WORDS = 16, 8, 16
MOST_PILOTS = 2076


def checked_sps(sps: float) -> float:
    return checks.samples_a_symbol(checks.number("sps", sps, FEWEST_SPS, MOST_SPS), MOST_SPS)


@cache
def mapping(constellation: str) -> BitMapping:
    return BitMapping(constellation)


@cache
def _noise(purpose: str, length: int) -> np.ndarray:
    return np.frombuffer(shake_128(f"pucg {purpose}".encode()).digest(length), np.uint8)


def _whitened(data: bytes, purpose: str) -> bytes:
    """Twice gives the data again."""
    noise = _noise(purpose, MAX_BYTES + CHECK_BYTES)
    return (np.frombuffer(data, np.uint8) ^ noise[: len(data)]).tobytes()


def _bits(data: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(data, np.uint8))


@cache
def training() -> np.ndarray:
    return mapping("qpsk").symbols(np.unpackbits(_noise("training", TRAINING_SYMBOLS // 4)))


@cache
def _pilots() -> np.ndarray:
    return mapping("qpsk").symbols(np.unpackbits(_noise("pilots", MOST_PILOTS // 4)))


class Frame:
    """Bytes that are coded and interleaved together, among pilots."""

    def __init__(self, length: int, constellation: str, rate: str) -> None:
        self.code, self.mapping = Code(length, rate), mapping(constellation)
        groups = -(-self.code.bits // ((GROUP - 1) * self.mapping.bits_per_symbol))
        self.pilots, self.length = _pilots()[:groups], GROUP * groups
        self.data_at = np.flatnonzero(np.arange(self.length) % GROUP != PILOT)

    def filled(self, bits: np.ndarray) -> np.ndarray:
        """The code's bits, and its first ones again to the end of the last group."""
        spare = len(self.data_at) * self.mapping.bits_per_symbol - len(bits)
        return np.concatenate([bits, bits[:spare] if spare < len(bits) else np.resize(bits, spare)])

    def room_for_bits(self) -> np.ndarray:
        return np.empty(len(self.data_at) * self.mapping.bits_per_symbol, np.float32)

    def among_pilots(self, data: np.ndarray) -> np.ndarray:
        """Fewer data are taken to be the last."""
        rows = data.reshape(-1, GROUP - 1)
        symbols = np.empty((len(rows), GROUP), np.complex64)
        symbols[:, :PILOT], symbols[:, PILOT + 1 :] = rows[:, :PILOT], rows[:, PILOT:]
        symbols[:, PILOT] = self.pilots[-len(rows) :]
        return symbols.ravel()

    def ending(self, bits: np.ndarray, count: int) -> np.ndarray:
        """The last `count` symbols, in whole groups, for the code's bits."""
        some = self.filled(bits)[-count // GROUP * (GROUP - 1) * self.mapping.bits_per_symbol :]
        return self.among_pilots(self.mapping.symbols(some))

    def encode(self, data: bytes) -> np.ndarray:
        return self.ending(self.code.encode(_bits(data)).view(bool), self.length)


frame_of = lru_cache(maxsize=16)(Frame)


def header_frame() -> Frame:
    return frame_of(HEADER_BYTES, "qpsk", "1/2")


class Header(NamedTuple):
    constellation: str
    length: int
    code: str | None  # the rate, or None in version 1

    @classmethod
    def unpacked(cls, packed: bytes) -> "Header | None":
        """None if it is damaged, or of an unknown version."""
        version, kind = divmod(packed[0], 16)
        if crc_hqx(packed, 0xFFFF) or version not in CODES or kind >= len(CONSTELLATIONS):
            return None
        return cls(CONSTELLATIONS[kind], int.from_bytes(packed[1:3], "big"), CODES[version])

    def packed(self) -> bytes:
        version = 2 + 4 * RATES.index(self.code) if self.code else 1
        kind = version << 4 | CONSTELLATIONS.index(self.constellation)
        fields = bytes([kind]) + self.length.to_bytes(2, "big")
        return fields + crc_hqx(fields, 0xFFFF).to_bytes(2, "big")

    def payload(self, data: bytes) -> bytes:
        """The data and their CRC, whitened."""
        check = crc32(data, crc32(self.packed())).to_bytes(CHECK_BYTES, "big")
        return _whitened(data + check, "payload")

    def data(self, payload: bytes) -> bytes | None:
        """None if they fail their CRC."""
        data = _whitened(payload[: self.length], "payload")
        return data if self.payload(data) == payload else None

    @property
    def uncoded_symbols(self) -> int:
        return -(-8 * (self.length + CHECK_BYTES) // mapping(self.constellation).bits_per_symbol)

    def frames(self) -> list[Frame]:
        assert self.code
        total = self.length + CHECK_BYTES
        count = -(-8 * total // (FRAME_WORDS * data_bits(SIZES[-1], self.code)))
        ends = (total * number // count for number in range(count + 1))
        return [frame_of(stop - at, self.constellation, self.code) for at, stop in pairwise(ends)]


@lru_cache(maxsize=16)
def opening(header: Header) -> np.ndarray:
    """The training and the header."""
    if header.code:
        symbols = header_frame().encode(_whitened(header.packed(), "header"))
    else:
        copies = _whitened(header.packed() * HEADER_COPIES, "header")
        symbols = mapping("qpsk").symbols(_bits(copies))
    return np.concatenate([training(), symbols])


def encode(data: bytes, constellation: str, code: str | None) -> np.ndarray:
    header = Header(constellation, len(data), code)
    payload, parts = header.payload(data), [opening(header)]
    if not code:
        parts.append(mapping(constellation).symbols(_bits(payload)))
    for frame in header.frames() if code else ():
        parts.append(frame.encode(payload[: frame.code.length]))
        payload = payload[frame.code.length :]
    return np.concatenate(parts)


def coded_header(decoded: bytes) -> Header | None:
    header = Header.unpacked(_whitened(decoded, "header"))
    return header if header and header.code else None


def uncoded_header(symbols: np.ndarray) -> Header | None:
    # In Gray QPSK each part of a symbol is one soft bit. An impulse must not outvote two copies.
    signs = 1 - 2.0 * np.unpackbits(_noise("header", HEADER_BYTES * HEADER_COPIES))
    soft = (np.tanh(symbols.view(np.float32)) * signs).reshape(HEADER_COPIES, -1).sum(axis=0)
    header = Header.unpacked(np.packbits(soft > 0).tobytes())
    return header if header and not header.code else None


def uncoded_data(symbols: np.ndarray, header: Header) -> bytes | None:
    bits = mapping(header.constellation).bits(symbols)[: 8 * (header.length + CHECK_BYTES)]
    return header.data(np.packbits(bits).tobytes())
