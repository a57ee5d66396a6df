"""Version 1 of the model file is pinned, and a damaged one gets a line that names the cause."""

import json
from pathlib import Path

import numpy as np
import pytest

import pucg
from amplifiers import band_limited, late, nmse_db, noisy, rapp
from helpers import rotated

PINNED = Path(__file__).with_name("model_version_1.json")
TEXT = PINNED.read_text()


def test_version_1_means_this_and_is_written_so():
    model, x = pucg.load_model(PINNED), band_limited(4000) * 4
    v = late(x, 0.25) / 2
    amplitude, first = np.minimum(np.abs(v), 1), v / np.maximum(1, np.abs(v) / 1.5)
    total = (
        np.roll(first, 3) * (2 + 0.5j + (-0.3 + 0.1j) * np.roll(amplitude, 4) ** 2)
        + 0.2j * np.roll(first * np.maximum(0, amplitude - 0.3), -1)
        + 0.02 * np.roll(first, 3).conj()
        + 0.1
    )
    assert np.abs(v).max() > 1.5
    assert nmse_db(model.predict(x), rotated(total, 0.001) + 0.01 - 0.02j) < -85
    assert json.loads(model.to_json()) == json.loads(TEXT)


@pytest.mark.parametrize("real", [False, True])
def test_a_fitted_model_comes_back_exactly(real, tmp_path):
    x = band_limited(3000)
    x, d = (x.real, np.tanh(x.real)) if real else (x, rotated(late(rapp(x), 3.4), 0.01))
    model = pucg.fit_model(x, noisy(d, 40))
    model.save(tmp_path / "model.json")
    loaded = pucg.load_model(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(x), model.predict(x)) and str(loaded) == str(model)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_be_saved_again_by_an_editor(encoding, tmp_path):
    (tmp_path / "model.json").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert pucg.load_model(tmp_path / "model.json").to_json() == pucg.load_model(PINNED).to_json()


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "not valid JSON"),
        (TEXT[:300], "not valid JSON at line"),
        ("\udc93NUMPY\udcff", "not a pucg model"),
        ("[" * 100_000, "not a pucg model"),
        (" " * 2**21, "too large"),
        ("[1, 2]", "not a pucg model"),
        (TEXT.replace('"version": 1', '"version": 2'), "version 2, which needs a later"),
        (TEXT.replace('"peak"', '"peek"'), "'peak' is missing"),
        (TEXT.replace('"peak": 2.0', '"peak": 0'), "peak must be"),
        (TEXT.replace('"peak": 2.0', '"peak": "2"'), "peak must be a number"),
        (TEXT.replace("[2.0, 0.5]", "[NaN, 0.5]"), "a coefficient must be"),
        (TEXT.replace("[2.0, 0.5]", "2"), "a coefficient must be"),
        (TEXT.replace("ramp", "sine"), "a factor must be"),
        (TEXT.replace('"power", 4, 2', '"power", 4, 2.5'), "power's value"),
        (TEXT.replace('"power", 4', '"power", 1e12'), "a lag must be"),
        (TEXT[: TEXT.index('"terms"')] + '"terms": []}', "number of terms"),
        (TEXT[: TEXT.index('"terms"')] + '"terms": [3]}', "terms must be a list"),
    ],
    ids=lambda value: value[:20].encode(errors="replace").decode(),
)
def test_a_damaged_file(text, cause, tmp_path):
    (tmp_path / "model.json").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=f"^.*model.json: .*{cause}.*$"):
        pucg.load_model(tmp_path / "model.json")
