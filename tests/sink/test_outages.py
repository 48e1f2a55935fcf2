import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import safe_answers
from wsn_agents.sink import smoother
from wsn_agents.sink.block import Block
from wsn_agents.sink.methods import solve
from wsn_agents.sink.state_space import learning, outages

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def with_outages(seed, rho, slots=400, nodes=10, together=False):
    rng = np.random.default_rng(seed)
    since = np.arange(slots)[:, None] - rng.integers(slots - 80, size=1 if together else nodes)
    out = np.broadcast_to((since >= 0) & (since < 80), (slots, nodes))
    return (rng.random((slots, nodes)) < rho) & ~out, out


@pytest.mark.parametrize("rho", [0.1, 0.5, 0.95])
def test_random_sampling_is_seldom_taken_for_an_outage(rho):
    masks = np.random.default_rng(0).random((60, 400, 10)) < rho
    assert np.mean([outages.find(seen).any() for seen in masks]) < 0.2


@given(st.integers(0, 999), st.sampled_from([0.3, 1]), st.booleans())
def test_rehearsals_hide_samples_as_the_real_outages_do(seed, rho, together):
    seen, out = with_outages(seed, rho, together=together)
    found = outages.find(seen)
    assert found[out].all() and not found[seen].any()
    hidden = np.array(outages.rehearsals({0: found}, seen[..., None], 4, seed))[..., 0]
    assert not (hidden & ~seen).any() and (2 * hidden.sum(axis=1) <= seen.sum(axis=0)).all()
    assert hidden.any(axis=0).sum() > 0.6 * seen.sum()
    silent = (~(seen & ~hidden).any(axis=2)).sum(axis=1).mean()
    assert (silent > 130) == together


def test_the_widening_recovers_how_errors_grow_with_depth():
    seen, hidden = np.ones((4000, 40), bool), np.arange(4000)[:, None] % 100 < np.full(40, 63)
    hidden[:100] = False
    depth = (np.arange(4000) % 100 + 1)[:, None] * (63 - np.arange(4000) % 100)[:, None] / 64
    errors = np.random.default_rng(0).normal(size=seen.shape) * np.where(depth > 3, 3, 1)
    evidence = outages.Evidence.of(errors, hidden, seen)
    factors = outages.widenings(evidence, evidence, ~hidden)
    assert factors[131, 0] == pytest.approx(3, rel=0.05) and factors[100, 0] < 2


def test_intervals_cover_a_slow_swing_that_samples_cannot_show():
    """Each node swings slowly under its own rough noise, which is all that held-out samples measure."""
    covered = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        speed = np.repeat(rng.standard_t(3, (10, 16)), 40, axis=0)
        truth = (speed.cumsum(axis=0) + rng.normal(0, 0.3, speed.shape))[..., None]
        seen, out = with_outages(seed, 1, nodes=16)
        result = solve("smoother", Block(np.where(seen[..., None], truth, np.nan)))
        covered.append((abs(result.values - truth) <= 1.645 * result.sd)[out].mean())
    assert 0.85 < np.mean(covered) < 0.95


def test_threads_and_rehearsals_change_no_estimate(walks, monkeypatch):
    _, samples = walks(slots=200, rho=0.8)
    samples[50:90, 0] = np.nan
    monkeypatch.setattr(smoother, "REHEARSALS", 1)
    plain = solve("smoother", Block(samples))
    monkeypatch.setattr(learning, "LONG", 0)
    threaded = solve("smoother", Block(samples, wanted="trials"))
    assert np.array_equal(threaded.sd, plain.sd) and len(threaded.trials) > 1
    assert np.array_equal(threaded.values, plain.values)
    assert np.array_equal(solve("smoother", Block(samples, wanted="values")).values, plain.values)


def test_a_small_reference_case_is_covered(cases):
    table = safe_answers.outage_table({"appliances": cases.CASES["appliances"]}, [0.2], cases.SEEDS)
    assert table.stack().between(80, 97).all()


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0.2, 1])
def test_every_type_of_every_reference_case_is_covered(cases, rho):
    covered = safe_answers.outage_table(cases.CASES, [rho], cases.SEEDS).stack()
    assert covered.between(80, 97).all()
    assert 87 <= covered.mean() <= 93
