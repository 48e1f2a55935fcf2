"""Reconstruction methods, one to a file, and what lets them take any kind and size of record."""
