"""The GNU Radio blocks. No other part of the package imports GNU Radio."""

from pucg.blocks.adaptive_filter import adaptive_filter_cc, adaptive_filter_ff
from pucg.blocks.burst_receiver import burst_receiver_c
from pucg.blocks.equalizer import equalizer_cc, equalizer_ff
from pucg.blocks.models import adaptive_model_cc, predistorter_cc
from pucg.blocks.packets import packet_rx_c, packet_tx_c
from pucg.blocks.receive_chain import receive_chain_c
from pucg.blocks.ser_sink import ser_sink_c
from pucg.blocks.soft_bits import soft_bits_cf

__all__ = [
    "adaptive_filter_cc",
    "adaptive_filter_ff",
    "adaptive_model_cc",
    "burst_receiver_c",
    "equalizer_cc",
    "equalizer_ff",
    "packet_rx_c",
    "packet_tx_c",
    "predistorter_cc",
    "receive_chain_c",
    "ser_sink_c",
    "soft_bits_cf",
]
