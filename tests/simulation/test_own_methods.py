"""Users' own sampling policies, filters and sink methods."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import wsn_agents
from wsn_agents import Filter, InputError, Reconstruction, SamplingPolicy, SinkMethod
from wsn_agents.draws import node_keys
from wsn_agents.sensing.filters import filter_neighbourhoods
from wsn_agents.sensing.sampling import choose_slots, schedule_bytes
from wsn_agents.sink.block import Block
from wsn_agents.sink.tiles import solve_tiled
from wsn_agents.topology.links import within_range

SOURCE = """
import numpy as np
import pandas as pd
from wsn_agents import Filter, SamplingPolicy

class Restless(SamplingPolicy):
    def sample(self, mote):
        slot = int(mote.rng.integers(3))
        while slot < mote.slots and mote.left:
            slot += 2 if mote.read(slot)[0] > 21 else 4

class Mean(Filter):
    def combine(self, own, heard, offsets, sigma):
        return (own + np.nansum(heard, axis=1)) / (1 + np.isfinite(heard).sum(axis=1))

def lines(block):
    table = pd.DataFrame(block.samples.reshape(len(block.samples), -1))
    return table.interpolate(limit_direction="both").to_numpy().reshape(block.samples.shape)
"""
OWN = {"sampling.policy": "mine:Restless", "filter.method": "mine:Mean", "sink.methods": "mine:lines,linear"}
SMALL = {"sampling.block": 32, "sampling.rho": 0.5, "engine.kind": "local"}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def run(*changes, **options):
    keys = SMALL | {key: value for change in changes for key, value in change.items()}
    return wsn_agents.run(set=keys, progress=False, **options)


def waves(slots=64):
    values = 21 + np.sin(np.arange(slots)[:, None, None] / 9 + np.arange(4)[:, None])
    return xr.DataArray(values, {"time": range(slots), "node": list("abcd"), "type": ["temperature"]})


class Level(SinkMethod):
    gives_sd = True

    def __init__(self, value=0.0):
        self.value = value

    def reconstruct(self, block):
        return Reconstruction(np.full(block.samples.shape, self.value), sd=np.ones(block.samples.shape))


def test_copies_of_the_built_in_methods_give_their_results(mine):
    own = run(OWN)
    built_in = run(OWN, {"filter.method": "moving-average", "gossip.scope": "neighbourhood"})
    np.testing.assert_allclose(own["filtered"], built_in["filtered"], atol=1e-9)
    np.testing.assert_allclose(*own["reconstruction"].sel(sink_method=["lines", "linear"]), atol=1e-9)
    assert (own.summary["policy"], own.summary["filter"]["method"]) == ("Restless", "Mean")
    assert own.summary["sampled_share"] == own["measured"].notnull().mean() < 0.5
    assert own.summary["energy_j"] == built_in.summary["energy_j"]


def test_a_filter_of_moments_runs_on_a_clusters_gossip():
    class Bayes(Filter):
        needs = "moments"

        def shrink(self, samples, mean, variance, sigma):
            return samples + sigma**2 / np.maximum(variance, sigma**2) * (mean - samples)

    own, built_in = (run({"filter.method": each, "sink.methods": "linear"}) for each in (Bayes(), "eb"))
    np.testing.assert_allclose(own["filtered"], built_in["filtered"], atol=1e-9)


def test_they_give_the_same_result_on_ray_and_in_a_sweep(mine, ray_cluster):
    large = {"topology.kind": "grid", "topology.nodes": 81}  # two tiles, solved as tasks
    here, there = run(OWN, large), run(OWN, large, {"engine.kind": "ray", "engine.shards": 2})
    xr.testing.assert_equal(here["reconstruction"], there["reconstruction"])
    study = {"command": "run", "vary": {"sampling.policy": ["random", "mine:Restless"]}}
    swept = wsn_agents.sweep(
        {"study": study}, set=SMALL | OWN | large | {"engine.kind": "ray"}, progress=False
    )
    assert swept["snr_db.lines"].values.ravel()[1] == here.summary["snr_db"]["lines"]


def test_a_saved_scenario_runs_again_and_an_edit_is_another_run(mine):
    first = run(OWN, out="saved")
    again = wsn_agents.run("saved/scenario.toml", progress=False)
    assert again.summary["digest"] == first.summary["digest"]
    mine.write_text(SOURCE.replace("else 4", "else 5"))
    assert run(OWN).summary["digest"] != first.summary["digest"]
    with pytest.raises(InputError, match="your code"):
        run(OWN, out="saved", resume=True)


def test_a_plan_weighs_them(mine):
    keys = {"sampling.policy": "mine:Restless", "sink.methods": [Level(), "mine:lines"], "sampling.block": 64}
    result = wsn_agents.plan(waves(), target={"temperature": 0.1}, set=keys, progress=False)
    choice = result.summary["choice"]
    assert (choice["policy"], choice["method"], choice["confirmed"]) == ("Restless", "lines", True)
    assert f'sink.methods="{mine}:lines"' in choice["set"]


def test_objects_of_one_class_are_told_apart_and_not_saved_as_the_class():
    result = run({"sink.methods": [Level(-5), Level(7), Level], "filter.method": "none"})
    gaps = result["reconstruction"].where(result["received"].isnull()).sel(type="light")
    assert gaps.max(("time", "node")).to_series().to_dict() == {"Level": 0, "Level-2": 7, "Level-3": 0}
    assert result["Level-2_upper"].where(result["received"].isnull()).max() == pytest.approx(8.645)
    saved = tomllib.loads(result.scenario_toml)
    assert saved["sink"]["methods"][0] == "given from Python"
    with pytest.raises(InputError, match="was an object in Python"):
        wsn_agents.run(saved)


def test_the_file_commands_take_them(mine):
    given = waves().where(waves()["time"] % 3 == 0)
    own, built_in = (wsn_agents.reconstruct(given, method=each) for each in ("mine:lines", "linear"))
    assert own.summary["expected_rmse"] == pytest.approx(built_in.summary["expected_rmse"])
    nodes = pd.DataFrame({"node": list("abcd"), "x": range(4), "y": 0})
    own, built_in = (
        wsn_agents.denoise(given, nodes, range=1, method=m) for m in ("mine:Mean", "moving-average")
    )
    xr.testing.assert_allclose(own["filtered"], built_in["filtered"])


@given(st.integers(0, 99), st.permutations(range(4)))
def test_a_sensor_samples_the_same_in_any_company(seed, order):
    class Forgetful(SamplingPolicy):
        def __init__(self):
            self.seen = []

        def sample(self, mote):
            for slot in np.sort(mote.rng.permutation(mote.slots)[: mote.budget - len(self.seen)]):
                self.seen.append(mote.read(slot))

    readings, keys = waves(20).values, node_keys(list("abcd"))
    together = choose_slots(Forgetful(), readings, keys, rho=0.3, seed=seed, start=0)
    apart = choose_slots(Forgetful(), readings[:, order[:2]], keys[order[:2]], rho=0.3, seed=seed, start=0)
    assert np.array_equal(apart, together[:, order[:2]]) and (together.sum(axis=0) == 6).all()


def test_only_a_policy_that_pays_for_its_slots_sees_the_readings():
    seen = []

    class Blind(SamplingPolicy):
        follows_readings = False

        def sample(self, mote):
            seen.append(mote.read(0))

    choose_slots(Blind, waves().values, node_keys(list("abcd")), rho=0.5, seed=0, start=0)
    assert len(seen) == 4 and np.isnan(seen).all()
    assert (schedule_bytes(Blind, 512, 8), schedule_bytes(lambda mote: None, 512, 8)) == (0, 9)


def test_a_method_may_ask_for_the_whole_network():
    class Count(SinkMethod):
        def reconstruct(self, block):
            return np.full(block.samples.shape, block.samples.shape[1])

    block, whole = Block(np.array([0, np.nan])[:, None, None] * np.ones((1, 100, 1))), Count()
    whole.tiled = False
    assert solve_tiled(Count, block).values.max() <= 64
    assert solve_tiled(whole, block).values.max() == 100


def test_a_filter_cannot_fill_gaps():
    samples, places = np.array([[[1.0], [np.nan], [3.0]]]), np.arange(3.0)[:, None] * [1, 0]
    values, gamma = filter_neighbourhoods(lambda *_: [[3.0]], samples, *within_range(places, 1), places, 0)
    np.testing.assert_array_equal([values.ravel(), gamma.ravel()], [[3, np.nan, 3], [1, np.nan, 0]])


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sampling.policy", "mine:Absent", "has no sampling policy called 'Absent'"),
        ("sampling.policy", "yours:Restless", "module 'yours' was not found"),
        ("sampling.policy", "mine:Mean", "Mean is not a sampling policy"),
        ("sampling.policy", 3, "int is not a sampling policy"),
        ("sampling.policy", SamplingPolicy, "has no method `sample`"),
        ("sampling.policy", lambda mote: [mote.read(5), mote.read(4)], r"line \d+: .* from 6 to 31"),
        ("sampling.policy", lambda mote: [*map(mote.read, range(32))], "all 16 samples are used"),
        ("filter.method", lambda own: own, "TypeError in the filter <lambda>: .* argument"),
        ("filter.method", lambda own, *_: own[0], r"gave shape \(3,\) for values. Return shape \(32, 3\)"),
        ("sink.methods", lambda block: 1 / 0, r"test_own_methods.py, line \d+: ZeroDivisionError"),
        ("sink.methods", lambda block: None, "gave a NoneType for values"),
        ("sink.methods", Level(np.inf), "gave infinite values"),
    ],
)
def test_mistakes_are_explained(key, value, message, mine):
    with pytest.raises(InputError, match=message):
        run({"filter.method": "none", "sink.methods": "linear", key: value})
