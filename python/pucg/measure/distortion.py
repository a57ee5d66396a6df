"""An amplifier's distortion: leakage into the adjacent channels, and a picture of its model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.filters.models.model import Model
from pucg.measure.plots import figure, label_hertz
from pucg.recording import finite
from pucg.settings import checks
from pucg.signals import decibels

# The share of each channel that is measured, as in LTE, and the bins of the spectrum across one
# where the signal is long enough. With these the window carries no signal into the next channel.
MEASURED, BINS = 0.9, 256
DOTS = 5000


def spectrum(samples: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Cycles a sample, rising, and the power in each bin, by Welch's method."""
    from scipy import signal  # slow to import

    frequencies, powers = signal.welch(
        finite(samples),
        window="blackmanharris",
        nperseg=min(bins, len(samples)),
        detrend=False,
        return_onesided=False,
    )
    return np.fft.fftshift(frequencies), np.fft.fftshift(powers) / len(powers)


def check_channels(bandwidth: float, carriers: int) -> float:
    """The width of one."""
    carriers = checks.whole_number("carriers", carriers, 1, 1000)
    width = checks.number("the bandwidth over the sample rate", bandwidth, 1e-6, 1) / carriers
    if (carriers + 2) * width > 1:
        raise ValueError("the adjacent channels do not fit within the sample rate")
    return width


def aclr_db(y: ArrayLike, bandwidth: float, carriers: int = 1) -> tuple[float, float]:
    """The power in the channel below and in the one above, over that in the strongest carrier.

    The signal is centred, and fills `bandwidth` cycles a sample with `carriers` equal channels.
    """
    width = check_channels(bandwidth, carriers)
    carriers = int(carriers)
    samples = checks.signal("y", y, np.complex128)
    if len(samples) * width < 80:
        raise ValueError(
            f"a channel this narrow needs {80 / width:.0f} samples, not {len(samples)}"
        )
    frequencies, powers = spectrum(samples, max(4096, 1 << int(np.ceil(np.log2(BINS / width)))))
    centres = width * (np.arange(carriers + 2) - (carriers + 1) / 2)
    edges = np.add.outer(centres, [-MEASURED * width / 2, MEASURED * width / 2]).ravel()
    channels = np.histogram(frequencies, edges, weights=powers)[0][::2]
    if not (strongest := channels[1:-1].max()) > 0:
        raise ValueError("the signal is silent")
    below, above = decibels(channels[[0, -1]] / strongest + 1e-30)
    return float(below), float(above)


def model_picture(
    model: Model, x: np.ndarray, d: np.ndarray, y: np.ndarray, rate: float | None
) -> Any:
    """x, d and the model's y are aligned, with no carrier offset between them."""
    picture, (amplitude, phase, spectra, terms) = figure(2, 2, 5.6, 3.9)
    some = slice(None, None, len(x) // DOTS + 1)
    unrotate = np.exp(-1j * np.angle(np.vdot(x, d)))
    for name, output, style in ("measured", d, {"alpha": 0.4}), ("model", y, {"alpha": 0.25}):
        dots = {"label": name, "markersize": 2, **style}
        amplitude.plot(np.abs(x[some]), np.abs(output[some]), ".", **dots)
        degrees = np.angle(output[some] * x[some].conj() * unrotate, deg=True)
        phase.plot(np.abs(x[some]), degrees, ".", **dots)
    reach = 2 * np.percentile(np.abs(degrees), 90) + 1
    amplitude.set(title="AM/AM", xlabel="Input amplitude", ylabel="Output amplitude")
    phase.set(title="AM/PM", xlabel="Input amplitude", ylabel="Degrees", ylim=(-reach, reach))
    top = spectrum(d, 1024)[1].max()
    scaled = x * np.linalg.norm(d) / np.linalg.norm(x)
    for name, samples in ("measured", d), ("model", y), ("error", d - y), ("input", scaled):
        frequencies, powers = spectrum(samples, 1024)
        spectra.plot(
            frequencies * (rate or 1), decibels(powers / top + 1e-30), label=name, linewidth=0.9
        )
    spectra.set(title="Spectra", xlabel="Hz" if rate else "Cycles a sample", ylabel="dB")
    label_hertz(spectra, rate)
    spectra.set_ylim(max(-140, (model.nmse_db or -50) - 30), 5)
    curve = model.nmse_by_terms_db
    terms.plot(np.arange(1, len(curve) + 1), curve, ".-", label="chosen terms")
    terms.plot(len(model.terms), model.nmse_db, "o", label=f"this model, {len(model.terms)}")
    terms.axhline(model.linear_nmse_db, color="grey", linestyle="--", label="best linear model")
    terms.set(title="Error on held-out samples", xlabel="Terms", ylabel="NMSE, dB")
    for panel in amplitude, phase, spectra, terms:
        panel.legend(markerscale=4 if panel in (amplitude, phase) else 1)
    return picture
