"""One file for each algorithm, named as its settings class is, with a class named for it."""

from importlib import import_module

from pucg.engine.reference.learner import Learner
from pucg.settings.algorithms import Algorithm


def learner_for(algorithm: Algorithm, size: int) -> Learner:
    name = type(algorithm).__name__
    return getattr(import_module(f"{__name__}.{name.lower()}"), f"{name}Learner")(size)
