"""The smoother against the best public tool for each reference case, under each sampling policy.

python -m experiments.accuracy [--quick] [--context] [cases] [others] [dying]
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd

from experiments import reference
from wsn_agents.draws import node_keys
from wsn_agents.files.networks.nodes import read_nodes
from wsn_agents.sensing.sampling import POLICIES, choose_slots
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve

NINETY = 1.645  # standard deviations either side

# Blocks and types outside the four cases: data set, first slot, types, stride through the nodes.
OTHERS = {
    "intel from 1500": ("intel_lab", 1500, ("temperature", "humidity", "light"), 2),
    "intel voltage": ("intel_lab", 200, ("voltage",), 2),
    "appliances from 0": ("appliances", 0, ("temperature", "humidity"), 1),
    "appliances from 19200": ("appliances", 19200, ("temperature", "humidity"), 1),
    "molene wind": ("molene", 232, ("wind_speed",), 1),
}
DYING_FROM = (700, 2300, 2482)


@cache
def cases():
    return reference.module("cases")


@cache
def truth_of(case):
    return case.truth()


def best_tools():
    return pd.read_csv(reference.FOLDER / "peer_scores.csv").groupby(["case", "rho"])["snr_db"].max()


def cube(table):
    return table.to_numpy().reshape(len(table), table.columns.get_level_values(0).nunique(), -1)


def measure(case, policy, rho, seed, *, context=False, method="smoother"):
    """The SNR, and the share of unsampled cells inside the 90% interval. `random` is the reference mask."""
    table = truth_of(case)
    truth, nodes = cube(table), table.columns.get_level_values(0).unique()
    period = pd.to_datetime(table.index[:2]).diff()[1].total_seconds()
    if policy == "random":
        samples = cube(cases().sampled(table, rho, seed))
    else:
        keys = node_keys(nodes)
        awake = choose_slots(policy, truth, keys, rho=rho, seed=seed, start=case.first_slot, period=period)
        samples = np.where(awake[:, :, None], truth, np.nan)
    block = Block(samples, positions_of(case, nodes), period) if context else Block(samples)
    result = solve(method, block)
    if not result.converged:
        raise SystemExit(f"{method} did not converge on {case}")
    hidden = np.isnan(samples) & ~np.isnan(truth)
    covered = (
        np.nan if result.sd is None else (abs(truth - result.values) <= NINETY * result.sd)[hidden].mean()
    )
    return cases().snr_db(table, result.values.reshape(table.shape)), covered


def positions_of(case, nodes):
    path = case.folder / "nodes.csv"
    return read_nodes(path).positions_of(nodes.to_numpy()) if path.exists() else None


def compare(named, baseline, rhos, seeds, context):
    """By case and rho: each policy's mean lead in dB over `baseline(name, rho)`, and its coverage."""
    rows = {}
    for name, case in named.items():
        for rho in rhos:
            row = rows[name, rho] = {"baseline": baseline(name, rho)}
            for policy in POLICIES:
                snr, covered = np.mean(
                    [measure(case, policy, rho, s, context=context) for s in seeds], axis=0
                )
                row |= {policy: snr - row["baseline"], f"{policy} 90%": 100 * covered}
    table = pd.DataFrame(rows).T
    table.loc[("mean", ""), :] = table.mean()
    return table


def against_linear(rhos, seeds, context):
    named = {name: cases().Case(cases().DATA / folder, *rest) for name, (folder, *rest) in OTHERS.items()}

    def linear(name, rho):
        return np.mean([measure(named[name], "random", rho, seed, method="linear")[0] for seed in seeds])

    return compare(named, linear, rhos, seeds, context)


def cost_of_dying_motes(first_slot, rho=0.2, seed=0):
    """The dB that Intel's sound motes lose when those with impossible readings are left in."""
    case = cases().Case(cases().DATA / "intel_lab", first_slot, ("temperature", "humidity", "light"))
    rows = pd.read_csv(case.folder / "readings.csv.gz", dtype={"node": str})
    wide = rows.pivot(index="time", columns="node", values=list(case.types)).swaplevel(axis=1)
    wide = wide.iloc[first_slot : first_slot + cases().SLOTS]
    table = wide[[(node, kind) for node in rows["node"].unique() for kind in case.types]]
    truth, samples = cube(table), cube(cases().sampled(table, rho, seed))
    dying = np.zeros(truth.shape[1], bool)
    for kind, (low, high) in cases().PLAUSIBLE.items():
        readings = truth[..., case.types.index(kind)]
        dying |= ((readings < low) | (readings > high)).any(axis=0)
    scored = ~dying & (np.isnan(truth).mean(axis=0) < 0.3).all(axis=1)
    sound = table.loc[:, scored.repeat(len(case.types))]
    without, within = (
        cases().snr_db(
            sound, solve("smoother", Block(samples[:, kept])).values[:, scored[kept]].reshape(sound.shape)
        )
        for kept in (~dying, np.ones_like(dying))
    )
    return {"sound motes": scored.sum(), "dying motes": dying.sum(), "cost in dB": without - within}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["cases", "others", "dying"])
    parser.add_argument("--quick", action="store_true", help="one small case, rho and seed")
    parser.add_argument("--context", action="store_true", help="tell the smoother the positions and period")
    options = parser.parse_args()
    if reference.ABSENT:
        raise SystemExit(reference.ABSENT)
    named, rhos, seeds, tables = cases().CASES, cases().RHOS, cases().SEEDS, options.tables
    if options.quick:
        named, rhos, seeds, tables = {"appliances": named["appliances"]}, rhos[1:2], seeds[:1], ["cases"]
    if "cases" in tables:
        best = best_tools()
        print("dB above the best public tool on random samples, and % inside the 90% intervals")
        print(compare(named, lambda *key: best[key], rhos, seeds, options.context).round(2).to_string())
    if "others" in tables:
        print("Other blocks and types: dB above linear interpolation of random samples")
        print(against_linear(rhos[1:2], seeds, options.context).round(2).to_string())
    if "dying" in tables:
        print("Intel's dying motes, by first slot")
        print(pd.DataFrame([cost_of_dying_motes(slot) for slot in DYING_FROM], DYING_FROM).round(2))


if __name__ == "__main__":
    main()
