"""The panels that the commands draw."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pucg.signals import decibels

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def figure(rows: int, columns: int, width: float = 4.6, height: float = 3.6) -> tuple[Any, Any]:
    """A figure that needs no display, and its axes in reading order."""
    picture = Figure((width * columns, height * rows), dpi=100, constrained_layout=True)
    axes = picture.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.grid(alpha=0.3)
    return picture, axes


class ErrorCurve:
    """Error power in at most 1000 bins, whatever the length of the signal."""

    def __init__(self, total: int) -> None:
        self._width = max(20, -(-total // 1000))
        self._energy, self._count = np.zeros((2, total // self._width + 1))
        self._seen = 0

    def add(self, errors: np.ndarray) -> None:
        bins = (self._seen + np.arange(len(errors))) // self._width
        self._energy += np.bincount(bins, np.abs(errors) ** 2, len(self._energy))
        self._count += np.bincount(bins, minlength=len(self._count))
        self._seen += len(errors)

    def draw(self, panel: Any, unit: str, reference: float) -> None:
        filled = np.flatnonzero(self._count)
        level = decibels(self._energy[filled] / self._count[filled] / reference)
        panel.plot((filled + 0.5) * self._width, level, linewidth=0.8)
        panel.set(title="Error", xlabel=unit, ylabel="dB relative to the signal")


def draw_constellation(panel: Any, symbols: np.ndarray, title: str) -> None:
    panel.plot(symbols.real, symbols.imag, ".", markersize=2, alpha=0.5)
    panel.set(title=title, xlabel="I", ylabel="Q")
    panel.set_aspect("equal", "datalim")


def draw_taps(panel: Any, taps: np.ndarray, first: int = 0) -> None:
    delays = first + np.arange(len(taps))
    panel.plot(delays, taps.real, ".-", label="real")
    if taps.dtype.kind == "c":
        panel.plot(delays, taps.imag, ".-", label="imaginary")
        panel.legend()
    panel.set(title="Taps", xlabel="Delay, samples")


def draw_response(panel: Any, taps: np.ndarray, rate: float | None) -> None:
    points = max(1024, 4 * len(taps))
    frequencies = np.fft.fftshift(np.fft.fftfreq(points, 1 / (rate or 1)))
    panel.plot(frequencies, decibels(np.abs(np.fft.fftshift(np.fft.fft(taps, points))) ** 2))
    panel.set(title="Frequency response", xlabel="Hz" if rate else "Cycles a sample", ylabel="dB")


def equalizer_picture(
    received: np.ndarray,
    equalized: np.ndarray,
    curve: ErrorCurve,
    symbol_power: float,
    taps: np.ndarray,
    rate: float | None = None,
) -> Any:
    picture = Figure((12, 7.6), dpi=100, constrained_layout=True)
    axes = picture.subplot_mosaic("aaabbb;ccddee")
    for panel in axes.values():
        panel.grid(alpha=0.3)
    draw_constellation(axes["a"], received, "Received")
    draw_constellation(axes["b"], equalized, "Equalized")
    curve.draw(axes["c"], "Symbol", symbol_power)
    draw_taps(axes["d"], taps)
    draw_response(axes["e"], taps, rate)
    return picture
