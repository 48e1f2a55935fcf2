"""GS-CS beside spgl1 and CVXPY, each to within 0.1% of the optimum, on `intel23` at rho = 0.2.

Each peer is timed at the loosest tolerance that gets there, found in hindsight. The product runs
at its defaults, and its time includes standardising and proving its own duality gap.
"""

import argparse
import time

import cvxpy
import numpy as np
from scipy.fft import dct, idct
from scipy.sparse.linalg import LinearOperator
from spgl1.spgl1 import _norm_l12_dual, _norm_l12_primal, _norm_l12_project, spgl1
from threadpoolctl import threadpool_limits

from experiments.benchmarks.blocks import truth_and_samples
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve
from wsn_agents.sink.standardise import Scale

EQUAL = 1e-3


def objective(signals, rows):
    """Of (series, time) signals, with the samples put back so that every answer is feasible."""
    return np.linalg.norm(dct(np.where(np.isnan(rows), signals, rows), norm="ortho"), axis=0).sum()


def by_spgl1(rows, tolerance):
    known = ~np.isnan(rows)
    series, slots = rows.shape

    def synthesise(spectrum):
        return idct(spectrum.reshape(slots, series).T, norm="ortho")

    def analyse(samples):
        signals = np.zeros(rows.shape)
        signals[known] = samples
        return dct(signals, norm="ortho").T.ravel()

    spectrum, *_ = spgl1(
        LinearOperator((known.sum(), rows.size), lambda a: synthesise(a)[known], analyse, dtype=float),
        rows[known],
        opt_tol=tolerance,
        project=lambda x, weights, tau: _norm_l12_project(series, x, weights, tau),
        primal_norm=lambda x, weights: _norm_l12_primal(series, x, weights),
        dual_norm=lambda x, weights: _norm_l12_dual(series, x, weights),
    )
    return synthesise(spectrum)


def by_cvxpy(rows, tolerance):
    basis = idct(np.eye(rows.shape[1]), norm="ortho")
    spectrum = cvxpy.Variable(rows.shape)
    fits = [spectrum[j] @ basis[:, known] == rows[j, known] for j, known in enumerate(~np.isnan(rows))]
    problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(cvxpy.norm(spectrum, 2, axis=0))), fits)
    problem.solve(cvxpy.SCS, eps=tolerance)
    return spectrum.value @ basis


def fastest(job, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on 4 nodes and 128 slots")
    _, samples = truth_and_samples("intel23")
    if parser.parse_args().quick:
        samples = samples[:128, :4]
    scale = Scale.of(samples)

    def as_rows(values):
        return scale.apply(values).reshape(len(values), -1).T

    rows = as_rows(samples)
    optimum = objective(by_spgl1(rows, 1e-5), rows)
    ours, result = fastest(lambda: solve("gs-cs", Block(samples)), 20)
    excess = objective(as_rows(result.values), rows) / optimum - 1
    print(f"gs-cs           {ours:8.4f} s  {excess:+.4%} from the optimum, gap {result.details['gap']:.4%}")
    for name, peer, tolerances, repeats, target in (
        ("spgl1, default", by_spgl1, [1e-4], 3, 15),
        ("spgl1, loosest", by_spgl1, [1, 0.3, 0.1, 1e-2, 1e-3, 1e-4], 5, 15),
        ("CVXPY, loosest", by_cvxpy, [0.1, 1e-2, 1e-3, 1e-4], 1, 200),
    ):
        for tolerance in tolerances:
            seconds, signals = fastest(lambda: peer(rows, tolerance), repeats)  # noqa: B023
            if (excess := objective(signals, rows) / optimum - 1) <= EQUAL:
                break
        print(
            f"{name}  {seconds:8.4f} s  {excess:+.4%} at tolerance {tolerance:g}: "
            f"gs-cs is {seconds / ours:.0f}x faster (target {target}x)"
        )


if __name__ == "__main__":
    with threadpool_limits(1), np.errstate(invalid="ignore"):  # spgl1 divides 0 by 0 in empty groups
        main()
