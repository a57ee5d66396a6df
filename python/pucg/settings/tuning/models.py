"""Constants of the loops of nonlinear models."""

# Samples between the steps of the loop that follows a model's gain.
GAIN_INTERVAL = 64
# That loop alone may move the gain by this factor either way. More is left to least squares.
GAIN_RANGE = 2
