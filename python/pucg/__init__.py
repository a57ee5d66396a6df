"""Partial-update conjugate-gradient adaptive filters.

This package needs no GNU Radio. `from gnuradio import pucg` gives the same names and the blocks.
"""

from pucg.algorithms import CG, EDS, NLMS, RLS, Algorithm, ExactCG, parse_algorithm
from pucg.backend import instruction_sets, kernel
from pucg.constellations import psk, qam, random_symbols
from pucg.equalizer import Equalizer, State
from pucg.filter import AdaptiveFilter
from pucg.selection import MMax, Periodic, Selection, Sequential, Stochastic
from pucg.version import __version__
