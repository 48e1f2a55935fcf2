"""No failure makes a run look better."""

import numpy as np
import pytest

from tests.jobs import run
from wsn_agents.commands.run import describe
from wsn_agents.report.answer import run_answer
from wsn_agents.report.series import typical_sensor
from wsn_agents.sensing.kinds import FREE, parse_kind
from wsn_agents.sink.last_resort import with_guesses

PLAIN = {"filter.method": "none", "sampling.rho": 1.0, "data.noise": 0.0, "sampling.block": 96}


@pytest.mark.parametrize("seed", range(4))
def test_a_lost_series_is_scored_by_the_mean_of_the_others(seed):
    whole = run(set=PLAIN, seed=seed).summary
    result = run(set=PLAIN, seed=seed, events=[{"slot": 0, "action": "crash", "share": 0.3}])
    rebuilt, summary = result["reconstruction"][0], result.summary
    rmse = np.sqrt(((rebuilt.fillna(rebuilt.mean("node")) - result["truth"]) ** 2).mean(["time", "node"]))
    assert list(summary["rmse"]["linear"].values()) == pytest.approx(rmse.values)
    assert all(summary["rmse"]["linear"][name] > whole["rmse"]["linear"][name] for name in summary["types"])
    assert summary["snr_db"]["linear"] < whole["snr_db"]["linear"]
    assert summary["guessed_series"]["linear"] == int(rebuilt.isnull().any("time").sum()) > 0
    assert summary["unscored_series"]["linear"] == 0 and "best guess" in describe(summary)


@pytest.mark.parametrize("seed", range(3))
def test_crashes_improve_no_series_even_where_a_mean_of_others_would_beat_the_method(seed):
    sparse = {"sampling.rho": 0.05, "sampling.block": 64, "data.blocks": 2, "filter.method": "none"}
    result = run(set=sparse, seed=seed, events=[{"slot": 64, "action": "crash", "share": 0.4}])
    lost = result.data.sel(node=~result["alive"])
    before = np.sqrt(((lost["reconstruction"] - lost["truth"]) ** 2).mean("time"))
    assert (lost["rmse"] >= before * (1 - 1e-9)).all() and np.isclose(lost["rmse"], before).any()


def test_a_guess_from_an_earlier_block_is_not_drawn_toward_the_survivors():
    usual, values = np.array([[[0.0], [10.0], [100.0]]]), np.array([[[1.0], [13.0], [np.nan]]])
    assert with_guesses(values, [FREE], usual)[0, 2, 0] == 102


def test_a_guess_keeps_a_nodes_offset_outlasts_a_silence_and_goes_round_a_circle():
    nan = np.nan
    values = np.array([[1.0, 3.0], [5.0, nan], [nan, nan]])[..., None]
    assert with_guesses(values, [FREE])[..., 0].tolist() == [[1, 3], [5, 6], [4.5, 6]]
    angles = np.array([[[350.0], [30.0], [nan]]])
    assert with_guesses(angles, [parse_kind("circular")])[0, 2, 0] == pytest.approx(10)


def test_a_crashed_sensor_has_no_battery_life_and_time_down_lengthens_none():
    whole = run(set=PLAIN)
    leaves = [str(node) for node in np.setdiff1d(np.arange(23), whole["parent"])[:2]]
    events = [
        {"slot": 1, "action": "crash", "nodes": leaves},
        {"slot": 48, "action": "recover", "nodes": leaves[1:]},
    ]
    result = run(set=PLAIN, events=events)
    days = result["battery_days"]
    assert days["node"][days.isnull()].values.tolist() == leaves[:1]
    assert float((days / whole["battery_days"]).sel(node=leaves[1])) == pytest.approx(1, rel=0.01)
    assert result.summary["battery_days"]["median"] == float(days.median())
    spent = result["energy"].sel(node=result.summary["shortest_lived"])
    assert list(result.summary["shortest_lived_j"].values()) == spent.values.tolist()


def test_a_network_that_has_crashed_has_no_score_and_no_battery_life():
    summary = run(set=PLAIN, events=[{"slot": 3, "action": "crash", "share": 1.0}]).summary
    assert summary["battery_days"] == {"shortest": None, "median": None}
    assert summary["snr_db"]["linear"] is None and "unlimited" not in describe(summary)
    assert "battery goes first" not in " ".join(run_answer(summary).sentences)


def test_a_stuck_sensor_changes_its_readings_and_not_the_truth():
    noisy = PLAIN | {"data.noise": 0.1}
    whole = run(set=noisy)
    result = run(set=noisy, events=[{"slot": 10, "action": "set-reading", "nodes": [3], "value": 30.0}])
    np.testing.assert_array_equal(result["truth"], whole["truth"])
    assert (result["measured"].sel(node="3")[10:] == 30).all()
    assert result.summary["snr_db"]["linear"] < whole.summary["snr_db"]["linear"]


def test_the_typical_sensor_is_chosen_on_scored_cells_alone():
    result = run(set={"filter.method": "none"})
    result.data["scored"][0] = False
    typical = typical_sensor(result, 0)
    result.data["truth"][0, typical] = 1e6
    assert typical_sensor(result, 0) == typical
