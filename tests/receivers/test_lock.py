"""The equalizer is right or says that it is not, finds its way back, and starts blind on QAM."""

import numpy as np
import pytest

import pucg
from flowgraph import run_block
from gnuradio import digital
from helpers import BACKENDS, COMPLEX_CHANNEL, QAM16, QPSK, blind_ser, events_of, link, rotated, ser
from pucg.blocks import equalizer_cc
from pucg.experiments.mishaps import Scene
from pucg.experiments.trials import judge, run_trial
from pucg.filters.adaptive import Event
from pucg.settings.constellations import as_points
from pucg.signals import PAPER_CHANNEL, noise, transmit

pytestmark = pytest.mark.timeout(120, method="thread")
AT, LONG = 3000, 20000


def constant_idle(sent, x):
    sent[AT : AT + LONG] = sent[0]


def alternating_idle(sent, x):
    sent[AT : AT + LONG] = np.resize([sent[0], -sent[0]], LONG)


def gain_falls(sent, x):
    x[AT:] /= 2


def gain_falls_far(sent, x):
    x[AT:] /= 5


def tone(sent, x):
    x[AT : AT + 5000] += rotated(np.full(5000, 22.0), 0.1)


def carrier_step(sent, x):
    x[AT:] = rotated(x[AT:], 0.015)


def offset(sent, x):
    x += 0.5 * x.std() * np.exp(1j)


# The event, the symbols that it lasts, whether the rotation and count must survive, and the link.
EVENTS = [
    (constant_idle, LONG, True, {}),
    (alternating_idle, LONG, True, {}),
    (constant_idle, LONG, True, {"points": QAM16}),
    (gain_falls, 0, True, {"points": QAM16}),
    (tone, 5000, True, {}),
    (carrier_step, 0, False, {"num_taps": 15, "channel": (1, 0.3j)}),
    (offset, 0, True, {"points": QAM16}),
    (gain_falls_far, 0, True, {"feedback_taps": 3}),
]


def through_the_block(block, x):
    sink = run_block(block, x)
    names = {("lock", "#t"): "lock", ("lock", "#f"): "unlock", ("ambiguous", "#t"): "ambiguous"}
    return np.array(sink.data()), [
        Event(each.offset, names.get((str(each.key), str(each.value)), "")) for each in sink.tags()
    ]


@pytest.mark.parametrize(("way", "seeds"), [("native", 10), ("block", 1), ("numpy", 1)])
@pytest.mark.parametrize(("event", "length", "in_place", "setting"), EVENTS)
def test_the_link_is_right_again_and_never_wrong_in_silence(
    way, seeds, event, length, in_place, setting
):
    setting = {
        "points": QPSK,
        "num_taps": 31,
        "channel": PAPER_CHANNEL,
        "feedback_taps": 0,
    } | setting
    points, channel = setting["points"], setting["channel"]
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        scene = Scene(rng, points, 1, pucg.random_symbols(points, AT + length + 7000, rng))
        if "idle" in event.__name__:
            event(scene.sent, None)
        x = transmit(scene.sent, channel, 20 if len(points) == 4 else 28, rng)
        if "idle" not in event.__name__:
            event(None, x)
        scene.excuse(AT, length)
        scene.unknowable += [] if in_place else [AT]
        arguments = setting["num_taps"], points, scene.sent[:300]
        if way == "block":
            block = equalizer_cc(*arguments, feedback_taps=setting["feedback_taps"])
            eq, (out, events) = block.core, through_the_block(block, x)
        else:
            eq = pucg.Equalizer(*arguments, feedback_taps=setting["feedback_taps"], backend=way)
            out, events = events_of(eq, x)
        verdict = judge(eq, out, events, scene)
        assert verdict.passes and eq.locked, (seed, verdict)
        assert not in_place or ser(eq, out, scene.sent, AT + length + 5000) == 0, seed


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("points", [QPSK, QAM16, pucg.psk(2)], ids=len)
@pytest.mark.parametrize("frequency", [0, 0.03, 0.25])
def test_a_bare_carrier_is_no_lock(backend, points, frequency):
    rng = np.random.default_rng(0)
    carrier = rotated(np.full(6000, 0.5), frequency) + noise(rng, 6000, 0.01)
    blind = pucg.Equalizer(31, points, blind=True, backend=backend)
    assert "lock" not in [name for _, name in events_of(blind, carrier)[1]]
    sent, x = link(2000, PAPER_CHANNEL, 28, points)
    trained = pucg.Equalizer(31, points, sent[:300], backend=backend)
    changes = [
        event for event in events_of(trained, np.append(x, 4 * carrier))[1] if "lock" in event.name
    ]
    assert [name for _, name in changes] == ["lock", "unlock"] and changes[1].position < 2500


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("late", "sps"), [(1000, 1), (1000, 2), (40, 1), (20001, 2)])
def test_a_late_signal_is_found(backend, late, sps):
    sent, x = link(4000, PAPER_CHANNEL, 20, sps=sps)
    eq = pucg.Equalizer(31, QPSK, sent[:300], sps, backend=backend)
    out, events = events_of(
        eq, np.append(noise(np.random.default_rng(1), late, 0.05), rotated(x, 0.002))
    )
    (payload,) = [at for at, name in events if name == "payload"]
    assert ser(eq, out[payload - 300 - eq.delay :], sent, 300) == 0
    assert all(at > late // sps for at, name in events if name == "lock")


def test_a_training_at_another_scale_is_scaled_or_refused():
    sent, x = link(3000, PAPER_CHANNEL, 28, QAM16)
    eq = pucg.Equalizer(31, "16qam", np.round(sent[:300] * 10**0.5))
    assert ser(eq, eq.process(x), sent, 300) == 0
    with pytest.raises(ValueError, match="scale"):
        pucg.Equalizer(31, "16qam", 5 * pucg.random_symbols(QPSK, 300))


@pytest.mark.parametrize(("points", "snr_db"), [(QPSK, 8.8), (QAM16, 16.3)], ids=["qpsk", "16qam"])
def test_lock_holds_on_a_poor_but_working_link(points, snr_db):
    sent, x = link(200_000, PAPER_CHANNEL, snr_db, points)
    eq, locked = pucg.Equalizer(31, points, sent[:1000]), np.zeros(len(sent), bool)
    out, events = events_of(eq, x)
    for at, name in events:
        if "lock" in name:
            locked[at:] = name == "lock"
    assert 7e-3 < ser(eq, out, sent, 1000) < 1.4e-2 and locked[1000:].mean() > 0.99


@pytest.mark.parametrize(("backend", "seeds"), [("native", 200), ("numpy", 4)])
def test_random_mishaps(backend, seeds):
    trials = [run_trial(seed, backend) for seed in range(seeds)]
    assert [trial for trial in trials if not trial.verdict.passes] == []


@pytest.mark.parametrize(("backend", "runs"), [("native", 20), ("numpy", 1)])
@pytest.mark.parametrize(("name", "snr_db", "by"), [("16qam", 26, 10000), ("64qam", 32, 10000)])
def test_blind_qam(backend, runs, name, snr_db, by):
    points, right = as_points(name), 0
    for seed in range(runs):
        sent, x = link(by + 2000, COMPLEX_CHANNEL, snr_db, points, 2, seed, ppm=100 * (seed % 2))
        eq = pucg.Equalizer(25, name, sps=2, blind=True, feedback_taps=seed % 3, backend=backend)
        right += (
            blind_ser(eq.process(rotated(x, 0.001)), sent, points) < 1e-3
            and eq.locked
            and eq.ambiguous
        )
    assert right >= 0.95 * runs


def test_blind_qam_starts_after_long_noise_through_the_block():
    constellation = digital.constellation_16qam().base()
    sent, x = link(12000, COMPLEX_CHANNEL, 26, constellation, 2)
    block = equalizer_cc(25, constellation, sps=2, blind=True)
    x = np.append(noise(np.random.default_rng(1), 400_000, 0.003), rotated(x, 0.001))
    out = np.array(run_block(block, x).data())[200_000:]
    assert blind_ser(out, sent, as_points(constellation)) == 0 and block.locked()


def outputs_in_lock(out, events):
    locked = np.zeros(len(out), bool)
    for at, name in events:
        if name in ("lock", "unlock"):
            locked[at:] = name == "lock"
    return locked


@pytest.mark.parametrize("name", ["bpsk", "qpsk"])
@pytest.mark.parametrize("true_sps", [2.3, 3.52, 3.94, 4.12, 5.2, 7.6])
def test_a_wrong_symbol_rate_is_no_lock(name, true_sps):
    sent = pucg.random_symbols(name, 8000)
    x = transmit(sent, [1, 0.1j], 25, np.random.default_rng(0), true_sps)
    eq = pucg.Equalizer(21, name, sps=4, blind=True)
    assert outputs_in_lock(*events_of(eq, x)).sum() < 500
    # The clock may have moved by 1% in trying to follow.
    assert eq.beat == pytest.approx(abs(4 / true_sps - round(4 / true_sps)), abs=0.01)


@pytest.mark.parametrize("backend", BACKENDS)
def test_lock_follows_a_symbol_rate_that_changes_and_returns(backend):
    rng, sent = np.random.default_rng(1), pucg.random_symbols(QPSK, 4000)
    x = np.concatenate([transmit(sent, [1, 0.1j], 25, rng, sps) for sps in (2, 2.2, 2)])
    eq, twin = (pucg.Equalizer(21, QPSK, sent[:200], 2, backend=backend) for _ in range(2))
    out, events = events_of(eq, x)
    locked = outputs_in_lock(out, events)
    assert locked[300:4000].all() and not locked[4500:8400].any() and locked[-2000:].all()
    assert eq.ambiguous and eq.beat is None
    in_pieces = []
    for piece in np.array_split(x, 77):
        given = twin.counts[1]
        in_pieces += [(given + at, name) for at, name in events_of(twin, piece)[1]]
    assert in_pieces == events


@pytest.mark.parametrize("kind", ["phase hum", "level hum", "impulses", "pilots"])
def test_a_link_that_is_right_keeps_its_lock_through_other_beats(kind):
    sent = pucg.random_symbols(QPSK, 12000)
    sent[1000::16] = 1 if kind == "pilots" else sent[1000::16]
    x, n = transmit(sent, [1, 0.3j], 16, np.random.default_rng(2), 2), np.arange(24000)
    x *= {
        "phase hum": np.exp(0.15j * np.sin(0.06 * n)),
        "level hum": 1 + 0.15 * np.sin(0.06 * n),
    }.get(kind, 1)
    x += (kind == "impulses") * 3 * x.std() * (n % 100 == 0)
    eq = pucg.Equalizer(21, QPSK, sent[:300], 2)
    assert outputs_in_lock(*events_of(eq, x))[400:].all()
