"""What sensors measure and do alone: signals, sampling and filters."""
