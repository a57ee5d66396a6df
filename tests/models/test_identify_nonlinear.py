"""pucg identify --nonlinear"""

from pathlib import Path

import numpy as np
import pytest

import pucg
from amplifiers import aclr_db, band_limited, late, noisy, with_memory
from helpers import RECORDINGS, mse_db, needs_recordings, rotated
from pucg.cli import main

X = band_limited(12000)
D = noisy(np.roll(with_memory(X), 70), 55)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X), np.save("d.npy", D), np.save("linear.npy", noisy(late(X, 3.3), 40))
    np.save("turning.npy", rotated(D, 0.01))


def test_it_reports_saves_and_draws_the_model(run):
    summary = run(
        "identify x.npy turning.npy --nonlinear --sample-rate 5e6 --bandwidth 1e6 "
        "--save-model model.json --plot model.png -o left.npy"
    )
    assert summary["nmse_db"] == pytest.approx(-55, abs=0.3) and summary["linear_nmse_db"] > -35
    assert round(summary["delay"]) == 70 and summary["offset_hz"] == pytest.approx(5e4, abs=0.1)
    for name in "aclr_db", "model_aclr_db":
        assert max(summary[name]) == pytest.approx(aclr_db(D, guard=0.05), abs=0.5)
    left = rotated(D, 0.01) - pucg.load_model("model.json").predict(X)
    np.testing.assert_allclose(np.load("left.npy"), left, atol=1e-5)
    assert mse_db(left[200:-99]) < mse_db(D) - 54.5 and Path("model.png").stat().st_size


def test_it_prints_the_formula(capsys):
    assert main(["identify", "x.npy", "d.npy", "--nonlinear", "--bandwidth", "0.2"]) == 0
    said = capsys.readouterr().out
    assert "v[n-70] |v[n-70]|^2" in said and "NMSE, dB" in said and "ACLR, dB" in said


def test_plain_identify_says_when_a_model_would_do_much_better(run):
    assert "--nonlinear" in run("identify x.npy d.npy")["advice"]
    assert "advice" not in run("identify x.npy linear.npy")


@needs_recordings
def test_a_real_amplifier(run):
    files = " ".join(f"{RECORDINGS}/amplifier_apa.{part}.csv" for part in ("input", "output"))
    assert "--nonlinear" in run(f"identify {files}")["advice"]
    summary = run(
        f"identify {files} --nonlinear --sample-rate 983.04e6 --bandwidth 2e8 --carriers 5"
    )
    assert summary["nmse_db"] < -38.8 and max(summary["aclr_db"]) == pytest.approx(-27.4, abs=0.5)


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--save-model model.json", "needs --nonlinear"),
        ("--nonlinear --algorithm rls", "does not go with"),
        ("--nonlinear --bandwidth 1e6", "needs --sample-rate"),
        ("--nonlinear --bandwidth 0.5", "do not fit"),
        ("--nonlinear --save-model model.txt", "must end in .json"),
        ("--nonlinear --max-terms 0 --save-model model.json", "max_terms"),
        ("--nonlinear --max-delay 10 --plot model.png", "within 10 samples"),
    ],
)
def test_refusals(refusal, options, cause):
    assert cause in refusal(f"identify x.npy d.npy {options}")
