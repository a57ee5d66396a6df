"""The symbols of a packet. docs/packets.md states this format, and a test pins its waveform."""

from binascii import crc32, crc_hqx
from functools import cache
from hashlib import shake_128
from typing import NamedTuple

import numpy as np

from pucg.receivers.bits import BitMapping

VERSION = 1
# A constellation's number in the header is its place here.
CONSTELLATIONS = ("bpsk", "qpsk", "8psk", "16qam", "64qam", "256qam")
MAX_BYTES = 65535
ROLLOFF = 0.35
TRAINING_SYMBOLS, HEADER_BYTES, HEADER_COPIES, CHECK_BYTES = 128, 5, 3, 4
HEADER_SYMBOLS = 4 * HEADER_BYTES * HEADER_COPIES


class Header(NamedTuple):
    constellation: str
    length: int

    def packed(self) -> bytes:
        kind = VERSION << 4 | CONSTELLATIONS.index(self.constellation)
        fields = bytes([kind]) + self.length.to_bytes(2, "big")
        return fields + crc_hqx(fields, 0xFFFF).to_bytes(2, "big")

    @property
    def payload_symbols(self) -> int:
        return -(-8 * (self.length + CHECK_BYTES) // mapping(self.constellation).bits_per_symbol)


@cache
def mapping(constellation: str) -> BitMapping:
    return BitMapping(constellation)


@cache
def _noise(purpose: str, length: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(shake_128(f"pucg {purpose}".encode()).digest(length), "u1"))


def _header_noise() -> np.ndarray:
    return _noise("header", HEADER_BYTES * HEADER_COPIES)


def _whitened(bits: np.ndarray) -> np.ndarray:
    return bits ^ _noise("payload", MAX_BYTES + CHECK_BYTES)[: len(bits)]


def _bits(data: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(data, np.uint8))


def _check(header: Header, data: bytes) -> bytes:
    return crc32(data, crc32(header.packed())).to_bytes(CHECK_BYTES, "big")


@cache
def training() -> np.ndarray:
    return mapping("qpsk").symbols(_noise("training", TRAINING_SYMBOLS // 4))


def opening(header: Header) -> np.ndarray:
    """The training and the header."""
    bits = _bits(header.packed() * HEADER_COPIES) ^ _header_noise()
    return np.concatenate([training(), mapping("qpsk").symbols(bits)])


def encode(data: bytes, constellation: str) -> np.ndarray:
    header = Header(constellation, len(data))
    payload = mapping(constellation).symbols(_whitened(_bits(data + _check(header, data))))
    return np.concatenate([opening(header), payload])


def decode_header(symbols: np.ndarray) -> Header | None:
    """None if it is damaged, or of another version."""
    # In Gray QPSK each part of a symbol is one soft bit. An impulse must not outvote two copies.
    soft = np.tanh(symbols.view(np.float32)) * (1 - 2.0 * _header_noise())
    packed = np.packbits(soft.reshape(HEADER_COPIES, -1).sum(axis=0) > 0).tobytes()
    version, kind = divmod(packed[0], 16)
    if crc_hqx(packed, 0xFFFF) or version != VERSION or kind >= len(CONSTELLATIONS):
        return None
    return Header(CONSTELLATIONS[kind], int.from_bytes(packed[1:3], "big"))


def decode_payload(symbols: np.ndarray, header: Header) -> bytes | None:
    bits = mapping(header.constellation).bits(symbols)[: 8 * (header.length + CHECK_BYTES)]
    found = np.packbits(_whitened(bits)).tobytes()
    data = found[: header.length]
    return data if found[header.length :] == _check(header, data) else None
