from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from experiments import accuracy
from wsn_agents.sink.block import Block
from wsn_agents.sink.linear import interpolate
from wsn_agents.sink.smoother import reconstruct
from wsn_agents.sink.state_space import kalman

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def rmse(estimate, truth):
    return np.sqrt(np.nanmean((estimate - truth) ** 2))


def coverage(result, truth, cells):
    return (abs(result.values - truth) <= 1.645 * result.sd)[cells].mean()


def thin(truth, rho=0.25):
    return np.where(np.random.default_rng(9).random((*truth.shape[:2], 1)) < rho, truth, np.nan)


def test_it_comes_near_the_estimate_that_knows_the_true_model():
    slots, between = np.arange(1, 301), 0.9 + 0.1 * np.eye(8)
    steps = np.random.default_rng(0).multivariate_normal(np.zeros(8), between, len(slots))
    truth = steps.cumsum(axis=0)[:, :, None]
    samples = thin(truth)
    seen, prior = ~np.isnan(samples).ravel(), np.kron(np.minimum.outer(slots, slots), between)
    ideal = prior[:, seen] @ np.linalg.solve(prior[np.ix_(seen, seen)], samples.ravel()[seen])
    result = reconstruct(Block(samples))
    assert (
        rmse(result.values, truth)
        < 1.1 * rmse(ideal, truth.ravel())
        < 0.7 * rmse(interpolate(samples), truth)
    )
    assert 0.85 < coverage(result, truth, np.isnan(samples)) < 0.95


def test_one_smooth_series_is_drawn_smoothly():
    truth = np.sin(np.arange(400) / 15)[:, None, None]
    samples = thin(truth)
    samples[[0, -1]] = truth[[0, -1]]
    assert rmse(reconstruct(Block(samples)).values, truth) < 0.3 * rmse(interpolate(samples), truth)


def test_intervals_widen_in_a_storm_and_in_an_outage():
    steps = np.random.default_rng(0).normal(size=(450, 6, 1))
    steps[150:250] *= 10
    samples = thin(steps.cumsum(axis=0))
    samples[330:400] = np.nan
    sd = reconstruct(Block(samples)).sd
    assert sd[160:240].mean() > 4 * sd[20:120].mean()
    assert sd[365].mean() > 2 * sd[20:120].mean()


def test_a_sensor_that_dies_follows_its_neighbours():
    rng = np.random.default_rng(0)
    truth = (rng.normal(size=(300, 1, 1)) + 0.1 * rng.normal(size=(300, 8, 1))).cumsum(axis=0)
    samples = thin(truth)
    samples[60:, 0] = np.nan
    result = reconstruct(Block(samples))
    assert rmse(result.values[:, 0], truth[:, 0]) < 0.4 * rmse(interpolate(samples)[:, 0], truth[:, 0])
    assert coverage(result, truth, np.s_[60:, 0]) > 0.8


def test_dead_constant_and_lone_sensors(walks):
    _, samples = walks(nodes=7)
    samples[:, 0] = samples[:, 2] = np.nan
    samples[:, 1] = 0 * samples[:, 1] + 0.1
    samples[5, 2] = 3.0
    samples.flags.writeable = False
    result = reconstruct(Block(samples))
    assert np.isnan(result.values[:, 0]).all()
    assert np.isnan(result.sd[:, 0]).all()
    assert (result.values[:, 1] == 0.1).all()
    assert (result.sd[50:, 2].mean(axis=0) > result.sd[50:, 3].mean(axis=0)).all()


def test_types_may_be_on_different_nodes(walks):
    truth, samples = walks(nodes=8, types=3)
    samples[:, :3, 0] = samples[:, 6:, 1] = samples[:, 1:, 2] = np.nan
    values = reconstruct(Block(samples)).values
    assert np.array_equal(np.isnan(values).any(axis=0), np.isnan(samples).all(axis=0))
    assert rmse(values, truth) < rmse(interpolate(samples), truth)


@pytest.mark.parametrize("wild", [122.0, 1e12])
def test_a_failing_sensor_does_not_harm_the_others(wild, walks):
    truth, samples = walks(slots=200, nodes=9)
    without = rmse(reconstruct(Block(samples[:, 1:])).values, truth[:, 1:])
    samples[120:, 0] = 0 * samples[120:, 0] + wild
    assert rmse(reconstruct(Block(samples)).values[:, 1:], truth[:, 1:]) < without * 10 ** (0.5 / 20)


@pytest.mark.parametrize(("factor", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6), (-1, 0)])
def test_units_do_not_matter(factor, offset, walks):
    _, samples = walks()
    plain, scaled = reconstruct(Block(samples)), reconstruct(Block(samples * factor + offset))
    assert (scaled.values - offset) / factor == pytest.approx(plain.values, abs=1e-5)
    assert scaled.sd / abs(factor) == pytest.approx(plain.sd, abs=1e-5)


@given(
    arrays(
        float,
        array_shapes(min_dims=3, max_dims=3, max_side=7),
        elements=st.sampled_from([np.nan, 0, 1, -2.5, 1e6]),
    ),
    st.booleans(),
)
def test_any_block_keeps_its_samples_and_fills_its_gaps(samples, placed):
    positions = np.arange(2.0 * samples.shape[1]).reshape(-1, 2) // 4 if placed else None
    result, known = reconstruct(Block(samples, positions)), ~np.isnan(samples)
    assert result.converged
    assert np.array_equal(result.values[known], samples[known])
    assert (result.sd[known] == 0).all()
    assert np.isfinite(result.values[:, known.any(axis=0)]).all()
    assert np.array_equal(np.isfinite(result.values), np.isfinite(result.sd))
    assert np.array_equal(reconstruct(Block(samples, positions)).values, result.values, equal_nan=True)


def test_a_wrong_solution_is_not_called_converged(walks, monkeypatch):
    mean = kalman.mean
    monkeypatch.setattr(kalman, "mean", lambda *arguments: mean(*arguments) + 0.01)
    assert not reconstruct(Block(walks()[1])).converged


def test_known_noise_is_removed_from_the_samples_too(walks):
    truth, samples = walks(slots=250, nodes=10, types=1)
    samples += np.random.default_rng(1).normal(size=samples.shape)
    result, known = reconstruct(Block(samples, noise=np.ones(1))), ~np.isnan(samples)
    assert rmse(result.values[known], truth[known]) < 0.75
    assert 0.8 < coverage(result, truth, known) < 0.97


def test_a_saturating_type_stays_within_its_limits():
    truth = np.sin(np.arange(300)[:, None, None] / 9 + np.arange(4)[:, None]).clip(0, 0.8)
    values = reconstruct(Block(thin(truth))).values
    assert (values.min(), values.max()) == (0, 0.8)


def test_the_period_carries_the_daily_cycle_through_an_outage():
    drift = 0.03 * np.random.default_rng(0).normal(size=(288, 4, 1)).cumsum(axis=0)
    truth = np.sin(2 * np.pi * np.arange(288) / 24)[:, None, None] + drift
    block = Block(thin(truth, 0.4))
    block.samples[120:170] = np.nan
    assert rmse(reconstruct(replace(block, period=3600)).values, truth) < 0.4 * rmse(
        reconstruct(block).values, truth
    )


def test_the_earlier_block_helps(walks):
    truth, samples = walks(slots=300, nodes=8, rho=0.2)
    alone, helped = (reconstruct(Block(samples[-40:], earlier=e)).values for e in (None, samples[:-40]))
    assert rmse(helped, truth[-40:]) < 0.8 * rmse(alone, truth[-40:])


def test_positions_give_silent_nodes_an_estimate_that_is_less_sure_far_away():
    rng = np.random.default_rng(0)
    positions = np.r_[rng.random((29, 2)), [[5, 5]]]
    between = np.exp(-np.linalg.norm(positions[:, None] - positions, axis=2) / 2)
    truth = rng.multivariate_normal(np.zeros(30), between, 120)[:, :, None]
    samples = truth.copy()
    samples[:, 20:] = np.nan
    result = reconstruct(Block(samples, positions))
    assert rmse(result.values[:, 20:29], truth[:, 20:29]) < 0.4
    assert 0.8 < coverage(result, truth, np.s_[:, 20:29]) < 0.97
    assert result.sd[:, 29].mean() > 3 * result.sd[:, 20:29].mean()


def test_a_node_far_outside_the_others_range_does_not_speak_for_a_silent_one():
    truth = np.sin(np.arange(100) / 9)[:, None, None] + np.linspace(0, 0.2, 9)[:, None]
    samples = truth.copy()
    samples[:, 3] += 60
    samples[:, 4] = np.nan
    values = reconstruct(Block(samples, np.c_[np.arange(9.0), np.zeros(9)])).values
    assert rmse(values[:, 4], truth[:, 4]) < 0.1


def test_it_beats_the_best_public_tool_on_one_reference_case(cases):
    best = accuracy.best_tools()["intel23", 0.2]
    for policy, lead in (("random", 0.5), ("adaptive", 3.5)):
        snr, covered = accuracy.measure(cases.CASES["intel23"], policy, 0.2, 0)
        assert snr > best + lead
        assert 0.85 < covered < 0.95


@pytest.mark.slow
def test_it_beats_the_best_public_tools_on_all_reference_cases(cases):
    best = accuracy.best_tools()
    table = accuracy.compare(cases.CASES, lambda *key: best[key], cases.RHOS, cases.SEEDS, context=False)
    assert table["random"].mean() > 0.5
    assert table["random"].min() > -0.3
    assert table["adaptive"].mean() > 3.5
    assert table.filter(like="90%").stack().between(85, 95).all()


@pytest.mark.slow
@pytest.mark.parametrize("first_slot", accuracy.DYING_FROM)
def test_dying_motes_cost_the_sound_ones_little(first_slot, shared):
    assert accuracy.cost_of_dying_motes(first_slot)["cost in dB"] < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["appliances", "intel_lab"])
def test_whole_recordings(name, recording):
    truth, samples = recording(name)
    result = reconstruct(Block(samples))
    assert result.converged
    assert np.nanmean(abs(result.values - truth)) < np.nanmean(abs(interpolate(samples) - truth))
    assert 0.85 < coverage(result, truth, np.isnan(samples) & ~np.isnan(truth)) < 0.95
