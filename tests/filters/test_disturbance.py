"""What d holds besides the echo: talk, DC and hum; and real changes of the path."""

import numpy as np
import pytest
import soundfile
from scipy import signal

import pucg
from echoes import coloured, through
from helpers import BACKENDS, RECORDINGS, mse_db, needs_recordings
from pucg.experiments.echo import room
from pucg.signals import fir, noise


def left(num_taps, x, d, algorithm=None, **options):
    dtype = "c8" if np.iscomplexobj(d) else "f4"
    return pucg.AdaptiveFilter(num_taps, algorithm, dtype, **options).process(x, d)[1]


def echo_of(rng, x, num_taps):
    return 2 * through(room(rng, num_taps), x)


def words(rng, count, floor):
    on = np.repeat(rng.random(count // 4000) < 0.7, 4000) + floor
    return coloured(rng, count) * np.convolve(on, np.hanning(400) / 200, "same")


@pytest.mark.parametrize("guard", [True, False])
@pytest.mark.parametrize(("num_taps", "delay"), [(21, 8), (64, 55), (256, 200)])
def test_tiny_samples_at_the_start_of_d_do_no_harm(num_taps, delay, guard):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(20 * num_taps)
    d = through(np.append(np.zeros(delay), [1, 0.5, -0.2]), x)
    d *= 1 + 0.01 * rng.standard_normal(len(d))
    assert 0 < np.abs(d[:delay]).max() < 1e-12
    assert mse_db(left(num_taps, x, d, guard=guard)[10 * num_taps :]) < mse_db(d) - 38.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("num_taps", [32, 256, 1024])
def test_good_taps_survive_talk_that_opposes_the_echo(num_taps, seed):
    rng, count, at = np.random.default_rng(seed), 112_000, 96_000
    x = coloured(rng, count)
    echo, floor = echo_of(rng, x, num_taps), 0.01 * rng.standard_normal(count)
    talk = coloured(rng, count) * (np.arange(count) > at - 15 * num_taps) + floor
    opposed, during = talk.copy(), slice(at, at + 1000)
    opposed[during] = 0.3 * talk[during] - 0.9 * echo[during]
    usual, found = (
        mse_db((left(num_taps, x, echo + each) - each)[at + 1500 :][: 14 * num_taps])
        for each in (talk, opposed)
    )
    assert found < usual + 3


@pytest.mark.parametrize("change", ["new", "gain", "slight", "unmuted"])
@pytest.mark.parametrize("num_taps", [64, 256, 1024])
@pytest.mark.parametrize("guard", [True, False])
def test_a_changed_path_is_found_within_twenty_filter_lengths(change, num_taps, guard):
    rng, at = np.random.default_rng(1), 80 * num_taps + 7
    x = coloured(rng, at + 30 * num_taps)
    first, second = echo_of(rng, x, num_taps), echo_of(rng, x, num_taps)
    d = {"new": second, "gain": 2 * first, "slight": first + 0.1 * second, "unmuted": second}[
        change
    ]
    d = np.append(first[:at], d[at:]) + 0.01 * rng.standard_normal(len(x))
    d[:at] *= 1 if change != "unmuted" else 1e-6
    assert mse_db(left(num_taps, x, d, guard=guard)[at + 20 * num_taps :]) < -39


STEADY = {
    "dc": lambda n: 10 + 0 * n,
    "dc step": lambda n: np.where(n < 50_000, 1, -3),
    "hum": lambda n: 4 * np.sin(2 * np.pi * 50 / 16000 * n),
    "buzz": lambda n: 1 + sum(np.sin(2 * np.pi * 60.1 / 16000 * k * n) / k for k in (1, 3, 5)),
}


@pytest.mark.parametrize("name", STEADY)
@pytest.mark.parametrize("num_taps", [64, 1024])
def test_dc_and_hum_cost_little_and_stay_in_the_output(name, num_taps):
    rng, n = np.random.default_rng(2), np.arange(192_000)
    x = words(rng, len(n), 1e-3)
    echo, floor = echo_of(rng, x, num_taps), 0.015 * rng.standard_normal(len(n))
    steady = STEADY[name](n)
    clean, found = (
        mse_db((left(num_taps, x, echo + each) - each)[96_000:]) for each in (floor, floor + steady)
    )
    if "dc" in name or num_taps == 64:
        assert found < clean + 3
    else:
        taps = pucg.fit_filter(x[:96_000], (echo + floor + steady)[:96_000], num_taps).taps
        assert found < mse_db((echo - through(taps, x))[96_000:]) - 10


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("num_taps", "hertz", "wander"),
    [(1024, 50, 0), (1024, 50, 0.1), (1024, 1000, 0), (2048, 50, 0), (2048, 0, 0)],
)
def test_hum_or_dc_above_the_echo_leaves_it_cancelled(num_taps, hertz, wander, seed):
    rng, seconds = np.random.default_rng(seed), np.arange(192_000) / 16000
    x = words(rng, len(seconds), 1e-3)
    echo = echo_of(rng, x, num_taps)
    hum = 3 * 2**0.5 * np.sin(2 * np.pi * hertz * seconds + 10 * wander * np.sin(0.628 * seconds))
    hum += 10 * (hertz == 0)
    rest = echo.std() * (hum + 0.018 * rng.standard_normal(len(x)))
    assert mse_db((left(num_taps, x, echo + rest) - rest)[96_000:]) < mse_db(echo) - 35


@pytest.mark.parametrize("seed", range(8))
def test_the_error_on_low_pass_input_is_not_taken_for_dc(seed):
    rng, count = np.random.default_rng(seed), 120_000
    poles = np.poly([1 - 10 ** rng.uniform(-1.7, -0.5)] * 4)
    x = signal.lfilter([1], poles, rng.standard_normal(count))
    echo, floor = through(rng.standard_normal(2048), x), 0.003 * rng.standard_normal(count)
    e = left(2048, x / x.std(), echo / echo.std() + floor)
    assert mse_db(e[count // 2 :]) < mse_db(floor) + 1


@pytest.mark.parametrize("frequency", [0, 0.003, 0.1])
def test_a_line_that_x_has_is_cancelled_whatever_its_path_does(frequency):
    rng, n = np.random.default_rng(3), np.arange(60_000)
    x = np.exp(2j * np.pi * frequency * n) + noise(rng, len(n), 1e-4)
    wanted = noise(rng, len(n), 0.01) + 0.3 * np.exp(-2j * np.pi * 0.2 * n)
    e = left(4, x, x * np.where(n < 30_000, 1, 0.5j) + wanted)
    assert mse_db((e - wanted)[25_000:30_000]) < -25 and mse_db((e - wanted)[35_000:]) < -25


@pytest.mark.parametrize("real", [True, False])
def test_the_reference_follows_dc_hum_and_a_jump_as_the_kernel_does(real):
    rng, n = np.random.default_rng(4), np.arange(10_000)
    x = noise(rng, len(n), real=real)
    d = fir([1, 0.5], x) * np.where(n < 9000, 1, -1) + noise(rng, len(n), 1e-4, real)
    d += 2 + (np.sin(0.2 * n) if real else np.exp(0.2j * n))
    ours, reference = (
        pucg.AdaptiveFilter(8, dtype=d.dtype, backend=backend).process(x, d)[0]
        for backend in BACKENDS
    )
    np.testing.assert_allclose(ours, reference, atol=1e-7)
    assert mse_db((ours - fir([1, 0.5], x))[8000:9000]) < -30


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("algorithm", ["nlms", "nlms:mmax=32", "rls"])
def test_a_fade_to_silence_and_back_makes_no_burst(algorithm, seed):
    rng = np.random.default_rng(seed)
    x = words(rng, 80_000, 0)
    d = echo_of(rng, x, 64) + 0.015 * rng.standard_normal(len(x))
    assert np.abs(left(64, x, d, algorithm)[1000:]).max() < 1.3 * np.abs(d).max()


@needs_recordings
@pytest.mark.parametrize(
    ("name", "num_taps", "least_db"), [("webrtc", 4096, 6), ("athena", 2048, 4.8)]
)
def test_real_echo(name, num_taps, least_db):
    far, microphone = (
        soundfile.read(RECORDINGS / f"echo_{name}.{part}.flac", always_2d=True)[0][:, 0]
        for part in ("far", "mic")
    )
    count = min(len(far), len(microphone))
    e = left(num_taps, far[:count], microphone[:count])
    before, after = (signal.lfilter([1, -1], [1, -0.98], v) for v in (microphone[:count], e))
    assert mse_db(before) - mse_db(after) > least_db


@pytest.mark.parametrize("num_taps", [32, 128])
def test_a_slow_target_is_kept_on_request(num_taps):
    rng, n, doppler = np.random.default_rng(5), np.arange(2**18), 50 / 2.048e6
    x = noise(rng, len(n))
    target = 0.01 * np.roll(x, 10) * np.exp(2j * np.pi * doppler * n)
    d = fir([1, 0, 0.3j, 0, 0, 0.1], x) + noise(rng, len(n), 1e-4) + target

    def kept_db(**options):
        e, part = left(num_taps, x, d, **options), slice(40_000, None)
        assert mse_db(e[part]) < -35
        return mse_db(np.vdot(target[part], e[part]) / np.vdot(target[part], target[part]))

    assert kept_db() < -6 and kept_db(keep_above=doppler) > -1
