"""What the scripts that draw figures share: their options, their panels and their output."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure


def parse_options(description, name, quick, parallel=False):
    """`--quick` and `--out`, and for a script that can spread its runs over Ray, `--local`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--out", type=Path, default=Path("results") / name)
    if parallel:
        parser.add_argument("--local", action="store_true", help="use no Ray; --quick implies it")
    options = parser.parse_args()
    if parallel:
        options.local |= options.quick
    options.out.mkdir(parents=True, exist_ok=True)
    return options


def panels(count, title, rows=1, **shared):
    figure = Figure(figsize=(3.5 * count + 0.6, 3.1 * rows + 1.2), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, count, **shared)


def add_legend(figure):
    """One legend below all the panels."""
    entries = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def save_figures(figures, folder, dpi=110):
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=dpi)


def print_tables(tables, digits=1):
    for title, table in tables.items():
        print(f"\n{title}\n{table.round(digits).to_string()}")
