"""From a radio's samples to symbols, bursts and packets."""
