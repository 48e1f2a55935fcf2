"""The accuracy of the papers' sink methods on the reference cases: SNR in dB, averaged over the seeds."""

import argparse

import numpy as np

from experiments import reference
from experiments.benchmarks.blocks import truth_and_samples
from wsn_agents.metrics import snr_db
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve

METHODS = ("linear", "cs", "gs-cs", "cp", "lv-map")


def cell(method, name, rho, seeds):
    """The mean SNR, with a star if any run did not converge."""
    scores, converged = [], True
    for seed in seeds:
        truth, samples = truth_and_samples(name, rho, seed)
        result = solve(method, Block(samples))
        scores.append(snr_db(truth, result.values).mean())
        converged &= result.converged
    return f"{np.mean(scores):.1f}" + ("" if converged else "*")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on one case, rho and seed")
    cases = reference.module("cases")
    part = slice(1 if parser.parse_args().quick else None)
    print("| Case | ρ |", " | ".join(f"`{method}`" for method in METHODS), "|")
    print("|---" * (2 + len(METHODS)) + "|")
    for name in list(cases.CASES)[part]:
        for rho in cases.RHOS[part]:
            print(
                f"| {name} | {rho} |", " | ".join(cell(m, name, rho, cases.SEEDS[part]) for m in METHODS), "|"
            )


if __name__ == "__main__":
    main()
