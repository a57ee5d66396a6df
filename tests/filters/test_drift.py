"""A carrier offset and a clock error between x and d."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

import pucg
from echoes import band_limited, drifted, through
from flowgraph import run_block
from helpers import BACKENDS, RECORDINGS, identification, mse_db, needs_recordings
from pucg.blocks import adaptive_filter_cc
from pucg.experiments import echo
from pucg.signals import noise

FLOOR_DB = -37
DRIFTS = [(1e-5, 0), (1e-3, 0), (-5e-3, 0), (0, 2), (0, 20), (0, 500), (5e-3, 500), (1e-3, -300)]


def radio(count, delay, length, frequency, ppm, seed=0):
    rng = np.random.default_rng(seed)
    x = band_limited(rng, count, 0.6)
    path = np.append(np.zeros(delay), noise(rng, length) * np.geomspace(1, 0.05, length))
    y = drifted(through(path, x), frequency, ppm)
    return x[:-200], (y / y.std() + noise(rng, count, 10 ** (FLOOR_DB / 10)))[:-200]


@pytest.mark.parametrize(("frequency", "ppm"), DRIFTS)
@pytest.mark.parametrize(("num_taps", "count"), [(32, 20_000), (256, 60_000)])
def test_drift_costs_under_two_decibels_and_is_reported(num_taps, count, frequency, ppm):
    f = pucg.AdaptiveFilter(num_taps)
    e = f.process(*radio(count, num_taps // 2, num_taps // 4, frequency, ppm))[1]
    assert mse_db(e[count // 2 :]) < FLOOR_DB + 2 and not f.interventions["drift"]
    assert f.frequency == pytest.approx(frequency, abs=5e-6)
    assert f.clock_ppm == pytest.approx(ppm, abs=15)


def test_the_path_may_drift_far_beyond_the_taps():
    x, d = radio(200_000, 3, 4, 0, 500)
    f = pucg.AdaptiveFilter(16)
    assert mse_db(f.process(x, d)[1][50_000:]) < FLOOR_DB + 1
    assert f.first_tap + np.abs(f.taps).argmax() == pytest.approx(104, abs=3)


@pytest.mark.parametrize("ppm", [150, -150])
@pytest.mark.parametrize("seed", range(6))
def test_a_long_echo_under_two_clocks(ppm, seed):
    rng, count = np.random.default_rng(seed), 20 * echo.RATE
    far = through(
        np.hanning(5)[1:-1] / 2, echo.speech(rng, count) + 1.5e-4 * rng.normal(size=count)
    )
    heard = drifted(through(echo.room(rng, 4096), far), 0, ppm)
    floor = heard.std() * noise(rng, count, 10 ** (FLOOR_DB / 10), real=True)
    f = pucg.AdaptiveFilter(4096, dtype=np.float32)
    assert mse_db(f.process(far, heard + floor)[1][count // 2 : -200]) < mse_db(floor) + 2
    assert f.clock_ppm == pytest.approx(ppm, abs=3)


def test_it_coasts_through_talk_and_a_freeze():
    x, d = radio(60_000, 16, 8, 1e-3, 100)
    talk = noise(np.random.default_rng(1), len(d)) * (np.abs(np.arange(len(d)) - 43_000) < 3000)
    f = pucg.AdaptiveFilter(32)
    assert mse_db((f.process(x[:58_000], (d + talk)[:58_000])[1] - talk[:58_000])[40_000:]) < -30
    f.freeze()
    assert mse_db(f.process(x[58_000:], d[58_000:])[1]) < -30


@pytest.mark.parametrize("real", [True, False])
def test_with_no_drift_it_changes_nothing(real):
    x, d = identification(200_000, real)
    d[100_000:] *= -1
    d[50_000:60_000] += noise(np.random.default_rng(1), 10_000, real=real)
    awake, asleep = (pucg.AdaptiveFilter(16, dtype=x.dtype, follow_drift=each) for each in (1, 0))
    assert np.array_equal(awake.process(x, d), asleep.process(x, d))
    assert awake.frequency == awake.clock_ppm == awake.first_tap == 0


@pytest.mark.timeout(60, method="thread")
def test_a_path_that_leaves_the_filter_is_reported(caplog):
    x, d = radio(40_000, 10, 3, 0, -500)
    block = adaptive_filter_cc(32)
    tags = run_block(block, [x, d], port=1).tags()
    left_at = [tag.offset for tag in tags if str(tag.key) == "drift"]
    assert 10_000 < left_at[0] < 20_000 and block.interventions()["drift"] == len(left_at)
    assert "outside the filter" in caplog.text


@pytest.mark.parametrize("backend", BACKENDS)
def test_cuts_and_pickles_change_nothing(backend):
    x, d = radio(7000, 10, 4, 5e-3, 500)
    whole, cut = (pucg.AdaptiveFilter(24, backend=backend) for _ in range(2))
    pieces = []
    for a, b in pairwise([0, *np.sort(np.random.default_rng(0).integers(len(d), size=40)), len(d)]):
        cut = pickle.loads(pickle.dumps(cut))
        pieces.append(cut.process(x[a:b], d[a:b])[1])
    assert np.array_equal(np.concatenate(pieces), whole.process(x, d)[1])
    assert whole.frequency and whole.first_tap


@pytest.mark.parametrize(("num_taps", "frequency"), [(24, 5e-3), (128, 1e-3)])
def test_the_reference_drifts_as_the_kernel_does(num_taps, frequency):
    x, d = radio(8000, 20, 4, frequency, 400)
    x += noise(np.random.default_rng(0), len(x), 1e-3)
    ours, reference = (pucg.AdaptiveFilter(num_taps, None, complex, backend=b) for b in BACKENDS)
    np.testing.assert_allclose(ours.process(x, d), reference.process(x, d), atol=1e-5)
    assert ours.first_tap == pytest.approx(reference.first_tap) and ours.first_tap > 1


@pytest.mark.parametrize(("frequency", "ppm"), [(0, 0), *DRIFTS])
@pytest.mark.parametrize("first_tap", [None, 290])
def test_the_batch_fit_measures_drift(frequency, ppm, first_tap):
    x, d = radio(30_000, 300, 8, frequency, ppm)
    fit = pucg.fit_filter(x, d + 0.5, 32, first_tap, 1000)
    assert fit.cancellation_db > -FLOOR_DB - 0.5
    assert fit.frequency == pytest.approx(frequency, abs=1e-7)
    assert fit.clock_ppm == pytest.approx(ppm, abs=0.5)


def test_identify_reports_drift_and_takes_several_inputs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = [band_limited(rng, 40_000, 0.6) for _ in range(2)]
    y = through([0] * 200 + [1, 0.4j], x[0]) + through([0] * 204 + [0.5], x[1])
    floor = noise(rng, 39_000, 1e-4)
    np.save("a.npy", x[0]), np.save("b.npy", x[1])
    np.save("d.npy", drifted(y, 2e-3, 50)[:39_000] + floor)
    found = run("identify a.npy b.npy d.npy --taps 24 -o e.npy --save-taps w.npy --plot p.png")
    assert found["offset"] == pytest.approx(2e-3) and found["clock_ppm"] == pytest.approx(50, abs=1)
    assert mse_db((np.load("e.npy") - floor)[500:]) < -50 and np.load("w.npy").shape == (48,)


@needs_recordings
@pytest.mark.parametrize(("frequency", "ppm"), [(1e-3, 0), (5e-3, 500)])
def test_a_real_amplifier_between_two_radios(frequency, ppm):
    x, y = (
        np.fromfile(RECORDINGS / f"amplifier_dpa.train_{part}.cf32", np.complex64)
        for part in ("input", "output")
    )
    d = np.append(np.zeros(12), y[:-12])
    still, moving = (
        mse_db(pucg.AdaptiveFilter(31).process(x, each)[1][len(x) // 2 : -100])
        for each in (d, drifted(d, frequency, ppm))
    )
    assert moving < still + 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_very_short_filter_searches_alike_however_it_is_cut(backend):
    x, d = noise(np.random.default_rng(0), 6000).reshape(2, -1)
    d[1000:] += 3 * drifted(x, 7e-3)[1000:]
    whole, cut = (pucg.AdaptiveFilter(2, backend=backend) for _ in range(2))
    pieces = [cut.process(x[at : at + 7], d[at : at + 7])[1] for at in range(0, len(d), 7)]
    assert np.array_equal(np.concatenate(pieces), whole.process(x, d)[1])
