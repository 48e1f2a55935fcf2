import cvxpy
import numpy as np
import pytest
from scipy.fft import dct, idct

from experiments.benchmarks.blocks import truth_and_samples
from wsn_agents.sink import basis_pursuit
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve


def assert_reaches_cvxpy(method, samples, noise=None):
    mean, spread = np.nanmean(samples, axis=0), np.nanstd(samples, axis=0)
    y = ((samples - mean) / spread).reshape(len(samples), -1)
    basis = idct(np.eye(len(y)), norm="ortho", axis=0)
    alpha = cvxpy.Variable(y.shape)
    constraints = []
    for j, known in enumerate(~np.isnan(y.T)):
        miss = basis[known] @ alpha[:, j] - y[known, j]
        radius = 0 if noise is None else (noise / spread).ravel()[j] * known.sum() ** 0.5
        constraints.append(cvxpy.norm(miss) <= radius if radius else miss == 0)
    objective = cvxpy.sum(cvxpy.norm(alpha, 2, axis=1) if method == "gs-cs" else cvxpy.abs(alpha))
    optimum = cvxpy.Problem(cvxpy.Minimize(objective), constraints).solve(cvxpy.SCS, eps=1e-6)

    result = solve(method, Block(samples, noise=noise))
    alpha.value = dct(((result.values - mean) / spread).reshape(y.shape), norm="ortho", axis=0)
    assert result.converged
    assert max(np.max(constraint.violation()) for constraint in constraints) < 1e-6
    assert -1e-5 < 1 - optimum / objective.value <= result.details["gap"] + 1e-5
    assert objective.value <= 1.001 * optimum


@pytest.mark.parametrize("method", ["cs", "gs-cs"])
@pytest.mark.parametrize("noise", [None, np.array([0.3, 0.1]), np.array([0.0, 0.2])])
def test_the_objective_is_cvxpys_and_the_reported_gap_is_a_true_bound(method, noise, walks):
    assert_reaches_cvxpy(method, walks(slots=48, nodes=3)[1], noise)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "nodes"), [("cs", 2), ("gs-cs", 23)])
def test_the_objective_is_cvxpys_on_real_data(method, nodes, shared):
    assert_reaches_cvxpy(method, truth_and_samples("intel23")[1][:, :nodes])


def test_a_shared_support_is_recovered_from_samples_too_few_for_each_series_alone():
    rng = np.random.default_rng(0)
    spectrum = np.zeros((128, 20, 1))
    spectrum[rng.choice(128, 12, replace=False)] = rng.normal(size=(12, 20, 1))
    truth = idct(spectrum, norm="ortho", axis=0)
    block = Block(np.where(rng.random(truth.shape).argsort(axis=0) < 32, truth, np.nan))
    assert np.std(solve("gs-cs", block).values - truth) < 0.01 * truth.std()
    assert np.std(solve("cs", block).values - truth) > 0.1 * truth.std()


@pytest.mark.parametrize("method", ["cs", "gs-cs"])
def test_noise_wider_than_the_signal_gives_the_mean(method, walks):
    _, samples = walks()
    result = solve(method, Block(samples, noise=np.array([1e3, 1e30])))
    assert result.converged
    assert np.allclose(result.values, np.nanmean(samples, axis=0), atol=0.01)


def test_a_solver_cut_short_says_so(monkeypatch, walks):
    monkeypatch.setattr(basis_pursuit, "MAX_CHECKS", 1)
    result = solve("cs", Block(walks()[1]))
    assert not result.converged
    assert result.details["gap"] > 1e-3
