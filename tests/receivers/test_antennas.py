"""Several inputs."""

import numpy as np
import pytest

import pucg
from flowgraph import messages_of, run_block
from helpers import BACKENDS, QPSK, error_db, mse_db, ser
from pucg.blocks import adaptive_filter_cc, burst_receiver_c, equalizer_cc
from pucg.settings.constellations import nearest
from pucg.signals import fir, noise

pytestmark = pytest.mark.timeout(120, method="thread")
PATHS, JAMMER_PATHS = ([1, 0.3j], [0.7j, -0.4]), ([1, 0.1], [0.9, 0.2j])


def antennas(sent, jammer_power=100, seed=0):
    rng = np.random.default_rng(seed)
    jammer = noise(rng, len(sent), jammer_power)
    return np.array(
        [
            fir(a, sent) + fir(b, jammer) + noise(rng, len(sent), 3e-3)
            for a, b in zip(PATHS, JAMMER_PATHS, strict=True)
        ]
    )


@pytest.mark.parametrize("way", [*BACKENDS, "block"])
@pytest.mark.parametrize("gain_db", [0, -50, 50])
def test_two_antennas_cancel_a_jammer(way, gain_db):
    sent = pucg.random_symbols(QPSK, 10000, 1)
    x = antennas(sent) * [[1], [10 ** (gain_db / 20)]]
    one = pucg.Equalizer(15, QPSK, sent[:300])
    assert ser(one, one.process(x[0]), sent, 300) > 0.5
    if way == "block":
        block = equalizer_cc(15, QPSK, sent[:300], inputs=2)
        two, out = block.core, np.array(run_block(block, x).data())
    else:
        two = pucg.Equalizer(15, QPSK, sent[:300], inputs=2, backend=way)
        out = two.process(x)
    assert ser(two, out, sent, 300) == 0


@pytest.mark.parametrize("dead", [0, 1e-6, 1, np.nan])
def test_a_dead_antenna_costs_little(dead):
    sent = pucg.random_symbols(QPSK, 20000, 1)
    x = antennas(sent, 0)
    x[1] = dead * noise(np.random.default_rng(2), len(sent))
    one, two = (pucg.Equalizer(15, QPSK, sent[:300], inputs=inputs) for inputs in (1, 2))
    assert (
        error_db(two, two.process(x), sent, 2000)
        < error_db(one, one.process(x[0]), sent, 2000) + 0.5
    )


@pytest.mark.parametrize("way", [*BACKENDS, "block"])
def test_four_inputs_agree_with_batch_least_squares(way):
    rng = np.random.default_rng(0)
    x = (noise(rng, 4 * 4000).reshape(4, -1) + noise(rng, 4000)) * [[1], [30], [0.01], [1]]
    d = sum(fir(noise(rng, 8), row / row.std()) for row in x) + noise(rng, 4000, 1e-3)
    rows = np.hstack([pucg.theory.regressors(row, 8) for row in x])
    if way == "block":
        run_block(block := adaptive_filter_cc(8, inputs=4), np.vstack([x, d]))
        taps = block.taps()
    else:
        (f := pucg.AdaptiveFilter(8, backend=way, inputs=4)).process(x, d)
        taps = f.taps
    assert mse_db(rows @ (taps - np.linalg.lstsq(rows, d, rcond=None)[0])) < -45


def test_bursts_under_a_jammer():
    training, payload = pucg.random_symbols(QPSK, 128, 1), pucg.random_symbols(QPSK, 300, 2)
    x = antennas(np.tile(np.concatenate([np.zeros(700), training, payload]), 10))
    found = messages_of(burst_receiver_c(11, QPSK, training, 300, inputs=2), "bursts", x)
    assert len(found) == 10
    assert all(
        np.array_equal(nearest(symbols, QPSK), nearest(payload, QPSK)) for _, symbols in found
    )


@pytest.mark.parametrize(
    ("x", "named"),
    [
        (np.ones(9), "2 inputs, but has one"),
        (np.ones((3, 9)), "has 3 rows"),
        ([np.ones(9), np.ones(8)], "unequal lengths"),
    ],
)
def test_unequal_inputs_are_named(x, named):
    training = pucg.random_symbols(QPSK, 100)
    for process in (
        pucg.Equalizer(5, QPSK, training, inputs=2).process,
        pucg.BurstReceiver(5, QPSK, training, 9, inputs=2).process,
        pucg.PacketReceiver(inputs=2).process,
        lambda x: pucg.AdaptiveFilter(5, inputs=2).process(x, np.ones(9)),
    ):
        with pytest.raises(ValueError, match=named):
            process(x)
