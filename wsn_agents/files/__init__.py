"""Readings, positions, links and results on disk."""
