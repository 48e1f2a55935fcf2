"""Figures 3 to 9 of "A Low-Complexity Approach for Improving the Accuracy of Sensor Networks".

Run as `python -m experiments.filtering_paper [--quick] [--out DIR]`. It writes the figures, with
`local-gp` beside the paper's filters, and the errors as CSV, and prints what the claims rest on.
The paper's fields are not published: these follow its description.
"""

import numpy as np
import pandas as pd
import xarray as xr

from experiments.figures import panels, parse_options, print_tables, save_figures
from wsn_agents.commands.denoise import denoise
from wsn_agents.metrics import field_errors
from wsn_agents.sensing.fields import hot_spots

SIDE, RANGE = 50, 3.0
POSITIONS = np.indices((SIDE, SIDE)).reshape(2, -1).T[:, ::-1].astype(float)
NODES = pd.DataFrame({"node": np.arange(SIDE**2), "x": POSITIONS[:, 0], "y": POSITIONS[:, 1]})
BACKGROUND = 1 + hot_spots(POSITIONS, [(35, 20, 0.7, 14), (10, 45, -0.5, 12)])
CLOSE_PAIR = [(39, 42, 21, 1.1), (43, 42, 14, 1.1)]
SPOTS = [(7, 9, 24, 1.6), (28, 17, 9, 2.2), *CLOSE_PAIR]
ONE_SPOT = BACKGROUND + hot_spots(POSITIONS, [(7, 9, 24, 2.2)])
MANY_SPOTS = BACKGROUND + hot_spots(POSITIONS, SPOTS)
METHODS = {
    "none": "raw readings",
    "moving-average": "moving average",
    "eb": "Empirical Bayes",
    "local-gp": "local-gp",
}
METRICS = {"d": "$D$", "di": "$D_I$", "d1": "$D_1$"}


def filter_field(truth, variance, trials):
    """Each method's result on the same noisy readings. A trial is a time slot."""
    noisy = truth + np.sqrt(variance) * np.random.default_rng(0).normal(size=(trials, truth.size))
    readings = xr.DataArray(
        noisy[:, :, None],
        coords={"time": np.arange(trials), "node": NODES["node"].to_numpy(), "type": ["temperature"]},
    )
    return {m: denoise(readings, NODES, range=RANGE, sigma=np.sqrt(variance), method=m) for m in METHODS}


def values(result, name="filtered"):
    """By trial and sensor."""
    return result[name].sel(node=NODES["node"].astype(str).to_numpy()).values[:, :, 0]


def errors(truth, results):
    """Each method's mean errors over the trials."""
    means = {m: pd.DataFrame(field_errors(truth, v) for v in values(r)).mean() for m, r in results.items()}
    return pd.DataFrame(means).T.rename_axis("method")


def show(axes, field, title, top, colours="turbo"):
    axes.set_title(title, fontsize=10)
    return axes.imshow(field.reshape(SIDE, SIDE), origin="lower", vmin=0, vmax=top, cmap=colours)


def scenario_figure(truth, results):
    figure, axes = panels(3, "Figure 3: the scenario")
    show(axes[0], truth, "truth", truth.max())
    axes[1].hist(truth, 10, log=True)
    axes[1].set(title="histogram of the truth", xlabel="value", ylabel="sensors")
    figure.colorbar(show(axes[2], values(results["none"])[0], "readings, σ² = 1", truth.max()))
    return figure


def fields_figure(truth, results, title):
    figure, axes = panels(1 + len(results), title)
    image = show(axes[0], truth, "truth", truth.max())
    for panel, (method, result) in zip(axes[1:], results.items(), strict=True):
        estimate = values(result)[0]
        scores = ", ".join(f"{METRICS[k]} = {v:,.0f}" for k, v in field_errors(truth, estimate).items())
        show(panel, estimate, f"{METHODS[method]}\n{scores}", truth.max())
    figure.colorbar(image, ax=axes[-1])
    return figure


def gamma_figure(results, title):
    figure, axes = panels(2, title)
    for panel, method in zip(axes, ("eb", "local-gp"), strict=True):
        image = show(panel, values(results[method], "gamma")[0], METHODS[method], 1, "gray")
    figure.colorbar(image, label="γ")
    return figure


def curves_figure(curves):
    figure, axes = panels(3, "Figure 8: errors against the noise variance")
    for panel, (metric, label) in zip(axes, METRICS.items(), strict=True):
        for method, name in METHODS.items():
            panel.loglog(curves[metric].xs(method, level="method"), marker="o", markersize=3, label=name)
        panel.set(xlabel="σ²", title=label)
    axes[0].legend()
    return figure


def close_pair(results):
    """Mean values on the two close peaks and half way between them."""
    (left, row, *_), (right, *_) = CLOSE_PAIR
    sensors = row * SIDE + np.array([left, (left + right) // 2, right])
    rows = {"truth": MANY_SPOTS[sensors]} | {
        m: values(r)[:, sensors].mean(axis=0) for m, r in results.items()
    }
    return pd.DataFrame(rows, index=["higher peak", "between", "lower peak"]).T


def main():
    options = parse_options(__doc__, "filtering_paper", "one trial at each of three noise levels")
    variances, trials = ((0.25, 1, 4), 1) if options.quick else ((0.0625, 0.25, 1, 2, 4, 8, 16, 32), 20)

    one = {variance: filter_field(ONE_SPOT, variance, trials) for variance in variances}
    many = filter_field(MANY_SPOTS, 1, trials)
    curves = pd.concat({variance: errors(ONE_SPOT, one[variance]) for variance in one}, names=["variance"])
    figures = {
        3: scenario_figure(ONE_SPOT, one[1]),
        4: fields_figure(ONE_SPOT, one[1], "Figure 4: one hot spot, σ² = 1"),
        5: gamma_figure(one[1], "Figure 5: γ at σ² = 1"),
        6: fields_figure(ONE_SPOT, one[4], "Figure 6: one hot spot, σ² = 4"),
        7: gamma_figure(one[4], "Figure 7: γ at σ² = 4"),
        8: curves_figure(curves),
        9: fields_figure(MANY_SPOTS, many, "Figure 9: several hot spots, σ² = 1"),
    }
    save_figures({f"figure_{number}": figure for number, figure in figures.items()}, options.out)
    curves.to_csv(options.out / "errors.csv")

    gamma = values(one[1]["eb"], "gamma").mean(axis=0)
    raised = ONE_SPOT - BACKGROUND
    print(f"Smallest neighbourhood, the sensor included: {1 + int(one[1]['eb']['neighbours'].min())}")
    print(f"Share of the truth in the first of ten bins: {np.histogram(ONE_SPOT, 10)[0][0] / SIDE**2:.3f}")
    on, off = gamma[raised > 5].mean(), gamma[raised < 0.01].mean()
    print(f"Mean γ at σ² = 1: {on:.2f} on the spot, {off:.2f} off it")
    tables = {f"One spot, {metric} by σ²": curves[metric].unstack()[list(METHODS)] for metric in METRICS}
    tables |= {"Several spots, σ² = 1": errors(MANY_SPOTS, many), "The close pair": close_pair(many)}
    print_tables(tables)
    print(f"\nWrote {options.out}")


if __name__ == "__main__":
    main()
