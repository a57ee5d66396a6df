"""CCSDS frames through gr-fec's rate-1/2 convolutional code."""

import numpy as np

import pucg
from gnuradio import blocks, fec, gr

MARKER = np.unpackbits(np.frombuffer(bytes.fromhex("1ACFFC1D"), np.uint8))
FRAME = 2080  # bits, and so QPSK symbols
CODE = 7, 2, [79, -109], 0


def through(*chain):
    top = gr.top_block()
    top.connect(*chain)
    top.run()
    return np.array(chain[-1].data())


def random_frames(count, rng):
    frames = rng.integers(0, 2, (count, FRAME), np.uint8)
    frames[:, : len(MARKER)] = MARKER
    return frames


def encoded(frames):
    encoder = fec.extended_encoder(
        fec.cc_encoder_make(FRAME, *CODE, fec.CC_STREAMING, False), None, "11"
    )
    return through(blocks.vector_source_b(frames.ravel()), encoder, blocks.vector_sink_b())


def decoded(symbols):
    # It errs where its blocks join, at any SNR, so it gets one block.
    decoder = fec.cc_decoder.make(len(symbols) - 64, *CODE, -1, fec.CC_STREAMING, False)
    soft = pucg.BitMapping("qpsk").soft_bits(symbols, scaled=True)
    return through(
        blocks.vector_source_f(soft),
        fec.extended_decoder(decoder, None, puncpat="11"),
        blocks.vector_sink_b(),
    ).astype(np.uint8)


def delivered(frames, *streams):
    """How many of the frames lie whole in any of these streams of bits."""
    everything = b"\2".join(bits.astype(np.uint8).tobytes() for bits in streams)
    starts = np.flatnonzero(
        np.correlate(np.frombuffer(everything, np.uint8) - 0.5, MARKER - 0.5) >= len(MARKER) / 4
    )
    found = {everything[at : at + FRAME] for at in starts}
    return sum(frame.tobytes() in found for frame in frames)


def delivered_at_any_rotation(frames, symbols):
    """The code is transparent, so half a turn only inverts the bits."""
    streams = decoded(symbols), decoded(1j * symbols)
    return delivered(frames, *streams, *(1 - bits for bits in streams))
