"""Protocols, one to a file, the interface that they share, and the sharing of samples."""
