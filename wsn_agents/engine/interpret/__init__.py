"""Runs a protocol as plain Python, to the same bits as its machine code."""
