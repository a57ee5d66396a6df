"""The panels that the commands draw."""

from typing import Any

import numpy as np

from pucg.signals import decibels

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def _blank(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import

    return Figure((width, height), dpi=100, constrained_layout=True)


def figure(rows: int, columns: int, width: float = 4.6, height: float = 3.6) -> tuple[Any, Any]:
    """A figure that needs no display, and its axes in reading order."""
    picture = _blank(width * columns, height * rows)
    axes = picture.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.grid(alpha=0.3)
    return picture, axes


class ErrorCurve:
    """Error power in about 1000 bins, whatever the length of the signal."""

    def __init__(self, total: int) -> None:
        self._width = max(20, -(-total // 1000))
        self._energy = np.zeros(total // self._width + 1)
        self._seen = 0

    def add(self, errors: np.ndarray) -> None:
        if len(errors):
            first, inside = divmod(self._seen, self._width)
            edges = np.maximum(0, np.arange(-inside, len(errors), self._width))
            sums = np.add.reduceat(np.square(np.abs(errors)), edges)
            # A fast clock gives a few more symbols than were expected.
            if (missing := first + len(sums) - len(self._energy)) > 0:
                self._energy = np.pad(self._energy, (0, missing))
            self._energy[first : first + len(sums)] += sums
            self._seen += len(errors)
        while len(self._energy) > 2000:  # a pipe has no end
            self._energy = np.add.reduceat(self._energy, np.arange(0, len(self._energy), 2))
            self._width *= 2

    def draw(self, panel: Any, unit: str, reference: float) -> None:
        starts = np.arange(0, self._seen, self._width)
        counts = np.minimum(self._width, self._seen - starts)
        level = decibels(self._energy[: len(starts)] / counts / reference)
        panel.plot(starts + counts / 2, level, linewidth=0.8)
        panel.set(title="Error", xlabel=unit, ylabel="dB relative to the signal")


def label_hertz(panel: Any, rate: float | None) -> None:
    """With k, M or G on the x axis, if it is in Hz."""
    from matplotlib.ticker import EngFormatter

    if rate:
        panel.xaxis.set_major_formatter(EngFormatter())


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
    label_hertz(panel, rate)


def equalizer_picture(
    received: np.ndarray,
    equalized: np.ndarray,
    curve: ErrorCurve,
    symbol_power: float,
    taps: np.ndarray,
    rate: float | None = None,
) -> Any:
    picture = _blank(12, 7.6)
    axes = picture.subplot_mosaic("aaabbb;ccddee")
    for panel in axes.values():
        panel.grid(alpha=0.3)
    draw_constellation(axes["a"], received, "Received")
    draw_constellation(axes["b"], equalized, "Equalized")
    curve.draw(axes["c"], "Symbol", symbol_power)
    draw_taps(axes["d"], taps)
    draw_response(axes["e"], taps, rate)
    return picture
