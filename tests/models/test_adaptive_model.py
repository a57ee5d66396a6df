"""AdaptiveModel against the batch fit and the noise floor."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import pucg
from amplifiers import band_limited, late, measured, nmse_db, noisy, rapp, with_memory
from helpers import mse_db, needs_recordings, rotated
from pucg.signals import noise

X = band_limited(60000).astype(np.complex64)
N, FLOOR = np.arange(len(X)), noise(np.random.default_rng(2), len(X), 1e-5)
CLEAN = with_memory(X)


@pytest.fixture(scope="module")
def model():
    return pucg.fit_model(X[:20000], (CLEAN + FLOOR)[:20000])


def errors(model, x, d, **options):
    """Aligned with d."""
    adaptive = pucg.AdaptiveModel(model, **options)
    return adaptive.process(x, d)[1][adaptive.delay :]


@needs_recordings
@pytest.mark.parametrize("name", ["apa", "dpa"])
def test_it_reaches_the_batch_fit_by_50_samples_a_term(name):
    x, d, test_x, test_d = measured(name)
    fitted = pucg.fit_model(x, d, 30)
    batch = mse_db((test_d - fitted.predict(test_x))[1500:4500])
    for scale in 1, 0, np.linspace(0.5j, -1, len(fitted.terms)):
        start = replace(fitted, coefficients=fitted.coefficients * scale)
        assert mse_db(errors(start, test_x, test_d)[1500:4500]) < batch + 0.5


@pytest.mark.parametrize(
    "d, settled",
    [
        (CLEAN * (1 + 0.1 * np.sin(N / 8000)) * np.exp(0.2j * np.sin(N / 11000)), 4000),
        (rotated(CLEAN, 1e-4), 20000),
        (np.where(N < 20000, CLEAN, 0.7j * CLEAN + 0.2 * X), 30000),
        (CLEAN * ((N < 20000) | (N > 28000)), 36000),
        (CLEAN + 1e4 * (N == 20000), 20001),
        (np.where(N == 20000, np.nan, CLEAN), 20001),
        (CLEAN + 100 * np.roll(FLOOR, 999) * (N // 8000 == 2), 26000),
    ],
    ids=["drift", "carrier", "change", "dropout", "spike", "NaN", "near-end signal"],
)
def test_it_follows_the_system_and_nothing_else(model, d, settled):
    e = errors(model, X, d + FLOOR)
    assert mse_db(e[settled:][:4000]) < -49 and mse_db(e[settled:]) < -49.3


def test_a_quiet_stretch_or_a_tone_does_not_spoil_what_it_knows(model):
    for lull in 0.02 * X, 0 * X, 0.3 * np.exp(0.1j * N):
        x = np.where((N > 5000) & (N < 50000), lull, X)
        assert mse_db(errors(model, x, with_memory(x) + FLOOR)[50000:52000]) < -47


@pytest.mark.parametrize("delay, carrier", [(700.3, 0), (-700.3, 0.013)])
def test_frozen_it_is_the_model_so_many_samples_late(delay, carrier):
    x, d = X[:9000], rotated(late(rapp(X[:9000]), delay), carrier) + 0.01
    fitted = pucg.fit_model(x, noisy(d, 45), 10)
    adaptive = pucg.AdaptiveModel(fitted)
    adaptive.freeze()
    y, e = adaptive.process(x, d)
    wanted = fitted.predict(x)[: len(x) - adaptive.delay]
    assert adaptive.delay >= -delay and nmse_db(y[adaptive.delay :], wanted) < -90
    assert nmse_db((y + e)[adaptive.delay :], d[: len(wanted)]) < -120
    assert np.array_equal(pucg.AdaptiveModel(fitted).process(x)[0], y)
    assert mse_db(errors(fitted, x, d)[1000:7000]) < -55


@pytest.mark.parametrize("given", [True, False])
def test_the_output_does_not_depend_on_the_cuts_or_on_a_pickle(model, given):
    d = np.where(N < 9000, CLEAN, 1j * CLEAN)[:25000] + FLOOR[:25000]
    adaptive = pucg.AdaptiveModel(model if given else None)
    whole, pieces = adaptive.process(X[:25000], d), []
    adaptive.reset()
    cuts = np.sort(np.r_[0, 1, 1, np.random.default_rng(0).integers(25000, size=60), 25000])
    for start, stop in pairwise(cuts):
        pieces.append(adaptive.process(X[start:stop], d[start:stop]))
        adaptive = pickle.loads(pickle.dumps(adaptive))
    assert np.array_equal(np.hstack(pieces), whole)


@pytest.mark.parametrize("isa", pucg.instruction_sets())
def test_each_kernel_adapts_as_numpy_does(model, isa, monkeypatch):
    monkeypatch.setenv("PUCG_ISA", isa)
    x, d = X[:9000], rotated(0.5j * CLEAN[:9000], 1e-5) + FLOOR[:9000]
    native, reference = (errors(model, x, d, backend=each) for each in ("native", "numpy"))
    assert mse_db(native - reference) < -90


def test_its_model_is_what_it_has_learned(model):
    adaptive = pucg.AdaptiveModel(model)
    adaptive.process(X[:9000], (2j * CLEAN + FLOOR)[:9000])
    assert nmse_db(adaptive.model.predict(X), 2j * CLEAN) < -55


def test_without_a_model_it_chooses_one_after_silence_and_again_when_the_path_moves():
    x = np.r_[np.zeros(20000), X, X]
    d = np.r_[np.zeros(20000), np.roll(CLEAN, 300), np.roll(CLEAN, -9)] + np.resize(FLOOR, len(x))
    e = errors(None, x, d)
    assert np.array_equal(e[:32000], d[:32000].astype(np.complex64))
    assert mse_db(e[40000:79000]) < -49 and mse_db(e[120000:-100]) < -49


def test_it_says_why_it_chose_nothing(caplog):
    for d, cause in (np.roll(CLEAN, -500), "delay d by"), (FLOOR, "do not match"):
        assert np.array_equal(errors(None, X[:20000], d[:20000])[:99], d[:99].astype(np.complex64))
        assert cause in caplog.text


def test_bad_input_is_refused(model):
    with pytest.raises(ValueError, match="unequal lengths"):
        pucg.AdaptiveModel(model).process(X, X[1:])
    with pytest.raises(TypeError, match="fit_model or load_model"):
        pucg.AdaptiveModel("model.json")
