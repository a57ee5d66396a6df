"""The two equalizer engines, sample by sample, through what a radio link does."""

import numpy as np
import pytest

import pucg
from helpers import COMPLEX_CHANNEL, QAM16, QPSK, events_of, link, modulated, rotated
from pucg.signals import noise


def drift():
    sent, x = link(5000, COMPLEX_CHANNEL, 22, sps=2, ppm=300)
    return sent, x * np.exp(1j * (0.01 * np.arange(len(x)) + 1e-7 * np.arange(len(x)) ** 2)), {}


def dropout():
    sent, x = link(5000, COMPLEX_CHANNEL, 28, QAM16)
    x[1500:2100] = noise(np.random.default_rng(1), 600, 1e-3)
    x[2100:] = x[2100:] / 3 + 0.1
    x[4000] = np.nan
    return sent, rotated(x, 0.002), {"constellation": QAM16, "sps": 1}


def fading():
    sent, x = link(4000, (1, 0.7, 0.5), 22, doppler=3e-4)
    return sent, x, {"sps": 1, "num_taps": 11, "feedback_taps": 2}


def weak():
    sent, x = link(5000, (1, 0.3j), 11, QAM16, sps=2, ppm=50)
    return sent, rotated(x, 0.001), {"constellation": QAM16}


def phase_noise():
    sent, x = link(2000, (1, 0.3j), 13, pucg.psk(8))
    steps = np.random.default_rng(2).normal(0, 0.03, len(x))
    return sent, x * np.exp(1j * steps.cumsum()), {"constellation": "8psk", "sps": 1}


def offset():
    sent = pucg.random_symbols(QPSK, 2000)
    x = modulated("oqpsk", sent, 4, 8, np.random.default_rng(0))
    return sent, x, {"constellation": "oqpsk", "sps": 4}


@pytest.mark.parametrize("scene", [drift, dropout, fading, weak, phase_noise, offset])
def test_every_output_and_event_agrees(monkeypatch, scene):
    sent, x, options = scene()
    settings = {"num_taps": 21, "constellation": QPSK, "training": sent[:300], "sps": 2} | options
    for name in pucg.instruction_sets():
        # For the reference too, since a blind search rounds as its single-precision kernel does.
        monkeypatch.setenv("PUCG_ISA", name)
        expected, events = events_of(pucg.Equalizer(**settings, dtype=complex, backend="numpy"), x)
        assert "lock" in [event for _, event in events]
        found, found_events = events_of(pucg.Equalizer(**settings, dtype=complex), x)
        assert found_events == events
        np.testing.assert_allclose(found, expected, atol=1e-7, rtol=0)
