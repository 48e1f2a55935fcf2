"""The reference cases as (time, node, type) arrays, for the sink's benchmarks and tests."""

from functools import cache

from experiments import reference


@cache
def _case(name):
    cases = reference.module("cases")
    return cases, cases.CASES[name].truth(), len(cases.CASES[name].types)


def truth_and_samples(name, rho=0.2, seed=0):
    cases, truth, types = _case(name)
    return [t.to_numpy().reshape(len(t), -1, types) for t in (truth, cases.sampled(truth, rho, seed))]
