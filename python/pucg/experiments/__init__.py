"""Seeded simulations: the paper, sweeps, the benchmark and the soak."""
