"""Each receiver's rate on the signals that a radio also delivers, drawn at random."""

from collections.abc import Callable, Iterable, Iterator
from time import process_time
from typing import NamedTuple

import numpy as np

from pucg.packets.receiver import PacketReceiver
from pucg.packets.transmitter import PacketTransmitter
from pucg.receivers.burst import BurstReceiver
from pucg.receivers.equalizer import Equalizer
from pucg.settings.constellations import power, random_symbols
from pucg.signals import noise, transmit

TAPS, SPS, CALL = 21, 2, 4096
# Samples of a good link that come first, so that the equalizer has something to lose.
GOOD = 4000
TRAINING = random_symbols("qpsk", 200)
RECEIVERS: dict[str, Callable[[], Callable[[np.ndarray], object]]] = {
    "Equalizer": lambda: Equalizer(TAPS, "qpsk", TRAINING, SPS).process,
    "BurstReceiver": lambda: BurstReceiver(TAPS, "qpsk", TRAINING[:100], 500, SPS).process,
    "PacketReceiver": lambda: PacketReceiver(SPS).process,
}


class Pace(NamedTuple):
    rate: float  # samples a second of processor time
    later: float  # the same over the second half, when any budget has been spent
    longest: float  # seconds, of one call


def signals(count: int, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """One of each kind, with its settings drawn at random."""
    n, channel = np.arange(count), np.append(1, noise(rng, 2, 0.1))

    def link(name: str, sps: float = SPS) -> np.ndarray:
        sent = np.append(TRAINING, random_symbols(name, count, rng))
        x = transmit(sent, channel, 80, rng, sps)[:count]
        return x / power(x) ** 0.5

    def tone(swing: float = 0) -> np.ndarray:
        cycles = rng.uniform(-0.25, 0.25) + swing * np.sin(n * 10 ** rng.uniform(-4, -2.5))
        return np.exp(2j * np.pi * np.cumsum(cycles)) * 10 ** rng.uniform(-0.5, 0.5)

    good, sender = link("qpsk"), PacketTransmitter(sps=3)
    kinds = {
        "good link": good,
        "noise": noise(rng, count),
        "weak": good + noise(rng, count, 10 ** rng.uniform(-0.3, 0.3)),
        "too weak": good + noise(rng, count, 10 ** rng.uniform(0.6, 1)),
        "intermittent": good * (n // int(10 ** rng.uniform(3, 4.5)) % 2 == 0),
        "tones": tone() + tone(),
        "link under a sweep": good + tone(swing=0.05),
        "impulses": good + 30 * noise(rng, count) * (rng.random(count) < 10 ** rng.uniform(-4, -2)),
        "wrong modulation": link(str(rng.choice(["bpsk", "8psk", "64qam"]))),
        "wrong rate": link("qpsk", rng.uniform(2.1, 4)),
        "foreign packets": np.resize(
            np.append(sender.modulate(rng.bytes(200)), n[:999] * 0), count
        ),
    }
    for kind, x in kinds.items():
        yield (
            kind,
            (np.append(good[:GOOD], x[GOOD:]) + noise(rng, count, 0.01)).astype(np.complex64),
        )


def pace(process: Callable[[np.ndarray], object], x: np.ndarray) -> Pace:
    times = [process_time()]
    for start in range(0, len(x), CALL):
        process(x[start : start + CALL])
        times.append(process_time())
    half = len(times) // 2 - 1
    later = (len(x) - half * CALL) / (times[-1] - times[half])
    return Pace(len(x) / (times[-1] - times[0]), later, float(np.diff(times).max()))


def worst(paces: Iterable[Pace]) -> Pace:
    rates, laters, calls = zip(*paces, strict=True)
    return Pace(min(rates), min(laters), max(calls))


def slowest(count: int, draws: int) -> dict[str, dict[str, Pace]]:
    """For each kind of signal and each receiver, the worst of the draws."""
    paces: dict[str, dict[str, Pace]] = {}
    for draw in range(draws):
        for kind, x in signals(count, np.random.default_rng(draw)):
            for name, make in RECEIVERS.items():
                new = pace(make(), x)
                paces[kind][name] = worst([paces.setdefault(kind, {}).get(name, new), new])
    paces["Slowest"] = {name: worst(each[name] for each in paces.values()) for name in RECEIVERS}
    return paces
