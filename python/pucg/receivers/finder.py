"""Moved to pucg.acquisition.finder."""

from pucg.acquisition.finder import Finder, Sighting

__all__ = ["Finder", "Sighting"]
