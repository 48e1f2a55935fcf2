"""The medium: which messages arrive, and when."""
