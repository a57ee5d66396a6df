"""The C++ kernels against NumPy, and both against any cutting of the input."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pucg
from helpers import (
    BACKENDS,
    COMPLEX_CHANNEL,
    METHODS,
    QAM16,
    QPSK,
    identification,
    mse_db,
    rotated,
    rules,
)
from pucg.signals import fir, noise, transmit

# The largest difference in any output sample, for signals of unit power.
TOLERANCE = {"float32": 2e-3, "complex64": 2e-3, "float64": 1e-9, "complex128": 1e-9}


def on_every_kernel(monkeypatch, run):
    """Yield the result of `run(backend)` on each instruction set."""
    assert pucg.instruction_sets(), "the C++ kernel is not built"
    for name in pucg.instruction_sets():
        monkeypatch.setenv("PUCG_ISA", name)
        assert pucg.kernel() == f"native ({name})"
        yield run("native")


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rule", rules(13), ids=str)
def test_filters_agree(monkeypatch, dtype, method, rule):
    x, d = identification(900, real="float" in dtype)

    def run(backend):
        f = pucg.AdaptiveFilter(17, method(rule), dtype, backend=backend)
        return np.concatenate([*f.process(x, d), f.taps])

    expected = run("numpy")
    assert expected.dtype == dtype
    for found in on_every_kernel(monkeypatch, run):
        # In single precision, one ulp of the input moves samples of ExactCG's reference by 0.004.
        single = dtype in ("float32", "complex64")
        np.testing.assert_allclose(
            found, expected, atol=TOLERANCE[dtype] * (1 + 3 * single), rtol=0
        )
        assert np.sqrt(np.mean(abs(found - expected) ** 2)) < TOLERANCE[dtype] / 2


def equalizer_run(dtype, points, options):
    rng, sps = np.random.default_rng(0), options.get("sps", 1)
    sent = pucg.random_symbols(points, 1800, rng)
    x = rotated(transmit(sent, COMPLEX_CHANNEL, 28, rng, sps), 0.004 / sps)

    def run(backend):
        arguments = {"num_taps": 21, "training": sent[:600]} | options
        eq = pucg.Equalizer(constellation=points, dtype=dtype, backend=backend, **arguments)
        symbols, error = np.empty((2, len(sent)), dtype)
        taps = np.empty((len(sent), len(eq.taps)), dtype)
        events = eq.process_into(x, symbols, error, taps)
        return events, np.concatenate([symbols, error, taps.ravel(), eq.taps, [eq.mse]])

    return sent, x, run


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    ("points", "options"),
    [
        (QPSK, {}),
        (QPSK, {"feedback_taps": 18, "algorithm": "exactcg:mmax=20"}),
        (QPSK, {"num_taps": 150}),
        (QPSK, {"sps": 2, "algorithm": "cg:mmax=15"}),
        (QAM16, {"feedback_taps": 3, "algorithm": "rls"}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else len(value),
)
def test_equalizers_agree(monkeypatch, dtype, points, options):
    *_, run = equalizer_run(dtype, points, options)
    events, expected = run("numpy")
    for found_events, found in on_every_kernel(monkeypatch, run):
        assert found_events == events
        np.testing.assert_allclose(found, expected, atol=TOLERANCE[dtype], rtol=0)


def test_fractionally_spaced_equalizers_agree_in_double_precision(monkeypatch):
    *_, run = equalizer_run("complex128", QAM16, {"sps": 2})
    events, expected = run("numpy")
    for found_events, found in on_every_kernel(monkeypatch, run):
        assert found_events == events
        np.testing.assert_allclose(found, expected, atol=TOLERANCE["complex128"], rtol=0)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    ("points", "options"),
    [
        (QAM16, {"sps": 2}),
        (pucg.psk(8), {"sps": 3, "feedback_taps": 2}),
        (QPSK, {"blind": True, "training": None}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else len(value),
)
def test_every_kernel_reaches_least_squares(monkeypatch, dtype, points, options):
    """A nearly singular R, or a blind start, magnifies rounding: here only the truth can judge."""
    sent, x, run = equalizer_run(dtype, points, options)
    sps, scored = options.get("sps", 1), slice(900, 1700)
    delay = pucg.Equalizer(21, points, sent, sps).delay
    fed_back = [np.roll(sent, delay + 1 + k) for k in range(options.get("feedback_taps", 0))]
    rows = np.column_stack([pucg.theory.regressors(rotated(x, -0.004 / sps), 21)[::sps], *fed_back])
    wanted = np.roll(sent, delay)
    best = mse_db((rows @ np.linalg.lstsq(rows[50:], wanted[50:], rcond=None)[0] - wanted)[scored])
    results = [run("numpy"), *on_every_kernel(monkeypatch, run)]
    for events, found in results:
        assert events == results[0][0]
        # A blind start may come out turned, or a symbol or two off.
        truths = (
            [np.roll(wanted, k) * 1j**q for k in range(-3, 4) for q in range(4)]
            if "blind" in options
            else [wanted]
        )
        assert min(mse_db((found[:1800] - truth)[scored]) for truth in truths) < best + 0.4


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("num_taps", "inputs"), [(128, 1), (300, 1), (130, 2), (9, 3)])
def test_long_filters_and_several_inputs_agree(monkeypatch, dtype, num_taps, inputs):
    rng, real = np.random.default_rng(0), "float" in dtype
    x = np.array([noise(rng, 4000, real=real) for _ in range(inputs)])
    d = sum(fir(noise(rng, num_taps, 1 / num_taps, real), row) for row in x) + noise(
        rng, 4000, 1e-4, real
    )

    def run(backend):
        f = pucg.AdaptiveFilter(num_taps, None, dtype, backend=backend, inputs=inputs)
        return np.append(f.process(x, d)[0][-1000:], f.taps)

    expected = run("numpy")
    for found in on_every_kernel(monkeypatch, run):
        np.testing.assert_allclose(found, expected, atol=TOLERANCE[dtype], rtol=0)


@pytest.mark.parametrize(
    ("num_taps", "feedback_taps", "sps"), [(70, 0, 20), (3, 1, 5), (40, 9, 17), (64, 2, 64)]
)
def test_shift_structure_agrees_at_wide_strides(monkeypatch, num_taps, feedback_taps, sps):
    """On white input: with a nearly singular R, truncated CG magnifies rounding without limit."""
    x, _ = identification(2000 * sps)

    def run(backend):
        training = pucg.random_symbols(QPSK, 2000)
        return pucg.Equalizer(
            num_taps,
            QPSK,
            training,
            sps,
            feedback_taps=feedback_taps,
            carrier=False,
            dtype=complex,
            backend=backend,
        ).process(x)

    expected = run("numpy")
    for found in on_every_kernel(monkeypatch, run):
        np.testing.assert_allclose(found, expected, atol=TOLERANCE["complex128"], rtol=0)


cuts = st.lists(st.integers(0, 1200), max_size=12).map(lambda found: [0, *sorted(found), 1200])
algorithms = st.builds(
    lambda method, rule: method(rule), st.sampled_from(METHODS), st.sampled_from(rules(5))
)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    cuts=cuts,
    algorithm=st.none() | algorithms,
    real=st.booleans(),
    size=st.sampled_from([5, 16, 33]),
)
def test_filter_output_does_not_depend_on_the_cuts(backend, cuts, algorithm, real, size):
    x, d = identification(1200, real)
    x[400], d[700:] = np.nan, -d[700:]
    whole, cut = (
        pucg.AdaptiveFilter(size, algorithm, "f4" if real else "c8", backend=backend)
        for _ in range(2)
    )
    pieces = [cut.process(x[a:b], d[a:b])[1] for a, b in pairwise(cuts)]
    assert np.array_equal(np.concatenate(pieces), whole.process(x, d)[1])


@pytest.mark.parametrize("backend", BACKENDS)
@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    cuts=cuts,
    algorithm=st.none() | algorithms,
    sps=st.integers(1, 3),
    kind=st.sampled_from([0, 3, "blind"]),
)
def test_equalizer_output_does_not_depend_on_the_cuts(backend, cuts, algorithm, sps, kind):
    sent = np.tile(pucg.random_symbols(QPSK, 250), 5)
    x = rotated(transmit(sent, COMPLEX_CHANNEL, 25, np.random.default_rng(0), sps), 0.001)[:1200]
    options = {"blind": True} if kind == "blind" else {"training": sent[:60], "feedback_taps": kind}
    whole, cut = (
        pucg.Equalizer(12, QPSK, sps=sps, algorithm=algorithm, backend=backend, **options)
        for _ in range(2)
    )
    if kind != "blind":
        whole.retrain(250 * sps), cut.retrain(250 * sps)
    assert np.array_equal(
        np.concatenate([cut.process(x[a:b]) for a, b in pairwise(cuts)]), whole.process(x)
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_empty_strided_and_unaligned_buffers(backend):
    x, d = (values.astype(np.complex64) for values in identification(400))
    unaligned = np.frombuffer(b"\0" + d.tobytes(), np.complex64, offset=1)
    plain, odd = (pucg.AdaptiveFilter(16, backend=backend) for _ in range(2))
    assert odd.process([], [])[0].shape == (0,)
    assert np.array_equal(odd.process(np.repeat(x, 3)[::3], unaligned)[1], plain.process(x, d)[1])


@pytest.mark.parametrize("backend", BACKENDS)
def test_cg_is_the_papers_recursion(backend):
    """Against eq. 11-20 written out with no scaling, guard or blocks."""
    x, d = identification(200)
    w, big_r, errors = np.zeros(16, complex), np.zeros((16, 16), complex), []
    for n, u in enumerate(pucg.theory.regressors(x, 16)):
        if n == 0:
            p = g = u.conj() * d[0]
        thinned = np.where(np.abs(u) >= np.sort(np.abs(u))[-8], u, 0)
        errors.append(d[n] - u @ w)
        big_r = 0.9 * big_r + np.outer(thinned.conj(), thinned)
        alpha = 0.6 * np.vdot(p, g) / np.vdot(p, big_r @ p)
        w = w + alpha * p
        new_g = 0.9 * g - alpha * big_r @ p + thinned.conj() * errors[-1]
        p, g = new_g + np.vdot(new_g - g, new_g) / np.vdot(g, g) * p, new_g
    f = pucg.AdaptiveFilter(16, pucg.CG(pucg.MMax(8), 0.9), complex, backend=backend)
    np.testing.assert_allclose(f.process(x, d)[1], errors, atol=1e-10)


def test_the_longest_filter_finds_a_late_echo():
    x, _ = identification(30000, real=True)
    echo = np.zeros(4096)
    echo[[3, 4095]] = 0.5, -0.25
    f = pucg.AdaptiveFilter(4096, dtype=np.float32)
    f.process(x, fir(echo, x))
    np.testing.assert_allclose(f.taps, echo, atol=1e-3)


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("PUCG_ISA", "mmx")
    with pytest.raises(ValueError, match=r"PUCG_ISA is 'mmx'.*baseline"):
        pucg.AdaptiveFilter(4)


def test_a_python_rule_runs_on_numpy():
    class Largest(pucg.Selection):
        def select(self, values, step):
            return np.argsort(np.abs(values))[-self.m :]

    x, d = identification(300)
    mine, built_in = (
        pucg.AdaptiveFilter(16, pucg.CG(rule(8)), complex) for rule in (Largest, pucg.MMax)
    )
    assert mine.kernel == "numpy"
    np.testing.assert_allclose(mine.process(x, d), built_in.process(x, d), atol=1e-9)
    with pytest.raises(ValueError, match="Largest needs backend='numpy'"):
        built_in.algorithm = pucg.CG(Largest(8))
    assert built_in.algorithm.selection == pucg.MMax(8)
