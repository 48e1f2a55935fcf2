"""What `sampling.precision` gains: at equal bytes on the reference cases, and in error against joules.

python -m experiments.coding [--quick] [--out DIR]
"""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullLocator

from experiments import reference
from experiments.accuracy import best_tools, cases, cube, truth_of
from experiments.case_runs import case_snr, run_case
from experiments.figures import add_legend, panels, parse_options, print_tables, save_figures
from wsn_agents.collection.packets import Format, encode
from wsn_agents.energy.ledger import sensing_joules
from wsn_agents.energy.power import message_cost
from wsn_agents.energy.settings import EnergySettings

PAPER = EnergySettings()
MOTES = {
    "The paper's mote": PAPER,
    "Dear readings: 0.1 s each": EnergySettings(climate_sample_s=0.1, light_sample_s=0.1),
}
MARKERS = {"random": "o", "staggered": "s", "adaptive": "^"}


def usual_change(name):
    """By type, the median sensor's mean change from one slot to the next."""
    truth = cube(truth_of(cases().CASES[name]))
    return np.nanmedian(np.nanmean(abs(np.diff(truth, axis=0)), axis=0), axis=0)


def precision(name, multiple):
    return dict(zip(cases().CASES[name].types, (multiple * usual_change(name)).tolist(), strict=True))


def at_equal_bytes(name):
    """Read every slot, at the finest precision that sends no more than 16-bit samples at rho = 0.2 do."""
    truth = cube(truth_of(cases().CASES[name]))
    slots, nodes, types = truth.shape
    budget = nodes * message_cost(PAPER, round(0.2 * slots) * types * 2).bytes

    def sent(multiple):
        format = Format(tuple(precision(name, multiple).values()))
        return sum(
            len(packet) + PAPER.header_bytes for own in truth.swapaxes(0, 1) for packet in encode(format, own)
        )

    fine, coarse = 0.02, 8.0
    for _ in range(9):
        middle = (fine * coarse) ** 0.5
        fine, coarse = (middle, coarse) if sent(middle) > budget else (fine, middle)
    steps = precision(name, coarse)
    result = run_case(name, {"sampling.rho": 1, "sampling.precision": steps, "filter.method": "none"})
    errors = result.summary["coding"]["largest_error"]
    return {
        "share of the bytes": sent(coarse) / budget,
        "lead in dB": case_snr(name, result) - best_tools()[name, 0.2],
        "largest error / precision": max(errors[kind] / step for kind, step in steps.items()),
    }


def trade_off(name, rho, policy, multiple):
    """The SNR, and on each mote the mean sensor's millijoules to take, store and send its own block."""
    changes = {"sampling.rho": rho, "sampling.policy": policy, "filter.method": "none"}
    result = run_case(name, changes | ({"sampling.precision": precision(name, multiple)} if multiple else {}))
    summary = result.summary
    wakes, sending = np.array([summary["sampled_share"] * summary["slots"]]), summary["energy_j"]["sending"]
    row = {"rho": rho, "policy": policy, "precision": multiple, "SNR dB": case_snr(name, result)}
    for mote, device in MOTES.items():
        sensing = sensing_joules(device, wakes, summary["types"], np.zeros(1, int), summary["period_s"]).sum()
        row[mote] = 1e3 * (sensing + sending / summary["sensors"])
    return row


def draw(table, name):
    figure, axes = panels(2, f"Error against energy on {name}; lines join values of ρ", sharey=True)
    for ax, mote in zip(axes, MOTES, strict=True):
        for (multiple, policy), rows in table.groupby(["precision", "policy"]):
            colour = f"C{sorted(set(table['precision'])).index(multiple)}"
            label = f"{policy}, " + (f"{multiple:g} × usual change" if multiple else "16 bits")
            ax.plot(
                rows[mote], rows["SNR dB"], marker=MARKERS[policy], ms=4, lw=0.7, color=colour, label=label
            )
        ax.set(title=mote, xlabel="mJ awake, a sensor and block", xscale="log")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter("{x:g}")
    axes[0].set_ylabel("SNR, dB (higher is less error)")
    figure.set_size_inches(10, 5.5)
    return add_legend(figure)


def main():
    options = parse_options(__doc__, "coding", "one small case, and a few settings")
    if reference.ABSENT:
        raise SystemExit(reference.ABSENT)
    names, shown = (["appliances"], "appliances") if options.quick else (cases().CASES, "intel23")
    grid = (
        ((0.2, 0.4), ["staggered"], (0, 1)) if options.quick else ((0.1, 0.2, 0.4, 1), MARKERS, (0, 0.5, 2))
    )
    leads = pd.DataFrame({name: at_equal_bytes(name) for name in names})
    table = pd.DataFrame([trade_off(shown, *setting) for setting in product(*grid)])
    tables = {
        "Against the best public tool at rho = 0.2": leads.assign(mean=leads.mean(axis=1)),
        f"{shown}: precision in usual changes (0 is 16 bits), and mJ": table,
    }
    print_tables(tables, digits=3)
    save_figures({"error_against_joules": draw(table, shown)}, options.out)


if __name__ == "__main__":
    main()
