"""Bytes over a link: the format, the transmitter and the receiver."""
