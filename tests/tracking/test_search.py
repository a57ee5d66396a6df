"""The blind search keeps to its budget on any input, and still finds a signal soon."""

import pickle

import numpy as np
import pytest

import pucg
from helpers import events_of, rotated
from pucg.acquisition.budget import Pace
from pucg.acquisition.likelihood import log_likelihoods, model_of
from pucg.acquisition.spectral_lines import carrier_line, harmonic_of
from pucg.experiments import worst_case
from pucg.settings.constellations import as_points, geometry_of
from pucg.signals import noise, wrapped
from pucg.tracking import search
from pucg.tracking.attempt import Attempt
from weak import weak_link


def test_a_pace_allows_so_much_in_any_span():
    pace, rng, position, steps = Pace(100, 50), np.random.default_rng(0), 0, []
    for cost in rng.integers(1, 60, 300):
        while (later := pace.take(position, cost)) > position:
            position = later
        steps.append((position, cost))
    sums = [sum(cost for at, cost in steps if start <= at < start + 50) for start, _ in steps]
    assert max(sums) <= 100 and position < 50 * sum(cost for _, cost in steps) / 60


@pytest.mark.parametrize("kind", ["noise", "too weak", "link under a sweep", "foreign packets"])
def test_no_signal_takes_more_than_the_budget(kind, monkeypatch):
    x = dict(worst_case.signals(400_000, np.random.default_rng(0)))[kind]
    equalizer, costs, step = pucg.Equalizer(21, "qpsk", worst_case.TRAINING, 2), [], Attempt.step

    def counted(attempt):
        costs[-1] += attempt.cost
        step(attempt)

    monkeypatch.setattr(Attempt, "step", counted)
    for piece in np.tile(np.split(x[: 96 * 4096], 96), (10, 1)):
        costs.append(0)
        equalizer.process(piece)
    assert 0 < max(costs) <= search.PEAK
    assert sum(costs[480:]) < 3 * search.RATE * 21 * 480 * 2048


def test_a_copy_goes_on_with_a_search_that_is_under_way():
    _, x = weak_link("qpsk", 1, 24_000)
    whole, cut = (pucg.Equalizer(21, "qpsk", sps=2, blind=True) for _ in range(2))
    pieces, under_way = [], 0
    for piece in np.array_split(x, 40):
        cut = pickle.loads(pickle.dumps(cut))
        under_way += cut._tracker._search._attempt is not None
        pieces.append(cut.process(piece))
    assert under_way > 2 and cut.locked
    assert np.array_equal(np.concatenate(pieces), whole.process(x))


@pytest.mark.parametrize(
    ("snr_db", "carrier", "latest"), [(20, 0, 1000), (3, 0, 10_000), (20, 2, 20_000)]
)
def test_a_signal_is_found_soon_after_a_long_wait(snr_db, carrier, latest):
    """The budget is as full or as empty after this wait as after an hour."""
    rng, wait = np.random.default_rng(0), 2_000_000
    _, x = weak_link("qpsk", 90, 20_000)
    x = np.r_[np.zeros(2 * wait), x]
    x += noise(rng, len(x), 10 ** (-snr_db / 10)) + rotated(
        np.full(len(x), (carrier / 2) ** 0.5), 0.1
    )
    _, events = events_of(pucg.Equalizer(21, "qpsk", sps=2, blind=True), x)
    assert wait < min(at for at, name in events if name == "lock") < wait + latest


@pytest.mark.parametrize("snr_db", [20, 3])
def test_an_input_that_keeps_changing_leaves_enough_to_find_a_signal(snr_db):
    rng, n = np.random.default_rng(0), np.arange(1_000_000)
    bursts = 2 * np.exp(1j * np.cumsum(0.3 * np.sin(n * 0.002))) * (n // 3000 % 2)
    x = np.r_[bursts, weak_link("qpsk", 90, 30_000)[1]]
    x += noise(rng, len(x), 10 ** (-snr_db / 10))
    _, events = events_of(pucg.Equalizer(21, "qpsk", sps=2, blind=True), x)
    assert 0 < min(at for at, name in events if name == "lock") - len(n) // 2 < 20_000


@pytest.mark.parametrize("max_offset", [0.5, 0.11])
@pytest.mark.parametrize(("count", "snr_db"), [(128, 12), (700, 6), (4096, 2)])
def test_the_carrier_line_follows_a_ramp(count, snr_db, max_offset):
    rng, n = np.random.default_rng(0), np.arange(count)
    harmonic = harmonic_of(geometry_of(as_points("qpsk")), 2)
    for _ in range(20):
        ramp = rng.uniform(-1, 1) * min(1e-4, 4.5 / count**2)
        cycles = rng.random() + (rng.uniform(-0.08, 0.08) + ramp * n / 2) * n
        y = pucg.random_symbols("qpsk", count, rng) + noise(rng, count, 10 ** (-snr_db / 10))
        y = (y * np.exp(2j * np.pi * cycles) / y.std()).astype(np.complex64)
        line = carrier_line(y, harmonic, 0, 0, max_offset)
        errors = wrapped(4 * (line.phase + (line.frequency + line.ramp * n / 2) * n - cycles)) / 4
        assert line.clear and np.abs(errors).mean() < 0.02


@pytest.mark.parametrize(("name", "snr_db"), [("qpsk", 3), ("8psk", 12), ("32apsk", 16)])
def test_the_table_of_likelihoods_agrees_with_their_definition(name, snr_db):
    rng, points, share = np.random.default_rng(0), as_points(name), 1 / (1 + 10 ** (-snr_db / 10))
    y = share**0.5 * pucg.random_symbols(name, 2000, rng) + noise(rng, 2000, 1 - share)
    phases = np.outer([0, 1e-5, -3e-4, 0.07], np.arange(2000))
    gain, variance = model = model_of(geometry_of(points), share)
    distances = np.abs((y * np.exp(-2j * np.pi * phases))[..., None] - gain * points) ** 2
    truth = np.log(np.exp(-distances / (2 * variance)).mean(axis=2)).sum(axis=1)
    found = log_likelihoods(y, phases, geometry_of(points), model)
    np.testing.assert_allclose(found, truth, rtol=3e-3)
    assert found.argmax() == 0
