"""The share of packets that arrive, beside liquid-dsp's."""

from collections.abc import Callable, Sequence
from ctypes import c_long, c_void_p

import numpy as np

from pucg.experiments import peers
from pucg.packets.receiver import PacketReceiver
from pucg.packets.transmitter import PacketTransmitter
from pucg.settings.constellations import power
from pucg.signals import PAPER_CHANNEL, fir, noise, upsample

CHANNELS = {
    "No multipath": (1,),
    "Mild multipath": (1, 0.35j, -0.2),
    "The paper's channel": PAPER_CHANNEL,
    "Proakis B": (0.407, 0.815, 0.407),
}
SNRS_DB, PAYLOAD, OFFSET = (*(k / 2 for k in range(-2, 12)), *range(6, 21)), 125, 0.003
# Debian's liquid-dsp has no convolutional codes. Of the others, Golay's with a soft Hamming code
# inside it, at rate 1/4, needs the least SNR; Golay's alone has our default rate.
STRONGEST_LIQUID, HALF_RATE_LIQUID = (b"g2412", b"h84"), (b"g2412", b"none")


def stream_of(
    bursts: Sequence[np.ndarray],
    channel: Sequence[complex],
    snr_db: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Bursts at 2 samples a symbol with gaps, through the channel and off frequency."""
    parts = [part for burst in bursts for part in (np.zeros(rng.integers(100, 300)), burst)]
    response = upsample(np.array(channel), 2) / np.linalg.norm(channel)
    x = fir(response, np.concatenate([*parts, np.zeros(400)]))
    x = x * np.exp(1j * np.pi * OFFSET * np.arange(len(x)))
    return (x + noise(rng, len(x), 2 * power(bursts[0][64:-64]) / 10 ** (snr_db / 10))).astype(
        np.complex64
    )


def liquid_frame(data: bytes, codes: tuple[bytes, bytes] = STRONGEST_LIQUID) -> np.ndarray:
    x = np.empty(32 * len(data) + 2048, np.complex64)
    send = peers.library("liquid").send_coded_frame
    return x[: send(data, len(data), *codes, c_void_p(x.ctypes.data))]


def liquid_frames_in(x: np.ndarray) -> int:
    """With soft decisions."""
    x = np.ascontiguousarray(x, np.complex64)
    return peers.library("liquid").receive_coded_frames(c_void_p(x.ctypes.data), c_long(len(x)), 1)


def delivered(channel: Sequence[complex], count: int) -> dict[str, list[float]]:
    """For each of SNRS_DB. Once all have arrived twice running, the rest are not tried."""
    rng, receiver = np.random.default_rng(0), PacketReceiver()
    links: dict[str, tuple[Callable, Callable]] = {
        "gr-pucg": (
            PacketTransmitter().modulate,
            lambda x: len(receiver.process(x) + receiver.flush()),
        )
    }
    if peers.library("liquid"):
        links["liquid-dsp"] = liquid_frame, liquid_frames_in
    curves: dict[str, list[float]] = {name: [] for name in links}
    for (modulate, receive), shares in zip(links.values(), curves.values(), strict=True):
        bursts = [modulate(rng.bytes(PAYLOAD)) for _ in range(count)]
        for snr_db in SNRS_DB:
            settled = shares[-2:] == [1, 1]
            shares.append(
                1 if settled else receive(stream_of(bursts, channel, snr_db, rng)) / count
            )
    return curves


def snr_for(shares: Sequence[float], wanted: float = 0.9) -> float | None:
    """The SNR at which this share first arrives."""
    first = next((k for k, share in enumerate(shares) if share >= wanted), None)
    if first is None:
        return None
    around = slice(max(0, first - 1), first + 1)
    return float(np.interp(wanted, shares[around], SNRS_DB[around]))
