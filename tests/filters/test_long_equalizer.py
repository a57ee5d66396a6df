"""An equalizer of more than 512 taps learns by FFT."""

import pickle

import numpy as np
import pytest

import pucg
from helpers import BACKENDS, QPSK, error_db
from pucg.signals import transmit

ECHOES = np.zeros(120, complex)
ECHOES[[0, 1, 37, 119]] = 1, 0.3j, -0.3, 0.2 + 0.2j


def link(count, sps, inputs):
    rng = np.random.default_rng(0)
    sent = pucg.random_symbols(QPSK, count, rng)
    return sent, [transmit(sent, ECHOES * 1j**k, 25, rng, sps) for k in range(inputs)]


@pytest.mark.parametrize(("taps", "sps", "inputs"), [(600, 1, 1), (1025, 2, 1), (513, 2, 2)])
def test_it_does_as_well_as_with_the_matrix(taps, sps, inputs):
    sent, x = link(20_000, sps, inputs)
    by_fft, stored = (
        pucg.Equalizer(taps, QPSK, sent[:2000], sps, algorithm, inputs=inputs)
        for algorithm in (None, "exactcg:interval=4096")
    )
    ours, matrix = (error_db(eq, eq.process(x), sent, 2000) for eq in (by_fft, stored))
    assert ours < matrix + 0.3 and ours < -10


def test_cuts_and_pickles_change_nothing():
    sent, (x,) = link(8000, 2, 1)
    whole, cut = (pucg.Equalizer(700, QPSK, sent[:2000], 2) for _ in range(2))
    pieces = []
    for piece in np.split(x, [1, 777, 4001, 9000]):
        cut = pickle.loads(pickle.dumps(cut))
        pieces.append(cut.process(piece))
    assert np.array_equal(np.concatenate(pieces), whole.process(x))


def test_the_reference_agrees_and_the_algorithm_may_change():
    sent, x = link(3000, 2, 1)
    outputs = []
    for backend in BACKENDS:
        eq = pucg.Equalizer(601, QPSK, sent[:2000], 2, dtype=complex, backend=backend)
        first = eq.process(x[0][:5001])
        eq.algorithm = "exactcg:interval=4096"
        second = eq.process(x[0][5001:5200])
        eq.algorithm = None
        outputs.append(np.concatenate([first, second, eq.process(x[0][5200:])]))
    np.testing.assert_allclose(*outputs, atol=1e-6)
