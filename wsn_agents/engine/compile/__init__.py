"""Turns a protocol into machine code."""
