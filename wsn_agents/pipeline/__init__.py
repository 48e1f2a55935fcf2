"""The jobs behind `run` and `consensus`: from a scenario to a result."""
