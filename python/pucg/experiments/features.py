"""Each feature against its best peer, on signals that repeat with no seam."""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import signal

from pucg import blocks as ours
from pucg.blocks import stock
from pucg.blocks.polynomial import memory_polynomial
from pucg.blocks.timing import live_load, time_chain
from pucg.experiments import amplifier, delivery, echo, peers
from pucg.experiments.benchmark import PERIOD, Link, cyclic, interleaved_rates
from pucg.experiments.radio import FRAME, RAYLEIGH_PATHS
from pucg.filters.filter import AdaptiveFilter
from pucg.filters.fit import fit_filter
from pucg.filters.models.adaptive import AdaptiveModel
from pucg.frontend.front_end import FrontEnd
from pucg.packets.receiver import PacketReceiver
from pucg.packets.transmitter import PacketTransmitter
from pucg.settings.constellations import Geometry, power, qam, random_symbols
from pucg.signals import PAPER_CHANNEL, decibels, link_response, noise, upsample
from pucg.theory import regressors

Run = Callable[[int], float]  # the seconds that so many samples take
DOPPLER = 3e-4


class Contest(NamedTuple):
    feature: str
    peer: str
    ours: Run
    theirs: Run
    note: str = ""


def _chain(make: Callable[[], list[Any]], x: np.ndarray) -> Run:
    x = x.astype(np.complex64)
    return lambda count: time_chain(make(), x, count)[0]


def _calls(function: Callable[[], object], samples: int) -> Run:
    def run(count: int) -> float:
        calls, started = max(1, count // samples), perf_counter()
        for _ in range(calls):
            function()
        return (perf_counter() - started) * count / (calls * samples)

    return run


def _shaped(sent: np.ndarray, channel: tuple[complex, ...], extra: int = 0) -> np.ndarray:
    """At 2 samples a symbol and 26 dB, with `extra` samples in a period."""
    x = np.roll(cyclic(link_response(channel, 2), upsample(sent, 2)), -24)
    x = signal.resample(x, len(x) + extra) / power(x) ** 0.5
    return x + noise(np.random.default_rng(1), len(x), 5e-3)


def _faded(sent: np.ndarray) -> np.ndarray:
    rng, band = np.random.default_rng(2), np.abs(np.fft.fftfreq(PERIOD, 1.0)) < DOPPLER
    gains = [np.fft.ifft(noise(rng, PERIOD) * band) for _ in RAYLEIGH_PATHS]
    x = np.sum(
        [path * np.roll(sent, lag) * gains[lag] for lag, path in enumerate(RAYLEIGH_PATHS)], 0
    )
    return x / power(x) ** 0.5 + noise(rng, PERIOD, 10**-1.8)


def _equalizers() -> Iterator[Contest]:
    link = Link(30)
    sent, training = link.sent, link.sent[: link.trained]

    def our(
        known: np.ndarray = training, period: int = stock.ONCE, taps: int = 30, **options: Any
    ) -> list[Any]:
        return [
            stock.tagger(period),
            ours.equalizer_cc(taps, stock.POINTS, known, training_tag=stock.TAG, **options),
        ]

    def their(
        known: np.ndarray = training, period: int = stock.ONCE, taps: int = 30, **options: Any
    ) -> list[Any]:
        return [stock.tagger(period), stock.equalizer(taps, stock.late(known, taps), **options)]

    nlms, yardstick = "stock NLMS", _chain(their, link.x)
    yield Contest("Equalizer", nlms, _chain(our, link.x), yardstick)
    yield Contest(
        "3 feedback taps",
        "stock DFE",
        _chain(lambda: our(feedback_taps=3), link.x),
        _chain(lambda: their(feedback_taps=3), link.x),
    )
    yield Contest(
        "Forgetting 0.99",
        nlms,
        _chain(lambda: our(algorithm="exactcg:forgetting=0.99"), link.x),
        yardstick,
    )
    framed = sent.reshape(-1, 4 * FRAME).copy()
    framed[:, :48] = framed[0, :48]
    x = cyclic(PAPER_CHANNEL, framed.ravel()) + noise(np.random.default_rng(3), PERIOD, 0.1)
    setting = framed[0, :48], 4 * FRAME
    yield Contest(
        "Retraining every 1024",
        nlms,
        _chain(lambda: our(*setting), x),
        _chain(lambda: their(*setting), x),
    )
    x = _faded(framed.ravel())
    yield Contest(
        "Fading",
        nlms,
        _chain(lambda: our(*setting, 11, feedback_taps=2), x),
        _chain(lambda: their(*setting), x),
    )
    x = _shaped(sent, (1, 0.3j), extra=13)
    yield Contest(
        "Clock 100 ppm off",
        "Symbol Sync, NLMS, Costas",
        _chain(lambda: our(sps=2), x),
        _chain(lambda: [stock.symbol_sync(2), *their(taps=15), stock.costas()], x),
    )
    x = _shaped(random_symbols("16qam", PERIOD), (1, 0.4j, -0.2))
    blind = (
        (lambda: [ours.equalizer_cc(30, "16qam", sps=2, blind=True)]),
        (lambda: [stock.cma(30, 2)]),
    )
    errors = [time_chain(make(), x.astype(np.complex64), 20000, 9000)[1] for make in blind]
    turned = [y * np.exp(-0.25j * np.angle(-np.mean(y**4))) / power(y) ** 0.5 for y in errors]
    levels = " against ".join(f"{decibels(Geometry(qam(16)).evm(y) ** 2):.1f}" for y in turned)
    yield Contest(
        "Blind 16-QAM",
        "stock CMA",
        _chain(blind[0], x),
        _chain(blind[1], x),
        note=f"error {levels} dB at symbol 10,000",
    )


def _blind(name: str) -> list[Any]:
    return [ours.equalizer_cc(21, name, sps=2, blind=True)]


def _modulations() -> Iterator[Contest]:
    """Weak links, against the usual stock receiver, which has no equalizer."""
    sent = random_symbols("qpsk", PERIOD)
    plain = _shaped(sent, (1,), extra=5)
    turned = _shaped(sent * np.exp(0.25j * np.pi * np.arange(PERIOD)), (1,), extra=5)
    signals = {"qpsk": plain, "oqpsk": plain.real + 1j * np.roll(plain.imag, 1), "pi4qpsk": turned}
    for name, x in signals.items():
        x = x + noise(np.random.default_rng(2), len(x), 2 / 10**0.6)
        yield Contest(
            f"Blind {name} at 6 dB",
            "Symbol Sync, Costas",
            _chain(partial(_blind, name), x),
            _chain(lambda: [stock.symbol_sync(2), stock.costas()], x),
        )


def _others() -> Iterator[Contest]:
    rng = np.random.default_rng(0)
    x = noise(rng, PERIOD)
    front_end, samples = FrontEnd(2.048e6, 5e4, 2e5), x.astype(np.complex64)
    yield Contest(
        "Front end, 2.048 MS/s",
        "stock tuning filter and resampler",
        _calls(lambda: front_end.process(samples), len(x)),
        _chain(lambda: stock.tuner(2.048e6, 5e4, 2e5), x),
    )
    symbols = random_symbols("16qam", PERIOD) + x / 10
    yield Contest(
        "Soft bits",
        "stock soft decoder",
        _chain(lambda: [ours.soft_bits_cf("16qam")], symbols),
        _chain(lambda: [stock.soft_decoder()], symbols),
    )
    u, d = x.real[:20000], np.convolve(x.real[:20000], x.imag[:256])[:20000] + x.imag[-20000:]
    yield Contest(
        "Fit of 256 taps",
        "numpy.linalg.lstsq",
        _calls(lambda: fit_filter(u, d, 256), len(d)),
        _calls(lambda: np.linalg.lstsq(regressors(u, 256), d, rcond=None), len(d)),
    )


def _echo(num_taps: int) -> Contest:
    calls = [echo.call(np.random.default_rng(seed), num_taps) for seed in range(3)]

    def our(call: echo.Call) -> np.ndarray:
        return AdaptiveFilter(num_taps, dtype=np.float32).process(call.far, call.microphone)[1]

    def their(call: echo.Call) -> np.ndarray:
        return peers.speex_cancel(call.far, call.microphone, num_taps, echo.RATE)

    reductions = [
        np.mean([decibels(power(c.microphone) / power(run(c))) for c in calls])
        for run in (our, their)
    ]
    note, count = "echo down {:.1f} against {:.1f} dB".format(*reductions), len(calls[0].far)
    return Contest(
        f"Echo, {num_taps} taps",
        "speexdsp",
        _calls(lambda: our(calls[0]), count),
        _calls(lambda: their(calls[0]), count),
        note=note,
    )


def _models() -> Iterator[Contest]:
    x, d, model, taps, errors_db = amplifier.rivals()
    long = [np.tile(each, 4) for each in (x, d)]
    for frozen in False, True:
        native, plain = AdaptiveModel(model), AdaptiveModel(model, "numpy")
        if frozen:
            native.freeze()
            plain.freeze()
        yield Contest(
            f"Model, {len(model.terms)} terms, {'frozen' if frozen else 'adapting'}",
            "the same in NumPy",
            _calls(partial(native.process, *long), len(long[0])),
            _calls(partial(plain.process, *long), len(long[0])),
        )
    yield Contest(
        "Model block, frozen",
        "stock FIR blocks",
        _chain(lambda: [ours.adaptive_model_cc(model, simulates=True)], x),
        _chain(lambda: [memory_polynomial(taps)], x),
        note="{} orders of {} taps, error {:.1f} against {:.1f} dB".format(*taps.shape, *errors_db),
    )


def _modulators(coded: bool) -> tuple[Callable[[bytes], np.ndarray], ...]:
    """Ours and liquid-dsp's, at the same rate."""
    if coded:
        theirs = partial(delivery.liquid_frame, codes=delivery.HALF_RATE_LIQUID)
        return PacketTransmitter().modulate, theirs
    return PacketTransmitter(code=None).modulate, peers.liquid_frame


def _packets(size: int, coded: bool) -> Contest:
    rng, receiver = np.random.default_rng(0), PacketReceiver()
    streams = [
        delivery.stream_of([modulate(rng.bytes(size)) for _ in range(50)], (1,), 20, rng)
        if size
        else noise(rng, 2**17).astype(np.complex64)
        for modulate in _modulators(coded)
    ]
    receive = delivery.liquid_frames_in if coded else peers.liquid_frames_in
    return Contest(
        f"{'Coded' if coded else 'Uncoded'} packets, {size} B" if size else "Packets, idle channel",
        "liquid-dsp",
        _calls(lambda: receiver.process(streams[0]) + receiver.flush(), len(streams[0])),
        _calls(lambda: receive(streams[1]), len(streams[1])),
    )


def _contests() -> Iterator[Contest]:
    yield from _equalizers()
    yield from _modulations()
    yield from _others()
    yield from _models()
    if peers.library("speexdsp"):
        yield from map(_echo, (1024, 2048))
    if peers.library("liquid"):
        yield from (_packets(size, coded) for coded in (True, False) for size in (125, 1500))
        yield _packets(0, True)
        for coded, name in (True, "coded"), (False, "uncoded"):
            data = bytes(1500)
            sending = (_calls(partial(f, data), len(f(data))) for f in _modulators(coded))
            yield Contest(f"Sending {name} packets", "liquid-dsp", next(sending), next(sending))


def feature_rates(seconds: float, rounds: int) -> Iterator[tuple[Contest, float, float]]:
    """Input samples a second: ours, and the peer's."""
    for contest in _contests():
        our, their = interleaved_rates([contest.ours, contest.theirs], seconds, rounds, 4096)
        yield contest, our, their


def stock_rate(num_taps: int, sps: int, seconds: float, rounds: int) -> float:
    """Input samples a second of the stock NLMS, which does the same work on any signal."""
    sent = random_symbols(stock.POINTS, PERIOD)
    run = _chain(lambda: [stock.equalizer(num_taps, sent[:0], sps=sps)], _shaped(sent, (1,)))
    return interleaved_rates([run], seconds, rounds, 4096)[0]


def live_loads(rate: float, packet: int, seconds: float, rounds: int) -> dict[str, float]:
    """Shares of a core, with the stock NLMS first. The burst and packet blocks hear noise."""
    link = Link(30)
    training, idle = (
        link.sent[: link.trained],
        noise(np.random.default_rng(0), PERIOD).astype(np.complex64),
    )
    cases: dict[str, tuple[Callable[[], list[Any]], np.ndarray]] = {
        "stock NLMS": (
            lambda: [stock.tagger(), stock.equalizer(30, stock.late(training, 30))],
            link.x,
        ),
        "equalizer": (lambda: [ours.equalizer_cc(30, stock.POINTS, training)], link.x),
        "filter": (lambda: [ours.adaptive_filter_cc(30)], link.x),
        "bursts": (lambda: [ours.burst_receiver_c(21, "qpsk", training[:100] / 2, 500, 2)], idle),
        "packets": (lambda: [ours.packet_rx_c(2)], idle),
    }
    loads = [
        [live_load(make(), x, rate, packet, seconds) for make, x in cases.values()]
        for _ in range(rounds)
    ]
    return dict(zip(cases, np.median(loads, axis=0).tolist(), strict=True))
