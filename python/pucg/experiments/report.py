"""Writes a reproduction as plots, CSV files and a one-page report."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pucg.experiments.claims import claims
from pucg.experiments.curves import draw_learning, save_learning, save_ser, write_csv
from pucg.experiments.paper import PLOTTED, Reproduction
from pucg.measure.plots import figure
from pucg.signals import decibels

_FIGURES = ["figure2", "figure3", "figure4", "figure5", "figure6", "exactcg"]
FILES = [
    "report.md",
    "table1.csv",
    *(name + kind for name in _FIGURES for kind in (".png", ".csv")),
]

_CHOICES = """\
- The steady state is the mean of samples 2000 to 2400: a few runs overshoot at the start and are
  still recovering at sample 1200, where the plots end. Times are samples to come within 3 dB of it.
- The windows of the sequential and stochastic rules wrap round, so that each holds M taps. Eq. 22
  leaves a short last window when M does not divide N, and that misses Table 1 at M=12.
- "Theory" is the median, over runs and instants, of eq. 44 on each run's own matrices;
  near-singular ones ruin the mean. "Closed form" is eq. 44 on expected matrices, and is too
  hopeful for the window rules.
- The paper does not write out partial RLS and EDS. Here RLS has û on both sides of its update, and
  EDS makes one Gauss-Seidel sweep a sample. Figure 5 uses the white input.
- For Figure 6 the paper gives only the channel, N, M and the runs. Here SNR is taken at the
  equalizer's input, the delay is 15, 500 training symbols are followed by decisions, and λ=0.999.
- The guard and the carrier loop are off."""


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _report(result: Reproduction) -> str:
    verdicts = _table(
        ["", "Claim (test)", "Measured", "Verdict"],
        [(*claim[:3], "holds" if claim.holds else "**does not hold**") for claim in claims(result)],
    )
    table = _table(
        ["Rule", "M", "Paper, simulated", "Ours", "Paper, theory", "Ours", "Closed form"],
        [
            (
                type(row.rule).__name__,
                row.rule.m,
                f"{row.paper[0]:.2f}" if row.paper else "no convergence",
                f"{row.simulated:.2f}" if row.converged else "no convergence",
                *(
                    f"{value:.2f}" if row.paper else ""
                    for value in (row.paper and row.paper[1], row.theory, row.closed_form)
                ),
            )
            for row in result.table
        ],
    )
    pictures = "\n".join(f"![{name}]({name}.png)" for name in _FIGURES)
    return f"""\
# Reproduction of Xie and Bose (2011)

B. Xie and T. Bose, "Partial Update Conjugate Gradient Algorithms for Adaptive Filtering",
PECCS 2011, pp. 317-323. Written by `pucg reproduce`, with seed {result.identification.seed},
{result.identification.runs} runs of system identification and {result.equalization.runs} of \
equalization. Each figure's numbers are in the CSV file of the same name.

## Claims

{verdicts}

## Table 1: steady-state MSE in dB

{table}

## Where we had to choose

{_CHOICES}

## Figures

{pictures}
"""


def _save_taps(stem: Path, taps: dict[str, np.ndarray]) -> None:
    picture, (panel,) = figure(1, 1, 7, 4.4)
    for (label, values), style in zip(taps.items(), ["k-", "C0o", "C3+"], strict=True):
        panel.plot(values, style, label=label, fillstyle="none", markersize=9, linewidth=1)
    panel.set(title="Figure 4: mean taps of MMax CG, M=8, white input", xlabel="Tap")
    panel.legend()
    picture.savefig(stem.with_suffix(".png"))
    write_csv(stem.with_suffix(".csv"), taps, np.transpose(list(taps.values())).tolist())


def _save_exact(stem: Path, result: Reproduction) -> None:
    picture, axes = figure(1, 2, 5.5, 4.4)
    identification = {label: mse[:400] for label, mse in result.exact_identification.items()}
    draw_learning(axes[0], identification, "Identification, correlated input")
    draw_learning(
        axes[1],
        result.exact_equalization,
        "Equalization at 20 dB",
        result.equalization.mmse(20).mse,
    )
    picture.savefig(stem.with_suffix(".png"))
    experiments = {"identification": identification, "equalization": result.exact_equalization}
    header = [f"{name}: {label} (dB)" for name, curves in experiments.items() for label in curves]
    levels = decibels([mse for curves in experiments.values() for mse in curves.values()])
    write_csv(stem.with_suffix(".csv"), header, levels.T.tolist())


def write_report(result: Reproduction, folder: Path) -> None:
    """Write FILES into `folder`."""
    for number, curves, title in [
        (2, result.correlated, "partial-update CG, correlated input"),
        (3, result.white, "partial-update CG, white input"),
        (5, result.methods, "CG, RLS and EDS, white input"),
    ]:
        plotted = {label: mse[:PLOTTED] for label, mse in curves.items()}
        save_learning(folder / f"figure{number}", plotted, f"Figure {number}: {title}")
    _save_taps(folder / "figure4", result.taps)
    save_ser(folder / "figure6", result.ser, result.equalization, "Figure 6: 4-QAM, 30 taps")
    _save_exact(folder / "exactcg", result)
    write_csv(
        folder / "table1.csv",
        [
            "rule",
            "m",
            "paper_simulated_db",
            "paper_theory_db",
            "simulated_db",
            "theory_db",
            "closed_form_db",
            "converged",
        ],
        (
            [type(row.rule).__name__, row.rule.m, *(row.paper or ("", "")), *row[2:], row.converged]
            for row in result.table
        ),
    )
    (folder / "report.md").write_text(_report(result), encoding="utf-8")
