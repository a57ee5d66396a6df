"""The part of a recording that `find_signals` studies, and the bands that may hold a signal."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from pucg.frontend.spectrum import likely_centres, spectrum_of
from pucg.recording import Recording, finite
from pucg.signals import wrapped

# Of the recording: the most that is studied, and the spectra that choose where.
EXCERPT, LOOKS, LOOK = 2**20, 512, 4096
FEWEST_SYMBOLS, MOST_SYMBOLS = 256, 2**14
# Bands are tried at widths this far apart, and each for rates within this factor of its width.
WIDTH_STEP = 2**0.5
CENTRES_A_WIDTH = 3
# Samples a symbol of a band that is cut out, so that its square does not alias.
SPS = 4
# In symbol rates: how far from the centre a band reaches, and how wrong that centre may be.
REACH, CENTRE_ERROR = 0.9, 0.1
# Of a band's top: where flattening its spectrum stops, and where a bin is taken for a carrier.
FLOOR, CARRIER = 0.03, 20


class Band(NamedTuple):
    samples: np.ndarray
    first: float  # the excerpt's sample at which they begin
    step: float  # its samples between them
    centre: float
    width: float  # of a flat spectrum with the same mean and mean square, in cycles a sample
    purity: float  # the share of the power that is not noise

    def part(self, start: float, stop: float) -> np.ndarray:
        """Between these samples of the excerpt; or all, if too little of that is here."""
        first, last = (max(0, round((at - self.first) / self.step)) for at in (start, stop))
        some = self.samples[first:last]
        return some if len(some) >= SPS * FEWEST_SYMBOLS // 2 else self.samples


def _limited(x: np.ndarray) -> np.ndarray:
    """With impulses cut down to the level round them."""
    sizes = np.abs(x) + 1e-20
    return x * np.minimum(1, 3 * ndimage.uniform_filter1d(sizes, 64 * SPS) / sizes)


def _most_active(recording: Recording) -> int:
    """The start of the excerpt whose spectrum stands highest above the recording's typical one."""
    if recording.count <= EXCERPT:
        return 0
    starts = np.linspace(0, recording.count - LOOK, LOOKS).astype(np.int64)
    looks = np.array([finite(recording.read(int(start), LOOK)) for start in starts])
    powers = np.square(np.abs(fft.fft(looks)), dtype=float).reshape(LOOKS, -1, 32).mean(axis=2)
    levels = np.log(finite(powers) + 1e-60)
    excess = np.square(np.maximum(levels - np.median(levels, axis=0), 0)).sum(axis=1)
    sums = ndimage.uniform_filter1d(excess, max(1, LOOKS * EXCERPT // recording.count))
    middle = starts[sums >= 0.99 * sums.max()]
    middle = middle[middle < middle[0] + EXCERPT].mean()
    return int(np.clip(middle - EXCERPT // 2, 0, recording.count - EXCERPT))


class Excerpt:
    def __init__(self, recording: Recording) -> None:
        self.first = _most_active(recording)
        x = finite(recording.read(self.first, min(recording.count, EXCERPT)))
        self.real = x.dtype.kind != "c"
        if x.any():
            # A few wild samples must not drown the rest. A signal lasts longer than that.
            sizes = np.abs(x)
            x = np.where(sizes > 10 * np.quantile(sizes[sizes > 0], 0.9995, method="lower"), 0, x)
            x = x / np.abs(x).max()
            x -= x.mean()
        self._x = x.astype(np.float32 if self.real else np.complex64)
        self._bins = fft.fft(self._x, fft.next_fast_len(max(1, len(x))))
        self._energy = np.cumsum(np.square(np.abs(self._bins)), dtype=float)
        frames = self._x[: len(x) // LOOK * LOOK].reshape(-1, LOOK)
        self._spectrogram = np.square(np.abs(fft.fft(frames)))

    def shifted(self, centre: float, shift: float) -> float:
        """A real signal at baseband stays there."""
        return float(wrapped(centre + shift)) if centre or not self.real else 0.0

    def weight(self, centre: float, rate: float, inner: float) -> float:
        """A score for a flat spectrum over ±`inner` symbol rates, that stands above both sides.

        Harmonics, patterns, tones and a codec's noise give lines too, but no such spectrum.
        """
        size = len(self._bins)
        if self.real and centre and not inner * rate < centre < 0.5 - inner * rate:
            return 0.0
        edges = np.r_[-0.8, -0.6, np.linspace(-inner, inner, 9), 0.6, 0.8]
        turns, bins = np.divmod(np.rint((centre + edges * rate) * size).astype(int), size)
        levels = np.diff(turns * self._energy[-1] + self._energy[bins]) / np.diff(edges)
        top = 1 / np.mean(1 / np.maximum(levels[2:-2], 1e-30))
        step = max(top - np.sqrt(abs(levels[0] * levels[-1])), top / 100)
        return float(step**1.25 / (levels[2:-2].mean() + 1e-30))

    def bands(self) -> Iterator[tuple[float, float]]:
        """The width and the centre of each part of the spectrum that stands above both sides."""
        rate, resolved = (0.5 if self.real else 1) / WIDTH_STEP, 0.0
        while rate * len(self._x) >= FEWEST_SYMBOLS:
            if 1 / rate > resolved:
                resolved = 4 / rate
                spectrum = spectrum_of(Recording.of(self._x), resolved, EXCERPT)
            centres = likely_centres(spectrum, 1 / rate, self.real)[:CENTRES_A_WIDTH]
            if rate > (1 / 5 if self.real else 2 / 5):  # so wide that it has no sides
                centres.append(0.25 if self.real else 0.0)
            for centre in centres:
                yield rate, 0.0 if self.real and centre < CENTRE_ERROR * rate else centre
            rate /= WIDTH_STEP

    def _strongest_part(self, rate: float, centre: float) -> tuple[int, int, np.ndarray]:
        """The start, length and FFT of a part that holds more of this band than `cut` keeps."""
        frames = int(2 * MOST_SYMBOLS / rate) // LOOK
        if 2 * frames > len(self._spectrogram):
            return 0, len(self._x), self._bins
        inside = np.abs(wrapped(fft.fftfreq(LOOK) - centre)) < REACH * rate
        sums = np.cumsum(np.r_[0, np.sqrt(self._spectrogram @ inside.astype(np.float32))])
        start, length = LOOK * int((sums[frames:] - sums[:-frames]).argmax()), LOOK * frames
        return start, length, fft.fft(self._x[start:][:length], fft.next_fast_len(length))

    def cut(self, rate: float, centre: float, flatten: bool = True) -> Band:
        """At about SPS samples a symbol: the strongest stretch of the band round `centre`.

        It is flattened, or else passed through the matched filter of a usual pulse.
        """
        start, length, spectrum = self._strongest_part(rate, centre)
        size = len(spectrum)
        middle, half = round(centre * size), min(int(REACH * rate * size), (size - 1) // 2)
        offsets = np.arange(-half, half + 1)
        bins = spectrum.take(middle + offsets, mode="wrap")
        if self.real and centre:  # otherwise it is at baseband
            bins[(middle + offsets <= 0) | (middle + offsets >= size // 2)] = 0
        levels = ndimage.uniform_filter1d(np.square(np.abs(bins)), max(16, half // 32))
        levels = np.maximum(levels, 0) + 1e-20
        top = np.median(levels[half // 2 : -half // 2 : 1 + half // 256])
        # Carriers stand far above any bin of data.
        bins *= np.sqrt(np.minimum(1, CARRIER * top / (np.square(np.abs(bins)) + 1e-20)))
        levels = ndimage.uniform_filter1d(np.square(np.abs(bins)), max(16, half // 32))
        levels = np.maximum(levels, 0) + 1e-20
        excess = levels - np.quantile(levels[:: 1 + half // 256], 0.1)
        excess = np.clip(excess, 0, None)
        if flatten:
            # Noise and the signal's own data then hide its lines least, and carriers are cut down.
            bins *= np.sqrt(excess) / (levels + FLOOR * top)
        else:
            edge = np.clip((np.abs(offsets) / (rate * size) - 0.25) * np.pi, 0, np.pi / 2)
            bins *= (np.cos(edge) / np.sqrt(np.maximum(levels, 4 * top))).astype(np.float32)
        padded = np.zeros(fft.next_fast_len(round(SPS * rate * size)), np.complex64)
        padded[offsets] = bins
        step = size / len(padded)
        samples = fft.ifft(padded, overwrite_x=True, norm="ortho")[: int(length / step)]
        first, count = 0, SPS * MOST_SYMBOLS
        if len(samples) > count:
            sums = np.cumsum(np.abs(samples), dtype=float)
            first = int((sums[count:] - sums[:-count]).argmax())
        shape = np.minimum(excess, 4 * top).astype(float)
        width = shape.sum() ** 2 / (shape @ shape + 1e-60) / size
        purity = float(shape @ shape / (shape @ np.minimum(levels, 4 * top) + 1e-60))
        samples = _limited(samples[first : first + count])
        return Band(samples, start + first * step, step, middle / size, width, purity)
