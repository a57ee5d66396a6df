"""The NumPy engine, written to be read beside the equations. lib/ holds its C++ twin."""
