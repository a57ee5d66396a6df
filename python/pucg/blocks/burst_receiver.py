"""The burst receiver block."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pucg.blocks.bursty import BurstyBlock
from pucg.receivers.burst import Burst, BurstReceiver
from pucg.settings.algorithms import Algorithm


class BurstBlock(BurstyBlock):
    core: BurstReceiver

    def set_algorithm(self, algorithm: Algorithm | str | None) -> None:
        self.core.algorithm = algorithm

    def contents(self, result: Burst, sample: int) -> tuple[dict[str, Any], np.ndarray]:
        names = "start", "evm", "frequency", "clock_ppm", "inverted", "snr_db"
        return {name: getattr(result, name) for name in names}, result.symbols


class burst_receiver_c(BurstBlock):
    """Sends each payload to the `bursts` port, as a PDU of soft symbols.

    Further keywords are those of pucg.BurstReceiver.
    """

    def __init__(
        self,
        num_taps: int,
        constellation: Any,
        training: ArrayLike,
        payload_length: int,
        sps: float = 1,
        algorithm: Algorithm | str | None = None,
        **options: Any,
    ) -> None:
        core = BurstReceiver(
            num_taps, constellation, training, payload_length, sps, algorithm, **options
        )
        super().__init__("burst_receiver_c", "bursts", core, core.sps)
