"""Our equalizer and the stock ones under fading and under clock error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pucg.blocks import equalizer_cc, stock
from pucg.blocks.timing import time_chain
from pucg.settings.constellations import nearest, power, random_symbols
from pucg.signals import transmit

FRAME, TRAINING = 256, 48
RAYLEIGH_PATHS, MILD_CHANNEL = (1, 0.708, 0.5), (1, 0.3j, -0.15)
STEPS = (0.03, 0.1, 0.3)


def frames(count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows that each begin with the same training."""
    sent = random_symbols(stock.POINTS, count * FRAME, rng).reshape(count, FRAME)
    sent[:, :TRAINING] = sent[0, :TRAINING]
    return sent


def _payload_ser(chain: list[Any], x: np.ndarray, sent: np.ndarray, delay: int) -> float:
    x = (x * (power(stock.POINTS) / power(x)) ** 0.5).astype(np.complex64)
    y = time_chain(chain, x, len(x), delay)[1]
    count = min(len(y) // FRAME, len(sent))
    decided, truth = (
        nearest(each.ravel()[: count * FRAME], stock.POINTS).reshape(count, FRAME)
        for each in (y, sent)
    )
    return float(np.mean((decided != truth)[2:, TRAINING:]))


def under_fading(doppler: float, snr_db: float, symbols: int, seed: int) -> dict[str, float]:
    """Three Rayleigh paths at one sample a symbol. The stock equalizer has its best step."""
    rng = np.random.default_rng(seed)
    sent = frames(symbols // FRAME, rng)
    x, known = (
        transmit(sent.ravel(), RAYLEIGH_PATHS, snr_db, rng, doppler=doppler),
        sent[0, :TRAINING],
    )
    ours = equalizer_cc(11, stock.POINTS, known, training_tag=stock.TAG, feedback_taps=2)
    # Its tag comes late by our delay, so that it aims at the same symbols.
    delayed = np.append(x[ours.delay() - FRAME :], x)
    theirs = (
        _payload_ser(
            [stock.tagger(FRAME), stock.equalizer(11, known, step=step, feedback_taps=taps)],
            delayed,
            sent,
            FRAME,
        )
        for step in STEPS
        for taps in (0, 2)
    )
    return {
        "gr-pucg": _payload_ser([stock.tagger(FRAME), ours], x, sent, ours.delay()),
        "stock NLMS": min(theirs),
    }


def under_clock_error(ppm: float, snr_db: float, symbols: int, seed: int) -> dict[str, float]:
    """Mild multipath at 2 samples a symbol, with one training. Symbol Sync has its best delay."""
    rng = np.random.default_rng(seed)
    sent = random_symbols(stock.POINTS, symbols // FRAME * FRAME, rng)
    x, known = transmit(sent, MILD_CHANNEL, snr_db, rng, 2, ppm=ppm), sent[: 2 * FRAME]
    ours = equalizer_cc(31, stock.POINTS, known, 2)

    def their(delay: int, synchronised: bool) -> float:
        front = [stock.symbol_sync(2)] if synchronised else []
        late = np.roll(sent, delay)[: len(known)]
        equalizer = stock.equalizer(15 if synchronised else 31, late, sps=1 if synchronised else 2)
        return _payload_ser([*front, stock.tagger(), equalizer], x, sent.reshape(-1, FRAME), delay)

    return {
        "gr-pucg": _payload_ser([ours], x, sent.reshape(-1, FRAME), ours.delay()),
        "stock NLMS": their(8, False),
        "Symbol Sync and stock NLMS": min(their(delay, True) for delay in (6, 10)),
    }


COMPARISONS: dict[str, tuple[Callable[..., dict[str, float]], str, tuple[float, ...], float]] = {
    "fading": (under_fading, "Doppler, cycles a symbol", (1e-4, 3e-4, 1e-3, 2e-3, 4e-3), 18),
    "clock": (under_clock_error, "Clock error, ppm", (10, 50, 200, 1000, 4000), 12),
}
