"""The figures of one site, from its table of trials. Bars are standard errors over the trials."""

from experiments.figures import add_legend, panels
from experiments.sampling_paper.trials import ADAPTIVE, BLOCK, TYPES
from wsn_agents.report.style import COLOURS

OURS = ["linear", "smoother", ADAPTIVE]
JOINT = ["gs-cs", "lv-map"]
COLOUR = dict(zip([*JOINT, "smoother", ADAPTIVE, "cs", "cp"], COLOURS, strict=False)) | {"linear": "0.55"}
SNR = "SNR (dB)"


def curve(axes, rows, method, along, x=None, y="snr_db", **style):
    """A method's mean `y` for each value of `along`, drawn against that or against the mean of `x`."""
    groups = rows[rows["method"] == method].groupby(along)
    style = {"color": COLOUR[method], "label": method, "marker": "o", "markersize": 3} | style
    axes.errorbar(groups[x or along].mean(), groups[y].mean(), groups[y].sem().fillna(0), **style)


def by_type(row_of_axes, rows, xlabel, ylabel, caption=""):
    for axes, name in zip(row_of_axes, TYPES, strict=True):
        axes.set(title=f"{caption}{name}", xlabel=xlabel, ylabel=ylabel if name == TYPES[0] else "")
        axes.grid(alpha=0.3)
        yield axes, rows[rows["type"] == name]


def quality_figure(table, site):
    figure, grid = panels(3, f"Figure 4, {site}: quality against ρ, N = {BLOCK}", rows=2, sharey="col")
    for row, caption, pair in zip(grid, ("(a) ", "(b) "), (["cs", "cp"], JOINT), strict=True):
        for axes, rows in by_type(row, table[table["block"] == BLOCK], "ρ", SNR, caption):
            for method in pair + OURS:
                curve(axes, rows, method, "rho", linestyle="-" if method in pair else ":")
    return add_legend(figure)


def support_figure(sizes, site):
    figure, axes = panels(2, f"Figure 5, {site}: the union of the signals' K best DCT vectors")
    for panel, shown in zip(axes, (sizes, sizes.loc[:50]), strict=True):
        for name in shown:
            panel.plot(shown[name], label=name)
        panel.plot(shown.index, shown.index, "k--", label="K: one shared support")
        panel.set(xlabel="K", ylabel="size of the union")
    return add_legend(figure)


def block_figure(table, site, rhos):
    title = f"Figure 6, {site}: quality against the block length"
    figure, grid = panels(3, title, rows=len(rhos), sharey="col", squeeze=False)
    blocks = sorted(set(table["block"]))
    for row, rho in zip(grid, rhos, strict=True):
        for axes, rows in by_type(row, table[table["rho"] == rho], "N", SNR, f"ρ = {rho}, "):
            for method in JOINT + OURS:
                curve(axes, rows, method, "block", linestyle="-" if method in JOINT else ":")
            axes.set_xscale("log", base=2)
            axes.set_xticks(blocks, map(str, blocks))
    return add_legend(figure)


def energy_figure(table, site):
    figure, row = panels(3, f"Figure 7, {site}: quality against energy")
    for axes, rows in by_type(row, table, "µJ awake, for a sensor in a slot", SNR):
        for block, line in ((BLOCK, "-"), (table["block"].min(), "--")):
            for method in JOINT + OURS:
                style = {"linestyle": line, "label": f"{method}, N = {block}"}
                curve(axes, rows[rows["block"] == block], method, "rho", x="awake_uj", **style)
    return add_legend(figure)


def efficiency_figure(table, site):
    figure, row = panels(3, f"Figure 8, {site}: quality for the energy, N = {BLOCK}")
    for axes, rows in by_type(row, table[table["block"] == BLOCK], "ρ", "dB for each µJ awake"):
        means = rows.pivot_table("db_per_uj", "rho", "method")
        axes.plot(means[JOINT].max(axis=1), color="0.85", linewidth=7, label="(b) the better of the paper's")
        for method in JOINT + OURS:
            curve(axes, rows, method, "rho", y="db_per_uj", linestyle="-" if method in JOINT else ":")
    return add_legend(figure)
