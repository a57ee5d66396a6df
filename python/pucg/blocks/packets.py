"""The packet blocks: PDUs of bytes in, and out."""

from typing import Any

import numpy as np

from pucg.blocks.burst_source import BurstSource
from pucg.blocks.bursty import BurstyBlock
from pucg.frontend.front_end import SPS, FrontEnd
from pucg.packets.format import MAX_BYTES
from pucg.packets.receiver import Packet, PacketReceiver
from pucg.packets.transmitter import PacketTransmitter
from pucg.settings.checks import whole_number


class packet_tx_c(BurstSource):
    """Sends each PDU from the `packets` port as a burst, followed by `gap` zero samples."""

    def __init__(
        self,
        constellation: str = "qpsk",
        sps: float = 2,
        gap: int = 0,
        code: str | None = "1/2",
        **options: Any,
    ) -> None:
        core = PacketTransmitter(constellation, sps, code, **options)
        gap = whole_number("gap", gap, 0, 2**24)
        super().__init__("packet_tx_c", "packets", MAX_BYTES)
        self.core, self._gap = core, np.zeros(gap, np.complex64)

    def modulate(self, data: bytes) -> np.ndarray:
        return np.concatenate([self.core.modulate(data), self._gap])


class packet_rx_c(BurstyBlock):
    """Sends each packet that passes its CRC to the `packets` port, as a PDU of bytes.

    With `samp_rate`, the signal may lie `offset` Hz above the centre. Further keywords are those
    of pucg.PacketReceiver.
    """

    core: PacketReceiver

    def __init__(
        self, sps: float = 2, samp_rate: float | None = None, offset: float = 0.0, **options: Any
    ) -> None:
        core, front_end = PacketReceiver(sps, **options), None
        if offset:
            if not samp_rate or core.inputs > 1:
                raise ValueError("an offset needs samp_rate, and a single input")
            front_end = FrontEnd(samp_rate, samp_rate / sps, offset)
            core = PacketReceiver(SPS, **options)
        super().__init__("packet_rx_c", "packets", core, sps, front_end, samp_rate)

    def failed(self) -> int:
        return self.core.failed

    def summary(self) -> str:
        text, last = f"{self.count()} received, {self.failed()} failed", self.last()
        text += f", SNR {last.snr_db:.1f} dB" if last else ""
        return text + self.overflows()

    def contents(self, result: Packet, sample: int) -> tuple[dict[str, Any], bytes]:
        names = "snr_db", "frequency", "clock_ppm", "constellation", "rounds"
        fields = {name: getattr(result, name) for name in names}
        return {"start": sample, "code": result.code or "none"} | fields, result.data
