"""Live control, and settings that must be refused."""

from threading import Thread

import numpy as np
import pytest

import pucg
from helpers import (
    BACKENDS,
    COMPLEX_CHANNEL,
    METHODS,
    QPSK,
    identification,
    mse_db,
    rotated,
    ser,
    system,
)
from pucg.signals import fir, transmit


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("method", METHODS)
def test_frozen_filter_is_an_fir_filter(backend, method):
    x, d = identification(1500)
    f = pucg.AdaptiveFilter(16, method(), backend=backend)
    f.process(x[:501], d[:501])
    taps = f.taps
    f.freeze()
    y, _ = f.process(x[501:1000], -d[501:1000])
    np.testing.assert_allclose(y, fir(taps, x)[501:1000], atol=1e-5)
    assert np.array_equal(f.taps, taps)
    f.resume()
    assert mse_db(f.process(x[1000:], d[1000:])[1]) < -37 and not np.array_equal(f.taps, taps)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("feedback_taps", [0, 2])
def test_taps_read_and_set_again_change_nothing(backend, frozen, feedback_taps):
    sent = pucg.random_symbols(QPSK, 1500)
    x = rotated(transmit(sent, COMPLEX_CHANNEL, 25, np.random.default_rng(0)), 0.003)
    outputs = []
    for touched in True, False:
        eq = pucg.Equalizer(11, QPSK, sent[:200], feedback_taps=feedback_taps, backend=backend)
        eq.process(x[:777])
        if frozen:
            eq.freeze()
        taps = eq.taps
        if touched and frozen:
            eq.taps = np.zeros_like(taps)
        if touched:
            eq.taps = taps
        outputs.append(eq.process(x[777:]))
    np.testing.assert_allclose(*outputs, atol=1e-5)


@pytest.mark.parametrize("sps", [1, 2])
def test_saved_taps_serve_a_stock_fir_and_a_new_equalizer(sps):
    sent = pucg.random_symbols(QPSK, 50000)
    x = transmit(sent, COMPLEX_CHANNEL, 25, np.random.default_rng(0), sps)
    trained = pucg.Equalizer(15, QPSK, sent[:200], sps)
    trained.process(x)
    filtered = fir(trained.taps, x)[::sps]
    assert ser(trained, filtered, sent, 20) == 0
    loaded = pucg.Equalizer(15, QPSK, sent[:200], sps, wait=True, carrier=False)
    loaded.taps = trained.taps
    loaded.freeze()
    np.testing.assert_allclose(loaded.process(x), filtered, atol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_changes_while_running_keep_the_error_low(backend):
    x, d = identification(600 * 9)
    f = pucg.AdaptiveFilter(16, backend=backend)
    f.process(x[:600], d[:600])
    changes = ["cg:mmax=8", 12, 0.99, "rls", "eds", "nlms", "exactcg:sequential=4", 8]
    for number, change in enumerate(changes, 1):
        if isinstance(change, str):
            f.algorithm = change
        else:
            (f.set_m if isinstance(change, int) else f.set_forgetting)(change)
        part = slice(600 * number, 600 * (number + 1))
        assert mse_db(f.process(x[part], d[part])[1]) < -37, change
    assert f.algorithm == pucg.ExactCG(pucg.Sequential(8))


def test_forgetting_takes_effect():
    x, d = identification(20000)
    f = pucg.AdaptiveFilter(16)
    f.set_forgetting(0.9)
    assert -38 < mse_db(f.process(x, d)[1][1000:]) < -36


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("algorithm", ["exactcg", "cg:stochastic=8", "rls:mmax=8"])
def test_reset_is_a_new_filter(backend, algorithm):
    sent = pucg.random_symbols(QPSK, 600)
    x = rotated(transmit(sent, COMPLEX_CHANNEL, 25, np.random.default_rng(0), 2), 0.002)[:-1]
    eq = pucg.Equalizer(11, QPSK, sent[:100], 2, algorithm, feedback_taps=1, backend=backend)
    first = eq.process(x)
    eq.reset()
    assert np.array_equal(eq.process(x), first)


def test_control_from_another_thread():
    x, d = identification(100_000)
    f, running = pucg.AdaptiveFilter(16), True

    def meddle():
        while running:
            for f.algorithm in "rls", "cg:mmax=8", None:
                f.freeze(), f.reset(), f.resume()
                f.taps = system(False)

    thread = Thread(target=meddle)
    thread.start()
    try:
        levels = [mse_db(f.process(x, d)[1][-1000:]) for f.algorithm in [None] * 20 if not f.frozen]
    finally:
        running = False
        thread.join()
    assert np.isfinite(levels).all() and mse_db(f.process(x, d)[1][-1000:]) < -39


TRAINING = pucg.random_symbols(QPSK, 50)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: pucg.AdaptiveFilter(4, pucg.CG(pucg.MMax(5))), "m is 5"),
        (lambda: pucg.MMax(0), "m must"),
        (lambda: pucg.CG(forgetting=1.01), "forgetting"),
        (lambda: pucg.RLS(forgetting=0), "forgetting"),
        (lambda: pucg.ExactCG(forgetting=np.nan), "forgetting"),
        (lambda: pucg.CG(forgetting=0.9, eta=0.95), "eta"),
        (lambda: pucg.AdaptiveFilter(16, pucg.CG(eta=0.4)), "eta"),
        (lambda: pucg.NLMS(step=2), "step"),
        (lambda: pucg.CG(0.99), "selection"),
        (lambda: pucg.AdaptiveFilter(65537), "num_taps"),
        (lambda: pucg.AdaptiveFilter(4097, "rls"), "4096"),
        (lambda: pucg.AdaptiveFilter(0), "num_taps"),
        (lambda: pucg.AdaptiveFilter(2.5), "num_taps"),
        (lambda: pucg.AdaptiveFilter(4, pucg.CG), "algorithm"),
        (lambda: pucg.AdaptiveFilter(4, "lms"), "unknown algorithm"),
        (lambda: pucg.AdaptiveFilter(4, "rls:eta=1"), "no setting 'eta'"),
        (lambda: pucg.AdaptiveFilter(4, dtype=int), "dtype"),
        (lambda: pucg.AdaptiveFilter(4, backend="gpu"), "backend"),
        (lambda: pucg.Equalizer(4, QPSK, []), "training"),
        (lambda: pucg.Equalizer(4, QPSK, None), "training"),
        (lambda: pucg.Equalizer(4, QPSK, [0, 3, 1, 2]), "indices"),
        (lambda: pucg.Equalizer(4, QPSK, [np.nan]), "training holds NaN"),
        (lambda: pucg.Equalizer(4, [1], TRAINING), "constellation"),
        (lambda: pucg.Equalizer(4, QPSK, TRAINING, sps=0), "sps"),
        (lambda: pucg.Equalizer(4, QPSK, TRAINING, delay=-1), "delay"),
        (lambda: pucg.Equalizer(4096, QPSK, TRAINING, feedback_taps=1), "feedback_taps"),
        (lambda: pucg.Equalizer(4, QPSK, TRAINING, dtype=np.float32), "constellation is complex"),
        (lambda: pucg.Equalizer(4, QPSK, TRAINING, blind=True), "no training"),
    ],
)
def test_impossible_settings_are_named(make, named):
    with pytest.raises((ValueError, TypeError), match=named):
        make()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (lambda f: f.process(np.ones(3), np.ones(4)), "x has 3 and d has 4"),
        (lambda f: f.process(np.ones(3), 1j * np.ones(3)), "d is complex"),
        (lambda f: f.process(np.ones((3, 2)), np.ones(3)), "one-dimensional"),
        (lambda f: f.process(["a"], [1]), "numbers"),
        (lambda f: f.process_into(np.ones(3), np.ones(3), np.ones(3)), "y must"),
        (
            lambda f: f.process_into(np.ones(3), np.ones(3), np.ones(3, "f4"), np.ones(2, "f4")),
            "e must",
        ),
        (lambda f: setattr(f, "taps", np.ones(3)), "taps has 3"),
        (lambda f: setattr(f, "taps", np.full(16, np.inf)), "NaN or infinity"),
        (lambda f: setattr(f, "algorithm", "cg:mmax=17"), "m is 17"),
        (lambda f: f.set_forgetting(2), "forgetting"),
        (lambda f: f.set_m(4), "no selection rule"),
    ],
)
def test_misuse_leaves_the_state_whole(backend, misuse, named):
    x, d = identification(300, real=True)
    f, twin = (pucg.AdaptiveFilter(16, dtype=np.float32, backend=backend) for _ in range(2))
    f.process(x[:150], d[:150])
    with pytest.raises((ValueError, TypeError), match=named):
        misuse(f)
    assert np.array_equal(f.process(x[150:], d[150:])[0], twin.process(x, d)[0][150:])
