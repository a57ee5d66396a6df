"""Truths that the product has no part in: a protocol's own check."""

from binascii import crc_hqx

import numpy as np


def ax25_frames(symbols):
    """The frames in BPSK symbols (NRZI, G3RUH scrambler) that pass their CRC."""
    line = (symbols.real > 0).astype(np.uint8)
    bits = 1 ^ line[1:] ^ line[:-1]
    bits = bits[17:] ^ bits[5:-12] ^ bits[:-17]
    frames = []
    for text in "".join(map(str, bits)).split("01111110"):
        text = text.replace("111110", "11111")
        if len(text) >= 136 and len(text) % 8 == 0:
            frame = int(text, 2).to_bytes(len(text) // 8, "big")
            if crc_hqx(frame, 0xFFFF) == 0x1D0F:
                frames.append(frame)
    return frames
