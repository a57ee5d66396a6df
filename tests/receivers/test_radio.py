"""Moving channels, free clocks and any sample rate, in simulation and on real captures."""

import numpy as np
import pytest

import pucg
from flowgraph import run_block, tag
from helpers import (
    BACKENDS,
    COMPLEX_CHANNEL,
    QPSK,
    error_db,
    events_of,
    link,
    needs_recordings,
    recording,
    rotated,
    ser,
)
from pucg.blocks import equalizer_cc
from pucg.settings.constellations import nearest
from pucg.signals import PAPER_CHANNEL, transmit
from truths import ax25_frames

pytestmark = pytest.mark.timeout(120, method="thread")
RAYLEIGH = (1, 0.708, 0.5)


@pytest.fixture(params=["class", "block"])
def equalize(request):
    """Gives the equalizer and its output. Any `marks` start the trainings."""

    def run(x, *settings, marks=(), **options):
        if request.param == "block":
            block = equalizer_cc(*settings, training_tag="go" if len(marks) else "", **options)
            return block.core, np.array(
                run_block(block, x, [tag(int(at), "go") for at in marks]).data()
            )
        eq = pucg.Equalizer(*settings, wait=len(marks) > 0, **options)
        for at in marks:
            eq.retrain(at)
        return eq, eq.process(x)

    return run


def framed(count, rng):
    sent = pucg.random_symbols(QPSK, 256 * count, rng).reshape(count, 256)
    sent[:, :48] = sent[0, :48]
    return sent


@needs_recordings
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_hf_bursts(equalize, backend):
    wrong = []
    for name in "abd":
        sent = recording(f"hfdl_{name}.symbols")
        eq, out = equalize(
            recording(f"hfdl_{name}.rx")[1200:], 31, "bpsk", sent[:531], 2, backend=backend
        )
        wrong.append(np.count_nonzero(np.sign(out[eq.delay :][531:3771].real) != sent[531:].real))
    print(wrong)
    assert sum(wrong) <= 15


@needs_recordings
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_satellites_give_frames(equalize, backend):
    counts = [
        len(
            ax25_frames(
                equalize(
                    recording(f"sat_{name}.rx"), 31, "bpsk", None, 2, blind=True, backend=backend
                )[1]
            )
        )
        for name in ("picsat_9k6", "entrysat", "pwsat2", "kr01", "gr01")
    ]
    print(counts)
    assert sum(counts) >= 30 and min(counts) >= 1


def rayleigh_ser(equalize, doppler, seed, count, backend):
    rng = np.random.default_rng(seed)
    sent = framed(count, rng)
    x = transmit(sent.ravel(), RAYLEIGH, 18, rng, doppler=doppler)
    marks = range(0, len(x), 256)
    eq, out = equalize(x, 11, QPSK, sent[0, :48], feedback_taps=2, marks=marks, backend=backend)
    wrong = nearest(out[eq.delay :][: sent[:-1].size], QPSK) != nearest(sent[:-1].ravel(), QPSK)
    return wrong.reshape(-1, 256)[:, 48:].mean()


@pytest.mark.parametrize(("doppler", "bound"), [(3e-4, 3e-3), (1e-3, 6e-3), (2e-3, 2.5e-2)])
def test_rayleigh_fading(equalize, doppler, bound):
    rate = np.mean([rayleigh_ser(equalize, doppler, seed, 200, "native") for seed in range(12)])
    print(rate)
    assert rate < bound
    native, reference = (rayleigh_ser(equalize, doppler, 0, 40, backend) for backend in BACKENDS)
    assert reference == pytest.approx(native, rel=0.3, abs=1e-3)


def drifting_frames(count, doppler, ppm, seed):
    """The frames, the samples, and the samples at which the later frames begin."""
    rng = np.random.default_rng(seed)
    sent = framed(count, rng)
    x = transmit(sent.ravel(), RAYLEIGH, 22, rng, 2, ppm=ppm, doppler=doppler)
    return sent, x, [round(512 * frame / (1 + 1e-6 * ppm)) for frame in range(1, count)]


def payloads_of(sent, x, marks, backend="auto"):
    """Where each payload starts, their SER from there, and where a slip was reported."""
    eq = pucg.Equalizer(21, QPSK, sent[0, :48], 2, feedback_taps=2, backend=backend)
    for mark in marks:
        eq.retrain(mark)
    out, events = events_of(eq, x)
    starts = [at for at, name in events if name == "payload"][:-1]
    assert len(starts) == len(sent) - 1
    wrong = [
        nearest(out[at:][:200], QPSK) != nearest(row[48:248], QPSK)
        for at, row in zip(starts, sent, strict=False)
    ]
    return np.array(starts), np.mean(wrong), [at for at, name in events if name == "ambiguous"]


@pytest.mark.parametrize(
    ("doppler", "ppm"),
    [(5e-5, 50), (3e-4, 100), (3e-4, -100), (3e-4, 500), (1e-3, -500), (3e-4, 1500), (1.5e-3, 0)],
)
def test_fading_with_a_free_clock_costs_no_symbol(doppler, ppm):
    for seed in range(10):
        starts, rate, _ = payloads_of(*drifting_frames(300, doppler, ppm, seed))
        assert set(np.diff(starts)) == {256} and rate < 0.02, seed


@pytest.mark.parametrize("backend", BACKENDS)
def test_trainings_steer_the_clock_although_some_are_missed(backend):
    sent, x, marks = drifting_frames(70, 3e-4, -500, 0)
    kept = np.arange(70) % 9 != 8
    starts, rate, _ = payloads_of(sent[kept], x, np.array(marks)[kept[1:]], backend)
    assert set(np.diff(starts)) == {256, 512} and rate < 0.02


def test_marks_that_jitter_by_a_sample_do_not_upset_a_link_in_fading():
    rates = []
    for seed in range(10):
        sent, x, marks = drifting_frames(150, 3e-4, 100, seed)
        rates.append(
            payloads_of(sent, x, marks + np.random.default_rng(seed).integers(-1, 2, 149))[1]
        )
    assert np.mean(rates) < 3e-3


@pytest.mark.parametrize(
    ("name", "snr", "known", "ppm", "bound"),
    [
        ("16qam", 26, 48, -3000, 1e-3),
        ("16qam", 26, 48, 1500, 1e-3),
        ("qpsk", 7, 48, 0, 0.05),
        ("qpsk", 20, 6, 0, 1e-3),
    ],
)
def test_a_still_link_finds_the_length_of_its_frames_and_keeps_it(name, snr, known, ppm, bound):
    points = pucg.settings.constellations.NAMED[name]
    for seed in range(10):
        rng = np.random.default_rng(seed)
        sent = pucg.random_symbols(points, 200 * 256, rng).reshape(200, 256)
        sent[:, :known] = sent[0, :known]
        eq = pucg.Equalizer(21, points, sent[0, :known], 2, feedback_taps=2)
        for frame in range(1, len(sent)):
            eq.retrain(round(512 * frame / (1 + 1e-6 * ppm)))
        out, events = events_of(eq, transmit(sent.ravel(), [1, 0.3j], snr, rng, 2, ppm=ppm))
        first = [at for at, event in events if event == "payload"][150] - known
        wrong = nearest(out[first:][:12000], points) != nearest(sent[150:].ravel()[:12000], points)
        assert wrong.mean() < bound, seed


def test_miscounted_frames_are_put_right_and_reported():
    """At this drift, the marks alone would suggest frames of 257."""
    for seed in range(5):
        starts, rate, reported = payloads_of(*drifting_frames(200, 3e-4, -4000, seed))
        slips = starts[1:][np.diff(starts) != 256]
        assert rate < 0.02 and all(slips < starts[100]), seed
        # It takes the next training to show a frame's length, and the one after to report it.
        assert not len(slips) or any(-256 < at - slips[-1] < 512 for at in reported), seed


def test_steering_does_not_depend_on_when_marks_are_given():
    sent, x, marks = drifting_frames(60, 1e-3, 500, 0)
    early, late = (pucg.Equalizer(21, QPSK, sent[0, :48], 2, feedback_taps=2) for _ in range(2))
    for mark in marks:
        early.retrain(mark)
    outputs = []
    for piece in np.split(x, marks):
        outputs.append(late.process(piece))
        late.retrain()
    np.testing.assert_allclose(np.concatenate(outputs), early.process(x), atol=1e-4)


@pytest.mark.parametrize("sps", [2, 2.5, 4.59375, 8.192])
@pytest.mark.parametrize(("backend", "count"), [("native", 150_000), ("numpy", 12_000)])
def test_a_clock_error_costs_no_symbol_and_half_a_decibel(backend, count, sps):
    levels = {}
    for ppm in 0, 50, 4000, -4000:
        sent, x = link(count, COMPLEX_CHANNEL, 20, sps=sps, ppm=ppm)
        eq = pucg.Equalizer(25, QPSK, sent[:300], sps, backend=backend)
        out = eq.process(x)[: count - 20]
        assert ser(eq, out, sent, 300) == 0
        assert abs(ppm) < 100 or eq.clock_ppm == pytest.approx(ppm, abs=30)
        levels[ppm] = error_db(eq, out, sent, count // 2)
    assert max(levels.values()) < levels[0] + 0.5


@pytest.mark.parametrize(("sps", "ppm"), [(2, 50), (2.5, -4000)])
def test_no_slip_in_a_million_symbols(equalize, sps, ppm):
    sent, x = link(1_000_000, PAPER_CHANNEL, 22, sps=sps, ppm=ppm)
    eq, out = equalize(x, 31, QPSK, sent[:300], sps)
    assert ser(eq, out[: len(sent) - 20], sent, 300) == 0
    assert eq.clock_ppm == pytest.approx(ppm, abs=5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_carrier_loop_follows_a_ramp(backend):
    sent, x = link(4000, COMPLEX_CHANNEL, 18, sps=2)
    ramp = 115 / 1200**2
    eq = pucg.Equalizer(21, QPSK, sent[:200], 2, backend=backend)
    out = eq.process(x * np.exp(1j * np.pi * ramp / 10 * (np.arange(len(x)) / 2) ** 2))
    assert ser(eq, out, sent, 200) == 0 and eq.frequency == pytest.approx(ramp * 400, abs=1e-3)


@pytest.mark.parametrize("sps", [1, 2])
def test_a_steady_interferer_is_notched_as_by_least_squares(sps):
    sent, x = link(40000, PAPER_CHANNEL, 20, sps=sps)
    x = x + rotated(np.full(len(x), 3 * x.std()), 0.1)
    eq = pucg.Equalizer(31, QPSK, sent[:500], sps)
    rows, wanted = pucg.theory.regressors(x, 31)[::sps][20000:], np.roll(sent, eq.delay)[20000:]
    best = np.linalg.lstsq(rows, wanted, rcond=None)[1][0] / len(wanted)
    assert error_db(eq, eq.process(x), sent, 20000) < 10 * np.log10(best) + 0.3
