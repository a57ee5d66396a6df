"""A training that is a periodic pattern and a sync word: which is which, and whose word it is."""

import numpy as np
from scipy import special

from pucg.engine.tools import PathFit
from pucg.settings.constellations import power

# The probability that random symbols after a pattern fit as well as its sync word must.
FALSE_WORD = 1e-3
# For each symbol of a sync word, the share of its energy that a channel of few paths may miss. A
# short word must fit closely to be told from another; a long one can bear echoes and fading.
MODEL_ERROR = 1 / 200


def pattern_of(symbols: np.ndarray) -> np.ndarray:
    """Marks the longest stretch that a few tones make up, such as an alternating preamble."""
    longest = np.zeros(len(symbols), bool)
    for period in 1, 2, 4:
        turns = symbols[period:] * symbols[:-period].conj()
        steady = np.abs(np.diff(turns)) < 1e-3 * power(symbols)
        edges = np.flatnonzero(np.diff(steady, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in edges.tolist():
            # Shorter runs come by chance.
            if stop - start >= 12 and stop + period + 1 - start > longest.sum():
                longest[:] = False
                longest[start : stop + period + 1] = True
    return longest


def is_our_word(fit: PathFit, word: int, pattern: int) -> bool:
    """A pattern fits tones and other links too. The word must fit as well, and not by luck.

    `word` and `pattern` count their symbols.
    """
    if not pattern or word <= fit.paths:
        return True
    error, energy = fit.word_error, fit.word_energy
    luck = special.betainc(word - fit.paths, fit.paths, min(1, error / (energy + 1e-30)))
    # The pattern fixes one sum of the paths. Each other one absorbs a symbol's worth of error.
    free = word - fit.paths + 1
    noise = fit.pattern_error / pattern * special.gammainccinv(free, FALSE_WORD)
    return bool(luck < FALSE_WORD and error < noise + MODEL_ERROR * energy * free)
