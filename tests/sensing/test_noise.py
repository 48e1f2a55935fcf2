import numpy as np
import pytest

from wsn_agents.sensing.fields import hot_spots
from wsn_agents.sensing.filters import filter_neighbourhoods
from wsn_agents.sensing.noise import estimate_sigma
from wsn_agents.topology.links import within_range


def gappy(values, rho, rng):
    return np.where(rng.random(values.shape) < rho, values, np.nan)


@pytest.mark.parametrize("rho", [1, 0.2])
def test_noise_is_found_under_a_random_walk_with_faults(rho):
    rng = np.random.default_rng(0)
    walk = 1e6 + np.cumsum(0.3 * rng.normal(size=(1000, 60, 2)), axis=0)
    noisy = walk + rng.normal(size=walk.shape) * [0.5, 2] + 100 * (rng.random(walk.shape) < 0.002)
    assert estimate_sigma(gappy(noisy, rho, rng)) == pytest.approx([0.5, 2], rel=0.1)
    assert estimate_sigma(gappy(walk, rho, rng)).max() < 0.1


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("located", [True, False])
def test_a_snapshot_falls_back_on_the_neighbours(slots, located):
    rng = np.random.default_rng(1)
    positions = rng.random((2000, 2)) * 45
    truth = 0.5 * positions[:, 0] + hot_spots(positions, [(10, 10, 20, 2), (30, 25, -12, 4)])
    clean = np.tile(truth[:, None], (slots, 1, 1))
    graph = (*within_range(positions, 3), positions if located else None)
    assert estimate_sigma(clean + rng.normal(size=clean.shape), *graph) == pytest.approx(1, rel=0.15)
    assert estimate_sigma(clean, *graph) < 0.1


@pytest.mark.parametrize(
    "samples", [np.full((50, 4, 1), np.nan), np.full((50, 4, 1), 7.0), np.arange(4.0).reshape(1, 4, 1) ** 2]
)
@pytest.mark.parametrize("radius", [1e-9, 10])
def test_no_noise_is_claimed_without_evidence(samples, radius):
    positions = np.arange(8.0).reshape(4, 2)
    assert estimate_sigma(samples, *within_range(positions, radius), positions).tolist() == [0]


@pytest.mark.parametrize("rho", [1, 0.2])
def test_a_real_recording_is_not_harmed_and_added_noise_is_found(cases, rho):
    rng = np.random.default_rng(2)
    truth = cases.CASES["intel"].truth().xs("temperature", axis=1, level=1).to_numpy()[:, :, None]
    samples = gappy(truth, rho, rng)
    everyone = np.zeros((truth.shape[1], 2))
    filtered, _ = filter_neighbourhoods(
        "eb", samples, *within_range(everyone, 1), everyone, estimate_sigma(samples)
    )
    assert np.nanmax(np.abs(filtered - samples)) < 0.05
    assert estimate_sigma(samples + rng.normal(size=samples.shape)) == pytest.approx(1, rel=0.1)


def test_small_clean_snapshots_rarely_pass_for_noisy():
    rng = np.random.default_rng(3)
    claimed = []
    for _ in range(40):
        positions = rng.random((50, 2)) * 35
        waves = rng.normal(size=(2, 30)) / 4
        clean = np.cos(positions @ waves + rng.uniform(0, 7, 30)).sum(axis=1)[None, :, None]
        claimed.append(estimate_sigma(clean, *within_range(positions, 10), positions)[0] / clean.std())
    assert np.mean(claimed) < 0.02
