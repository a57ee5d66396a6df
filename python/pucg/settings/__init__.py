"""Immutable values: algorithms, selection rules, constellations and tuning constants."""
