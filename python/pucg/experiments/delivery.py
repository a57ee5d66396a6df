"""The share of packets that arrive, beside liquid-dsp's."""

from collections.abc import Sequence

import numpy as np

from pucg.experiments import peers
from pucg.packets.receiver import PacketReceiver, PacketTransmitter
from pucg.settings.constellations import power
from pucg.signals import PAPER_CHANNEL, fir, noise, upsample

CHANNELS = {
    "No multipath": (1,),
    "Mild multipath": (1, 0.35j, -0.2),
    "The paper's channel": PAPER_CHANNEL,
}
SNRS_DB, PAYLOAD, OFFSET = tuple(range(6, 21)), 125, 0.003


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


def delivered(channel: Sequence[complex], count: int) -> dict[str, list[float]]:
    """For each of SNRS_DB."""
    rng, receiver = np.random.default_rng(0), PacketReceiver()
    links = {
        "gr-pucg": (
            PacketTransmitter().modulate,
            lambda x: len(receiver.process(x) + receiver.flush()),
        )
    }
    if peers.library("liquid"):
        links["liquid-dsp"] = peers.liquid_frame, peers.liquid_frames_in  # type: ignore[assignment]
    shares = {}
    for name, (modulate, receive) in links.items():
        bursts = [modulate(rng.bytes(PAYLOAD)) for _ in range(count)]
        shares[name] = [receive(stream_of(bursts, channel, snr, rng)) / count for snr in SNRS_DB]
    return shares


def snr_for_half(shares: Sequence[float]) -> float | None:
    """The SNR at which half arrive."""
    rising = np.maximum.accumulate(shares)
    return float(np.interp(0.5, rising, SNRS_DB)) if rising[-1] >= 0.5 else None
