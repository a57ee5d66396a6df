"""Bytes in and bytes out."""

import pickle
import tracemalloc
from binascii import crc32, crc_hqx
from hashlib import shake_128
from itertools import count, pairwise
from math import gcd
from pathlib import Path

import numpy as np
import pytest

import pucg
from helpers import BACKENDS, rotated
from parity import parity_of
from pucg.packets import format as packet_format
from pucg.signals import PAPER_CHANNEL, fading, noise
from radios import through_the_air


def receive(x, receiver=None):
    receiver = receiver or pucg.PacketReceiver()
    return [packet.data for packet in receiver.process(x) + receiver.flush()]


@pytest.mark.parametrize(("version", "code"), [(1, None), (2, "3/4")])
def test_the_stored_waveform_is_still_sent_and_received(version, code):
    stored = np.load(Path(__file__).with_name(f"packet_version_{version}.npy"))
    np.testing.assert_allclose(
        pucg.PacketTransmitter("16qam", code=code).modulate(b"gr-pucg"), stored, atol=1e-5
    )
    assert receive(stored) == [b"gr-pucg"]


def whitened(data, purpose):
    key = shake_128(b"pucg " + purpose).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, key, strict=True))


def bits_of(data):
    return np.unpackbits(np.frombuffer(data, np.uint8))


def qpsk(bits):
    return (2.0 * bits - 1).view(complex) / 2**0.5


@pytest.mark.parametrize(("length", "frames"), [(0, 1), (121, 1), (2000, 2)])
def test_version_2_is_as_the_manual_states_it(length, frames):
    def frame(data):
        words = -(-8 * len(data) // 972)
        used = -(-8 * len(data) // words)
        size = 27 * -(-used // 324)
        shares = np.append(bits_of(data), np.zeros(words * used - 8 * len(data))).reshape(words, -1)
        parity = parity_of(np.pad(shares, ((0, 0), (0, 12 * size - used))), size, "1/2")
        bits = np.hstack([shares, parity]).ravel()
        step = next(k for k in count(382 * len(bits) // 1000) if gcd(k, len(bits)) == 1)
        groups = qpsk(bits[np.arange(-(-len(bits) // 30) * 30) * step % len(bits)]).reshape(-1, 15)
        pilots = qpsk(bits_of(whitened(bytes(len(groups)), b"pilots")))[: len(groups)]
        return np.insert(groups, 8, pilots, axis=1).ravel()

    data, fields = np.random.default_rng(0).bytes(length), b"\x21" + length.to_bytes(2, "big")
    header = fields + crc_hqx(fields, 0xFFFF).to_bytes(2, "big")
    payload = whitened(data + crc32(header + data).to_bytes(4, "big"), b"payload")
    ends = [len(payload) * k // frames for k in range(frames + 1)]
    parts = [qpsk(bits_of(whitened(bytes(32), b"training"))), frame(whitened(header, b"header"))]
    parts += [frame(payload[start:stop]) for start, stop in pairwise(ends)]
    np.testing.assert_allclose(
        packet_format.encode(data, "qpsk", "1/2"), np.concatenate(parts), atol=1e-6
    )


def test_version_1_is_as_the_manual_states_it():
    fields = bytes([0x11, 0, 2])
    header = fields + crc_hqx(fields, 0xFFFF).to_bytes(2, "big")
    payload = b"hi" + crc32(header + b"hi").to_bytes(4, "big")
    sent = (
        whitened(bytes(32), b"training")
        + whitened(3 * header, b"header")
        + whitened(payload, b"payload")
    )
    np.testing.assert_allclose(
        packet_format.encode(b"hi", "qpsk", None), qpsk(bits_of(sent)), atol=1e-6
    )


either_version = pytest.mark.parametrize("code", [None, "1/2"])


@pytest.mark.parametrize("gaps", [0, 3000])
@pytest.mark.parametrize(
    ("level", "ppm", "code"),
    [(1, 100, None), (1e-5, -100, None), (3e4, 100, None), (1e-5, 100, "1/2")],
)
def test_packets_cross_the_papers_channel(gaps, level, ppm, code):
    rng, transmitter = np.random.default_rng(gaps), pucg.PacketTransmitter(code=code)
    sizes = [1, 1500, *rng.integers(1, 1500, 198)]
    sent = [rng.bytes(size) if index % 3 else bytes(int(size)) for index, size in enumerate(sizes)]
    x = np.concatenate(
        [np.append(np.zeros(rng.integers(gaps + 1)), transmitter.modulate(data)) for data in sent]
    )
    found = receive(level * through_the_air(x, PAPER_CHANNEL, 20, rng, ppm, offset=0.005, dc=2))
    assert len(found) >= 0.99 * len(sent) and set(found) <= set(sent)


@either_version
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sps", [1.5, 2, 4.096])
@pytest.mark.parametrize("name", packet_format.CONSTELLATIONS)
def test_every_constellation_rate_and_cut(backend, sps, name, code):
    rng = np.random.default_rng(0)
    sent = [b"", rng.bytes(200), b"x"]
    bursts = [
        pucg.PacketTransmitter(name, sps, code, backend=backend).modulate(data) for data in sent
    ]
    x = np.concatenate([np.zeros(500), *bursts])
    assert np.abs(x).max() <= 0.95
    x = rotated(x, 0.01 / sps) + noise(rng, len(x), 1e-6)
    receiver, packets = pucg.PacketReceiver(sps, backend=backend), []
    for piece in np.split(x, np.sort(rng.integers(len(x), size=20))):
        packets += receiver.process(piece)
        receiver = pickle.loads(pickle.dumps(receiver))
    packets += receiver.flush()
    assert [packet.data for packet in packets] == sent and receiver.failed == 0
    assert packets[0].start == pytest.approx(500 + 6 * sps, abs=sps)
    assert packets[1].constellation == name and packets[1].frequency == pytest.approx(
        0.01, abs=1e-4
    )


@either_version
@pytest.mark.parametrize("seed", range(4))
def test_the_longest_packets_arrive_under_slow_fading(seed, code):
    rng = np.random.default_rng(seed)
    x = pucg.PacketTransmitter(code=code).modulate(data := rng.bytes(60000))
    times = np.arange(len(x)) / 2
    echoes = sum(
        size * np.roll(x, 2 * lag) * fading(rng, 2e-5, times)
        for lag, size in ((0, 0.25), (1, 0.3), (2, 0.2))
    )
    assert receive(through_the_air(x + echoes, (1,), 26, rng, 100, offset=0.003)) == [data]


@pytest.mark.parametrize(
    ("code", "header", "payload", "wait"),
    [(None, np.s_[270:390], np.s_[400:410], 10000), ("1/2", np.s_[270:680], np.s_[700:], 36000)],
)
def test_damage_is_counted_and_never_hides_the_next_packet(code, header, payload, wait):
    rng, transmitter = np.random.default_rng(0), pucg.PacketTransmitter(code=code)
    long, short = transmitter.modulate(bytes(60000)), transmitter.modulate(b"next")
    bad_header, bad_payload = long[: header.stop + 110].copy(), short.copy()
    bad_header[header] = noise(rng, len(bad_header[header]), 0.3)
    bad_payload[payload] = bad_payload[payload].conj() if code else -bad_payload[payload]
    for damaged in bad_header, bad_payload, long[:3000]:
        receiver = pucg.PacketReceiver()
        x = np.concatenate([damaged, short, np.zeros(wait)])
        assert [packet.data for packet in receiver.process(x + noise(rng, len(x), 1e-4))] == [
            b"next"
        ]
        assert (receiver.received, receiver.failed) == (1, 1)


def test_noise_gives_nothing_and_memory_stays_level():
    rng, receiver, peaks = np.random.default_rng(0), pucg.PacketReceiver(), []
    burst = pucg.PacketTransmitter().modulate(b"data")
    tracemalloc.start()
    try:
        for _ in range(12):
            assert receiver.process(noise(rng, 200_000)) == []
            assert len(receiver.process(np.append(burst, np.zeros(1000)))) == 1
            peaks.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert peaks[-1] < peaks[2] + 200_000


@pytest.mark.parametrize(
    ("data", "named"),
    [(bytes(65536), "at most 65535"), ("text", "bytes, not str"), (np.ones(3), "8 each")],
    ids=range(3),
)
def test_what_cannot_be_sent_is_named(data, named):
    with pytest.raises((ValueError, TypeError), match=named):
        pucg.PacketTransmitter().modulate(data)


@pytest.mark.parametrize("code", ["1/3", 0.5, "none"])
def test_an_unknown_code_is_named(code):
    with pytest.raises(ValueError, match="'1/2', '2/3', '3/4', '5/6' or None"):
        pucg.PacketTransmitter(code=code)
