"""Runs programs on clocks, in shards. The only package that imports Ray."""
