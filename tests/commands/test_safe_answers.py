"""Possible values and faulty readings, through `reconstruct`, `denoise` and `run`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from experiments import safe_answers
from wsn_agents import denoise, reconstruct, run
from wsn_agents.cli import app
from wsn_agents.files.readings import read_readings, write_readings
from wsn_agents.sink.methods import METHODS

NODES = pd.DataFrame({"node": list("abcdef"), "x": range(6), "y": 0})


def labelled(**types):
    values = np.stack(list(types.values()), axis=2)
    return xr.DataArray(
        values, {"time": range(len(values)), "node": NODES["node"].tolist(), "type": [*types]}
    )


def station(slots=96):
    rng = np.random.default_rng(0)
    wave = np.sin(np.arange(slots)[:, None] / 5 + rng.random(6)) + rng.normal(0, 0.05, (slots, 6))
    return labelled(
        light=500 * wave.clip(0) ** 3 + rng.random(wave.shape),
        humidity=99.9 - 40 * wave.clip(0) ** 3 - rng.random(wave.shape),
        wind_direction=30 * wave % 360,
        energy=rng.poisson(9 * wave.clip(0)).cumsum(axis=0) * rng.random(6),
        door=1.0 * (wave > 0),
    )


def thinned(truth, rho=0.4):
    return truth.copy(data=safe_answers.thinned(truth.values, rho))


def assert_possible(values, *, mean=True):
    light, humidity, direction, energy, door = np.moveaxis(np.asarray(values), -1, 0)
    assert np.nanmin(light) >= 0 and np.nanmin(humidity) >= 0 and np.nanmax(humidity) <= 100
    assert np.nanmin(direction) >= 0 and np.nanmax(direction) <= 360
    assert not (pd.DataFrame(energy).ffill().diff() < 0).any(axis=None)
    assert set(door[~np.isnan(door)]) == {0, 1}
    if mean:
        assert np.nanquantile(np.abs((direction + 180) % 360 - 180), 0.99) < 60


def heated():
    rng = np.random.default_rng(0)
    truth = 21 + 3 * np.sin(np.arange(200)[:, None] / 9) + rng.normal(0, 0.05, (200, 6))
    readings = truth.copy()
    readings[:, 1] = np.minimum(truth[:, 1] + 8 * (np.arange(200) - 120).clip(0), 122.15)
    return labelled(temperature=truth), labelled(temperature=readings)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_possible_values(method):
    given = thinned(station(48 if method == "cp" else 96))
    result = reconstruct(given, method=method)
    assert_possible(result["reconstruction"])
    xr.testing.assert_equal(result["reconstruction"].where(given.notnull()), result["readings"])
    assert list(result.summary["kinds"].values()) == ["0..", "0..100", "circular", "cumulative", "on-off"]
    assert "wind_direction is an angle from 0 to 360" in " ".join(result.summary["notes"])
    assert result.summary["expected_rmse"]["wind_direction"] < 30


def test_intervals_are_possible_and_cover_the_truth():
    truth = station(200)
    result = reconstruct(thinned(truth))
    lower, upper, gaps = result["lower"].values, result["upper"].values, result["readings"].isnull().values
    assert_possible(lower, mean=False)
    assert_possible(upper, mean=False)
    inside = (lower <= truth.values) & (truth.values <= upper)
    inside[..., 2] = ((truth.values - lower) % 360 <= (upper - lower) % 360)[..., 2]
    assert ((inside & gaps).sum(axis=(0, 1)) > 0.8 * gaps.sum(axis=(0, 1))).all()


def test_a_counter_is_not_drawn_down_towards_its_reset():
    counts = np.tile(np.arange(60.0)[:, None] % 30, 6)
    counts[27:31] = np.nan
    filled = reconstruct(labelled(pulses=counts), method="linear")["reconstruction"].values[26:32, 0, 0]
    assert (np.diff(filled[:-1]) >= 0).all() and (filled[0], filled[-1]) == (26, 1)


@pytest.mark.parametrize("own_share", [0.2, 1])
def test_a_wind_that_crosses_north_is_followed_as_well_as_by_sine_and_cosine(own_share):
    default, interpolated = safe_answers.wind_errors(own_share, 0)
    assert default <= 1.1 * interpolated


@pytest.mark.parametrize("method", ["local-gp", "eb", "moving-average"])
def test_every_filter_gives_possible_values(method):
    given = station(30)
    result = denoise(given, NODES, range=2, method=method, sigma=10)
    assert_possible(result["filtered"])
    assert [change > 0 for change in result.summary["rms_change"].values()] == [True] * 3 + [False] * 2


@pytest.mark.parametrize("scope", ["cluster", "neighbourhood"])
def test_a_run_gives_possible_values_across_blocks(scope):
    result = run(
        data={"readings": station(), "blocks": "all", "noise": {"light": 20, "wind_direction": 3}},
        topology={"kind": "ring"},
        gossip={"scope": scope},
        sampling={"block": 32, "rho": 0.5},
        filter={"method": "moving-average"},
        sink={"methods": ["cs", "smoother"]},
        engine={"kind": "local"},
        progress=False,
    )
    for values in result["reconstruction"]:
        assert_possible(values)
    assert result["smoother_lower"].min() >= 0
    assert result["filtered"].sel(type="light").min() >= 0
    assert result.summary["rmse"]["smoother"]["wind_direction"] < 15


def test_a_faulty_mote_is_named_and_kept_out_of_a_silent_neighbours_estimate():
    truth, given = heated()
    given = thinned(given).where(given["node"] != "c")
    result = reconstruct(given, NODES)
    assert abs(result["reconstruction"] - truth).where(given.isnull()).max() < 3
    xr.testing.assert_equal(result["reconstruction"].where(given.notnull()), result["readings"])
    assert result.summary["faults"] == {"temperature": {"b": {"out-of-range": (given > 27).sum()}}}
    assert "at node b (out-of-range)" in " ".join(result.summary["notes"])


def test_a_stuck_mote_holds_its_value_and_a_dead_one_keeps_its_gaps():
    given = heated()[0]
    given.loc[:, "a"], given.loc[:, "b"], given.loc[50:149, "c"] = 20.0, 122.15, 22.0
    given = thinned(given)
    result = reconstruct(given, method="linear")
    filled = result["reconstruction"].sel(type="temperature")
    assert (filled.sel(node="a") == 20).all() and (filled.loc[60:140, "c"] == 22).all()
    assert filled.sel(node="b").count() == given.sel(node="b").count()
    assert "too few sound readings at node b" in result.summary["notes"][-1]


def test_faulty_readings_are_replaced_only_on_request(tmp_path, monkeypatch):
    truth, given = heated()
    monkeypatch.chdir(tmp_path)
    write_readings(given, "in.csv")
    options = "in.csv --out out.csv --replace-faulty --faults-out flags.csv --upper-out upper.csv"
    assert CliRunner().invoke(app, ["reconstruct", *options.split()]).exit_code == 0
    filled, flags, upper = (read_readings(f"{name}.csv").values.values for name in ("out", "flags", "upper"))
    assert np.array_equal(flags == 1, given > 27) and np.array_equal(upper > filled, given > 27)
    assert abs(filled - truth.values).max() < 1
    stated = [*options.split(), "--force", "--kind", "temperature=free"]
    assert CliRunner().invoke(app, ["reconstruct", *stated]).exit_code == 0
    assert not (read_readings("flags.csv").values == 1).any()


def test_a_faulty_mote_spoils_no_neighbours_average():
    truth, given = heated()
    result = denoise(given, NODES, range=2, method="moving-average")
    assert abs(result["filtered"] - truth).where(given < 27).max() < 1
    xr.testing.assert_equal(result["filtered"].where(given > 27), result["readings"].where(given > 27))


def test_a_run_names_a_faulty_mote_and_does_not_score_against_it():
    result = run(
        data={"readings": heated()[1]},
        topology={"kind": "ring"},
        sampling={"block": 200, "rho": 0.5},
        filter={"sigma": 0.05},
        sink={"methods": ["smoother"]},
        engine={"kind": "local"},
        progress=False,
    )
    assert list(result.summary["faults"]["temperature"]) == ["b"]
    assert np.array_equal(result["fault"] > 0, result["received"] > 27)
    assert result.summary["rmse"]["smoother"]["temperature"] < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", safe_answers.RECORDINGS)
def test_no_method_gives_an_impossible_value_on_a_reference_recording(name, method, shared):
    assert safe_answers.impossible_estimates(name, method) == 0


@pytest.mark.parametrize(
    ("rho", "first_slot"), [(0.2, 2800), *(pytest.param(rho, 0, marks=pytest.mark.slow) for rho in (0.2, 1))]
)
def test_intels_faulty_motes_heat_nobody(rho, first_slot, shared):
    found = safe_answers.with_faulty_motes(rho, first_slot)
    assert found["hottest estimate"] <= 45
    assert first_slot or found["% of sound readings flagged"] <= 0.5
    assert found["% of the others"] > 95
