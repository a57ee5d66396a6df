"""The reproduction, sweeps, benchmark and soak, at reduced size."""

import csv
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import pucg
from helpers import mse_db
from pucg.blocks.polynomial import memory_polynomial
from pucg.blocks.timing import time_chain
from pucg.cli import main
from pucg.experiments import Equalization, Identification, amplifier
from pucg.experiments.paper import FORGETTING, TABLE_1
from pucg.experiments.report import FILES
from pucg.signals import decibels


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.timeout(300)
def test_quick_reproduction(tmp_path):
    assert main(["reproduce", "--quick", "-o", str(tmp_path)]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)
    for row in rows(tmp_path / "table1.csv"):
        assert (row["converged"] == "True") == bool(row["paper_simulated_db"])
        if row["converged"] == "True":
            assert float(row["simulated_db"]) == pytest.approx(
                float(row["paper_simulated_db"]), abs=0.7
            )
            # That entry misses its 1 dB bound (the expected failure below); here it must not drift.
            differs = (row["rule"], row["m"]) == ("Sequential", "8")
            gap = float(row["paper_theory_db"]) - float(row["theory_db"])
            assert gap == (pytest.approx(1.05, abs=0.1) if differs else pytest.approx(0, abs=1))
    verdicts = re.findall(
        r"^\| (\w+\.? \d) \| (\w+).*\| (holds|\*\*does not hold\*\*) \|$",
        (tmp_path / "report.md").read_text(),
        re.M,
    )
    assert len(verdicts) == 15
    assert [claim[:2] for claim in verdicts if claim[2] != "holds"] == [
        ("Fig. 2", "Periodic"),
        ("Table 1", "Theoretical"),
    ]


@pytest.mark.xfail(strict=True, reason="eq. 44 for sequential CG at M=8 is 1.05 dB from Table 1")
def test_theory_for_sequential_at_m_8_is_within_1_db_of_the_paper():
    rule = pucg.Sequential(8)
    predicted = decibels(Identification().predicted_mse(pucg.CG(rule, FORGETTING)))
    assert predicted == pytest.approx(TABLE_1[rule][1], abs=1)


def test_numbers_do_not_depend_on_the_executor():
    algorithm = pucg.CG(pucg.Stochastic(12), 0.99)

    def numbers(executor):
        link = Equalization((1, 0.5j), "16qam", 16, runs=6, seed=3)
        return (
            Identification(samples=200, runs=7).learn(algorithm, executor).mse.tolist(),
            link.learning_curve(algorithm, 20, 300, executor).tolist(),
            link.ser_curve(algorithm, [12, 16], 50000, executor),
        )

    with ThreadPoolExecutor(1) as one, ProcessPoolExecutor(3) as three:
        assert numbers(None) == numbers(one) == numbers(three)


def test_ser_sweep_on_a_complex_channel(tmp_path):
    arguments = (
        "ser --channel 1,0.5j --constellation 8psk --algorithms exactcg:mmax=4 rls --m 2 8 "
        "--snr 14 40 --taps 11 --runs 8 --symbols 2e5"
    )
    assert main(["sweep", *arguments.split(), "-o", str(tmp_path)]) == 0
    found = rows(tmp_path / "ser.csv")
    assert [row["algorithm"] for row in found[::2]] == [
        "MMax ExactCG, M=2",
        "MMax ExactCG, M=8",
        "RLS",
    ]
    for noisy, clean in zip(found[::2], found[1::2], strict=True):
        assert float(noisy["ser_low"]) < float(noisy["ser"]) < float(noisy["ser_high"])
        assert 1 < float(noisy["ser"]) / float(noisy["mmse_ser"]) < 1.25
        assert (clean["errors"], clean["symbols"]) == ("0", "200000")
        assert float(clean["ser_high"]) == pytest.approx(3.689 / 2e5, rel=0.01)


def test_the_cost_sweep_has_every_algorithm_and_rule(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pucg.experiments.cost.ROUNDS", 1)
    assert (
        main(
            [
                *["sweep", "cost", "--m", "4", "8", "--runs", "10", "--workers", "1", "-o"],
                str(tmp_path),
            ]
        )
        == 0
    )
    found = {row["algorithm"]: row for row in rows(tmp_path / "cost.csv")}
    assert len(found) == 5 * (1 + 4 * 2) and (tmp_path / "cost.png").stat().st_size
    # The paper's count, and its Table 1.
    assert found["MMax CG, M=8"]["paper_multiplications"] == "741"
    assert float(found["MMax CG, M=8"]["error_db"]) == pytest.approx(-37.14, abs=0.5)
    assert found["Sequential CG, M=4"]["error_db"] == found["NLMS"]["paper_multiplications"] == ""
    full, half = (int(found[name]["samples"]) for name in ("NLMS", "Periodic NLMS, M=8"))
    assert half == pytest.approx(2 * full, rel=0.2)
    assert all(float(row["ns"]) > 0 for row in found.values())
    assert "EDS: MMax does not converge" in capsys.readouterr().out


def test_the_benchmarks_stock_polynomial_has_the_error_that_it_claims():
    x, d, _, taps, (_, error_db) = amplifier.rivals()
    y = time_chain([memory_polynomial(taps)], x, len(x), 0)[1]
    assert mse_db((y - d)[128:]) - mse_db(d) == pytest.approx(error_db, abs=0.2)


def test_learning_sweep_keeps_algorithms_apart_and_old_results_whole(tmp_path, capsys):
    command = [
        "sweep",
        "learning",
        "--algorithms",
        "nlms",
        "nlms:step=0.1",
        "exactcg",
        "-o",
        str(tmp_path),
    ]
    assert main(command) == 0
    before = (tmp_path / "learning.csv").read_bytes()
    last = np.loadtxt(tmp_path / "learning.csv", delimiter=",", skiprows=1)[-200:, 1:].mean(axis=0)
    assert len(last) == 3 and last[2] == pytest.approx(-19.4, abs=0.3) and last[0] > last[2] + 0.8
    assert main([*command, "--seed", "1"]) == 1 and "--force" in capsys.readouterr().err
    assert (tmp_path / "learning.csv").read_bytes() == before


@pytest.mark.timeout(120, method="thread")
def test_every_contender_in_the_benchmark_really_equalizes(tmp_path, capsys):
    options = "--only equalizers filters --seconds 0.03 --rounds 1 --plot"
    assert main(["bench", *options.split(), str(tmp_path / "bench.png")]) == 0
    levels = dict(
        re.findall(r"^(\S+(?: \w+)?) +[\d.]+ +[\d.]+ +(\S+)$", capsys.readouterr().out, re.M)
    )
    assert {"stock NLMS", "stock LMS", "exactcg", "rls"} < set(levels)
    assert all(
        -20.5 < float(level) < -17 for name, level in levels.items() if name != "liquid eqrls"
    )
    assert (tmp_path / "bench.png").stat().st_size


def test_short_soak(capsys):
    assert main(["soak", "--samples", "1", "--symbols", "1e5"]) == 0
    assert float(re.search(r"Worst recovery +(\S+)", capsys.readouterr().out)[1]) < -37


@pytest.mark.timeout(120, method="thread")
@pytest.mark.parametrize(("curve", "values"), [("fading", "3e-4 1e-3"), ("clock", "200 4000")])
def test_sweeps_against_the_stock_equalizer(tmp_path, curve, values):
    assert (
        main(["sweep", curve, "--values", *values.split(), "--symbols", "6e4", "-o", str(tmp_path)])
        == 0
    )
    for row in rows(tmp_path / f"{curve}.csv"):
        assert 10 * float(row["gr-pucg"]) < float(row["stock NLMS"])
        assert float(row.get("Symbol Sync and stock NLMS", 0)) < 3e-3


@pytest.mark.timeout(120, method="thread")
def test_the_benchmark_has_every_feature_and_its_peer(capsys):
    assert (
        main(
            ["bench", "--only", "live", "features", "packets", "--seconds", "0.02", "--rounds", "1"]
        )
        == 0
    )
    said = capsys.readouterr().out
    assert len(re.findall(r"^ +\d+ +(363|2040) ", said, re.M)) == 4
    assert said.count("Model, 30 terms") == 2
    ours, theirs = re.search(r"stock FIR blocks.* error (\S+) against (\S+) dB", said).groups()
    assert float(theirs) == pytest.approx(float(ours), abs=0.6)
    assert "Fading" in said and "Clock 100 ppm off" in said
    for ours, theirs in re.findall(r"echo down (\S+) against (\S+) dB", said) or [(0, 0)]:
        assert float(ours) > float(theirs) + 3
    ours, theirs = re.search(r"No multipath +gr-pucg (\S+), liquid-dsp (\S+)", said).groups()
    assert float(ours) < float(theirs) + 1 and said.count("liquid-dsp never") >= 1


@pytest.mark.timeout(120, method="thread")
def test_the_benchmark_reports_each_receivers_slowest_signal(capsys):
    assert main(["bench", "--only", "worst", "--seconds", "0.01", "--rounds", "1"]) == 0
    *kinds, slowest = np.array(
        [line[20:].split() for line in capsys.readouterr().out.splitlines()[5:]], float
    )
    rates, calls = np.arange(9) % 3 < 2, np.arange(9) % 3 == 2
    assert len(kinds) == 11 and np.array_equal(slowest[rates], np.min(kinds, axis=0)[rates])
    assert np.array_equal(slowest[calls], np.max(kinds, axis=0)[calls])
