"""A block that turns queued PDUs into bursts, tagged as a USRP sink wants them."""

from collections import deque
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import pmt

from pucg.blocks.base import Block, log
from pucg.blocks.radio_tags import time_of
from pucg.blocks.scheduler import read_downstream

# Bytes that may wait to be sent, with this much counted for each packet's overhead.
LONGEST_QUEUE, UPKEEP = 2**28, 256
# Samples, unless a longer one is asked for. Not every release tells a buffer's true length.
LONGEST_BUFFER = 2**20
TX_TIME = pmt.intern("tx_time")


class Waiting(NamedTuple):
    data: bytes
    time: Any  # as a USRP sink takes it, or None


def _tx_time(metadata: Any) -> Any:
    """A USRP sink takes only a tuple, though the PDU blocks also take a pair."""
    if not pmt.is_dict(metadata) or not pmt.dict_has_key(metadata, TX_TIME):
        return None
    value = pmt.dict_ref(metadata, TX_TIME, pmt.PMT_NIL)
    if pmt.is_pair(value):
        parts = [pmt.car(value), pmt.cdr(value)]
    elif pmt.is_tuple(value) and pmt.length(value) == 2:
        parts = [pmt.tuple_ref(value, 0), pmt.tuple_ref(value, 1)]
    else:
        parts = [value, pmt.from_long(0)]
    numbers = [pmt.to_python(part) for part in parts if pmt.is_number(part) or pmt.is_uint64(part)]
    if len(numbers) < 2 or not all(
        type(each) in (int, float) and isfinite(each) and 0 <= each < 2**62 for each in numbers
    ):
        raise ValueError("tx_time must be seconds, or whole seconds and a fraction")
    whole, fraction = divmod(numbers[0], 1)
    return time_of(int(whole), fraction + numbers[1])


class BurstSource(Block):
    """Subclasses write `modulate`. The tags are `tx_sob`, `tx_eob`, `packet_len` and `tx_time`."""

    def __init__(self, name: str, port: str, most_bytes: int) -> None:
        super().__init__(name, [], [np.complex64], 1)
        self._most_bytes = most_bytes
        self._waiting: deque[Waiting] = deque()
        # Those that may still lie in the output buffer, with their first sample and their end.
        self._begun: deque[tuple[Waiting, int, int]] = deque()
        self._burst = np.zeros(0, np.complex64)
        self._queued = self._count = self._refused = self._cut = 0
        self.message_port_register_in(pmt.intern(port))
        self.set_msg_handler(pmt.intern(port), self.handle_packet)

    def modulate(self, data: bytes) -> np.ndarray:
        raise NotImplementedError

    def count(self) -> int:
        return self._count

    def refused(self) -> int:
        return self._refused

    def cut(self) -> int:
        """Bursts that were on their way when the flowgraph was stopped or locked."""
        return self._cut

    def handle_packet(self, message: Any) -> None:
        try:
            if not pmt.is_pair(message) or not pmt.is_u8vector(pmt.cdr(message)):
                raise ValueError("it is not a PDU of bytes")
            if (length := pmt.length(pmt.cdr(message))) > self._most_bytes:
                raise ValueError(f"a packet holds at most {self._most_bytes} bytes, not {length}")
            if self._queued > LONGEST_QUEUE:
                raise ValueError("packets come faster than they can be sent, and the queue is full")
            time = _tx_time(pmt.car(message))
        except ValueError as cause:
            self._refused += 1
            log.warning("%s: message refused: %s", self.name(), cause)
            return
        self._waiting.append(Waiting(bytes(pmt.u8vector_elements(pmt.cdr(message))), time))
        self._queued += length + UPKEEP

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        (output,), made = outputs, 0
        while made < len(output) and (len(self._burst) or self._waiting):
            if not len(self._burst):
                self._begin(self.nitems_written(0) + made)
            some, self._burst = np.split(self._burst, [len(output) - made])
            output[made : made + len(some)] = some
            made += len(some)
        return 0, made

    def finish(self, ended: bool) -> None:
        """GNU Radio drops its buffers. Bursts that nobody began to read wait again."""
        read = read_downstream(self) if self._begun else 0
        read = self.nitems_written(0) if read is None else read
        for packet, first, end in reversed(self._begun):
            if first >= read:
                self._waiting.appendleft(packet)
                self._queued += len(packet.data) + UPKEEP
            self._cut += first < read < end
            self._count -= read < end
        self._begun.clear()
        self._burst = self._burst[:0]

    def _begin(self, first: int) -> None:
        packet = self._waiting.popleft()
        self._queued, self._count = self._queued - len(packet.data) - UPKEEP, self._count + 1
        self._burst = self.modulate(packet.data)
        end, oldest = (
            first + len(self._burst),
            first - max(LONGEST_BUFFER, 2 * self.min_output_buffer(0)),
        )
        while self._begun and self._begun[0][2] <= oldest:
            self._begun.popleft()
        self._begun.append((packet, first, end))
        self.add_item_tag(0, first, pmt.intern("tx_sob"), pmt.PMT_T)
        self.add_item_tag(0, first, pmt.intern("packet_len"), pmt.from_long(len(self._burst)))
        if packet.time is not None:
            self.add_item_tag(0, first, TX_TIME, packet.time)
        self.add_item_tag(0, end - 1, pmt.intern("tx_eob"), pmt.PMT_T)
