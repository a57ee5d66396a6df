"""The parts that every receiver shares, each alone."""

import numpy as np
import pytest

import pucg
from helpers import BACKENDS, QPSK, link, mse_db, rotated
from pucg.acquisition.alignment import align
from pucg.acquisition.budget import Budget
from pucg.engine.backend import make_engine
from pucg.engine.interface import Estimate, Target
from pucg.engine.reference.posterior import Model, posterior
from pucg.frontend.history import History
from pucg.receivers.equalizer import equalizer_layout
from pucg.signals import noise
from pucg.tracking.driver import Driver, look_back
from pucg.tracking.lock import Lock, beat_of, is_periodic
from pucg.tracking.reference import Reference

LAYOUT = equalizer_layout(11, "qpsk", 2)


def test_soft_decisions_of_bpsk_are_the_textbooks():
    y = np.linspace(-3, 3, 25)
    mean = posterior(y, np.array([-1.0, 1.0]), Model(0.8, 0.3)).mean
    np.testing.assert_allclose(mean, np.tanh(0.8 * y / 0.3), atol=1e-12)


def test_a_budget_allows_its_capacity_at_once_and_its_rate_in_the_long_run():
    budget, spent = Budget(100, 0.5), []
    for position in range(10_000):
        while budget.allows(position):
            budget.spend(position, 10), spent.append(position)
    assert spent.count(0) == 11 and 10 * len(spent) == pytest.approx(100 + 0.5 * 10_000, abs=20)


def test_a_reference_gives_the_training_and_then_the_frames():
    reference = Reference(QPSK[:3], np.array([1j, np.nan, np.nan]))
    assert reference.at(0, 50) == (Target.DECISION, None, 0, 50)
    reference.taught = 10
    reference.set_origin(14)
    target, known, first, stop = reference.at(11, 50)
    assert (target, known[first], stop) == (Target.KNOWN, QPSK[1], 13)
    _, known, first, _ = reference.at(19, 50)
    assert np.flatnonzero(np.isfinite(known[first:][:6])).tolist() == [1, 4]


@pytest.mark.parametrize(("lag", "quarters"), [(0, 0), (0, 1), (-3, 2), (5, 3)])
def test_known_symbols_are_found_with_their_lag_and_turn(lag, quarters):
    rng = np.random.default_rng(0)
    sent = rng.choice(QPSK, 80)
    outputs = sent * 1j**quarters + noise(rng, 80, 0.3)
    found = align(outputs, sent[8 + lag :][:64], 8, LAYOUT, 4)
    assert found.lag == lag and np.exp(2j * np.pi * found.turn) == pytest.approx(1j**quarters)
    assert found.evidence > 40 > 10 > align(outputs, rng.choice(QPSK, 64), 8, LAYOUT, 4).evidence


def test_lock_gives_each_event_once_and_in_order_and_can_take_them_back():
    lock = Lock(ambiguous=False)
    assert lock.set_locked(100, True) and not lock.set_locked(120, True)
    lock.add(5, "training"), lock.add(400, "payload"), lock.set_locked(300, False)
    assert lock.take(200) == [(5, "training"), (100, "lock")] and not lock.take(200)
    lock.rewind(250)
    assert lock.locked and lock.take(500) == [(400, "payload")] and not lock.ambiguous


def test_patterns_and_sliding_symbols_are_told_from_data():
    rng = np.random.default_rng(0)
    data, hiss = rng.choice(QPSK, 1793), noise(rng, 1792, 0.02)
    assert (
        not is_periodic(data[1:] + hiss, 50) and beat_of(data[1:] + hiss, LAYOUT.geometry) is None
    )
    assert is_periodic(np.resize(data[:37], 1792) + hiss, 50)
    assert is_periodic(rotated(np.ones(1792), 0.25) + 5 * hiss, 2)
    between = np.arange(1792) * 0.01 % 1
    sliding = data[:-1] * (1 - between) + data[1:] * between + hiss
    assert beat_of(sliding, LAYOUT.geometry) == pytest.approx(0.01, abs=5e-4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_driver_goes_back_to_an_earlier_output(backend):
    sent, x = link(1500, [1, 0.3j], 25, sps=2)
    samples = History(1, LAYOUT.dtype, look_back(LAYOUT, 0))
    samples.append([x.astype(np.complex64)], samples.first)
    driver = Driver(LAYOUT, make_engine(LAYOUT, pucg.ExactCG(), backend), samples, 2000)
    reference = Reference(sent[:200].astype(np.complex64))
    reference.taught = LAYOUT.delay

    def error_db_until(stop):
        while driver.count < stop:
            driver.run(stop, reference)
        return mse_db(driver.outputs(LAYOUT.delay, LAYOUT.delay + 30) - sent[:30])

    driver.start(Estimate(0.0, 2), 0)
    driver.aimed_from = LAYOUT.delay
    untrained = error_db_until(1000)
    driver.start(driver.estimate().after(-1000), 0)
    driver.aimed_from = LAYOUT.delay
    assert error_db_until(1000) < -18 < untrained and driver.status().locked
