"""When a sensor runs."""
