"""What each filter does to the smoother's SNR on the reference cases, with noise added.

python -m experiments.filter_harm [--quick]
"""

import argparse

import numpy as np
import pandas as pd

from experiments import reference
from experiments.accuracy import cases
from experiments.case_runs import run_case
from experiments.figures import print_tables
from wsn_agents import SinkMethod
from wsn_agents.sensing.signals import NOISE
from wsn_agents.sink.methods import METHODS


class NotUndone(SinkMethod):
    """The smoother, on the samples as they arrived."""

    def reconstruct(self, block):
        return METHODS["smoother"].reconstruct(block)


FORMS = {
    "eb": {},
    "eb, not undone": {"sink.methods": NotUndone, "sink.fit": "within-noise"},
    "james-stein": {"filter.method": "james-stein"},
    "own-offset": {"filter.method": "own-offset"},
}


def effect_db(name, seed, changes):
    noise = {kind: NOISE[kind] for kind in cases().CASES[name].types}
    summary = run_case(name, {"data.noise": noise, "seed": seed} | changes).summary
    (effect,) = summary["filter"]["reconstruction_gain_db"].values()
    return effect


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small case and seed")
    options = parser.parse_args()
    if reference.ABSENT:
        raise SystemExit(reference.ABSENT)
    names, seeds = (["appliances"], [0]) if options.quick else (cases().CASES, cases().SEEDS)
    effects = {
        (form, name): [effect_db(name, seed, changes) for seed in seeds]
        for form, changes in FORMS.items()
        for name in names
    }
    tables = {
        f"dB against no filter, {which} of the seeds": pd.Series(effects).map(pick).unstack()
        for which, pick in {"mean": np.mean, "worst": min}.items()
    }
    print_tables(tables, digits=2)


if __name__ == "__main__":
    main()
