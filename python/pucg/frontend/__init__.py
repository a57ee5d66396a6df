"""Mixing, resampling, and the search of a spectrum."""
