"""The smoother beside statsmodels' DynamicFactorMQ, on one thread, at rho = 0.2.

The peer runs once for each type on standardised series, with up to 6 factors of order 2, AR(1)
residuals and 50 EM steps. Where it diverges it gets fewer factors, and only the fit that worked is timed.
"""

import argparse
import time
import warnings

import numpy as np
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ
from threadpoolctl import threadpool_limits

from experiments.benchmarks.blocks import truth_and_samples
from wsn_agents.metrics import snr_db
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve

DIVERGED = 20  # standard deviations


def by_factor_model(columns):
    """The estimate of one type's (time, node) samples, and the seconds that it took."""
    centre, scale = np.nanmean(columns, axis=0), np.nanstd(columns, axis=0)
    for factors in range(6, 0, -1):
        start = time.perf_counter()
        model = DynamicFactorMQ(
            (columns - centre) / scale, factor_multiplicities=factors, factor_orders=2, standardize=False
        )
        try:
            estimate = model.fit(maxiter=50, disp=False).smoother_results.smoothed_forecasts.T
        except (np.linalg.LinAlgError, ValueError):
            continue
        if np.abs(estimate).max() < DIVERGED:
            return centre + scale * estimate, time.perf_counter() - start
    raise SystemExit("DynamicFactorMQ diverged with every number of factors")


def compare(name, slots, rho):
    truth, samples = (each[:slots] for each in truth_and_samples(name, rho))
    solve("smoother", Block(samples[:64, :4]))  # compiles, or loads what was compiled
    start = time.perf_counter()
    ours = solve("smoother", Block(samples)).values
    seconds = time.perf_counter() - start
    estimates, times = zip(*map(by_factor_model, samples.transpose(2, 0, 1)), strict=True)
    print(
        f"{name}: smoother {seconds:.2f} s, {snr_db(truth, ours).mean():.1f} dB; "
        f"DynamicFactorMQ {sum(times):.2f} s, {snr_db(truth, np.stack(estimates, 2)).mean():.1f} dB; "
        f"ratio {sum(times) / seconds:.1f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the first 128 slots of one case")
    parser.add_argument("--rho", type=float, default=0.2)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="statsmodels")
    with threadpool_limits(1):
        for name in ["molene"] if options.quick else ["intel23", "intel", "molene"]:
            compare(name, 128 if options.quick else None, options.rho)


if __name__ == "__main__":
    main()
