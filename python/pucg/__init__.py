"""Partial-update conjugate-gradient adaptive filters.

This package needs no GNU Radio. `from gnuradio import pucg` gives the same names and the blocks.
"""

from pucg import signals, theory
from pucg.engine.backend import instruction_sets, kernel
from pucg.filters.filter import AdaptiveFilter
from pucg.filters.fit import FilterFit, fit_filter
from pucg.frontend.front_end import FrontEnd
from pucg.measure.ser import SerMeter
from pucg.packets.receiver import Packet, PacketReceiver, PacketTransmitter
from pucg.receivers.bits import BitMapping
from pucg.receivers.burst import Burst, BurstReceiver
from pucg.receivers.equalizer import Equalizer
from pucg.receivers.phases import State
from pucg.settings.algorithms import CG, EDS, NLMS, RLS, Algorithm, ExactCG, make_algorithm
from pucg.settings.constellations import psk, qam, random_symbols
from pucg.settings.selection import MMax, Periodic, Selection, Sequential, Stochastic
from pucg.version import __version__

__all__ = [
    "CG",
    "EDS",
    "NLMS",
    "RLS",
    "AdaptiveFilter",
    "Algorithm",
    "BitMapping",
    "Burst",
    "BurstReceiver",
    "Equalizer",
    "ExactCG",
    "FilterFit",
    "FrontEnd",
    "MMax",
    "Packet",
    "PacketReceiver",
    "PacketTransmitter",
    "Periodic",
    "Selection",
    "Sequential",
    "SerMeter",
    "State",
    "Stochastic",
    "__version__",
    "fit_filter",
    "instruction_sets",
    "kernel",
    "make_algorithm",
    "psk",
    "qam",
    "random_symbols",
    "signals",
    "theory",
]
