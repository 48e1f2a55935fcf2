"""Reconstruction methods, one to a file."""
