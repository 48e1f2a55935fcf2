"""The simulation, and the two jobs that are built on it."""
