"""Partial-update conjugate-gradient adaptive filters.

This package needs no GNU Radio. `from gnuradio import pucg` gives the same names and the blocks.
"""

from pucg import signals, theory
from pucg.engine.backend import instruction_sets, kernel
from pucg.filters.filter import AdaptiveFilter
from pucg.filters.fit import FilterFit, fit_filter
from pucg.filters.models.adaptive import AdaptiveModel
from pucg.filters.models.examples import example_amplifier, multicarrier
from pucg.filters.models.fit import fit_model
from pucg.filters.models.model import Model, load_model
from pucg.filters.models.predistorter import Predistorter
from pucg.frontend.front_end import FrontEnd
from pucg.measure.distortion import aclr_db
from pucg.measure.ser import SerMeter
from pucg.packets.receiver import Packet, PacketReceiver
from pucg.packets.transmitter import PacketTransmitter
from pucg.receivers.bits import BitMapping
from pucg.receivers.burst import Burst, BurstReceiver
from pucg.receivers.equalizer import Equalizer
from pucg.receivers.sync_words import sync_frame
from pucg.settings.algorithms import CG, EDS, NLMS, RLS, Algorithm, ExactCG, make_algorithm
from pucg.settings.constellations import apsk, psk, qam, random_symbols
from pucg.settings.selection import MMax, Periodic, Selection, Sequential, Stochastic
from pucg.tracking.tracker import State
from pucg.version import __version__

__all__ = [
    "CG",
    "EDS",
    "NLMS",
    "RLS",
    "AdaptiveFilter",
    "AdaptiveModel",
    "Algorithm",
    "BitMapping",
    "Burst",
    "BurstReceiver",
    "Equalizer",
    "ExactCG",
    "FilterFit",
    "FrontEnd",
    "MMax",
    "Model",
    "Packet",
    "PacketReceiver",
    "PacketTransmitter",
    "Periodic",
    "Predistorter",
    "Selection",
    "Sequential",
    "SerMeter",
    "State",
    "Stochastic",
    "__version__",
    "aclr_db",
    "apsk",
    "example_amplifier",
    "fit_filter",
    "fit_model",
    "instruction_sets",
    "kernel",
    "load_model",
    "make_algorithm",
    "multicarrier",
    "psk",
    "qam",
    "random_symbols",
    "signals",
    "sync_frame",
    "theory",
]
