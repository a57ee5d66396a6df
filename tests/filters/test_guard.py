"""The guard: recovery from each hazard, and no effect on healthy signals."""

import numpy as np
import pytest

import pucg
from helpers import (
    BACKENDS,
    COMPLEX_CHANNEL,
    METHODS,
    QAM16,
    QPSK,
    error_db,
    identification,
    mse_db,
    ser,
    system,
)
from pucg.experiments.hazards import HAZARDS, hazard
from pucg.signals import fir, noise, transmit

N, FLOOR_DB = 16, -40


def run_hazard(name, real, algorithm, lengths, seed, backend="native"):
    x, d = hazard(name, system(real), lengths, np.random.default_rng(seed))
    f = pucg.AdaptiveFilter(N, algorithm, np.float32 if real else np.complex64, backend=backend)
    y, e = f.process(x, d)
    assert np.isfinite(y).all() and np.isfinite(e).all() and np.isfinite(f.taps).all()
    return f, d, e


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("before", [0, 3000])
@pytest.mark.parametrize("name", HAZARDS)
def test_default_recovers_within_twenty_filter_lengths(name, before, real):
    for seed in range(10):
        lengths = (before, 100_000 + 7 * seed, 40 * N)
        _, _, e = run_hazard(name, real, None, lengths, seed)
        assert mse_db(e[-20 * N : -10 * N]) < FLOOR_DB + 3, seed
        assert mse_db(e[-10 * N :]) < FLOOR_DB + 3, seed


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize("name", ["zeros", "drop"])
def test_a_lull_keeps_the_taps(name, method, real):
    f, _, e = run_hazard(name, real, method(), (3000, 1_000_000, 500), seed=0)
    assert np.abs(e[3000:]).max() < 0.06  # six standard deviations of the noise
    assert f.interventions["lull"] == 1 and f.interventions["restart"] == 0


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize(
    "algorithm",
    [
        "cg",
        "cg:mmax=8:forgetting=0.99",
        "cg:forgetting=0.9",
        "cg:sequential=12",
        "rls",
        "rls:mmax=8",
        "rls:forgetting=0.9",
        "eds",
        "eds:periodic=8",
        "nlms",
        "nlms:mmax=8",
        "exactcg:mmax=4",
        "exactcg:stochastic=8",
        "exactcg:periodic=8",
        "exactcg:forgetting=1",
    ],
)
def test_every_algorithm_recovers(algorithm, real):
    for name in HAZARDS:
        _, _, e = run_hazard(name, real, algorithm, (4000, 20000, 100 * N), seed=1)
        assert mse_db(e[-30 * N :]) < mse_db(e[3000:4000]) + 3, name


@pytest.mark.parametrize("name", HAZARDS)
def test_numpy_guard_acts_as_the_native_one(name):
    runs = [run_hazard(name, False, None, (700, 1500, 700), 3, backend) for backend in BACKENDS]
    assert runs[0][0].interventions == runs[1][0].interventions
    np.testing.assert_allclose(runs[0][0].taps, runs[1][0].taps, atol=1e-3)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("related", [True, False])
def test_healthy_signals_are_left_alone(method, related):
    x, d = identification(100_000, real=True)
    if not related:
        d = noise(np.random.default_rng(5), len(x), real=True)
    guarded, bare = (pucg.AdaptiveFilter(N, method(), np.float32, guard) for guard in (True, False))
    assert np.array_equal(guarded.process(x, d)[0], bare.process(x, d)[0])
    assert not any(guarded.interventions.values())


@pytest.mark.parametrize("related", [True, False])
def test_the_default_subtracts_all_that_helps_and_little_else(related):
    x, d = identification(100_000, real=True)
    if not related:
        d = noise(np.random.default_rng(5), len(x), real=True)
    guarded, bare = (pucg.AdaptiveFilter(N, None, np.float32, guard) for guard in (True, False))
    found, unproved = (f.process(x, d)[1][1000:] for f in (guarded, bare))
    assert not any(guarded.interventions.values())
    if related:
        np.testing.assert_allclose(found, unproved, atol=1e-5)
    else:
        assert mse_db(found) < min(mse_db(unproved), mse_db(d[1000:]) + 0.02)


def test_double_talk_is_not_taken_for_a_change():
    x, d = identification(200_000)
    talk = noise(np.random.default_rng(1), len(d)) * (np.arange(len(d)) // 2000 % 2)
    f = pucg.AdaptiveFilter(N)
    assert mse_db((f.process(x, d + talk)[1] - talk)[2000:]) < FLOOR_DB + 1
    assert f.interventions["restart"] == 0


def test_without_the_guard_nan_stays():
    x, d = identification(1000)
    x[500] = np.nan
    f = pucg.AdaptiveFilter(N, pucg.CG(), guard=False)
    assert np.isnan(f.process(x, d)[1][-1])
    assert not any(f.interventions.values())


@pytest.mark.parametrize("gain", [1e-4, 1e4])
def test_a_lasting_change_of_level_is_followed(gain):
    x, d = identification(20000)
    x[5000:] *= gain
    _, e = pucg.AdaptiveFilter(N).process(x, d)
    assert mse_db(e[-5000:]) < FLOOR_DB + 1


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("points", [QPSK, QAM16], ids=["qpsk", "16qam"])
@pytest.mark.parametrize("gain", [1e-3, 0.1, 4, 1e3])
def test_equalizer_follows_a_gain_step_on_decisions(gain, points, backend):
    rng = np.random.default_rng(4)
    sent = pucg.random_symbols(points, 8000, rng)
    x = transmit(sent, COMPLEX_CHANNEL, 30, rng)
    x[2000:] *= gain
    eq = pucg.Equalizer(15, points, sent[:200], backend=backend)
    assert ser(eq, eq.process(x), sent, 6000) == 0
    assert eq.interventions["restart"] >= 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gap", ["zeros", "noise", "nan", "spike"])
def test_equalizer_keeps_its_taps_through_a_gap(gap, method):
    rng = np.random.default_rng(6)
    sent = pucg.random_symbols(QPSK, 60000, rng)
    x = transmit(sent, COMPLEX_CHANNEL, 20, rng)
    if gap == "spike":
        x[52999] = 1e4
    else:
        x[3000:53000] = (
            noise(rng, 50000, 0.013) if gap == "noise" else 0 if gap == "zeros" else np.nan
        )
    eq = pucg.Equalizer(15, QPSK, sent[:200], algorithm=method(), carrier=False)
    out = eq.process(x)
    assert np.isfinite(out).all()
    assert error_db(eq, out[:53600], sent, 53300) < error_db(eq, out[:2900], sent, 1000) + 3


def test_long_filters_recover_too():
    rng = np.random.default_rng(7)
    taps = noise(rng, 200, 1 / 200, real=True)
    for name in HAZARDS:
        x, d = hazard(name, taps, (20000, 50000, 22 * 200), rng)
        _, e = pucg.AdaptiveFilter(200, dtype=np.float32).process(x, d)
        assert mse_db(e[-400:]) < FLOOR_DB + 3, name


def test_a_tone_that_d_does_not_follow_is_unlearned():
    x, d = identification(9000)
    x[3000:8000], d[3000:8000] = 1, 0.5 * fir(system(False), np.ones(5000))
    _, e = pucg.AdaptiveFilter(N).process(x, d)
    assert mse_db(e[8000 + 20 * N :]) < FLOOR_DB + 3
