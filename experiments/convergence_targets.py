"""The default protocol's rounds and costs beside its rivals': python -m experiments.convergence_targets

Connected geometric graphs of 1,000 sensors and mean degree 12, to 1e-6, over ten seeds. The default
stops by itself, set-up included. The others are stopped by the observer.
"""

import numpy as np

import wsn_agents

COSTS = ("rounds", "bytes", "gossip_j")


def mean_costs(protocol, loss):
    scenario = {
        "topology": {"kind": "geometric", "nodes": 1000, "degree": 12, "connected": True},
        "links": {"loss": loss},
        "gossip": {"protocol": protocol, "stop": "sensors" if protocol == "pdmm" else "observer"},
        "engine": {"kind": "local"},
    }
    summaries = [wsn_agents.consensus(scenario, seed=seed, progress=False).summary for seed in range(10)]
    assert all(summary["converged"] for summary in summaries)
    return {cost: np.mean([summary[cost] for summary in summaries]) for cost in COSTS}


if __name__ == "__main__":
    for rival, loss in (("running-sum", 0.2), ("chebyshev", 0.0)):
        ours, theirs = mean_costs("pdmm", loss), mean_costs(rival, loss)
        for cost in COSTS:
            figures = f"pdmm {ours[cost]:,.0f}, {rival} {theirs[cost]:,.0f}"
            print(f"loss {loss:.0%}, {cost}: {figures}, ratio {ours[cost] / theirs[cost]:.3f}")
