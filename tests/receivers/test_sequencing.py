"""Trainings and controls in any order."""

import pickle
from copy import deepcopy
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pucg
from helpers import BACKENDS, COMPLEX_CHANNEL, QPSK, identification, link, rotated, ser
from pucg.signals import PAPER_CHANNEL, transmit


def frames(count, length, known, seed):
    sent = pucg.random_symbols(QPSK, count * length, seed).reshape(count, length)
    sent[:, :known] = sent[0, :known]
    return sent.ravel()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("known", [4, 16])
def test_a_short_retraining_never_harms_a_still_link(seed, known):
    sent = frames(1400, 100, known, seed)
    x = transmit(sent, PAPER_CHANNEL, 20, np.random.default_rng(seed))
    taught = pucg.Equalizer(21, QPSK, sent[:300], carrier=False)
    taught.process(x[:3000])
    eq = pucg.Equalizer(21, QPSK, sent[:known], wait=True)
    eq.taps = taught.taps
    for start in range(1000, len(sent), 100):
        eq.retrain(start)
    assert ser(eq, eq.process(x), sent, 100) == 0


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("at", [0, 30, 127, 200])
@pytest.mark.parametrize("size", [20, 150, 1e6, np.nan])
def test_an_impulse_in_the_training(backend, at, size):
    sent, x = link(2500, PAPER_CHANNEL, 20, seed=at)
    x = rotated(x, 0.005)
    x[at] = size * 2.2
    eq = pucg.Equalizer(21, QPSK, sent[:300], backend=backend)
    assert ser(eq, eq.process(x), sent, 400) == 0 and eq.locked


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("frozen", [10, 150, 220])
def test_a_freeze_over_the_start_of_the_training(backend, frozen):
    sent, x = link(2500, PAPER_CHANNEL, 20)
    x, eq = rotated(x, 0.006), pucg.Equalizer(21, QPSK, sent[:300], backend=backend)
    eq.freeze()
    before = eq.process(x[:frozen])
    eq.resume()
    assert ser(eq, np.append(before, eq.process(x[frozen:])), sent, 400) == 0


STEPS = st.lists(
    st.one_of(
        st.tuples(st.just("process"), st.lists(st.integers(0, 400), min_size=1, max_size=4)),
        st.tuples(
            st.sampled_from(["freeze", "resume", "reset", "flush", "copy", "pickle", "refuse"]),
            st.none(),
        ),
        st.tuples(st.just("retrain"), st.integers(0, 300)),
        st.tuples(st.just("taps"), st.integers(0, 3)),
        st.tuples(
            st.just("algorithm"), st.sampled_from(["exactcg", "cg", "rls", "exactcg:stochastic=5"])
        ),
    ),
    max_size=14,
)


def follow(steps, make, feed):
    """One filter gets its input whole. Its twin gets it cut, and is copied, renewed and misused."""
    plain, twin, at = make(), make(), 0
    for name, value in steps:
        if name == "process":
            taps, edges = plain.taps, at + np.cumsum([0, *value])
            pieces = [feed(twin, a, b) for a, b in pairwise(edges)]
            assert np.array_equal(np.concatenate(pieces), feed(plain, at, edges[-1]))
            at = edges[-1]
            assert not plain.frozen or np.array_equal(plain.taps, taps)
        elif name in ("copy", "pickle"):
            old, twin = twin, deepcopy(twin) if name == "copy" else pickle.loads(pickle.dumps(twin))
            feed(old, 0, 70)
        elif name == "refuse":
            for misuse in (
                lambda f: setattr(f, "taps", [1, 2]),
                lambda f: setattr(f, "algorithm", "cg:mmax=999"),
                lambda f: f.set_forgetting(3),
            ):
                with pytest.raises(ValueError):
                    misuse(twin)
        elif name == "reset":
            plain.reset()
            twin = make(algorithm=plain.algorithm)
            (twin.freeze if plain.frozen else twin.resume)()
        elif name == "taps":
            plain.taps = twin.taps = value * np.random.default_rng(value).standard_normal(
                len(plain.taps)
            )
        elif name == "algorithm":
            plain.algorithm = twin.algorithm = value
        elif hasattr(plain, name):
            results = [
                getattr(each, name)(*(() if value is None else (value,))) for each in (plain, twin)
            ]
            assert np.array_equal(*results)
        assert np.array_equal(plain.taps, twin.taps)
    return plain, at


@pytest.mark.parametrize("backend", BACKENDS)
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(steps=STEPS, sps=st.sampled_from([1, 2, 2.5]), feedback_taps=st.sampled_from([0, 2]))
@example(steps=[("process", [23]), ("taps", 0)], sps=1, feedback_taps=0)
@example(steps=[("process", [258, 400]), ("taps", 0)], sps=2, feedback_taps=2)
@example(steps=[("process", [284]), ("retrain", 0), ("taps", 3)], sps=2, feedback_taps=0)
@example(
    steps=[("retrain", 92), ("process", [82, 400]), ("freeze", None), ("process", [3])],
    sps=2.5,
    feedback_taps=0,
)
@example(
    steps=[("process", [400]), ("taps", 3), ("process", [400, 112]), ("taps", 0)],
    sps=2,
    feedback_taps=2,
)
@example(
    steps=[("process", [93]), ("algorithm", "cg"), ("process", [91, 400]), ("taps", 0)],
    sps=2,
    feedback_taps=0,
)
def test_any_sequence_on_an_equalizer(backend, steps, sps, feedback_taps):
    sent = frames(30, 800, 150, 0)
    x = rotated(transmit(sent, COMPLEX_CHANNEL, 25, np.random.default_rng(0), sps), 0.002 / sps)

    def make(algorithm=None):
        return pucg.Equalizer(
            15, QPSK, sent[:150], sps, algorithm, feedback_taps=feedback_taps, backend=backend
        )

    eq, at = follow(steps, make, lambda eq, a, b: eq.process(x[a:b]))
    eq.resume()
    frame = round(800 * sps)
    start = (at // frame + 2) * frame
    eq.process(x[at:start])
    eq.retrain()
    out = eq.process(x[start : start + frame])
    truth = sent[round(start / sps) :]
    slips = [ser(eq, out[max(0, k) :], truth[max(0, -k) :], 150) for k in range(-7, 8)]
    assert min(slips) == 0 and eq.locked


@pytest.mark.parametrize("backend", BACKENDS)
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(steps=STEPS, num_taps=st.sampled_from([16, 130]))
def test_any_sequence_on_an_adaptive_filter(backend, steps, num_taps):
    x, d = identification(25000)

    def make(algorithm=None):
        return pucg.AdaptiveFilter(num_taps, algorithm, backend=backend)

    follow(steps, make, lambda f, a, b: f.process(x[a:b], d[a:b])[1])
