"""The filters beside scikit-image's denoisers: compound error D relative to Empirical Bayes, and CPU time.

Run as `python -m experiments.benchmarks.denoising [--quick]`. Total variation is run twice: with the
weight that is best in hindsight, which no user has, and calibrated on the noisy field, as a user would.
The peers see the whole image and need a full grid; the filters see one neighbourhood at a time.
"""

import argparse
import time

import numpy as np
import pandas as pd
from skimage.restoration import calibrate_denoiser, denoise_nl_means, denoise_tv_chambolle

from experiments import reference
from wsn_agents.sensing.filters import filter_neighbourhoods
from wsn_agents.topology.links import within_range

WEIGHTS = np.geomspace(0.05, 4, 12)  # of total variation, in sigmas


def other_fields(fields):
    """Fields not used to choose local-gp's priors, although other Landsat crops and white noise were."""
    x, y = fields.X, fields.Y
    image = 4 * pd.read_csv(reference.FOLDER / "data/landsat_thermal/field.csv.gz", header=None).to_numpy()
    return {
        "landsat 90 m": image[160::3, ::3][:50, :50],
        "landsat 150 m": image[60::5, 35::5][:50, :50],
        "heavy-tailed spots": sum(
            height / (1 + ((x - a) / width) ** 2 + ((y - b) / 2) ** 2)
            for a, b, height, width in ((12.4, 30.7, 18, 1.5), (33.5, 14.2, -11, 4))
        ),
        "waves": 3 * np.sin(x / 2.5 + y / 6) * np.cos(y / 3),
        "ring": 5.0 * (abs(np.hypot(x - 22, y - 27) - 13) < 3),
        "white noise": 2 * np.random.default_rng(9).normal(size=x.shape),
    }


def denoisers(fields):
    """Each takes the noisy field, sigma, and the error function that only hindsight may use."""
    positions = np.column_stack([fields.X.ravel(), fields.Y.ravel()]).astype(float)
    graph = within_range(positions, fields.RANGE)

    def ours(method):
        def run(noisy, sigma, _):
            filtered, _ = filter_neighbourhoods(method, noisy.reshape(1, -1, 1), *graph, positions, sigma)
            return filtered.reshape(noisy.shape)

        return run

    def hindsight(noisy, sigma, error):
        return min((denoise_tv_chambolle(noisy, weight) for weight in WEIGHTS * sigma), key=error)

    def calibrated(noisy, sigma, _):
        grid = {"weight": WEIGHTS * sigma}
        _, (tried, losses) = calibrate_denoiser(noisy, denoise_tv_chambolle, grid, extra_output=True)
        return denoise_tv_chambolle(noisy, **tried[np.argmin(losses)])

    return {
        "eb": ours("eb"),
        "local-gp": ours("local-gp"),
        "TV hindsight": hindsight,
        "TV calibrated": calibrated,
        "TV weight=sigma": lambda noisy, sigma, _: denoise_tv_chambolle(noisy, sigma),
        "NL-means": lambda noisy, sigma, _: denoise_nl_means(noisy, 5, 6, h=0.8 * sigma, sigma=sigma),
    }


def trial(fields, methods, truth, sigma, rng):
    """Rows of (method, D, CPU seconds) on one draw of the noise."""

    def error(estimate):
        return fields.compound_error(truth, estimate)

    noisy = truth + sigma * rng.normal(size=truth.shape)
    for method, run in methods.items():
        start = time.process_time()
        estimate = run(noisy, sigma, error)
        seconds = time.process_time() - start
        yield method, error(estimate), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if reference.ABSENT:
        raise SystemExit(reference.ABSENT)
    fields = reference.module("fields")
    groups = {"reference": fields.FIELDS}
    if not options.quick:
        groups |= {"sharp": fields.SHARP_FIELDS, "other": other_fields(fields)}
    methods, rng = denoisers(fields), np.random.default_rng(0)
    list(trial(fields, methods, fields.FIELDS["one spot"], 1.0, rng))  # compiles and imports

    runs = pd.DataFrame(
        [
            (group, name, variance, *row)
            for group, truths in groups.items()
            for name, truth in truths.items()
            for variance in fields.NOISE_VARIANCES
            for _ in range(1 if options.quick else 5)
            for row in trial(fields, methods, truth, np.sqrt(variance), rng)
        ],
        columns=["group", "field", "variance", "method", "d", "seconds"],
    )
    d = runs.pivot_table("d", ["group", "field", "variance"], "method", sort=False)
    relative = d.div(d.pop("eb"), axis=0)
    print(f"Mean D relative to Empirical Bayes\n{relative.round(2).to_string()}")
    print(f"\nGeometric mean\n{np.exp(np.log(relative).groupby('group').mean()).round(2).to_string()}")
    seconds = runs.groupby("method", sort=False)["seconds"].mean()
    speed = {"ms a field": 1000 * seconds} | {f"times {m}": seconds / seconds[m] for m in ("eb", "local-gp")}
    print(f"\nCPU time\n{pd.DataFrame(speed).round(2).to_string()}")


if __name__ == "__main__":
    main()
