"""The NumPy engine, written to be read beside the equations. Each file has a twin in lib/."""
