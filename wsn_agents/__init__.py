"""Simulate wireless sensor networks that cooperate."""
