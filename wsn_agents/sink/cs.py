"""Compressed sensing, each series alone: min |α|₁ subject to ΦΨα = y (equation 4), with Ψ the DCT."""

from wsn_agents.sink.basis_pursuit import recover
from wsn_agents.sink.block import Block, Reconstruction


def reconstruct(block: Block) -> Reconstruction:
    return recover(block, joint=False)
