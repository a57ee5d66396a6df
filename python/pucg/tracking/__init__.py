"""Following a signal: the tracker, its reference of known symbols, and frame synchronization."""
