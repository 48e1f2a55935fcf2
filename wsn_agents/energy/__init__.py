"""The power model and the ledger."""
