"""Shards, compiled rounds and runtimes. The only package that imports Ray."""
