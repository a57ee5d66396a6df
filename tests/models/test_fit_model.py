"""fit_model against systems whose terms are known, batch least squares, and real amplifiers."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import pucg
from amplifiers import band_limited, late, measured, nmse_db, noisy, rapp, with_memory
from helpers import needs_recordings, rotated
from pucg.filters.models.candidates import Candidates
from pucg.filters.models.terms import product
from pucg.signals import fir, noise

X, WHITE = band_limited(12000), 0.3 * noise(np.random.default_rng(0), 12000)


@needs_recordings
@pytest.mark.parametrize("name, least_db", [("apa", 39.2), ("dpa", 35.6)])
def test_real_amplifiers(name, least_db):
    x, d, test_x, test_d = measured(name)
    model = pucg.fit_model(x, d)
    error_db = nmse_db(model.predict(test_x), test_d)
    assert len(model.terms) <= 50 and error_db < -least_db
    assert model.nmse_db == pytest.approx(error_db, abs=0.3)


def test_the_normal_equations_are_those_of_the_whole_matrix():
    rng, lags = np.random.default_rng(0), 7
    runs = [(noise(rng, 3 * (n + lags - 1)).reshape(3, -1), noise(rng, n)) for n in (90, 3, 41)]
    candidates = Candidates([product()] * 3, lags, 0, runs)
    rows = np.hstack(
        [
            [row[lags - 1 - k :][: len(d)] for row in streams for k in range(lags)]
            for streams, d in runs
        ]
    )
    gram = rows.conj() @ rows.T
    np.testing.assert_allclose(
        np.array([candidates.column(k) for k in range(21)]).T, gram, atol=1e-9
    )
    np.testing.assert_allclose(candidates.diagonal, gram.diagonal().real)
    np.testing.assert_allclose(candidates.cross, rows.conj() @ np.hstack([d for _, d in runs]))


def test_it_finds_the_true_terms_and_prints_them():
    model = pucg.fit_model(WHITE, noisy(with_memory(WHITE), 60))
    found = dict(zip(map(str, model.terms), model.coefficients, strict=True))
    peak = np.abs(WHITE).max()
    truth = {
        "v[n]": peak,
        "v[n-2]": 0.1j * peak,
        "v[n] |v[n]|^2": (-0.2 + 0.1j) * peak**3,
        "v[n-1] |v[n-1]|^2": 0.05j * peak**3,
    }
    assert found == pytest.approx(truth, abs=1e-3) and model.peak == pytest.approx(peak)
    assert model.nmse_db == pytest.approx(-60, abs=0.3) and model.linear_nmse_db > -35
    assert all(term in str(model) for term in truth) and "NMSE -" in str(model)


@pytest.mark.parametrize("x", [X, WHITE], ids=["band", "white"])
@pytest.mark.parametrize("snr_db", [20, 50, 300])
@pytest.mark.parametrize(
    "paths", [{0: 1, 1: 0.5j, 2: -0.2}, {7: 1, 300: 0.5j, 1111: -0.2, 2500: 0.1}]
)
def test_a_linear_system_comes_out_as_its_paths(x, snr_db, paths):
    taps = np.zeros(max(paths) + 1, complex)
    taps[list(paths)] = list(paths.values())
    model = pucg.fit_model(x, noisy(fir(taps, x), snr_db))
    assert model.linear and len(model.terms) <= len(paths)
    assert nmse_db(model.predict(100 * x), fir(taps, 100 * x)) < -min(snr_db + 10, 100)
    if snr_db > 20:
        assert sorted(term.lag for term in model.terms) == list(paths)


@pytest.mark.parametrize(
    "delay, carrier", [(100.37, 0), (-50.3, 0.0123), (0, -2e-6), (2999.5, -0.31)]
)
def test_delay_gain_and_offsets_are_found(delay, carrier):
    clean = 3e3j * rotated(late(X - 0.3 * X * np.abs(X) ** 2, delay), carrier) + 50
    model = pucg.fit_model(X, noisy(clean, 50))
    assert model.delay == pytest.approx(delay, abs=0.02)
    assert model.carrier == pytest.approx(carrier, abs=2e-8)
    assert nmse_db(model.predict(X), clean, 3100) < -60 and len(model.terms) < 6


@pytest.mark.parametrize("extra, carrier", [(1, 0), (-20, 0.002)])
def test_a_clock_error_is_found(extra, carrier, tmp_path):
    d = rotated(signal.resample(np.tile(rapp(X), 5), 60000 + extra)[:12000], carrier)
    pucg.fit_model(X, noisy(d, 45)).save(tmp_path / "model.json")
    model = pucg.load_model(tmp_path / "model.json")
    assert model.clock == pytest.approx(extra / 60000, abs=2e-6)
    assert nmse_db(model.predict(X), d, 200) < -45


def test_a_delay_longer_than_one_search_is_found_and_the_limit_is_kept():
    d = np.r_[np.zeros(90_000), rapp(X)]
    assert round(pucg.fit_model(X, d, 8).delay) == 90_000
    assert round(pucg.fit_model(np.r_[np.zeros(90_000), X], rapp(X), 8).delay) == -90_000
    with pytest.raises(ValueError, match="within 80000 samples"):
        pucg.fit_model(X, d, max_delay=80_000)


def test_a_full_duplex_radio_with_iq_imbalance_and_echoes():
    def radio(x):
        return fir(
            [0] * 11 + [1, 0.3j, -0.1] + [0] * 200 + [0.02], with_memory(x + 0.02 * x.conj() + 0.01)
        )

    model, other = pucg.fit_model(X, noisy(radio(X), 55)), 0.9 * band_limited(5000, 1)
    assert nmse_db(model.predict(other), radio(other), 300) < -55


def test_real_signals_give_a_real_model():
    x = WHITE.real
    model = pucg.fit_model(x, noisy(d := x + 0.2 * x**2 - 0.5 * np.roll(x, 1) ** 3 + 0.5, 60))
    y = model.predict(x)
    assert y.dtype == np.float32 and len(model.terms) == 4 and nmse_db(y, d) < -70


def test_past_the_amplitudes_that_it_has_seen_it_stays_bounded():
    d = rapp(X)
    model = pucg.fit_model(X, noisy(d, 50))
    for scale in 1.5, 10, 1e6, 1e30:
        assert np.abs(model.predict(scale * X)).max() < 1.5 * np.abs(d).max()


def test_a_nearly_linear_system_is_not_clipped_just_past_its_peak():
    def system(x):
        return x - 0.01 * x * np.abs(x) ** 2

    model = pucg.fit_model(X, noisy(system(X), 70))
    assert nmse_db(model.predict(1.5 * X), system(1.5 * X)) < -55


def test_invalid_samples_and_silence_between_bursts_are_left_out():
    x = X * (np.arange(len(X)) % 6000 < 1500)
    d, spoilt = noisy(rapp(x), 50), x.copy()
    d[700], spoilt[6400:6410] = np.nan, np.inf
    assert nmse_db(pucg.fit_model(spoilt, d).predict(x), rapp(x)) < -50


@pytest.mark.parametrize("delay, carrier", [(0, 0), (460, 0), (-890, 0.01)])
def test_two_tones_give_a_model_although_their_delay_is_ambiguous(delay, carrier):
    n = np.arange(6000)
    x, moved = (0.8 * np.cos(0.1 * at) * np.exp(0.2j * at) for at in (n, n - delay))
    d = rotated(rapp(moved), carrier)
    assert nmse_db(pucg.fit_model(x, noisy(d, 50)).predict(x), d, 200) < -55


def test_a_waveform_that_repeats_is_fitted_from_where_it_arrives():
    x = np.tile(band_limited(500), 16)
    d = noisy(np.r_[np.zeros(900), rapp(x)[:6000], np.zeros(1100)], 50)
    assert pucg.fit_model(x, d).nmse_db < -49


def test_a_glitch_in_either_signal_is_left_out():
    x, d = X.copy(), noisy(rapp(X), 50)
    x[3000], d[7777] = 100, 3
    model = pucg.fit_model(x, d)
    assert nmse_db(model.predict(X), rapp(X)) < -60 and model.peak == pytest.approx(np.abs(X).max())


def test_am_pm_on_a_ramp_is_not_taken_for_a_carrier_offset():
    x = np.exp(0.1j * np.arange(20000)) * np.linspace(0, 1, 20000)
    model = pucg.fit_model(x, noisy(rapp(x), 50))
    assert model.carrier == 0 and nmse_db(model.predict(x), rapp(x), 200) < -60


@pytest.mark.parametrize(
    "x", [np.exp(0.3j * np.arange(5000)), np.exp(1j * np.cumsum(X.real))], ids=["tone", "FM"]
)
def test_a_constant_envelope_gives_one_gain(x):
    model = pucg.fit_model(x, noisy(rapp(x), 50))
    assert model.linear and len(model.terms) == 1 and nmse_db(model.predict(x), rapp(x)) < -60


@pytest.mark.parametrize("count", [100, 400, 1500])
def test_short_data_gives_a_small_model_that_holds_on_new_samples(count):
    model = pucg.fit_model(WHITE[:count], noisy(with_memory(WHITE)[:count], 40))
    assert len(model.terms) <= 6 and nmse_db(model.predict(WHITE), with_memory(WHITE)) < -30


@pytest.mark.parametrize(
    "x, d, options, cause",
    [
        (0 * X, X, {}, "x is silent"),
        (X, 0 * X, {}, "d is silent"),
        (X, np.nan * X, {}, "d is silent"),
        (X, np.ones(len(X)), {}, "do not match"),
        (X, band_limited(12000, 5), {}, "do not match"),
        (np.eye(1, 12000, 500)[0], np.eye(1, 12000, 501)[0], {}, "predicts"),
        (X[:20], X[:20], {}, "20 samples"),
        ([], [], {}, "0 samples"),
        (X.reshape(2, -1), X, {}, "one-dimensional"),
        (X, X, {"max_terms": 0}, "max_terms"),
        (X, X, {"max_terms": 1000}, "max_terms"),
    ],
)
def test_what_cannot_be_fitted_is_refused(x, d, options, cause):
    with pytest.raises(ValueError, match=cause):
        pucg.fit_model(x, d, **options)


def test_ten_times_the_samples_need_no_more_memory_than_themselves():
    peaks = []
    for count in 60_000, 600_000:
        x = band_limited(count).astype(np.complex64)
        d = rapp(x)
        tracemalloc.start()
        pucg.fit_model(x, d, 10)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < x.nbytes


@pytest.mark.parametrize("isa", pucg.instruction_sets())
def test_each_kernel_computes_what_numpy_does(isa, monkeypatch):
    monkeypatch.setenv("PUCG_ISA", isa)
    terms = (
        product(),
        product(("conjugate", -3)),
        product(("sample", 700), ("power", 650, 5)),
        product(("sample", 1), ("ramp", 2, 0.3)),
        product(("sample", 0), ("sample", 0), ("conjugate", 64), ("power", 0, 1)),
        product(("power", 5, 2)),
    )
    model = pucg.Model(terms, noise(np.random.default_rng(0), 6), 0.5, 1.3, 0.21, 0.01, 0, 1j)
    x = WHITE[:1999].astype(np.complex64)
    x[500] = np.nan
    for each in model, replace(model, fraction=0.0):
        np.testing.assert_allclose(each.predict(x, "native"), each.predict(x, "numpy"), atol=2e-5)
        d = X[:333].astype(np.complex64)
        native, reference = (each.regressors.basis(b).correlate(x, d) for b in ("native", "numpy"))
        np.testing.assert_allclose(native, reference, atol=1e-3)
