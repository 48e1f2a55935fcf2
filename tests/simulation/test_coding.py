"""What the sink has is what it decoded, and the ledger pays for those bytes."""

import numpy as np
import pytest

from experiments import reference
from tests.jobs import run
from wsn_agents import InputError
from wsn_agents.collection.packets import Format, encode

PLAIN = {"filter.method": "none", "sampling.block": 128, "sampling.rho": 1.0}
STEPS = {"temperature": 0.1, "humidity": 0.5, "light": 7.0}


def test_fewer_bits_cost_accuracy_and_save_energy():
    few, some, many = (
        run(set=PLAIN | {"data.noise": 0, "energy.bits_per_sample": n}).summary for n in (4, 8, 16)
    )
    assert few["snr_db"]["linear"] + 12 < some["snr_db"]["linear"] < many["snr_db"]["linear"] - 12
    assert few["energy_j"]["sending"] < some["energy_j"]["sending"] < many["energy_j"]["sending"]


@pytest.mark.parametrize("policy", ["random", "staggered", "adaptive"])
def test_samples_land_in_their_slots_whatever_is_lost(policy):
    changes = {"sampling.policy": policy, "sampling.rho": 0.7, "sampling.precision": STEPS, "data.blocks": 2}
    changes |= {"links.loss": 0.2, "energy.retries": 0, "energy.packet_bytes": 50}
    events = [{"slot": 9, "action": "crash", "nodes": [3]}, {"slot": 30, "action": "recover", "nodes": [3]}]
    result, sharded = (run(set=PLAIN | changes, events=events, shards=shards) for shards in (1, 4))
    received, step = result["received"].values, np.array(list(STEPS.values()))
    arrived = ~np.isnan(received)
    assert np.array_equal(received[arrived], (np.rint(result["measured"].values / step) * step)[arrived])
    assert 0 < arrived.sum() < result["measured"].count()
    assert sharded.summary["digest"] == result.summary["digest"]


def test_a_sensor_pays_for_its_real_packets():
    result = run(set=PLAIN | {"sampling.precision": STEPS})
    sent = [encode(Format(tuple(STEPS.values())), own) for own in result["filtered"].values.swapaxes(0, 1)]
    seconds = np.array([sum(5e-3 + 8 * (len(packet) + 10) / 150e3 for packet in own) for own in sent])
    np.testing.assert_allclose(result["energy"].sel(cause="sending"), seconds * 3.3 * (3.1e-2 + 1.16e-6))


def test_a_type_without_a_precision_keeps_its_fixed_rate():
    errors = run(set=PLAIN | {"sampling.precision": {"light": 10}}).summary["coding"]["largest_error"]
    assert 4.9 < errors["light"] <= 5 and 0 < errors["temperature"] < 0.002


@pytest.mark.parametrize("precision", [0, -1.0, {"pressure": 1.0}, {"light": 1e-300}, True])
def test_a_bad_precision_is_named(precision):
    with pytest.raises(InputError, match="precision"):
        run(set={"sampling.precision": precision})


@pytest.mark.slow
@pytest.mark.skipif(bool(reference.ABSENT), reason=str(reference.ABSENT))
def test_coded_packets_lead_the_best_public_tool_by_17_db():
    from experiments.coding import at_equal_bytes, cases

    size, lead, error = np.array([list(at_equal_bytes(name).values()) for name in cases().CASES]).T
    assert size.max() <= 1 and lead.mean() >= 17 and error.max() <= 0.5
