"""The burst receiver block."""

from typing import Any

import numpy as np
import pmt
from numpy.typing import ArrayLike

from pucg.blocks.base import Block, pdu
from pucg.receivers.burst import Burst, BurstReceiver
from pucg.settings.algorithms import Algorithm


class burst_receiver_c(Block):
    """Sends each payload to the `bursts` port as a PDU with `start`, `evm` and `frequency`.

    Further keywords are those of pucg.BurstReceiver.
    """

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike,
        payload_length: int,
        sps: int = 1,
        algorithm: Algorithm | str | None = None,
        **options: Any,
    ) -> None:
        core = BurstReceiver(
            num_taps, constellation, training, payload_length, sps, algorithm, **options
        )
        super().__init__("burst_receiver_c", [np.complex64])
        self.core = core
        self._count = 0
        self._last: Burst | None = None
        self.message_port_register_out(pmt.intern("bursts"))

    def count(self) -> int:
        return self._count

    def last(self) -> Burst | None:
        return self._last

    def set_algorithm(self, algorithm: Algorithm | str | None) -> None:
        self.core.equalizer.algorithm = algorithm

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        for burst in self.core.process(inputs[0]):
            self._count, self._last = self._count + 1, burst
            metadata = {"start": burst.start, "evm": burst.evm, "frequency": burst.frequency}
            self.publish("bursts", pdu(metadata, burst.symbols))
