import numpy as np
import pytest
from scipy.spatial.distance import cdist

from wsn_agents.sensing import local_gp
from wsn_agents.sensing.filters import filter_neighbourhoods
from wsn_agents.sensing.local_gp_events import fit_edges, fit_hot_spot
from wsn_agents.topology.links import within_range

GRID = np.indices((50, 50)).reshape(2, -1).T[:, ::-1].astype(float)


def filtered(method, readings, positions, radius, sigma):
    graph = within_range(positions, radius)
    return filter_neighbourhoods(method, readings.reshape(1, -1, 1), *graph, positions, sigma)[0].ravel()


def relative_d(fields, truths, seed):
    rng, ratios = np.random.default_rng(seed), []
    for truth in truths:
        for sigma in np.sqrt(fields.NOISE_VARIANCES):
            noisy = truth.ravel() + sigma * rng.normal(size=truth.size)
            ours, theirs = (
                fields.compound_error(truth.ravel(), filtered(method, noisy, GRID, fields.RANGE, sigma))
                for method in ("local-gp", "eb")
            )
            ratios.append(ours / theirs)
    return np.array(ratios)


def test_it_halves_the_compound_error_and_never_loses_on_the_reference_fields(fields):
    ratios = relative_d(fields, fields.FIELDS.values(), 0)
    assert np.exp(np.log(ratios).mean()) <= 0.5
    assert ratios.max() <= 1
    assert relative_d(fields, fields.SHARP_FIELDS.values(), 0).max() <= 1


@pytest.mark.slow
def test_that_holds_on_other_draws_of_the_noise(fields):
    def draws(*truths):
        return np.array([relative_d(fields, truths, seed) for seed in range(1, 21)])

    ratios = draws(*fields.FIELDS.values())
    assert np.exp(np.log(ratios).mean(axis=1)).max() <= 0.5
    assert max(ratios.max(), draws(fields.SHARP_FIELDS["front"]).max()) <= 1
    # Four cells decide D here. When the noise raises them, Empirical Bayes' downward bias happens to
    # cancel it, so no unbiased filter wins every draw.
    spikes = draws(fields.SHARP_FIELDS["spikes"])
    assert spikes.mean(axis=0).max() <= 1 and np.mean(spikes > 1) <= 0.1


@pytest.mark.parametrize(("dimensions", "radius"), [(2, 0.07), (3, 0.2), (2, 0.5)])
def test_it_beats_empirical_bayes_on_irregular_layouts(dimensions, radius):
    rng = np.random.default_rng(1)
    positions = rng.random((800, dimensions))
    truth = 4 * np.sin(6 * positions).sum(axis=1) + 8 * (positions[:, 0] + positions[:, 1] > 1.3)
    noisy = truth + rng.normal(size=800)
    ours, theirs = (np.std(filtered(m, noisy, positions, radius, 1) - truth) for m in ("local-gp", "eb"))
    assert ours < 0.85 * theirs


@pytest.mark.parametrize(("neighbours", "spread"), [(2, 3.0), (20, 0.7)])
def test_with_no_event_it_is_the_average_of_textbook_gaussian_processes(neighbours, spread):
    rng = np.random.default_rng(2)
    positions, readings = rng.random((neighbours + 1, 2)), spread * rng.normal(size=neighbours + 1)
    r = cdist(positions, positions)
    r /= np.sqrt(np.mean(r[0, 1:] ** 2))
    logs, estimates = [], []
    for prior, white, rough, smooth, bend, far in zip(
        *(getattr(local_gp, name) for name in ("_PRIOR", "_WHITE", "_ROUGH", "_SMOOTH", "_BEND", "_FAR")),
        strict=True,
    ):
        field = np.diag(white + far * r[0] ** 4) - rough * r + smooth * (1 + bend * r**2 / 64) ** -64
        # Ordinary kriging: the border of ones integrates the level out.
        system = np.pad(field + np.eye(len(r)), (0, 1), constant_values=1)
        system[-1, -1] = 0
        *weights, level = np.linalg.solve(system, np.append(readings, 0))
        logs.append(np.log(prior) - np.linalg.slogdet(system)[1] / 2 - readings @ weights / 2)
        estimates.append(level + field[0] @ weights)
    expected = np.average(estimates, weights=np.exp(logs - np.max(logs)))
    assert filtered("local-gp", readings, positions, 2, 1)[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("fault", [100, 1e6, 1e12])
def test_a_faulty_sensor_keeps_its_reading_and_spoils_no_other(fault):
    positions = GRID[(GRID < 9).all(axis=1)]
    readings = np.random.default_rng(3).normal(size=81)
    readings[40] = fault
    result = filtered("local-gp", readings, positions, 3, 1)
    assert result[40] == pytest.approx(fault, abs=0.1)
    assert np.sqrt(np.mean(np.delete(result, 40) ** 2)) < 0.4


def test_planted_shapes_are_recovered():
    places = np.random.default_rng(4).uniform(-1, 1, (30, 3))
    places[-1] = 0
    bump, shape = np.exp(-2 * np.square(places - [0.2, -0.1, 0.3]).sum(axis=1)), np.empty(30)
    values = 1000 * (bump - bump[-1])
    fit_hot_spot(places, values, values.mean(), shape)
    assert shape == pytest.approx(bump / np.ptp(bump), abs=1e-3)

    beyond, shapes = places @ places[5] > 0.2, np.zeros((2, 30))
    fit_edges(places, 6.0 * beyond, 6 * beyond.mean(), shapes)
    assert np.array_equal(shapes[0] != shapes[0, -1], beyond)
