"""Whether the sink's answers can be handed over: possible values, faulty motes, and intervals in outages.

python -m experiments.safe_answers [--quick] [possible] [wind] [faults] [outages]
"""

import argparse
from functools import cache, partial

import numpy as np
import pandas as pd
import xarray as xr

from experiments import accuracy, reference
from wsn_agents.commands.reconstruct import reconstruct
from wsn_agents.files.readings import read_readings
from wsn_agents.sensing.kind_guess import choose_kinds
from wsn_agents.sink.answer import answer
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import METHODS, solve
from wsn_agents.sink.tiles import solve_tiled

RECORDINGS = ("molene", "appliances", "intel_lab")
POSSIBLE = {"temperature": (-273.15, np.inf), "humidity": (0, 100)}  # any other type is 0 or more
OUTAGE = 100  # slots


@cache
def recording(name):
    return read_readings(reference.FOLDER / "data" / name / "readings.csv.gz")


def thinned(truth, rho, seed=0):
    return np.where(np.random.default_rng(seed).random((*truth.shape[:2], 1)) < rho, truth, np.nan)


def impossible_estimates(name, method, slots=None):
    """How many filled cells of a recording at rho = 0.2 hold a value that their type cannot take."""
    read = recording(name)
    samples, types = thinned(read.values.values[:slots], 0.2), read.values["type"].values.tolist()
    block = Block(samples, period=read.period, wanted="values")
    values = answer(partial(solve_tiled, method), block, choose_kinds(types, samples)).values
    low, high = np.array([POSSIBLE.get(each, (0, np.inf)) for each in types]).T
    return int((np.isnan(samples) & ((values < low) | (values > high))).sum())


def wind_errors(own_share, seed, slots=512, nodes=12):
    """RMSE in degrees of the default, and of interpolating sine and cosine, on a wind that crosses north."""
    rng = np.random.default_rng(seed)
    steps = (1 - own_share) * rng.normal(size=(slots, 1, 1)) + own_share * rng.normal(size=(slots, nodes, 1))
    wander = 8 * steps.cumsum(axis=0)
    truth = (wander - wander.mean(axis=0)) % 360
    samples = thinned(truth, 0.2, seed)
    given = xr.DataArray(samples, {"time": range(slots), "node": range(nodes), "type": ["wind_direction"]})
    sine, cosine = (
        pd.DataFrame(part(np.radians(samples[..., 0]))).interpolate(limit_direction="both").to_numpy()
        for part in (np.sin, np.cos)
    )
    estimates = reconstruct(given)["reconstruction"].values, np.degrees(np.arctan2(sine, cosine))[..., None]
    return [
        np.sqrt(np.mean(((each - truth + 180) % 360 - 180)[np.isnan(samples)] ** 2)) for each in estimates
    ]


def with_faulty_motes(rho, first_slot=0):
    """The hottest estimate for any Intel mote, and the percentages of readings that are flagged.

    A reading is sound if it lies in the reference cases' plausible range, however near its mote is to dying.
    """
    given = recording("intel_lab").values[first_slot:]
    given = given.copy(data=thinned(given.values, rho))
    result = reconstruct(given, reference.FOLDER / "data" / "intel_lab" / "nodes.csv")
    wild = xr.zeros_like(given, bool)
    for name, (low, high) in accuracy.cases().PLAUSIBLE.items():
        wild |= ((given < low) | (given > high)) & (given["type"] == name)
    sound, flagged = (given.notnull() & ~wild).values, result["fault"].values > 0
    heat = given["type"].values == "temperature"
    return {
        "hottest estimate": float(np.nanmax(result["reconstruction"].values[given.isnull().values & heat])),
        "% of sound readings flagged": 100 * flagged[sound].mean(),
        "% of sound temperatures": 100 * flagged[sound & heat].mean(),
        "% of the others": 100 * flagged[wild.values].mean(),
    }


def outage_coverage(case, rho, seed, together=False):
    """By type, the percentage of the cells in a 100-slot outage at each node that the 90% interval covers."""
    table = accuracy.truth_of(case)
    truth = accuracy.cube(table)
    slots, nodes, _ = truth.shape
    starts = np.random.default_rng([seed, 1]).integers(slots - OUTAGE + 1, size=1 if together else nodes)
    since = (np.arange(slots)[:, None] - starts)[..., None]
    out = (since >= 0) & (since < OUTAGE) & ~np.isnan(truth)
    period = pd.to_datetime(table.index[:2]).diff()[1].total_seconds()
    result = solve("smoother", Block(np.where(out, np.nan, thinned(truth, rho, seed)), period=period))
    inside = abs(result.values - truth) <= accuracy.NINETY * result.sd
    return 100 * (inside & out).sum(axis=(0, 1)) / out.sum(axis=(0, 1))


def outage_table(named, rhos, seeds):
    return pd.DataFrame(
        {
            f"rho {rho}": {
                (name, each): covered
                for name, case in named.items()
                for each, covered in zip(
                    case.types, np.mean([outage_coverage(case, rho, s) for s in seeds], axis=0), strict=True
                )
            }
            for rho in rhos
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["possible", "wind", "faults", "outages"])
    parser.add_argument("--quick", action="store_true", help="a small part of each")
    options = parser.parse_args()
    if reference.ABSENT:
        raise SystemExit(reference.ABSENT)
    quick, cases = options.quick, accuracy.cases()
    seeds = cases.SEEDS[:1] if quick else cases.SEEDS
    if "possible" in options.tables:
        print("Impossible estimates")
        for name in RECORDINGS[:1] if quick else RECORDINGS:
            print(
                name, {m: impossible_estimates(name, m, 48 if quick else None) for m in METHODS}, flush=True
            )
    if "wind" in options.tables:
        print("RMSE of wind direction: the default, and interpolated sine and cosine")
        for name, share in {"one wind": 0.2, "unrelated winds": 1.0}.items():
            print(name, np.mean([wind_errors(share, seed) for seed in seeds], axis=0).round(2))
    if "faults" in options.tables:
        print("Intel with its faulty motes, by rho")
        rows = {rho: with_faulty_motes(rho, 2800 if quick else 0) for rho in ((0.2,) if quick else (0.2, 1))}
        print(pd.DataFrame(rows).round(2).to_string())
    if "outages" in options.tables:
        print("% of the cells in outages that the 90% intervals cover")
        table = outage_table(
            {"appliances": cases.CASES["appliances"]} if quick else cases.CASES, (0.2, 1), seeds
        )
        print(table.round(1).to_string(), "\nmean", table.mean().round(1).tolist())


if __name__ == "__main__":
    main()
