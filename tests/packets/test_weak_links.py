"""Coded packets near the noise, with timing, carrier, clock and level unknown."""

import numpy as np
import pmt
import pytest

import pucg
from gnuradio import blocks, gr
from helpers import COMPLEX_CHANNEL, rotated
from pucg.blocks import packet_rx_c
from pucg.packets import turbo
from pucg.packets.code import RATES
from pucg.signals import PAPER_CHANNEL, fading, noise
from radios import through_the_air

PROAKIS_B = (0.407, 0.815, 0.407)


def link(size, channel, snr_db, count=20, name="qpsk", code="1/2", ppm=100, change=None, seed=0):
    """Each packet has its own timing and carrier. `change` does more to its samples."""
    rng, transmitter = np.random.default_rng(seed), pucg.PacketTransmitter(name, 2, code)
    sent, parts = [rng.bytes(size) for _ in range(count)], []
    for data in sent:
        burst = transmitter.modulate(data)
        x = np.pad(burst, rng.integers(20, 300, 2))
        x = through_the_air(x, channel, 200, rng, rng.choice([-ppm, ppm]), rng.uniform(-0.03, 0.03))
        x = (change(x, rng) if change else x) * np.exp(2j * np.pi * rng.random())
        parts.append(x + noise(rng, len(x), 2 * np.var(burst[12:-12]) / 10 ** (snr_db / 10)))
    return sent, (10 ** rng.uniform(-4, 4) * np.concatenate(parts)).astype(np.complex64)


def received(x, **options):
    receiver = pucg.PacketReceiver(**options)
    return receiver.process(x) + receiver.flush()


def share(sent, x, **options):
    found = [packet.data for packet in received(x, **options)]
    assert set(found) <= set(sent)
    return len(found) / len(sent)


@pytest.mark.parametrize("size", [100, 1500])
@pytest.mark.parametrize(
    ("channel", "snr_db"), [((1,), 2), (PAPER_CHANNEL, 2), (PROAKIS_B, 5), (COMPLEX_CHANNEL, 2.5)]
)
def test_nine_in_ten_arrive(size, channel, snr_db):
    assert share(*link(size, channel, snr_db, 40)) >= 0.9


def test_the_block_receives_what_the_class_does_however_the_input_is_cut():
    _, x = link(300, PROAKIS_B, 3.5)
    top, receiver, sink = gr.top_block(), packet_rx_c(), blocks.message_debug()
    top.connect(blocks.vector_source_c(x), receiver)
    top.msg_connect(receiver, "packets", sink, "store")
    top.run(333)
    packets = received(x)
    assert 5 < receiver.count() == len(packets) and receiver.last() == packets[-1]
    metadata = pmt.to_python(pmt.car(sink.get_message(0)))
    assert (metadata["code"], metadata["rounds"]) == ("1/2", packets[0].rounds)


def test_turbo_rounds_gain_and_are_not_spent_on_a_good_packet():
    sent, x = link(1000, PROAKIS_B, 5)
    assert share(sent, x, rounds=0) < 0.1 and share(sent, x) == 1
    assert [packet.rounds for packet in received(link(1000, PAPER_CHANNEL, 6)[1])] == [0] * 20


def test_a_hopeless_packet_is_soon_given_up(monkeypatch):
    rounds, learn = [], turbo.FrameEstimate.learn
    monkeypatch.setattr(turbo.FrameEstimate, "learn", lambda *given: rounds.append(learn(*given)))
    receiver = pucg.PacketReceiver()
    assert receiver.process(link(60000, (1,), 6, 4, "64qam")[1]) + receiver.flush() == []
    assert receiver.failed == 4 and len(rounds) <= 4 * 8


# Es/N0 in dB that is enough at each rate, with no multipath.
ENOUGH = {
    "bpsk": (-1, 1, 2.2, 3.5),
    "qpsk": (2, 4, 5.2, 6.5),
    "8psk": (5.5, 8, 9.5, 11),
    "16qam": (7.5, 10, 11.5, 13),
    "64qam": (12, 15.2, 17, 18.7),
    "256qam": (16.3, 20, 22, 24.3),
}


@pytest.mark.parametrize("name", ENOUGH)
@pytest.mark.parametrize("code", RATES)
def test_every_constellation_and_rate_is_near_its_limit(name, code):
    assert share(*link(700, (1,), ENOUGH[name][RATES.index(code)], 10, name, code)) >= 0.9


def faded(doppler, k=0):
    def change(x, rng):
        return x * (k**0.5 + fading(rng, doppler, np.arange(len(x)) / 2)) / (k + 1) ** 0.5

    return change


def fading_echoes(x, rng):
    echoes = (size * faded(2e-4)(np.roll(x, lag), rng) for lag, size in ((2, 0.4), (5, 0.3)))
    return (x + sum(echoes)) / 1.25**0.5


def impulses(x, rng):
    return x + 10 ** rng.uniform(1, 9) * (rng.random(len(x)) < 5e-4) * (np.arange(len(x)) > 1000)


def doppler_ramp(x, rng):
    return x * np.exp(2j * np.pi * 5e-7 / 8 * np.arange(len(x)) ** 2)


def phase_noise(x, rng):
    return x * np.exp(1j * np.cumsum(rng.normal(0, 0.01, len(x))))


HARDSHIPS = {
    "Rician": (6, {"change": faded(1e-3, 10)}),
    "Rayleigh": (14, {"change": faded(1e-3)}),
    "fading echoes": (6, {"change": fading_echoes}),
    "fading echoes in 16-QAM": (14, {"change": fading_echoes, "name": "16qam"}),
    "impulses": (5, {"change": impulses}),
    "a Doppler ramp": (2.5, {"change": doppler_ramp}),
    "phase noise": (3, {"change": phase_noise}),
    "DC": (2.5, {"change": lambda x, rng: x + 2}),
    "an inverted spectrum": (2.5, {"change": lambda x, rng: x.conj()}),
    "900 ppm": (2.5, {"ppm": 900}),
    "900 ppm in 256-QAM": (28, {"ppm": 900, "name": "256qam", "code": "5/6"}),
}


@pytest.mark.parametrize("name", HARDSHIPS)
def test_a_packet_bears(name):
    snr_db, options = HARDSHIPS[name]
    assert share(*link(1000, (1, 0.3j), snr_db, **options)) >= 0.9


@pytest.mark.parametrize("carrier_db", [-12, 0, 10, 20])
@pytest.mark.parametrize("size", [100, 1500])
def test_a_carrier_in_the_band_is_borne(size, carrier_db):
    sent, x = link(size, (1,), 5)
    assert share(sent, x + rotated(np.full(len(x), x.std() * 10 ** (carrier_db / 20)), 0.11)) >= 0.9


def test_two_antennas_gain_3_db_and_cancel_a_jammer():
    rng, (sent, x) = np.random.default_rng(0), link(500, (1,), 100)
    x = np.outer([1, 0.6 + 0.8j], x / np.median(np.abs(x)))
    x += noise(rng, x.size, 2 / 10 ** (-0.3 / 10)).reshape(x.shape)
    assert share(sent, x, inputs=2) >= 0.9 and share(sent, x[0]) == 0
    jammer = np.outer([1, -0.6 - 0.8j], noise(rng, x.shape[1], 100))
    assert share(sent, x + jammer, inputs=2) >= 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_what_a_packet_reports_is_true(sign):
    rng, x = np.random.default_rng(0), pucg.PacketTransmitter().modulate(bytes(5000))
    x = through_the_air(np.pad(x, 200), (1,), 6, rng, ppm=300, offset=0.02)
    (packet,) = received(x if sign > 0 else x.conj())
    assert packet.snr_db == pytest.approx(6, abs=0.5) and packet.code == "1/2"
    assert packet.frequency == pytest.approx(sign * 0.02, abs=5e-5)
    assert packet.clock_ppm == pytest.approx(300, abs=20)
