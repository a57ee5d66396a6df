"""The default learner against batch least squares, on inputs that stall conjugate gradients."""

import numpy as np
import pytest
from scipy import signal

import pucg
from echoes import band_limited
from helpers import BACKENDS, QPSK, RECORDINGS, error_db, mse_db, needs_recordings
from pucg.signals import fir, noise, transmit
from pucg.theory import regressors


def inputs_of(rng, kind, inputs, count, condition, real):
    def white():
        return noise(rng, count, real=real)

    if kind == "bands":
        narrow = signal.firwin(127, rng.uniform(0.1, 0.6), window=("kaiser", 12))
        return [fir(narrow, white()) + condition**-0.5 * white() for _ in range(inputs)]
    if kind == "poles":
        poles = np.poly([1 - 2 / (1 + condition ** (1 / 8))] * 4)
        return [signal.lfilter([1], poles, white()) for _ in range(inputs)]
    if kind == "antennas":
        mixing = np.linalg.qr(noise(rng, inputs**2, real=real).reshape(inputs, inputs))[0]
        return mixing @ [level * white() for level in np.geomspace(1, condition**-0.5, inputs)]
    x = fir(signal.firwin(63, 0.5), white()) + 1e-3 * white()
    x /= np.sqrt(x.var() + np.abs(x) ** 2 / 4)
    return [x * np.abs(x) ** power for power in range(inputs)]


def problem(seed, lengths):
    """x, d, the taps of each input, where to score, the batch fit's error, and the sample types."""
    rng = np.random.default_rng(seed)
    real, inputs, taps = bool(rng.integers(2)), int(rng.integers(1, 9)), int(rng.choice(lengths))
    unit, kind = max(16, inputs * taps), ("bands", "poles", "antennas", "powers")[seed % 4]
    x = np.array(inputs_of(rng, kind, inputs, 130 * unit, 10 ** rng.uniform(2, 10), real))
    x = (x / x.std(axis=1, keepdims=True)).astype("f4" if real else "c8")
    rows = np.hstack([regressors(each.astype(float if real else complex), taps) for each in x])
    powers, directions = np.linalg.eigh(rows.conj().T @ rows)
    # Up to as much of d from the weakest direction as from the strongest.
    emphasis = np.maximum(powers, 1e-10 * powers[-1]) ** -rng.choice([0, 0.25, 0.5])
    truth = directions @ (noise(rng, len(powers), real=real) * emphasis)
    truth /= (rows @ truth).std()
    floor = 10 ** rng.uniform(-8, -1)
    d = rows @ truth + noise(rng, len(rows), floor, real)
    later = slice(100 * unit, None)
    best = mse_db((d - rows @ np.linalg.lstsq(rows, d, rcond=None)[0])[later])
    # Single precision rounds each product with a tap by 1e-7.
    holds = 1e-14 * np.vdot(truth, truth).real < floor / 20
    return x, d, taps, later, best, [d.dtype, x.dtype][: 1 + holds]


def check(seed, lengths, backend="native"):
    x, d, taps, later, best, dtypes = problem(seed, lengths)
    for dtype in dtypes:
        for guard in True, False:
            f = pucg.AdaptiveFilter(taps, None, dtype, guard, backend, inputs=len(x))
            e = f.process(x, d)[1]
            assert mse_db(e[later]) < best + 1, (dtype, guard)
            assert mse_db(e[later.start // 10 :]) < mse_db(d) + 1, "it diverged"


@pytest.mark.parametrize("seed", range(60))
def test_the_default_is_least_squares_on_any_input(seed):
    check(seed, [1, 2, 5, 12, 16])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60, 100))
def test_larger_filters_are_too(seed):
    check(seed, [32, 64])


@pytest.mark.parametrize("seed", range(40))
def test_a_long_filter_reaches_the_noise_on_any_input(seed):
    rng, taps = np.random.default_rng(seed), 512
    real, kind = bool(rng.integers(2)), ("bands", "poles", "antennas", "powers")[seed % 4]
    inputs = int(rng.integers(1, 3)) + (seed % 4 > 1)
    x = np.array(inputs_of(rng, kind, inputs, 110 * inputs * taps, 10 ** rng.uniform(4, 10), real))
    x = (x / x.std(axis=1, keepdims=True)).astype("f4" if real else "c8")
    wide = x.astype(float if real else complex)
    y = sum(signal.fftconvolve(each, noise(rng, taps, real=real)) for each in wide)[: x.shape[1]]
    floor = noise(rng, len(y), 10 ** rng.uniform(-8, -4), real)
    e = pucg.AdaptiveFilter(taps, dtype=x.dtype, inputs=inputs).process(x, y / y.std() + floor)[1]
    assert mse_db(e[100 * inputs * taps :]) < mse_db(floor) + 1


@pytest.mark.parametrize("seed", range(4))
def test_so_is_the_reference(seed):
    check(seed, [5], "numpy")


@needs_recordings
@pytest.mark.parametrize("inputs", [2, 5, 7])
@pytest.mark.parametrize("guard", [True, False])
def test_powers_of_a_real_amplifiers_input_do_as_well_as_by_rls(inputs, guard):
    x, y = (
        np.loadtxt(RECORDINGS / f"amplifier_dpa.{part}.csv", delimiter=",", skiprows=1) @ [1, 1j]
        for part in ("input", "output")
    )
    terms, d = [x * np.abs(x) ** k for k in range(inputs)], np.append(np.zeros(4), y[:-4])
    ours, exact = (
        mse_db(pucg.AdaptiveFilter(9, name, guard=guard, inputs=inputs).process(terms, d)[1][3000:])
        for name in (None, "rls")
    )
    assert ours < exact + 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_equalizer_cancels_a_jammer_far_above_its_signal(backend):
    rng = np.random.default_rng(0)
    sent = pucg.random_symbols(QPSK, 3000, rng)
    jammer = 300 * noise(rng, 3000)
    x = [
        transmit(sent, channel, 30, rng) + fir(path, jammer)
        for channel, path in (([1, 0.3j], [1, 0.2]), ([0.5j, -0.4], [0.8j, 0.1]))
    ]
    eq = pucg.Equalizer(12, QPSK, sent, inputs=2, carrier=False, backend=backend)
    rows, wanted = np.hstack([regressors(each, 12) for each in x]), np.roll(sent, eq.delay)
    best = mse_db((wanted - rows @ np.linalg.lstsq(rows[50:], wanted[50:], rcond=None)[0])[2400:])
    assert error_db(eq, eq.process(x), sent, 2400) < best + 1


def test_an_empty_band_stays_free_of_noise():
    rng = np.random.default_rng(0)
    x = band_limited(rng, 50000, 0.3)
    f = pucg.AdaptiveFilter(32)
    f.process(x, np.roll(x, 16) + noise(rng, len(x), 1e-3))
    assert np.linalg.norm(f.taps) < 2


@pytest.mark.parametrize("inputs", [2, 5])
def test_the_batch_fit_takes_several_inputs(inputs):
    rng = np.random.default_rng(0)
    x = np.array(inputs_of(rng, "antennas", inputs, 5000, 1e8, False))
    rows = np.hstack([regressors(each, 6) for each in x])
    truth = np.linalg.lstsq(rows, noise(rng, 5000), rcond=None)[0]
    d = rows @ truth / (rows @ truth).std() + noise(rng, 5000, 1e-4) + 3
    fit = pucg.fit_filter(x, d, 6)
    assert fit.taps.shape == (inputs, 6) and fit.cancellation_db == pytest.approx(40, abs=0.5)
    assert mse_db(d - 3 - rows @ fit.taps.ravel()) < -39.8
