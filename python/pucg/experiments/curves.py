"""Learning curves and SER curves, as plots and as CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pucg.experiments.equalization import Equalization, SerPoint
from pucg.measure.plots import figure
from pucg.signals import decibels


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            writer.writerow(f"{value:.6g}" if isinstance(value, float) else value for value in row)


def draw_learning(
    panel: Any, curves: dict[str, np.ndarray], title: str, floor: float | None = None
) -> None:
    for label, mse in curves.items():
        panel.plot(decibels(mse), linewidth=0.9, label=label)
    if floor is not None:
        panel.axhline(decibels(floor), color="black", linestyle="--", linewidth=1, label="MMSE")
    # A few runs with the guard off can overshoot by hundreds of dB.
    levels = decibels(np.concatenate([*curves.values(), [floor or 1]]))
    levels = levels[np.isfinite(levels)]
    panel.set_ylim(levels.min() - 2, min(levels.max() + 2, 20))
    panel.set(title=title, xlabel="Sample", ylabel="MSE, dB")
    panel.legend(loc="best")


def save_learning(
    stem: Path, curves: dict[str, np.ndarray], title: str, floor: float | None = None
) -> None:
    picture, (panel,) = figure(1, 1, 7, 4.4)
    draw_learning(panel, curves, title, floor)
    picture.savefig(stem.with_suffix(".png"))
    levels = decibels(np.array(list(curves.values()))).T.tolist()
    header = ["sample", *(f"{label} (dB)" for label in curves)]
    write_csv(stem.with_suffix(".csv"), header, ([n, *row] for n, row in enumerate(levels)))


def save_ser(
    stem: Path, curves: dict[str, list[SerPoint]], experiment: Equalization, title: str
) -> None:
    picture, (panel,) = figure(1, 1, 7, 4.8)
    for index, (label, points) in enumerate(curves.items()):
        colour, marker = f"C{index % 10}", "osD^xP"[index % 6]
        counted = [point for point in points if point.errors]
        ser = np.array([point.ser for point in counted])
        spread = np.abs(np.reshape([point.interval for point in counted], (-1, 2)).T - ser)
        snrs = [point.snr_db for point in counted]
        panel.errorbar(
            snrs, ser, spread, color=colour, marker=marker, markersize=4, linewidth=1, label=label
        )
        for point in points:
            if not point.errors:
                panel.plot(point.snr_db, point.interval[1], "v", color=colour, fillstyle="none")
    every = [point for points in curves.values() for point in points]
    grid = np.linspace(min(p.snr_db for p in every), max(p.snr_db for p in every), 41)
    panel.plot(grid, [experiment.mmse(snr).ser for snr in grid], "k--", linewidth=1, label="MMSE")
    if not all(point.errors for point in every):
        panel.plot([], [], "kv", fillstyle="none", label="no errors: 95% upper bound")
    lowest = min(point.ser or point.interval[1] for point in every)
    panel.set(title=title, xlabel="SNR, dB", ylabel="SER", yscale="log", ylim=(lowest / 4, 1))
    panel.legend(loc="lower left")
    picture.savefig(stem.with_suffix(".png"))
    write_csv(
        stem.with_suffix(".csv"),
        ["algorithm", "snr_db", "errors", "symbols", "ser", "ser_low", "ser_high", "mmse_ser"],
        (
            [label, *point, point.ser, *point.interval, experiment.mmse(point.snr_db).ser]
            for label, points in curves.items()
            for point in points
        ),
    )


def save_comparison(
    stem: Path,
    quantity: str,
    values: Sequence[float],
    curves: dict[str, list[float]],
    title: str,
    floor: float,
) -> None:
    """Rates of no errors are drawn at the `floor`."""
    picture, (panel,) = figure(1, 1, 7, 4.8)
    for label, rates in curves.items():
        panel.semilogy(values, np.maximum(rates, floor), "o-", label=label)
    panel.set(
        title=title, xlabel=quantity, ylabel="SER", xscale="log" if min(values) > 0 else "linear"
    )
    panel.legend()
    picture.savefig(stem.with_suffix(".png"))
    write_csv(
        stem.with_suffix(".csv"), [quantity, *curves], zip(values, *curves.values(), strict=True)
    )
