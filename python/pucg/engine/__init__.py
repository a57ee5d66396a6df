"""The loops over samples: their interface, the choice of kernel, and the NumPy reference."""
