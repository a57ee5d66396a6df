"""Draws the range-Doppler map of a passive radar, with and without the clutter canceller.

With no files it simulates a broadcast signal, still clutter and two moving targets.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pucg

LIGHT_KM_S = 299_792.458
# Delay in samples, Doppler shift in Hz, and level against the direct signal in dB.
TARGETS = (10, 50, -55), (24, -120, -60)
CLUTTER = [1, 0, 0.3j, 0, 0, 0.1, 0, 0, 0, -0.03, 0, 0.02j]


def simulate(rate: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    reference, noise = rng.standard_normal((2, count, 2)) @ [0.5**0.5, 0.5**0.5 * 1j]
    surveillance = np.convolve(reference, CLUTTER)[:count] + 0.01 * noise
    for delay, doppler, level in TARGETS:
        shift = np.exp(2j * np.pi * doppler / rate * np.arange(count))
        surveillance += 10 ** (level / 20) * np.roll(reference, delay) * shift
    return reference, surveillance


def range_doppler(reference: np.ndarray, heard: np.ndarray, delays: int, batch: int) -> np.ndarray:
    """Power in dB, with a row for each Doppler shift: correlate in batches, then transform."""
    count = (len(heard) - delays) // batch * batch
    products = (heard[k : k + count] * reference[:count].conj() for k in range(delays))
    sums = np.array([each.reshape(-1, batch).mean(axis=1) for each in products]).T
    spectra = np.fft.fft(sums * np.hanning(len(sums))[:, None], axis=0) / (len(sums) / 2)
    return 20 * np.log10(np.abs(np.fft.fftshift(spectra, axes=0)) + 1e-30)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="reference and surveillance, .cf32")
    parser.add_argument("--sample-rate", type=float, default=2.048e6, metavar="HZ")
    parser.add_argument("--slowest", type=float, default=40, metavar="HZ", help="target to keep")
    parser.add_argument("--taps", type=int, default=32, help="and delays in the map")
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--plot", type=Path, default=Path("range_doppler.png"))
    arguments = parser.parse_args()
    if len(arguments.files) not in (0, 2):
        parser.error("give two files, or none")
    if arguments.plot.exists():
        parser.error(f"{arguments.plot} exists")
    rate, taps = arguments.sample_rate, arguments.taps
    count = int(arguments.seconds * rate)
    signals = [np.fromfile(path, np.complex64, count) for path in arguments.files]
    reference, surveillance = (
        [each[: min(map(len, signals))] for each in signals] if signals else simulate(rate, count)
    )

    canceller = pucg.AdaptiveFilter(taps, keep_above=arguments.slowest / rate)
    cleaned = canceller.process(reference, surveillance)[1]

    batch, picture = max(1, int(rate / 500)), Figure((10, 4), layout="constrained")
    maps = [range_doppler(reference, each, taps, batch) for each in (surveillance, cleaned)]
    dopplers = np.fft.fftshift(np.fft.fftfreq(len(maps[0]), batch / rate))
    ranges = np.arange(taps) * LIGHT_KM_S / rate
    panels = picture.subplots(1, 2, sharey=True)
    for panel, power, title in zip(panels, maps, ("As received", "Clutter cancelled"), strict=True):
        above = power - np.median(power)
        image = panel.pcolormesh(ranges, dopplers, above, vmin=0, vmax=40, shading="nearest")
        panel.set(title=title, xlabel="Bistatic range, km", ylabel="Doppler shift, Hz")
        row, delay = np.unravel_index(above.argmax(), above.shape)
        print(f"{title}: strongest at delay {delay}, {dopplers[row]:.0f} Hz, {above.max():.0f} dB")
    picture.colorbar(image, ax=panels, label="dB over the median")
    picture.savefig(arguments.plot)


if __name__ == "__main__":
    main()
