"""Constants of the loops that work outside an engine."""

# A correlator's energies get this share and this floor, the largest sample being 1. Both are above
# the rounding noise, which silence or DC would otherwise magnify.
ENERGY_MARGIN = 1e-4
LEAST_ENERGY = 1e-9
# Soft bits go no further than about this, which single precision can still take the exponent of.
SUREST_BIT = 80
# A parity check is believed with at most this P(right) - P(wrong), which single precision resolves.
SUREST_CHECK = 0.999999
# A lone impulse has this many times the sum of its four neighbours' magnitudes.
SPIKE = 3
# Paths, a symbol apart, in the channel that confirms a training.
MOST_PATHS = 9
# Of that channel's power: more than a pulse's own side lobes have.
WEAKEST_PATH = 0.025
# A training with high side lobes has so many of its best timings tried again, each at so many
# carriers to either side, up to a quarter of a cycle over its length.
RIVALS = 8
DETUNINGS = 5
