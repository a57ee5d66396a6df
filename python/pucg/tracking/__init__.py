"""Keeps an engine (the loop over samples) on a signal. In this package:

- An output is one equalized symbol. Outputs are numbered from the stream's start.
- A mark is the input sample at which a tag or `retrain` says that a training sequence begins.
- The link is the engine with its present taps, carrier and clock.
- A review is a pause of the engine, at which this code runs. A look is one test made in a review.
- Evidence is a log-likelihood ratio, or -ln of a false-alarm probability.
- A turn is a rotation, in cycles. A slip is a lost or repeated symbol.
"""
