"""Sweeps: a grid of settings times replications, and the table that comes of it."""
