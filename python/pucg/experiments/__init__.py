"""Seeded simulations: the paper, sweeps, the benchmark and the soak."""

from pucg.experiments.equalization import Equalization
from pucg.experiments.identification import Identification
from pucg.experiments.paper import reproduce

__all__ = ["Equalization", "Identification", "reproduce"]
