"""Messages a second on one thread, beside SciPy and Mesa: python -m experiments.benchmarks.gossip

The product runs as shipped, with its ledger and error trace on. Its time is the whole session, from
allocation to the verdict. Each side's figure is its best of several runs, taken in turn.
"""

import argparse
from pathlib import Path

import wsn_agents
from experiments.benchmarks.gossip_peers import (
    geometric,
    mesa_rate,
    scipy_lossy_rate,
    scipy_rate,
    sorted_weights,
)

OWN_PROTOCOL = f"{Path(__file__).parents[1] / 'own_protocol.py'}:Metropolis"


def product_rate(sensors, gossip, loss=0.0, **engine):
    summary = wsn_agents.consensus(
        topology=geometric(sensors),
        links={"loss": loss},
        gossip=gossip,
        engine={"kind": "local", "shards": 1} | engine,
        progress=False,
    ).summary
    return summary["messages"] / summary["simulation_seconds"]


def never_stopping(rounds, protocol="linear"):
    return {"protocol": protocol, "stop": "never", "max_rounds": rounds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    sensors, rounds, repeats = (500, 100, 1) if quick else (10_000, 10_000, 5)
    weights = sorted_weights(sensors)
    trials = {
        "SciPy W @ X": lambda: scipy_rate(weights, rounds // 4),
        "Mesa": lambda: mesa_rate(weights, rounds // 500 + 1),
        "linear": lambda: product_rate(sensors, never_stopping(rounds)),
        "linear, from a user's file": lambda: product_rate(sensors, never_stopping(rounds, OWN_PROTOCOL)),
        "SciPy, 10% loss": lambda: scipy_lossy_rate(weights, rounds // 10, 0.1),
        "linear, 10% loss": lambda: product_rate(sensors, never_stopping(rounds), 0.1),
        "linear, 10% loss, from a user's file": lambda: product_rate(
            sensors, never_stopping(rounds, OWN_PROTOCOL), 0.1
        ),
        "pdmm stopping itself (beacons count)": lambda: product_rate(sensors, {}),
        "pdmm stopping itself, 10% loss": lambda: product_rate(sensors, {}, 0.1),
    }
    best = dict.fromkeys(trials, 0.0)
    for _ in range(repeats):
        best = {name: max(best[name], trial()) for name, trial in trials.items()}
    print(f"{sensors:,} sensors, mean degree 12, millions of messages a second")
    for name, rate in best.items():
        peer = "SciPy, 10% loss" if "loss" in name else "SciPy W @ X"
        print(f"  {name:<40}{rate / 1e6:>8.1f}{rate / best[peer]:>8.2f} x {peer}")
    print(f"  linear is {best['linear'] / best['Mesa']:.0f} x Mesa")


if __name__ == "__main__":
    main()
