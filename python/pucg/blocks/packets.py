"""The packet blocks: PDUs of bytes in, and out."""

from collections import deque
from typing import Any

import numpy as np
import pmt

from pucg.blocks.base import Block, log
from pucg.blocks.bursty import BurstyBlock
from pucg.frontend.front_end import SPS, FrontEnd
from pucg.packets.format import MAX_BYTES
from pucg.packets.receiver import Packet, PacketReceiver, PacketTransmitter
from pucg.settings.checks import whole_number

# Bytes that may wait to be sent, with this much counted for each packet's upkeep.
LONGEST_QUEUE, UPKEEP = 2**28, 256
TX_TIME = pmt.intern("tx_time")


class packet_tx_c(Block):
    """Sends each PDU from the `packets` port as a burst, followed by `gap` zero samples.

    The tags are `tx_sob`, `tx_eob` and `packet_len`, and `tx_time` if the PDU has it.
    """

    def __init__(
        self, constellation: str = "qpsk", sps: float = 2, gap: int = 0, **options: Any
    ) -> None:
        core, gap = (
            PacketTransmitter(constellation, sps, **options),
            whole_number("gap", gap, 0, 2**24),
        )
        super().__init__("packet_tx_c", [], [np.complex64], 1)
        self.core, self._gap = core, np.zeros(gap, np.complex64)
        self._waiting: deque[tuple[bytes, Any]] = deque()
        self._burst = self._gap[:0]
        self._queued = self._count = self._refused = 0
        self.message_port_register_in(pmt.intern("packets"))
        self.set_msg_handler(pmt.intern("packets"), self.handle_packet)

    def count(self) -> int:
        return self._count

    def refused(self) -> int:
        return self._refused

    def handle_packet(self, message: Any) -> None:
        if not pmt.is_pair(message) or not pmt.is_u8vector(pmt.cdr(message)):
            return self._refuse("it is not a PDU of bytes")
        metadata, length = pmt.car(message), pmt.length(pmt.cdr(message))
        if length > MAX_BYTES:
            return self._refuse(f"a packet holds at most {MAX_BYTES} bytes, not {length}")
        if self._queued > LONGEST_QUEUE:
            return self._refuse("packets come faster than they can be sent, and the queue is full")
        time = (
            pmt.dict_ref(metadata, TX_TIME, pmt.PMT_NIL) if pmt.is_dict(metadata) else pmt.PMT_NIL
        )
        self._waiting.append((bytes(pmt.u8vector_elements(pmt.cdr(message))), time))
        self._queued += length + UPKEEP

    def _refuse(self, cause: str) -> None:
        self._refused += 1
        log.warning("%s: message refused: %s", self.name(), cause)

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        (output,), made = outputs, 0
        while made < len(output) and (len(self._burst) or self._waiting):
            if not len(self._burst):
                self._begin(self.nitems_written(0) + made)
            some, self._burst = np.split(self._burst, [len(output) - made])
            output[made : made + len(some)] = some
            made += len(some)
        return 0, made

    def _begin(self, first: int) -> None:
        data, time = self._waiting.popleft()
        self._queued, self._count = self._queued - len(data) - UPKEEP, self._count + 1
        self._burst = np.concatenate([self.core.modulate(data), self._gap])
        self.add_item_tag(0, first, pmt.intern("tx_sob"), pmt.PMT_T)
        self.add_item_tag(0, first, pmt.intern("packet_len"), pmt.from_long(len(self._burst)))
        if not pmt.is_null(time):
            self.add_item_tag(0, first, TX_TIME, time)
        self.add_item_tag(0, first + len(self._burst) - 1, pmt.intern("tx_eob"), pmt.PMT_T)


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
        return f"{text}, SNR {last.snr_db:.1f} dB" if last else text

    def contents(self, result: Packet, sample: int) -> tuple[dict[str, Any], bytes]:
        names = "snr_db", "frequency", "clock_ppm", "constellation"
        return {"start": sample} | {name: getattr(result, name) for name in names}, result.data
