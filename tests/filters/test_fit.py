"""The least-squares fit, as a function and as `pucg identify`."""

import numpy as np
import pytest
from scipy import signal

import pucg
from helpers import mse_db
from pucg.experiments.echo import speech
from pucg.signals import fir, noise

COUNT = 48000
TIMES = np.arange(COUNT)
STIMULI = {
    "white": lambda rng: rng.standard_normal(COUNT),
    "sweep up": lambda rng: signal.chirp(TIMES, 0.002, COUNT, 0.4),
    "sweep down": lambda rng: signal.chirp(TIMES, 0.4, COUNT, 0.002, "log"),
    "pulses": lambda rng: 1.0 * (TIMES % 4001 == 0),
    "speech": lambda rng: speech(rng, COUNT),
    "stops early": lambda rng: rng.standard_normal(COUNT) * (TIMES < COUNT // 4),
}


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("first_tap", [0, 5, -3])
def test_it_is_batch_least_squares(real, first_tap):
    rng = np.random.default_rng(0)
    x = fir([1, 0.8], noise(rng, 70000, real=real)) + 2
    d = np.roll(fir(noise(rng, 12, real=real), x), first_tap) + noise(rng, len(x), 0.01, real) - 5
    x[1000], d[40000:40100] = np.nan, np.inf
    rows, wanted = np.c_[pucg.theory.regressors(x, 12), np.ones(len(x))], np.roll(d, -first_tap)
    used = np.isfinite(rows).all(axis=1) & np.isfinite(wanted)
    used[:11], used[len(x) - max(0, first_tap) :] = False, False
    best = np.linalg.lstsq(rows[used], wanted[used], rcond=None)[0]
    np.testing.assert_allclose(pucg.fit_filter(x, d, 12, first_tap).taps, best[:-1], atol=2e-5)


@pytest.mark.parametrize("name", STIMULI)
@pytest.mark.parametrize(
    ("num_taps", "options"),
    [(32, ""), (512, ""), (32, "--algorithm nlms"), (32, "--algorithm exactcg")],
)
def test_the_printed_figure_is_what_the_saved_taps_achieve(
    run, tmp_path, monkeypatch, name, num_taps, options
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    x = STIMULI[name](rng)
    clean = fir(
        np.append(np.zeros(37), noise(rng, num_taps, real=True) * np.geomspace(1, 0.02, num_taps)),
        x,
    )
    floor = noise(rng, COUNT, 1e-5 * clean.var(), real=True)
    np.save("x.npy", x), np.save("d.npy", d := clean + floor)
    found = run(f"identify x.npy d.npy --taps {num_taps} --save-taps taps.npy {options}")
    left = d - fir(np.append(np.zeros(found["first_tap"]), np.load("taps.npy")), x)
    assert options or mse_db(left) < mse_db(floor) + 1
    assert found["cancellation_db"] == pytest.approx(mse_db(d) - mse_db(left), abs=1)
    if num_taps == 512 and name != "speech":
        assert (found["unmeasured"] != "none") == ("sweep" in name)


def test_the_figure_does_not_flatter_a_fit_to_noise():
    x, d = noise(np.random.default_rng(0), 6000).reshape(2, -1)
    fit = pucg.fit_filter(x, d, 1000)
    assert mse_db(d) - mse_db((d - fir(fit.taps, x))[1000:]) > 1 and fit.cancellation_db < 0


def test_the_unmeasured_band_is_named():
    x = signal.lfilter(
        signal.firwin(201, 0.4), 1, noise(np.random.default_rng(0), 20000, real=True)
    )
    ((low, high),) = pucg.fit_filter(x, fir([1, 0.5], x), 512).unmeasured
    assert low == pytest.approx(0.2, abs=0.02) and high == 0.5


@pytest.mark.parametrize(
    ("x", "named"),
    [(np.zeros(99), "x is silent"), (np.arange(9), "overlap"), ([], "empty"), (["a"], "numbers")],
)
def test_what_cannot_be_fitted_is_named(x, named):
    with pytest.raises((ValueError, TypeError), match=named):
        pucg.fit_filter(x, np.arange(99.0), 16)
