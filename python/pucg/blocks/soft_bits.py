"""The soft bits block."""

from typing import Any

import numpy as np
import pmt

from pucg.blocks.base import Block
from pucg.receivers.bits import MEASURED, BitMapping


class soft_bits_cf(Block):
    """Symbols in; out, a soft value for each of their bits, as gr-fec's decoders take it.

    With `scaled` false, the values are ln P(1)/P(0).
    """

    def __init__(self, constellation: Any, differential: bool = False, scaled: bool = True) -> None:
        core = BitMapping(constellation, differential)
        super().__init__("soft_bits_cf", [np.complex64], [np.float32], 1, 1 / core.bits_per_symbol)
        self.core, self._scaled, self._recent = core, scaled, np.zeros(0, np.complex64)

    def process(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, int]:
        bits, written = self.core.bits_per_symbol, self.nitems_written(0)
        symbols, read = inputs[0][: len(outputs[0]) // bits], self.nitems_read(0)
        self._recent = np.concatenate([self._recent[-MEASURED:], symbols])
        self.core.write_soft_bits(
            symbols, self.core.noise_power(self._recent), outputs[0], self._scaled
        )
        for tag in self.get_tags_in_window(0, 0, len(symbols)):
            rate = str(tag.key) == "rx_rate" and pmt.is_real(tag.value)
            value = pmt.from_double(pmt.to_double(tag.value) * bits) if rate else tag.value
            self.add_item_tag(0, written + (tag.offset - read) * bits, tag.key, value, tag.srcid)
        return len(symbols), len(symbols) * bits
