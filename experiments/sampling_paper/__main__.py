"""Figures 4 to 8 of "Sub-Sampling Framework Comparison for Low-Power Data Gathering".

Run as `python -m experiments.sampling_paper [--quick] [--local] [--out DIR]`. It writes the figures for
the synthetic building and, if the reference data is there, for the Intel Lab, with `smoother`,
`linear` and adaptive sampling on the same axes. It saves every trial as CSV, and prints what the
claims rest on. The paper's own recording is not published.
"""

from itertools import chain, product
from typing import NamedTuple

import pandas as pd

import wsn_agents
from experiments import reference
from experiments.figures import parse_options, print_tables, save_figures
from experiments.sampling_paper import drawing
from experiments.sampling_paper.trials import BLOCK, Trial, building, intel, scores, support_sizes


class Design(NamedTuple):
    trials: int
    rhos: tuple  # at the paper's block length
    blocks: tuple
    block_rhos: tuple  # at the others


FULL = Design(5, (0.1, 0.2, 0.4, 0.6, 0.8), (16, 64, 128, 256, 512, 1024), (0.2, 0.8))
QUICK = Design(1, (0.4,), (256, 512), (0.4,))


def plan_trials(site, design):
    for block in design.blocks:
        rhos = design.rhos if block == BLOCK else design.block_rhos
        methods = ("gs-cs", "lv-map", "linear", "smoother", *(("cs", "cp") if block == BLOCK else ()))
        for rho, number in product(rhos, range(design.trials)):
            yield Trial(site, block, rho, number, "random", methods)
            yield Trial(site, block, rho, number, "adaptive", ("smoother",))


def measure(trials, local):
    if local:
        return list(map(scores, trials))
    with wsn_agents.ray_session():
        from wsn_agents.engine.runtime.ray_tasks import map_on_ray

        return list(map_on_ray(scores, trials))


def report(site, table, sizes, design, options):
    table = table.assign(db_per_uj=table["snr_db"] / table["awake_uj"])
    figures = {
        4: drawing.quality_figure(table, site),
        5: drawing.support_figure(sizes, site),
        6: drawing.block_figure(table, site, design.block_rhos),
        7: drawing.energy_figure(table, site),
        8: drawing.efficiency_figure(table, site),
    }
    save_figures({f"figure_{number}_{site}": figure for number, figure in figures.items()}, options.out)
    whole, by_block = table[table["block"] == BLOCK], table[table["rho"].isin(design.block_rhos)]
    random = table[table["method"] == "linear"]
    tables = {
        f"SNR by ρ, N = {BLOCK}": whole.pivot_table("snr_db", ["type", "rho"], "method"),
        "SNR by N": by_block.pivot_table("snr_db", ["type", "rho", "method"], "block").dropna(),
        "Union of the K best DCT vectors": sizes.loc[[10, 25, 50, 100]],
        "µJ awake with random sampling": random.pivot_table("awake_uj", "rho", "block"),
        "µJ asleep or awake": random.pivot_table("total_uj", "rho", "block"),
        "Series scored by a guess, of 69": table.pivot_table("guessed_series", "method", "block"),
        "Share of solves that converged, %": 100 * table.pivot_table("converged", "method", "block"),
    }
    print_tables({f"{site}: {title}": each for title, each in tables.items()})


def main():
    options = parse_options(__doc__, "sampling_paper", "one trial on the building, at one ρ", parallel=True)
    design, sites = (QUICK if options.quick else FULL), [building()]
    if not options.quick and reference.ABSENT:
        print(f"Leaving out the Intel Lab: {reference.ABSENT}")
    elif not options.quick:
        sites.append(intel(options.out))
    for site in sites:
        table = pd.DataFrame(chain.from_iterable(measure(plan_trials(site, design), options.local)))
        table.to_csv(options.out / f"trials_{site.name}.csv", index=False)
        report(site.name, table, support_sizes(site, design.trials), design, options)
    print(f"\nWrote {options.out}")


if __name__ == "__main__":
    main()
