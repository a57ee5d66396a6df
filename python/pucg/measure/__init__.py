"""Error rates, scores and plots."""
