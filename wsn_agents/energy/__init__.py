"""The power model, forwarding to the sink, and the ledger."""
