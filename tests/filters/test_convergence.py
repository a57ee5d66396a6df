"""The default algorithm against least squares, the MMSE equalizer and real recordings."""

import numpy as np
import pytest

import pucg
from helpers import (
    BACKENDS,
    COMPLEX_CHANNEL,
    METHODS,
    QAM16,
    QPSK,
    RECORDINGS,
    error_db,
    identification,
    mse_db,
    needs_recordings,
    rules,
    ser,
    system,
)
from pucg.settings.constellations import nearest, power
from pucg.signals import (
    PAPER_CHANNEL,
    PULSE_HALF_LENGTH,
    decibels,
    fir,
    link_response,
    noise,
    transmit,
)
from pucg.theory import mmse_equalizer, regressors

LEAST_SQUARES_DB = {"modem_v32": -12.0, "modem_v34": -11.6, "pcie": -27.2, "satellite_bpsk": -17.6}


def errors_after_training(sps, trained, scale, runs=200, scored=50):
    """Mean error power on the symbols after the training: ours frozen, and least squares."""
    ours, exact = [], []
    for run in range(runs):
        rng = np.random.default_rng([sps, trained, run])
        sent = pucg.random_symbols(QPSK, trained + scored + 30, rng)
        x = transmit(sent, PAPER_CHANNEL, 20, rng, sps)
        eq = pucg.Equalizer(30, QPSK, sent[:trained], sps, adapt_after_training=False)
        later = slice(trained, trained + scored)
        ours.append(power(eq.process(scale * x)[eq.delay :][later] - sent[later]))
        u = regressors(x, 30)[::sps][eq.delay :]
        known = u[:trained]
        # Loaded with the true noise power, which a real receiver would not know.
        loaded = known.conj().T @ known + 0.0494 * np.eye(30)
        exact.append(
            power(u[later] @ np.linalg.solve(loaded, known.conj().T @ sent[:trained]) - sent[later])
        )
    return decibels(np.mean(ours)), decibels(np.mean(exact))


@pytest.mark.parametrize("sps", [1, 2])
@pytest.mark.parametrize("trained", [60, 100, 200])
def test_training_is_as_quick_as_least_squares_at_any_level(sps, trained):
    ours, exact = errors_after_training(sps, trained, 1)
    print(ours, exact)
    assert ours < exact + 1
    for scale in 1e-6, 1e6:
        assert errors_after_training(sps, trained, scale)[0] == pytest.approx(ours, abs=0.1)


@pytest.mark.parametrize("sps", [1, 2])
def test_steady_state_is_the_mmse_at_any_level(sps):
    errors = {1: [], 1e-6: [], 1e6: []}
    for run in range(200):
        rng = np.random.default_rng([sps, run])
        sent = pucg.random_symbols(QPSK, 5000, rng)
        x = transmit(sent, PAPER_CHANNEL, 20, rng, sps)
        for scale, found in errors.items():
            eq = pucg.Equalizer(30, QPSK, sent[:200], sps)
            found.append(10 ** (error_db(eq, eq.process(scale * x), sent, 3000) / 10))
    delay = eq.delay + (PULSE_HALF_LENGTH if sps > 1 else 0)
    best = mmse_equalizer(link_response(PAPER_CHANNEL, sps), 30, 20, delay=delay, sps=sps)
    levels = [decibels(np.mean(found)) for found in errors.values()]
    print(levels, decibels(best.mse))
    assert levels[0] == pytest.approx(decibels(best.mse), abs=0.3)
    assert np.ptp(levels) < 0.1


@pytest.mark.parametrize("scale", [1e-3, 2, 1e3])
@pytest.mark.parametrize("feedback_taps", [0, 3])
def test_scaling_the_constellation_changes_no_decision(scale, feedback_taps):
    rng = np.random.default_rng(1)
    sent = pucg.random_symbols(QAM16, 5000, rng)
    x = transmit(sent, COMPLEX_CHANNEL, 22, rng)
    decisions = []
    for factor in 1, scale:
        eq = pucg.Equalizer(20, factor * QAM16, factor * sent[:200], feedback_taps=feedback_taps)
        decisions.append(nearest(eq.process(x)[200:], factor * QAM16))
    assert np.array_equal(*decisions)


@needs_recordings
@pytest.mark.parametrize("name", LEAST_SQUARES_DB)
@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_recordings_reach_least_squares(name, scale):
    x = np.fromfile(RECORDINGS / f"{name}.rx.cf32", np.complex64)
    sent = np.fromfile(RECORDINGS / f"{name}.symbols.cf32", np.complex64)
    eq = pucg.Equalizer(31, np.unique(sent), sent[:200], sps=2)
    level = error_db(eq, eq.process(x * scale), sent, 200)
    print(name, level)
    assert level < LEAST_SQUARES_DB[name] + 0.5
    assert not any(eq.interventions.values())


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_rls_is_weighted_least_squares(real, backend):
    x, d = identification(3000, real)
    x = fir([1, 0.8, 0.3], x)
    f = pucg.AdaptiveFilter(16, pucg.RLS(forgetting=0.98), x.dtype, guard=False, backend=backend)
    f.process(x, d)
    weights = np.sqrt(0.98 ** np.arange(3000)[::-1])
    exact = np.linalg.lstsq(regressors(x, 16) * weights[:, None], d * weights, rcond=None)[0]
    np.testing.assert_allclose(f.taps, exact, atol=1e-12, rtol=0)


@pytest.mark.parametrize("forgetting", [0.9, 0.999])
def test_bare_rls_stays_stable_on_coloured_input_in_single_precision(forgetting):
    x, _ = identification(2_000_000)
    x = fir([1, 1.9, 0.95], x)
    _, e = pucg.AdaptiveFilter(16, pucg.RLS(forgetting=forgetting), guard=False).process(
        x, fir(system(False), x)
    )
    assert mse_db(e[-10000:]) < -100


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rule", rules(12), ids=str)
def test_every_algorithm_identifies_a_complex_system(method, rule):
    x, d = identification(6000)
    f = pucg.AdaptiveFilter(16, method(rule))
    f.process(x, d)
    # Thinned EDS is biased by design: its r holds the whole of d.
    biased = method is pucg.EDS and rule is not None and not isinstance(rule, pucg.Periodic)
    np.testing.assert_allclose(f.taps, system(False), atol=0.1 if biased else 0.01)


@pytest.mark.parametrize("forgetting", [None, 0.99, 0.9])
def test_a_flipped_system_is_found_as_fast_as_by_rls(forgetting):
    def samples_needed(method, guard):
        errors = []
        for run in range(20):
            x, d = identification(10000, seed=run)
            d[3000 + run :] *= -1
            e = pucg.AdaptiveFilter(16, method(forgetting=forgetting), guard=guard).process(x, d)[1]
            errors.append(np.abs(e[3000 + run :][:6900]) ** 2)
        return np.flatnonzero(np.mean(errors, axis=0) > 1e-3)[-1]

    ours, theirs = samples_needed(pucg.ExactCG, True), samples_needed(pucg.RLS, False)
    print(ours, theirs)
    assert ours <= theirs


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("points", "channel"),
    [(QPSK, [1, 0.5j]), (QAM16, COMPLEX_CHANNEL), (pucg.psk(8), COMPLEX_CHANNEL)],
)
def test_complex_channels_hold_on_decisions(method, points, channel):
    rng = np.random.default_rng(2)
    sent = pucg.random_symbols(points, 50000, rng)
    eq = pucg.Equalizer(15, points, sent[:400], algorithm=method())
    assert ser(eq, eq.process(transmit(sent, channel, 30, rng)), sent, 400) == 0
    assert eq.locked


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("num_taps", [30, 128])
def test_a_signal_with_no_noise_leaves_the_memory_long(backend, num_taps):
    """Rounding must not shorten it: that is slow, and lets the first noise throw the taps."""
    rng, count = np.random.default_rng(0), 100 * num_taps
    x = noise(rng, count + 2 * num_taps)
    d = fir(COMPLEX_CHANNEL, x) + np.append(np.zeros(count), noise(rng, 2 * num_taps, 1e-8))
    f = pucg.AdaptiveFilter(num_taps, backend=backend)
    f.process(x, d)
    assert mse_db(fir(f.taps, x) - fir(COMPLEX_CHANNEL, x)) < -120


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_equalizer_takes_a_channel_with_no_noise_for_a_still_one(backend):
    sent = pucg.random_symbols(QPSK, 8000)
    x = fir([1, 0.5j], sent)
    eq = pucg.Equalizer(30, QPSK, sent[:300], backend=backend)
    eq.process(x[:-60])
    before = eq.taps
    eq.process(x[-60:] + noise(np.random.default_rng(0), 60, 1e-4))
    assert np.linalg.norm(eq.taps - before) < 1e-3
