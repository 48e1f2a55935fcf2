"""A hash of all that a protocol's compiled methods freeze."""

from wsn_agents import jit
from wsn_agents.gossip.hooks import hooks_of
from wsn_agents.gossip.protocol import Protocol


def fingerprint(protocol: Protocol) -> str:
    return jit.fingerprint(hooks_of(protocol))
