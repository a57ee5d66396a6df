"""The predistorter, before amplifiers that are not of its own form, and with faulty feedback."""

import copy

import numpy as np
import pytest

import pucg
from amplifiers import aclr_db, band_limited, fed_back, measured, nmse_db, rapp, with_memory
from helpers import needs_recordings

X, TEST = pucg.multicarrier(30000), pucg.multicarrier(20000, seed=1)


def amplifier(u):
    return with_memory((rapp(u) + u) / 2)


def taught(amplifier, x, updates, **options):
    predistorter = pucg.Predistorter(**options)
    for seed, piece in enumerate(np.split(x, updates)):
        assert predistorter.learn(piece, fed_back(amplifier(predistorter.apply(piece)), seed))
    return predistorter


@pytest.fixture(scope="module")
def learned():
    return taught(amplifier, X[:18000], 3, max_terms=30)


def generalized_memory_polynomial(x, d):
    """244 terms by least squares, drawn towards a plain gain where x says nothing."""

    def rows(u):
        held = np.minimum(np.abs(u), 1)
        products = [u * np.roll(held, m) ** k for m in range(-2, 3) for k in range(1, 5)]
        linear = [np.roll(u, lag) for lag in sorted(range(-16, 48), key=abs)]
        return np.array(linear + [np.roll(p, lag) for p in products for lag in range(-3, 6)])

    known = rows(x)[:, 64:-64].astype(complex)
    gram = known.conj() @ known.T
    ridge = 1e-5 * np.diag(np.r_[0, gram.diagonal()[1:]])
    weights = np.linalg.solve(gram + ridge, known.conj() @ d[64:-64])
    return lambda u: weights @ rows(u)


@needs_recordings
def test_a_model_of_a_real_amplifier():
    x, d, test_x, test_d = measured("apa")
    model, other = pucg.fit_model(x, d), generalized_memory_polynomial(x, d)
    drive = taught(model.predict, x[:48000], 3).apply(test_x)
    before, same, different = (
        aclr_db(y, 200 / 983.04, 5, 0)
        for y in (model.predict(test_x), model.predict(drive), other(drive))
    )
    print(before, same, different)
    assert nmse_db(other(test_x), test_d) < -38.5
    assert -28 < before < -27 and same < -51 and different < -48


def test_it_passes_x_until_it_has_learned_and_then_linearizes(learned):
    assert np.array_equal(pucg.Predistorter().apply(x := 5 * band_limited(999)), x)
    y = amplifier(learned.apply(TEST))
    assert aclr_db(amplifier(TEST)) > -36 and aclr_db(y) < -58
    assert not learned.apply(np.zeros(500)).any()


def test_the_output_becomes_x_itself():
    predistorter = pucg.Predistorter(20)
    for x in X[:6000], X[6000:12000]:
        predistorter.learn(x, amplifier(predistorter.apply(x)))
    y = amplifier(predistorter.apply(TEST))
    assert nmse_db(y, TEST * np.vdot(TEST, y) / np.vdot(TEST, TEST)) < -45


def test_aclr_is_measured_on_each_side():
    tones = np.exp(2j * np.pi * np.outer(np.arange(9000), [0.02, -0.2, 0.25])) @ [1, 0.01, 0.001]
    assert pucg.aclr_db(tones, 0.2) == pytest.approx((-40, -60), abs=0.1)
    assert max(pucg.aclr_db(TEST, 0.2)) < -90


@pytest.mark.parametrize("peak", [0.7, 1.0, 3.0])
def test_the_drive_never_passes_the_peak(peak):
    wild = np.r_[TEST, 10 * TEST, np.nan, np.inf, 1e30, TEST[::7], 1, -1, 1, -1]
    assert np.abs(pucg.Predistorter(peak=peak).apply(wild)).max() <= peak
    predistorter = taught(rapp, X[:12000], 2, peak=peak, max_terms=15)
    assert np.abs(predistorter.apply(wild)).max() <= peak
    assert np.abs(predistorter.apply(TEST)).max() <= 1
    assert aclr_db(rapp(predistorter.apply(TEST))) < -50


def clip(feedback, share):
    parts = feedback.view(float)
    return np.clip(parts, -share * parts.max(), share * parts.max()).view(complex)


FAULTS = {
    "empty": ("missing", lambda y: []),
    "none": ("missing", lambda y: None),
    "zeros": ("missing", lambda y: 0 * y),
    "NaN": ("missing", lambda y: np.where(np.arange(len(y)) == 3000, np.nan, y)),
    "too late": ("late", lambda y: np.r_[band_limited(5300, 9) / 1000, y][:6000]),
    "clipped": ("clipped", lambda y: clip(y, 0.7)),
    "8-bit and clipped": ("clipped", lambda y: clip(np.round(y * 2000), 0.7)),
    "limited": ("clipped", lambda y: y / np.maximum(1, np.abs(y) / 0.05)),
    "noise": ("unrelated", lambda y: band_limited(len(y), 9)),
    "a tone": ("unrelated", lambda y: np.exp(0.2j * np.arange(len(y)))),
    "I and Q swapped": ("unrelated", lambda y: 1j * y.conj()),
    "jammed": ("noisy", lambda y: y + 0.05 * band_limited(len(y), 9)),
    "samples dropped": ("unrelated", lambda y: np.delete(y, np.s_[3000:3100])),
}


@pytest.mark.parametrize("fresh", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_feedback_changes_nothing_and_is_reported(learned, fault, fresh, caplog):
    predistorter, (status, spoil) = (
        pucg.Predistorter() if fresh else copy.deepcopy(learned),
        FAULTS[fault],
    )
    drive = predistorter.apply(x := TEST[:6000])
    report = predistorter.learn(x, spoil(fed_back(amplifier(drive))))
    assert not report and report.status == status and report.reason in caplog.text
    assert np.array_equal(predistorter.apply(x), drive)


def test_feedback_of_an_earlier_drive_is_late():
    predistorter = taught(amplifier, X[:6000], 1, max_terms=15)
    assert predistorter.learn(X[6000:12000], fed_back(amplifier(X[6000:12000]))).status == "late"


def test_a_quantized_or_repeating_feedback_is_not_taken_for_clipped():
    x = np.tile(pucg.multicarrier(500), 16)
    assert pucg.Predistorter(10).learn(x, rapp(x))
    assert pucg.Predistorter(10).learn(X[:8000], np.round(40 * rapp(X[:8000])))


def test_signals_that_show_no_distortion_teach_nothing():
    for x in (
        np.zeros(5000),
        np.exp(0.2j * np.arange(5000)),
        np.exp(1j * np.cumsum(X.real)),
        X[:300],
    ):
        predistorter = pucg.Predistorter()
        assert not predistorter.learn(x, rapp(x)) and predistorter.model is None


@pytest.mark.parametrize("delay", [-890, 460])
def test_two_tones_are_linearized_although_their_delay_is_ambiguous(delay):
    x = 0.8 * np.cos(0.1 * np.arange(6000)) * np.exp(0.2j * np.arange(6000))
    predistorter = pucg.Predistorter(10)
    for seed in 0, 1:
        y = np.pad(rapp(predistorter.apply(x)), (1000, 0))[1000 - delay :]
        assert predistorter.learn(x, fed_back(y, seed))
    y = rapp(predistorter.apply(x))
    assert nmse_db(y, x * np.vdot(x, y) / np.vdot(x, x), 128) < -38


def test_it_follows_a_changed_amplifier(learned):
    predistorter = copy.deepcopy(learned)
    for seed, x in enumerate(np.split(X[18000:], 2)):
        assert predistorter.learn(x, fed_back(rapp(predistorter.apply(x)), seed))
    assert (
        aclr_db(rapp(learned.apply(TEST))) > -45 and aclr_db(rapp(predistorter.apply(TEST))) < -52
    )
