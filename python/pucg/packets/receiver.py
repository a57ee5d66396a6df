"""Bytes in and bytes out."""

from dataclasses import dataclass
from math import ceil, log10
from typing import Any

import numpy as np

from pucg.acquisition.fit import USUAL_OFFSET
from pucg.engine.backend import make_engine
from pucg.engine.interface import ONE_SAMPLE, EqualizerEngine, Layout
from pucg.engine.pulses import PULSE_SYMBOLS, root_raised_cosine
from pucg.engine.tools import make_interpolator
from pucg.frontend.resampler import Resampler
from pucg.packets import format as form
from pucg.receivers.bursty import BurstyReceiver
from pucg.receivers.equalizer import equalizer_layout
from pucg.receivers.finder import Sighting
from pucg.receivers.reception import Reception
from pucg.settings import checks
from pucg.settings.algorithms import ExactCG

FEWEST_SPS, MOST_SPS = 1.5, 4096
# Of a radio's full scale, for the worst run of symbols.
PEAK = 0.95
# A payload is given up if the equalizer is out of lock after any multiple of this.
LOOK_INTERVAL = 4096


def _checked_sps(sps: Any) -> float:
    return checks.samples_a_symbol(checks.number("sps", sps, FEWEST_SPS, MOST_SPS), MOST_SPS)


class PacketTransmitter:
    """No sample's magnitude passes 0.95, so a radio takes the output as it is."""

    def __init__(
        self, constellation: str = "qpsk", sps: float = 2, *, backend: str = "auto"
    ) -> None:
        name = str(constellation).lower()
        name = "qpsk" if name == "4qam" else name
        if name not in form.CONSTELLATIONS:
            raise ValueError(f"a packet's constellation is one of {', '.join(form.CONSTELLATIONS)}")
        self.constellation, self.sps = name, _checked_sps(sps)
        pulse = root_raised_cosine(1, form.ROLLOFF)
        worst = np.abs(pulse).sum(axis=1).max() * np.abs(form.mapping(name).points).max()
        self._interpolator = make_interpolator(pulse * (PEAK / worst), backend)
        self._width = pulse.shape[1]

    def modulate(self, data: bytes) -> np.ndarray:
        """One burst, with the tails of its pulses."""
        try:
            view = memoryview(data)
        except TypeError:
            raise TypeError(f"data must be bytes, not {type(data).__name__}") from None
        if view.itemsize != 1:
            raise TypeError(f"data must be bytes, but its items have {view.itemsize} each")
        if view.nbytes > form.MAX_BYTES:
            raise ValueError(f"a packet holds at most {form.MAX_BYTES} bytes, not {view.nbytes}")
        symbols = form.encode(view.tobytes(), self.constellation)
        lead = (self._width + PULSE_SYMBOLS) // 2 - 1
        padded = np.zeros(len(symbols) + 2 * lead + 4, np.complex64)
        padded[lead : lead + len(symbols)] = symbols
        burst = np.empty(ceil((len(symbols) + PULSE_SYMBOLS) * self.sps), np.complex64)
        self._interpolator.run(padded, 0, round(ONE_SAMPLE / self.sps), burst)
        return burst


@dataclass(frozen=True)
class Packet:
    data: bytes
    start: int  # the input sample at which its first symbol peaks
    snr_db: float  # after the equalizer
    frequency: float  # carrier offset, in cycles a symbol
    clock_ppm: float
    constellation: str


class PacketReceiver(BurstyReceiver[Packet]):
    """Returns the packets that pass their CRC, and counts the others in `failed`.

    `num_taps` counts samples at 2 a symbol. `max_offset` is in cycles a symbol.
    """

    def __init__(
        self,
        sps: float = 2,
        *,
        num_taps: int = 21,
        feedback_taps: int = 3,
        inputs: int = 1,
        max_offset: float = 2 * USUAL_OFFSET,
        backend: str = "auto",
    ) -> None:
        self.sps, self._backend = _checked_sps(sps), backend
        self.received = self.failed = 0
        self._layouts = {
            name: equalizer_layout(num_taps, name, 2, None, feedback_taps, inputs)
            for name in form.CONSTELLATIONS
        }
        self._engines: dict[str, EqualizerEngine] = {}
        self._header: form.Header | None = None
        layout, pulse = self._layouts["qpsk"], root_raised_cosine(self.sps, form.ROLLOFF)
        resampler = Resampler(pulse, self.sps / 2, layout.inputs, backend)
        shortest = form.TRAINING_SYMBOLS + form.HEADER_SYMBOLS
        super().__init__(layout, form.training(), shortest, max_offset, resampler, backend)

    def _receive(self, constellation: str, sighting: Sighting, known: np.ndarray) -> Reception:
        layout: Layout = self._layouts[constellation]
        if constellation not in self._engines:
            self._engines[constellation] = make_engine(layout, ExactCG(), self._backend)
        return Reception(self._engines[constellation], layout, sighting, known)

    def _begin(self, sighting: Sighting) -> Reception:
        self._header = None
        reception = self._receive("qpsk", sighting, form.training())
        reception.extend(form.HEADER_SYMBOLS)
        return reception

    def _reached(self, reception: Reception) -> Packet | None:
        if self._header is None:
            self._read_header(reception)
            return None
        count = self._header.payload_symbols
        left = form.TRAINING_SYMBOLS + form.HEADER_SYMBOLS + count - reception.made
        status = reception.status()
        if left and status.locked:
            reception.extend(min(left, LOOK_INTERVAL))
            return None
        symbols = reception.symbols[-count:]
        data = None if left else form.decode_payload(symbols, self._header)
        if data is None:
            self._give_up()
            return None
        self.received += 1
        measured = self._header.constellation
        if count < 32:  # too few to measure, and the header is QPSK
            measured, symbols = "qpsk", reception.last_before(count, form.HEADER_SYMBOLS)
        error = form.mapping(measured).error_power(symbols)
        return Packet(
            data,
            self._input_sample(reception.sighting.start),
            -10 * log10(max(error, 1e-10)),
            status.frequency,
            1e6 * (2 / status.step - 1),
            self._header.constellation,
        )

    def _read_header(self, reception: Reception) -> None:
        self._header = header = form.decode_header(reception.symbols)
        if header is None:
            return self._give_up()
        if header.constellation != "qpsk":
            reception = self._receive(
                header.constellation, reception.sighting, form.opening(header)
            )
        reception.extend(min(header.payload_symbols, LOOK_INTERVAL))
        self._reception = reception

    def _give_up(self) -> None:
        self.failed += 1
        super()._give_up()
