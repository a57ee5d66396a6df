"""The default filter on echo: harmless, steady in double talk, and long."""

import numpy as np
import pytest
from scipy import signal

import pucg
from flowgraph import run_block
from helpers import mse_db
from pucg.blocks import adaptive_filter_ff
from pucg.experiments import echo
from pucg.settings.constellations import power
from pucg.signals import noise

pytestmark = pytest.mark.timeout(120, method="thread")
RATE = echo.RATE


def cancel(num_taps, far, microphone, way="native"):
    if way == "block":
        return np.array(run_block(adaptive_filter_ff(num_taps), [far, microphone], port=1).data())
    return pucg.AdaptiveFilter(num_taps, dtype=np.float32, backend=way).process(far, microphone)[1]


@pytest.mark.parametrize(("way", "seeds"), [("native", 6), ("block", 1), ("numpy", 1)])
@pytest.mark.parametrize("num_taps", [64, 1024])
@pytest.mark.parametrize("scene", ["plain", "no echo", "fade-in", "jump"])
def test_the_output_is_never_much_louder_than_the_microphone(way, seeds, num_taps, scene):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        far, heard, near = echo.call(rng, num_taps, 6)
        if scene == "fade-in":
            far = far * np.geomspace(1e-4, 1, len(far))
        if scene != "plain":
            other = signal.fftconvolve(far, echo.room(rng, num_taps))[: len(far)]
            heard = {
                "no echo": 0 * far,
                "fade-in": other,
                "jump": np.append(heard[:50000], other[50000:]),
            }[scene]
        left = cancel(num_taps, far, heard + near, way)
        assert np.abs(left).max() < 1.3 * np.abs(heard + near).max()
        assert mse_db(left[-RATE:]) < mse_db(near) + (0.1 if scene == "no echo" else 6), seed


@pytest.mark.parametrize("num_taps", [64, 256, 1024])
def test_double_talk_costs_under_three_decibels(num_taps):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        call, talk, during = (
            echo.call(rng, num_taps, 11),
            np.zeros(11 * RATE),
            slice(6 * RATE, 9 * RATE),
        )
        talk[during] = echo.speech(rng, 3 * RATE)
        talk *= (power(call.echo) / power(talk[during])) ** 0.5
        alone, disturbed = (
            cancel(num_taps, call.far, call.microphone + each) - each for each in (0, talk)
        )
        for part in during, slice(9 * RATE, None):
            assert mse_db(disturbed[part]) < mse_db(alone[part]) + 3, seed


@pytest.mark.parametrize("num_taps", [256, 1024])
@pytest.mark.parametrize("lead_in", [0, RATE])
def test_the_first_word_is_cancelled(num_taps, lead_in):
    for seed in range(6):
        call = echo.call(np.random.default_rng(seed), num_taps, 2)
        far, microphone = call.far[RATE - lead_in :], call.microphone[RATE - lead_in :]
        word = slice(lead_in, lead_in + RATE // 4)
        assert mse_db(cancel(num_taps, far, microphone)[word]) < mse_db(microphone[word]) - 10, seed


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize(
    ("num_taps", "backend"),
    [(1024, "numpy"), (1024, "native"), (5000, "native"), (65536, "native")],
)
def test_long_filters_converge_like_least_squares(num_taps, backend, real):
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -1.6, 0.9], noise(rng, 6 * num_taps, real=real))
    d = signal.fftconvolve(x, noise(rng, num_taps, real=real))[: len(x)]
    d = d / d[num_taps:].std() + noise(rng, len(d), 1e-4, real)
    f = pucg.AdaptiveFilter(num_taps, dtype="f4" if real else "c8", backend=backend)
    level = mse_db(f.process(x, d)[1][5 * num_taps :])
    print(level)
    assert level < -37.5
