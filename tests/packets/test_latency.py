"""How soon a packet is delivered, whatever the receiver heard before it."""

import numpy as np
import pytest

import pucg
from helpers import rotated
from pucg.acquisition.finder import RENEWAL
from pucg.frontend.history import History
from pucg.packets import format as packet_format
from pucg.packets import turbo
from pucg.packets.receiver import LOST_HEADERS
from pucg.signals import noise, transmit

BURST = pucg.PacketTransmitter().modulate(bytes(range(100)))
BURST /= np.std(BURST)
# Over an hour at 2 MS/s, and more than 32 bits can count.
HOUR = 2**33
QUIET = 200_000


def wait(receiver, background):
    """Send one packet, at an Es/N0 of 10 dB, near the end. Returns it, and its delay in symbols."""
    start = len(background) - len(BURST) - 1000
    x = background + noise(np.random.default_rng(1), len(background), 0.2)
    x[start:-1000] += BURST
    assert not receiver.process(x[:start])
    for at in range(start, len(x), 2):
        if packets := receiver.process(x[at : at + 2]):
            assert packets[0].data == bytes(range(100))
            return packets[0].start - start, (at + 2 - start - len(BURST)) / 2
    pytest.fail("the packet was lost")


def skip_ahead(receiver, samples):
    """In noise, only the positions tell one time from another."""
    finder, resampler = receiver._finder, receiver._resampler
    own = [each for each in vars(resampler).values() if isinstance(each, History)]
    for history in finder.history, *own:
        history.first, history.end = history.first + samples, history.end + samples
    finder.searched, finder._renewal = finder.searched + samples, finder._renewal + samples
    finder._scores, resampler.count = None, resampler.count + samples


def test_a_packet_after_an_hour_of_noise_comes_at_once():
    receiver = pucg.PacketReceiver()
    assert not receiver.process(noise(np.random.default_rng(2), QUIET, 0.2))
    skip_ahead(receiver, HOUR)
    start, delay = wait(receiver, np.zeros(QUIET))
    assert start == HOUR + QUIET + 12 and delay <= 16


BACKGROUNDS = {
    "a carrier": lambda: rotated(np.full(QUIET, 10), 0.07),
    "a carrier that has just been learned": lambda: np.r_[
        np.zeros(QUIET), rotated(np.full(2 * 512 * (RENEWAL + 1) + len(BURST) + 1000, 10), -0.11)
    ],
    "a hopping carrier that has spent the budget": lambda: np.r_[
        np.exp(1j * np.cumsum(np.random.default_rng(3).uniform(-3, 3, 2000).repeat(200))),
        np.zeros(len(BURST) + 1000),
    ],
}


@pytest.mark.parametrize("name", BACKGROUNDS)
def test_a_packet_comes_at_once_beside(name):
    assert wait(pucg.PacketReceiver(), BACKGROUNDS[name]())[1] <= 32


def test_trainings_with_no_header_cannot_hold_the_receiver_up(monkeypatch):
    calls, decode = [], turbo.TurboEqualizer.decode
    monkeypatch.setattr(turbo.TurboEqualizer, "decode", lambda *a: calls.append(1) or decode(*a))
    x = transmit(np.tile(packet_format.training(), 100), [1], 20, np.random.default_rng(4), 2)
    receiver = pucg.PacketReceiver()
    packets = receiver.process(np.r_[x, np.zeros(1000), BURST]) + receiver.flush()
    assert len(packets) == 1 and receiver.failed >= 99
    assert LOST_HEADERS <= len(calls) <= LOST_HEADERS + 3
