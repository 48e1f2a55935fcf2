"""Gossip alone on a network that only the shards hold, each the part that it built."""
