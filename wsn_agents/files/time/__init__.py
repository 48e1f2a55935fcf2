"""From a column of times to a regular grid of slots."""
