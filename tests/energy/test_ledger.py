import numpy as np
import pydantic
import pytest

from wsn_agents.energy.ledger import CAUSES, battery_life_days, sensing_joules
from wsn_agents.energy.power import message_cost, payload_cost
from wsn_agents.energy.settings import EnergySettings

DEVICE = EnergySettings()


def spent(types, device=DEVICE, samples=1, slots=1):
    return dict(
        zip(
            CAUSES, sensing_joules(device, np.array([samples]), types, np.array([slots]), 600)[0], strict=True
        )
    )


@pytest.mark.parametrize(("payload", "packets"), [(0, 1), (1, 1), (117, 1), (118, 2), (3072, 27)])
def test_each_packet_pays_for_a_header_and_a_set_up(payload, packets):
    size = payload + 10 * packets
    seconds = packets * 5e-3 + size * 8 / 150e3
    expected = (packets, size, seconds * 3.3 * 0.03100116, seconds * 3.3 * 0.01800016)
    assert message_cost(DEVICE, payload) == pytest.approx(expected, rel=1e-12)


def test_riding_bytes_cost_what_they_add_to_a_packet():
    added = np.subtract(message_cost(DEVICE, 60), message_cost(DEVICE, 50))
    assert payload_cost(DEVICE, 10) == pytest.approx(added)


def test_one_acquisition_serves_temperature_and_humidity_and_other_types_have_their_own():
    one = spent(["temperature"])
    assert spent(["Temperature", "humidity"])["sampling"] == one["sampling"]
    assert spent(["co2", "wind"])["sampling"] == pytest.approx(2 * one["sampling"])
    assert spent(["co2", "wind"])["storage"] == pytest.approx(2 * one["storage"])


def test_storage_follows_the_bits():
    narrow = spent(["light"], EnergySettings(bits_per_sample=8))
    assert narrow["storage"] == pytest.approx(spent(["light"])["storage"] / 2)


def test_a_sensor_that_never_lived_spends_nothing():
    assert not any(spent(["light"], samples=0, slots=0).values())


def test_battery_life():
    days = battery_life_days(EnergySettings(battery_j=100), np.array([1.0, 0.0]), 43_200)
    assert days.tolist() == [50, np.inf]


def test_a_header_must_leave_room():
    with pytest.raises(pydantic.ValidationError, match="energy.packet_bytes"):
        EnergySettings(header_bytes=127)
