"""Whether a capture holds packets."""

import numpy as np

from pucg.packets.receiver import PacketReceiver
from pucg.receivers.capture import REACH, Finding


class PacketScout:
    def __init__(self, sps: int, backend: str) -> None:
        self._receiver = PacketReceiver(sps, max_offset=REACH, backend=backend)
        self.finding: Finding | None = None
        self.sure = False

    def take(self, samples: np.ndarray) -> None:
        self._note(self._receiver.process(samples))

    def finish(self) -> None:
        self._note(self._receiver.flush())

    def _note(self, packets: list) -> None:
        if packets:
            self.finding, self.sure = Finding(0, packets[0].frequency, 0.0), True
