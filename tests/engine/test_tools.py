"""The loops outside the engine, on every kernel, against their definitions in double precision."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import pucg
from pucg.engine import tools
from pucg.signals import noise


@pytest.fixture(params=["numpy", *pucg.instruction_sets()])
def backend(request, monkeypatch):
    if request.param == "numpy":
        return "numpy"
    monkeypatch.setenv("PUCG_ISA", request.param)
    return "native"


@pytest.mark.parametrize("count", [1, 15, 16, 1003])
def test_mixer(backend, count):
    rng, mixer, y = np.random.default_rng(0), tools.make_mixer(backend), np.empty(count, "F")
    x, tone = (noise(rng, count).astype("F") + 30j for _ in range(2))
    mixer.mix(x, 1 + 29j, tone, 0.6 - 0.8j, y)
    np.testing.assert_allclose(y, (x.astype("D") - (1 + 29j)) * tone * (0.6 - 0.8j), rtol=1e-5)
    assert mixer.moments(x) == pytest.approx((x.astype("D").mean(), x.astype("D").var()), 1e-4)


@pytest.mark.parametrize(
    ("inputs", "taps", "sps", "rows"),
    [(1, 1, 1, 1), (1, 21, 2, 100), (3, 8, 3, 1030), (2, 2, 4, 17), (1, 64, 1, 5000)],
)
def test_data_matrix(backend, inputs, taps, sps, rows):
    rng = np.random.default_rng(0)
    x = noise(rng, inputs * (taps + (rows - 1) * sps)).reshape(inputs, -1).astype("F")
    truth = np.array([x[:, n * sps :][:, :taps][:, ::-1].ravel() for n in range(rows)], "D")
    matrix, w, v = tools.make_data_matrix(x, taps, sps, backend), truth[0] / taps, noise(rng, rows)
    y, (sums, fourths) = truth @ w, matrix.cumulant(w)
    for found, wanted in [
        (matrix.times(w), y),
        (matrix.correlate(v), truth.conj().T @ v),
        (matrix.gram(), truth.conj().T @ truth),
        (sums, truth.conj().T @ ((abs(y) ** 2 - 2) * y)),
        (fourths, np.sum(abs(y) ** 4)),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("level", [1e-25, 1, 1e12])
@pytest.mark.parametrize(
    ("length", "sps", "paths", "count"),
    [
        (8, 1, 1, 8),
        (24, 1, 3, 64),
        (63, 3, 7, 257),
        (100, 1, 8, 1500),
        (128, 2, 8, 1024),
        (531, 2, 8, 3000),
    ],
)
def test_correlator(backend, level, length, sps, paths, count):
    rng = np.random.default_rng(1)
    templates = noise(rng, 3 * length).reshape(3, length)
    templates -= templates.mean(axis=1, keepdims=True)
    templates /= np.linalg.norm(templates, axis=1, keepdims=True)
    x = (level * (noise(rng, count) + 2 - 1j)).astype("F")
    sums = templates[1:] + templates[:-1]
    bank = np.vstack([templates, sums / np.linalg.norm(sums, axis=1, keepdims=True)])
    windows = sliding_window_view(x.astype("D"), (length - 1) * sps + 1)[:, ::sps]
    expected = np.abs(bank.conj() @ windows.T) ** 2 / (length * windows.var(axis=1))
    sums = sliding_window_view(expected, (paths - 1) * sps + 1, axis=1)[..., ::sps].sum(axis=2)

    correlator = pickle.loads(pickle.dumps(tools.make_correlator(templates, sps, paths, backend)))
    correlator.run(np.tile(x, 2)), correlator.run(1e3 * x[::-1].copy())
    np.testing.assert_allclose(correlator.run(x), sums.max(axis=0), rtol=1e-3)


@pytest.mark.parametrize("value", [0, 3 - 1j])
def test_a_constant_explains_nothing(backend, value):
    templates = np.tile([[0.25, -0.25]], 8)
    scores = tools.make_correlator(templates, 2, 2, backend).run(np.full(333, value, "F"))
    assert scores.max() < 1e-3


@pytest.mark.parametrize("count", [0, 1, 7, 64, 1001])
def test_prefilter(backend, count):
    rng, prefilter = np.random.default_rng(3), tools.make_prefilter(backend)
    rows = noise(rng, 2 * (count + 20)).astype("F").reshape(2, -1)[:, 3 : count + 11]
    taps = (noise(rng, 54) * (rng.random(54) < 0.7)).astype("F").reshape(3, 2, 9)
    expected = [sum(map(np.convolve, rows, each[:, ::-1]))[8 : 8 + count] for each in taps]
    np.testing.assert_allclose(prefilter.fir(rows, taps), expected, atol=1e-5)

    rows /= np.abs(rows)
    expected = rows[:, ::2].copy()
    rows[1, 4:-4:10], expected[1, 2:-2:5] = 30j, expected[1, 1:-3:5]
    assert np.array_equal(prefilter.despike(rows, 2), expected)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(("pattern", "length"), [(0, 17), (0, 128), (40, 57)])
def test_path_model(backend, pattern, length, inverted):
    rng, word = np.random.default_rng(4), np.arange(length) >= pattern
    known = np.where(word, pucg.random_symbols("qpsk", length), np.resize([1, -1], length))
    channel, frequency, order = [0.3j, 1, -0.4], 0.6 / length, min(4, length // 16)
    x = np.convolve(np.pad(known, 20), channel) * np.exp(
        2j * np.pi * frequency * np.arange(length + 42)
    )
    rows = noise(rng, 2 * len(x), 0.01).reshape(2, -1) + 5
    rows[1] += x.conj() if inverted else x
    setting = known / length**0.5, word, 6, 2, np.arange(10, 30), 1, order, bool(pattern)
    found, plain = (
        tools.PathFit(*tools.make_path_model(*setting, each).locate(rows.astype("F")))
        for each in (backend, "numpy")
    )
    assert (found.row, found.start, found.early, found.inverted) == (1, 21, 1, inverted)
    assert found.frequency == pytest.approx(frequency * (1 - 2 * inverted), abs=0.05 / length)
    assert found.offset == pytest.approx(5, abs=0.1)
    assert found.evidence > length / 2 and found.noise < 0.03
    assert found == pytest.approx(plain, rel=2e-3)


@pytest.mark.parametrize("size", [2, 4, 8, 256])
@pytest.mark.parametrize("parts", [1, 2])
def test_demapper(backend, size, parts):
    rng, width = np.random.default_rng(2), size.bit_length() - 1
    points, y = (rng.normal(size=(count, parts)).astype("f") for count in (size, 101))
    distances = np.square(y[:, None].astype("d") - points).sum(axis=2)
    labels = np.array([[int(bit) for bit in f"{k:0{width}b}"] for k in range(size)])
    demapper = tools.make_demapper(points, backend)
    hard, soft = np.empty(101 * width, "B"), np.empty(101 * width, "f")

    assert demapper.hard(y.ravel(), hard) == pytest.approx(distances.min(axis=1).sum(), 1e-4)
    assert hard.tolist() == labels[distances.argmin(axis=1)].ravel().tolist()
    scores = -distances / 0.7
    expected = (special.softmax(scores, axis=1) * distances).sum()
    assert demapper.soft(y.ravel(), 0.7, soft) == pytest.approx(expected, 1e-4)
    ones, zeros = (special.logsumexp(scores[..., None], 1, b=b) for b in (labels, 1 - labels))
    np.testing.assert_allclose(soft, (ones - zeros).ravel(), atol=1e-4)
    demapper.soft(y.ravel(), 0.7, soft, 0.5, 1)
    np.testing.assert_allclose(soft, np.clip((ones - zeros).ravel() / 2, -1, 1), atol=1e-4)

    y[:3, 0] = np.nan, np.inf, -np.inf
    y[3] = 1e6
    demapper.soft(y.ravel(), 0.7, soft)
    assert not soft[: 3 * width].any()
    assert np.array_equal(soft[3 * width : 4 * width] > 0, labels[points.sum(axis=1).argmax()])
    assert np.isfinite(soft).all()
