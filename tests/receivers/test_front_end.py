"""FrontEnd against tones, whose output is known exactly."""

import numpy as np
import pytest

import pucg
from helpers import BACKENDS, mse_db, rotated


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("rate", "symbol_rate", "centre"), [(2.048e6, 5e4, 2e5), (11025, 2400, -1800), (48000, 9600, 0)]
)
def test_it_mixes_filters_and_resamples_with_no_delay(backend, rate, symbol_rate, centre):
    count, wanted, neighbour = 200_000, 0.3 * symbol_rate, -1.1 * symbol_rate
    x = (
        sum(
            rotated(np.full(count, size), (centre + at) / rate)
            for size, at in ((1, wanted), (3, neighbour))
        )
        + 2j
    )
    front_end = pucg.FrontEnd(rate, symbol_rate, centre, backend=backend)
    y = np.append(front_end.process(x), front_end.flush())
    assert len(y) == pytest.approx(count * 2 * symbol_rate / rate, abs=1)
    assert mse_db((y - rotated(np.ones(len(y)), 0.15))[len(y) // 2 : -50]) < -45
    pieces = [front_end.process(piece) for piece in np.split(x, [0, 1, 5000, 5001, 77777])]
    np.testing.assert_allclose(np.concatenate([*pieces, front_end.flush()]), y, atol=1e-5)


@pytest.mark.parametrize("sps", [15.9, 16, 40.96, 1234.5])
def test_it_keeps_its_band_and_stops_the_rest(sps):
    """In one stage or two, whose aliases fall near multiples of about 4 symbol rates."""

    def gain(frequency):
        front_end = pucg.FrontEnd(sps, 1, 2)
        y = front_end.process(rotated(np.ones(round(60 * sps)), (2 + frequency) / sps))
        return np.abs(y[40:]).max()

    assert [gain(f) for f in (-0.66, 0, 0.3, 0.66)] == pytest.approx([1] * 4, abs=3e-3)
    assert max(gain(f) for f in np.arange(0.9, 13, 0.07)) < 1e-3


@pytest.mark.parametrize("count", [0, 1, 511, 512, 513, 532])
def test_no_output_lies_after_the_end(count):
    front_end = pucg.FrontEnd(2.048e6, 5e4)
    made = len(front_end.process(np.ones(count))) + len(front_end.flush())
    assert made == -(-count * 25 // 512)


def test_a_centre_outside_the_band_is_refused():
    with pytest.raises(ValueError, match="centre must be between -24000 and 24000"):
        pucg.FrontEnd(48000, 1200, 433.92e6)
