"""The runs behind the figures. Each trial has its own masks and its own portion of the signal."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.fft import dct

import wsn_agents
from experiments import reference
from wsn_agents.files.readings import read_readings
from wsn_agents.sink.linear import interpolate

TYPES = ["temperature", "humidity", "light"]
SENSORS, BLOCK = 23, 512  # as in the paper
INTEL_SLOTS = 1351  # until the whole network first goes down
BUILDING_SLOTS = 4 * 7 * 144
ADAPTIVE = "smoother, adaptive"


class Site(NamedTuple):
    name: str
    tables: dict  # of a scenario
    slots: int


class Trial(NamedTuple):
    site: Site
    block: int
    rho: float
    number: int
    policy: str
    methods: tuple


def building():
    # The paper scores against the very readings that it samples, so no noise is added.
    return Site("building", {"data": {"noise": 0.0}}, BUILDING_SLOTS)


def intel(folder):
    """23 motes, evenly spread over those with few gaps and no fault. Their node file goes in `folder`."""
    source = reference.FOLDER / "data" / "intel_lab"
    readings = read_readings(source / "readings.csv.gz", types=TYPES).values[:INTEL_SLOTS]
    sound = readings.isnull().mean("time").max("type") < 0.1
    for name, (low, high) in reference.module("cases").PLAUSIBLE.items():
        own = readings.sel(type=name, drop=True)
        sound &= (own.min("time") >= low) & (own.max("time") <= high)
    chosen = np.flatnonzero(sound)
    readings = readings[:, chosen[np.linspace(0, len(chosen) - 1, SENSORS).round().astype(int)]]
    nodes = pd.read_csv(source / "nodes.csv", dtype={"node": str})
    nodes[nodes["node"].isin(readings["node"].values)].to_csv(path := folder / "intel_nodes.csv", index=False)
    return Site("intel", {"data": {"readings": readings}, "topology": {"path": path.resolve()}}, INTEL_SLOTS)


def simulate(trial):
    """Short blocks are scored together, on the portion that one of the paper's blocks would cover.

    Scored one by one they would look far better than they are, since calm ones dominate a mean of decibels.
    """
    site, slots = trial.site, max(trial.block, BLOCK)
    start = int(np.random.default_rng(trial.number).random() * (site.slots - slots))
    return wsn_agents.run(
        site.tables,
        {"data.start": start, "data.blocks": slots // trial.block, "seed": trial.number},
        sampling={"policy": trial.policy, "rho": trial.rho, "block": trial.block},
        filter={"method": "none"},
        sink={"methods": trial.methods},
        radio={"mac": "ideal"},  # the paper's energy has no listening
        engine={"kind": "local"},
        progress=False,
    )


def scores(trial):
    """A row for each method and type, with the awake energy of one sensor in one slot."""
    summary = simulate(trial).summary
    return [
        {
            "site": trial.site.name,
            "block": trial.block,
            "rho": trial.rho,
            "trial": trial.number,
            "method": ADAPTIVE if trial.policy == "adaptive" else method,
            "type": name,
            "snr_db": summary["snr_db_by_type"][method][name],
            "rmse": summary["rmse"][method][name],
            "converged": summary["solvers_converged"][method],
            "guessed_series": summary["guessed_series"][method],
            "awake_uj": 1e6 * summary["awake_j"] / (summary["sensors"] * summary["slots"]),
            "total_uj": 1e6 * summary["total_j"] / (summary["sensors"] * summary["slots"]),
        }
        for method in trial.methods
        for name in TYPES
    ]


def support_sizes(site, trials):
    """By K, the mean size of the union of the signals' K largest DCT coefficients."""
    sizes = []
    for number in range(trials):
        truth = simulate(Trial(site, BLOCK, 1.0, number, "random", ()))["truth"].values
        magnitude = np.abs(dct(interpolate(truth), axis=0, norm="ortho"))
        rank = np.argsort(np.argsort(-magnitude, axis=0), axis=0)
        # A frequency is in the union from the K at which it is first among some signal's best.
        entry = dict(zip(TYPES, rank.min(axis=1).T, strict=True)) | {"all types": rank.min(axis=(1, 2))}
        counts = {name: np.bincount(first, minlength=BLOCK).cumsum() for name, first in entry.items()}
        sizes.append(pd.DataFrame(counts, pd.RangeIndex(1, BLOCK + 1, name="K")))
    return sum(sizes) / trials
