"""SerMeter."""

import numpy as np
import pytest
from scipy import stats

import pucg
from helpers import QAM16, QPSK
from pucg.measure.ser import confidence_interval
from pucg.signals import noise

SENT = pucg.random_symbols(QPSK, 20000)


def measure(sent, received, points=QPSK, size=1000, **options):
    meter = pucg.SerMeter(points, **options)
    for at in range(0, len(sent), size):
        meter.update(sent[at : at + size], received[at : at + size])
    meter.finish()
    return meter.report()


@pytest.mark.parametrize("delay", [0, 15, -40, 4096])
@pytest.mark.parametrize("size", [333, 20000])
def test_delay_is_found_and_errors_are_counted(delay, size):
    received = SENT.copy()
    received[[5000, 6000]] *= 1j
    received[7000] = np.nan
    report = measure(SENT, np.roll(received, delay), size=size, skip=100)
    assert (report.status, report.delay, report.errors) == ("aligned", delay, 3)
    assert report.count == 19900 - max(delay, 0)


def test_rate_and_evm_agree_with_theory():
    sent = pucg.random_symbols(QAM16, 200_000)
    report = measure(sent, sent + noise(np.random.default_rng(0), len(sent), 0.1), QAM16)
    low, high = report.interval
    assert low < pucg.theory.symbol_error_rate(QAM16, 10) < high
    assert report.evm == pytest.approx(0.1**0.5, rel=0.01)


@pytest.mark.parametrize(
    "received", [pucg.random_symbols(QPSK, 20000, 1), np.zeros(20000), np.ones(20000)]
)
def test_unrelated_streams_are_not_aligned(received):
    report = measure(SENT, received)
    assert str(report) == "not aligned" and np.isnan(report.ser) and report.unaligned > 19000


def test_rotation_is_not_hidden():
    report = measure(SENT, 1j * SENT)
    assert (report.status, report.ser) == ("rotated", 1)


def test_a_slip_is_not_hidden():
    report = measure(SENT, np.append(SENT[:10000], SENT[9999:-1]))
    assert report.status == "slipped" and report.ser == pytest.approx(0.375, abs=0.01)


def test_a_late_lock_is_reported():
    report = measure(SENT, np.append(np.zeros(5120), SENT[5120:]))
    assert (report.unaligned, report.errors) == (5120, 0) and "5120 not aligned" in str(report)


def test_short_and_repeating_streams():
    assert measure(SENT[:100], np.roll(SENT[:100], 3)).count == 97
    repeating = np.tile(SENT[:50], 200)
    report = measure(repeating, np.roll(repeating, 7))
    assert (report.delay, report.errors) == (7, 0)


@pytest.mark.parametrize(("errors", "count"), [(0, 100), (3, 1000), (10, 10)])
def test_interval_is_clopper_pearson(errors, count):
    assert confidence_interval(errors, count) == pytest.approx(
        tuple(stats.binomtest(errors, count).proportion_ci())
    )


@pytest.mark.parametrize("delay", [-101, -100, 100, 101])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_search_ends_at_max_delay_at_any_scale(delay, scale):
    received = scale * np.roll(SENT, delay)
    report = measure(scale * SENT, received, scale * QPSK, skip=200, max_delay=100)
    assert report.delay == (delay if abs(delay) <= 100 else None) and report.errors == 0
