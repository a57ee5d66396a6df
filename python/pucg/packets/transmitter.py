"""Bytes in, and a burst of samples out."""

from math import ceil

import numpy as np

from pucg.engine.interface import ONE_SAMPLE
from pucg.engine.pulses import PULSE_SYMBOLS, root_raised_cosine
from pucg.engine.tools import make_interpolator
from pucg.packets import format as form
from pucg.packets.code import RATES

# Of a radio's full scale, for the worst run of symbols.
PEAK = 0.95


class PacketTransmitter:
    """No sample's magnitude passes 0.95, so a radio takes the output as it is.

    `code` is the LDPC code's rate. None sends version 1 of the format, which has no code.
    """

    def __init__(
        self,
        constellation: str = "qpsk",
        sps: float = 2,
        code: str | None = "1/2",
        *,
        backend: str = "auto",
    ) -> None:
        name = str(constellation).lower()
        name = "qpsk" if name == "4qam" else name
        if name not in form.CONSTELLATIONS:
            raise ValueError(f"a packet's constellation is one of {', '.join(form.CONSTELLATIONS)}")
        if code is not None and code not in RATES:
            raise ValueError(f"code must be {', '.join(map(repr, RATES))} or None, not {code!r}")
        self.constellation, self.sps, self.code = name, form.checked_sps(sps), code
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
        symbols = form.encode(view.tobytes(), self.constellation, self.code)
        lead = (self._width + PULSE_SYMBOLS) // 2 - 1
        padded = np.zeros(len(symbols) + 2 * lead + 4, np.complex64)
        padded[lead : lead + len(symbols)] = symbols
        burst = np.empty(ceil((len(symbols) + PULSE_SYMBOLS) * self.sps), np.complex64)
        self._interpolator.run(padded, 0, round(ONE_SAMPLE / self.sps), burst)
        return burst
