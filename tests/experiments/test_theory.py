"""pucg.theory against published figures and simulation."""

import numpy as np
import pytest

import pucg
from helpers import COMPLEX_CHANNEL, QAM16, identification, system
from pucg import theory
from pucg.settings.constellations import nearest, power
from pucg.signals import PAPER_CHANNEL, decibels, fir, link_response, noise, upsample


@pytest.mark.parametrize(
    ("snr_db", "mse_db", "ser"), [(5, -5.92, 8.6e-2), (10, -10.02, 2.6e-3), (15, -14.68, 1.0e-7)]
)
def test_mmse_of_the_papers_channel(snr_db, mse_db, ser):
    best = theory.mmse_equalizer(PAPER_CHANNEL, 30, snr_db, delay=15)
    assert decibels(best.mse) == pytest.approx(mse_db, abs=0.01)
    assert best.ser == pytest.approx(ser, rel=0.05)


@pytest.mark.parametrize("sps", [1, 2])
def test_mmse_taps_are_least_squares_on_long_data(sps):
    rng, response = np.random.default_rng(0), link_response(COMPLEX_CHANNEL, sps)
    sent = pucg.random_symbols(QAM16, 100_000, rng)
    x = fir(response, upsample(sent, sps)) + noise(
        rng, sps * len(sent), np.vdot(response, response).real / 30
    )
    best = theory.mmse_equalizer(response, 8, decibels(30), QAM16, sps=sps)
    u, wanted = theory.regressors(x, 8)[::sps], np.roll(sent, best.delay)
    np.testing.assert_allclose(best.taps, np.linalg.lstsq(u, wanted, rcond=None)[0], atol=0.01)
    assert best.mse == pytest.approx(power(u @ best.taps - wanted), rel=0.02)
    others = [
        theory.mmse_equalizer(response, 8, decibels(30), QAM16, best.delay + k, sps).mse
        for k in (-1, 1)
    ]
    assert best.mse < min(others)


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "8psk", "16qam", "64qam"])
def test_symbol_error_rate_matches_a_count(name):
    rng, points = np.random.default_rng(1), pucg.settings.constellations.NAMED[name]
    sent, snr = rng.integers(len(points), size=200_000), len(points) / 2
    counted = np.mean(nearest(points[sent] + noise(rng, len(sent), 1 / snr), points) != sent)
    assert theory.symbol_error_rate(points, snr) == pytest.approx(counted, rel=0.03)


def test_multiplication_counts():
    assert theory.multiplications(pucg.CG(), 16) == 3 * 256 + 163
    assert theory.multiplications(pucg.CG(pucg.MMax(8)), 16) == 741
    assert theory.multiplications(pucg.CG(pucg.MMax(15)), 30) == 2325
    assert theory.multiplications(pucg.RLS(pucg.MMax(8)), 16) == 835
    assert theory.multiplications(pucg.RLS(pucg.MMax(15)), 30) in (2818, 2819)
    assert theory.multiplications(pucg.NLMS(), 16) == 2 * 16 + 4
    assert theory.multiplications(pucg.NLMS(pucg.Sequential(4)), 16) == 16 + 4 + 4
    # The default's count grows as N, and a rule only adds steps to it.
    counts = [theory.multiplications(pucg.ExactCG(), n) for n in (16, 64)]
    assert 3 * 16 < counts[0] < 5 * 16 and counts[1] == pytest.approx(4 * counts[0], rel=0.05)
    assert theory.multiplications(pucg.ExactCG(pucg.MMax(16)), 64) > counts[1]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (pucg.MMax(12), -37.3),
        (pucg.MMax(8), -37.2),
        (pucg.MMax(4), -36.5),
        (pucg.Sequential(8), -35.7),
    ],
)
def test_closed_form_of_equation_44(rule, expected):
    assert decibels(theory.expected_mse(16, rule, 0.9, 1e-4)) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    "rule", [None, pucg.MMax(4), pucg.Periodic(8), pucg.Sequential(8)], ids=str
)
def test_theory_holds_for_complex_signals(rule):
    x, d = identification(6000)
    np.testing.assert_allclose(theory.mean_taps(x, d, 16, rule, 0.99), system(False), atol=0.01)
    _, e = pucg.AdaptiveFilter(16, pucg.CG(rule, 0.99)).process(x, d)
    for predicted in (
        np.median(theory.run_mse(x, 16, rule, 0.99, 1e-4)),
        theory.expected_mse(16, rule, 0.99, 1e-4, real=False),
    ):
        assert decibels(predicted / power(e[3000:])) == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize("beta", [-0.5, 0, 0.5])
def test_the_step_bound_is_where_the_mean_recursion_turns_unstable(beta):
    correlation = np.array([[2, 0.5], [0.5, 1]])

    def growth(alpha):
        # p(n) = -R w(n) + β p(n-1), w(n+1) = w(n) + α p(n)
        step = np.block(
            [
                [np.eye(2) - alpha * correlation, alpha * beta * np.eye(2)],
                [-correlation, beta * np.eye(2)],
            ]
        )
        return np.abs(np.linalg.eigvals(step)).max()

    bound = theory.largest_stable_step(correlation, beta)
    assert growth(0.99 * bound) < 1 < growth(1.01 * bound)
