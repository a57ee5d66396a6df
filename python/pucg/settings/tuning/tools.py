"""Constants of the loops that work outside an engine."""

# A correlator's energies get this share and this floor, the largest sample being 1. Both are above
# the rounding noise, which silence or DC would otherwise magnify.
ENERGY_MARGIN = 1e-4
LEAST_ENERGY = 1e-9
# Soft bits go no further than about this, which single precision can still take the exponent of.
SUREST_BIT = 80
# A parity check is believed with at most this P(right) - P(wrong), which single precision resolves.
SUREST_CHECK = 0.999999
