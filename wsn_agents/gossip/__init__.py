"""Averaging protocols, one to a file, and the interface they share."""
