"""A part of the network: its sensors, their state and their halo. It does no I/O."""
