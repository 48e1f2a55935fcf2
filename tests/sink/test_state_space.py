"""The smoother's parts against direct computation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve
from wsn_agents.sink.state_space import (
    calibration,
    correlations,
    daily,
    kalman,
    learning,
    recursions,
    volatility,
)


def small_problem(seed, slots=9, n=3):
    rng = np.random.default_rng(seed)
    sources, parts = learning.LOADINGS.shape
    roots, start = rng.normal(size=(sources, n, n)), rng.normal(size=(parts * n, parts * n))
    model = kalman.Model(
        decay=rng.uniform(0.1, 1, parts),
        loadings=learning.LOADINGS,
        shared=roots @ roots.mT,
        level=rng.uniform(0.1, 2, (slots, sources)),
        own=rng.uniform(0.1, 2, (slots, sources + 1, n)),
        start=(start @ start.T).reshape(parts, n, parts, n).swapaxes(1, 2).copy(),
    )
    samples = np.where(rng.random((slots, n)) < 0.5, rng.normal(size=(slots, n)), np.nan)
    samples[2], samples[4] = np.nan, rng.normal(size=n)
    return model, samples


def dense_covariance(model):
    """Of every cell without white noise, as a linear map of the first state and all the shocks."""
    (slots, _), n = model.level.shape, model.shared.shape[1]
    lags = np.subtract.outer(np.arange(slots), np.arange(slots))
    responses = (lags >= 0)[..., None] * (model.decay ** np.abs(lags)[..., None] @ model.loadings.T)
    effects = np.kron(
        np.c_[model.decay ** np.arange(1, slots + 1)[:, None], responses.reshape(slots, -1)], np.eye(n)
    )
    shocks = model.level[..., None, None] * model.shared + model.own[:, :-1, :, None] * np.eye(n)
    start = model.start.swapaxes(1, 2).reshape(len(model.decay) * n, -1)
    return effects @ block_diag(start, *shocks.reshape(-1, n, n)) @ effects.T


def of_samples(model, samples):
    seen = ~np.isnan(samples).ravel()
    full = dense_covariance(model) + np.diag(model.own[:, -1].ravel())
    return seen, samples.ravel()[seen], full[np.ix_(seen, seen)]


@given(st.integers(0, 999), st.sampled_from([1, 100, 10**6]))
def test_the_passes_equal_gaussian_conditioning_whatever_the_checkpoints(seed, run_size):
    model, samples = small_problem(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kalman, "RUN_SIZE", run_size)
        posterior = kalman.smooth(model, samples, variance=True)
    prior, (seen, values, covariance) = dense_covariance(model), of_samples(model, samples)
    precision = np.linalg.inv(covariance)
    weights = prior[:, seen] @ precision
    assert kalman.mean(model, posterior).ravel() == pytest.approx(weights @ values)
    assert posterior.variance.ravel() == pytest.approx(np.diag(prior - weights @ prior[seen]))
    left_out = precision @ values / np.sqrt(precision.diagonal())
    assert posterior.leave_one_out(~np.isnan(samples)) == pytest.approx(left_out)


@pytest.mark.parametrize("decay", [[0.999, 0.7, 0.2], [0.9, 1e-9, 0.0]])
def test_the_passes_are_exact_past_one_tile_and_one_settling(decay):
    model, samples = small_problem(0, slots=37, n=19)
    model = replace(model, decay=np.array(decay))
    posterior = kalman.smooth(model, samples, variance=True)
    prior, (seen, values, covariance) = dense_covariance(model), of_samples(model, samples)
    weights = np.linalg.solve(covariance, prior[seen]).T
    assert kalman.mean(model, posterior).ravel() == pytest.approx(weights @ values)
    assert posterior.variance.ravel() == pytest.approx(np.diag(prior - weights @ prior[seen]))


@pytest.mark.parametrize(("slots", "n", "run_size"), [(9, 3, 10**6), (37, 7, 2000)])
@pytest.mark.parametrize("name", ["own", "level", "shared"])
def test_the_statistics_are_the_slope_of_the_likelihood(name, slots, n, run_size, monkeypatch):
    monkeypatch.setattr(kalman, "RUN_SIZE", run_size)
    model, samples = small_problem(0, slots, n)
    posterior = kalman.smooth(model, samples)
    pulls = posterior.pulls[:, :-1]
    twice_slope = {
        "own": posterior.pulls**2 - posterior.own_information,
        "level": ((pulls * kalman.shared_shocks(model, posterior)).sum(2) - posterior.shared_freedom)
        / model.level,
        "shared": np.einsum("tc,tci,tcj->cij", model.level, pulls, pulls) - posterior.shared_information,
    }[name]
    step = 1e-6 * np.random.default_rng(1).normal(size=twice_slope.shape)
    step = step + step.mT if name == "shared" else step

    def likelihood(change):
        _, values, covariance = of_samples(replace(model, **{name: getattr(model, name) + change}), samples)
        return multivariate_normal(cov=covariance).logpdf(values)

    assert likelihood(step) - likelihood(-step) == pytest.approx((twice_slope * step).sum(), rel=1e-5)


def test_the_window_is_a_two_sided_exponential():
    values, slots = np.random.default_rng(0).random((20, 3)), np.arange(20)
    assert volatility.window(values, 2.5) == pytest.approx(
        np.exp(-abs(slots[:, None] - slots) / 2.5) @ values
    )


def test_widening_recovers_the_size_of_the_errors():
    errors = np.random.default_rng(0).normal(size=(2, 20_000)) * [[0.5], [2]]
    assert calibration.widenings(list(errors)) == pytest.approx([0.5, 2], rel=0.03)
    assert calibration.widenings([np.empty(0)]) == [calibration.USUAL]


def test_pooled_correlations_are_valid_when_types_have_different_nodes():
    rng = np.random.default_rng(0)
    nodes = [np.arange(6), np.array([1, 2, 4, 7]), np.array([8])]
    views = [(each, np.atleast_2d(np.corrcoef(rng.normal(size=(len(each), 9))))) for each in nodes]
    for positions in (None, rng.random((9, 2)), np.zeros((9, 3))):
        for target in correlations.pool(views, positions):
            assert target.diagonal() == pytest.approx(1)
            assert np.linalg.eigvalsh(target).min() > 0


def test_a_cycle_is_kept_and_a_random_walk_is_not_taken_for_one():
    slots, seen = np.arange(240)[:, None], np.ones((240, 8), bool)
    waves = np.sin(2 * np.pi * slots / 24 + np.arange(8))
    walks = np.random.default_rng(0).normal(size=(240, 8)).cumsum(axis=0)
    assert np.std(daily.cycle(waves + slots / 100, seen, 24, 2) - waves, axis=0).max() < 0.03
    assert np.std(daily.cycle(walks, seen, 24, 2), axis=0).mean() < 0.2


@pytest.mark.parametrize(
    ("period", "slots", "day"),
    [(600, 512, 144), (600, 200, None), (None, 512, None), (7000, 512, None), (86_400, 99, None)],
)
def test_a_day_must_be_whole_and_seen_twice(period, slots, day):
    assert daily.slots_per_day(period, slots) == day


def test_warming_up_compiles_what_the_smoother_then_uses():
    kalman.warm_up()
    kernels = recursions.forward, recursions.backward, recursions.accumulate
    before = [list(kernel.signatures) for kernel in kernels]
    samples = np.random.default_rng(0).normal(size=(40, 3, 2))
    samples[::3] = np.nan
    solve("smoother", Block(samples))
    assert all(before) and [kernel.signatures for kernel in kernels] == before
