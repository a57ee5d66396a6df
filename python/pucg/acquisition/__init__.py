"""Taking up a signal: detection of known symbols, the least-squares fit and the blind start."""
