"""The channel that carries the main job's turns."""

import numpy as np
import pytest

from wsn_agents.energy.settings import EnergySettings
from wsn_agents.radio import tally
from wsn_agents.radio.accounts import settle
from wsn_agents.radio.air import DATA, EVERYONE, SECOND
from wsn_agents.radio.channel import Setup, Situation
from wsn_agents.radio.contended import ContendedChannel
from wsn_agents.radio.idle import idle_shares
from wsn_agents.radio.scheduled import ScheduledChannel
from wsn_agents.radio.settings import RadioSettings
from wsn_agents.topology.settings import LinkSettings


def opened(network, mac="cps", retries=30, **links):
    everywhere, radio = np.ones(len(network.indices), bool), RadioSettings(mac=mac)
    setup = Setup(network, everywhere, LinkSettings(**links), radio, EnergySettings(retries=retries), 0)
    channel = (ContendedChannel if radio.contended else ScheduledChannel)(setup)
    channel.situate(Situation(np.ones(network.size, bool), everywhere, network.positions))
    return channel


def offers(count, size=100, sender=0, to=1):
    return np.array([(sender, number, size, DATA, to, sender) for number in range(count)])


def test_loss_retries_and_duplicates_follow_their_closed_forms(wired):
    count, up, down = 20_000, 0.6, 0.7
    channel = opened(wired(2, [(0, 1, up, down)]), retries=2)
    fates, counts = channel.carry(offers(count), 1), channel.tally.sum(axis=(0, 2))
    attempts = sum((1 - up * down) ** k for k in range(3))
    assert count - len(fates.arrivals) == pytest.approx(count * 0.4**3, rel=0.1)
    assert len(fates.refused) == pytest.approx(count * (1 - up * down) ** 3, rel=0.05)
    assert counts[tally.RETRIES] == pytest.approx(count * (attempts - 1), rel=0.03)
    assert counts[tally.DUPLICATES] == pytest.approx(count * (attempts * up - (1 - 0.4**3)), rel=0.06)


@pytest.mark.parametrize("to", [1, EVERYONE])
@pytest.mark.parametrize(("burst", "run"), [(None, 1 / 0.7), (1, 1 / 0.7), (6, 6)])
def test_bursts_keep_the_loss_rate_and_have_their_length(wired, burst, run, to):
    fates = opened(wired(2, [(0, 1, 0.7, 1)]), retries=0, burst=burst).carry(offers(15_000, to=to), 1)
    lost = ~np.isin(np.arange(15_000), fates.arrivals[:, 2])
    assert lost.mean() == pytest.approx(0.3, abs=0.03)
    assert lost.sum() / (np.diff(lost.astype(int)) == 1).sum() == pytest.approx(run, rel=0.1)


@pytest.mark.parametrize("to", [1, EVERYONE])
def test_a_message_of_several_frames_needs_them_all(wired, to):
    channel = opened(wired(2, [(0, 1, 0.6, 1)]), retries=0)
    arrivals = channel.carry(offers(5000, 250, to=to), 1).arrivals
    assert (arrivals[:, 2] >= 0).sum() == pytest.approx(5000 * 0.6**3, rel=0.1)
    assert channel.tally[DATA, tally.BYTES, 0] == 5000 * 280


@pytest.mark.parametrize("mac", ["csma", "tsch"])
def test_a_sender_learns_which_packets_were_not_acknowledged(wired, mac):
    network = wired(3, [(0, 1), (1, 2)])
    channel = opened(network, mac)
    channel.situate(Situation(np.array([True, True, False]), np.ones(4, bool), network.positions))
    assert channel.carry(offers(5), 5).arrivals.tolist() == [[1, 0, number] for number in range(5)]
    fates = channel.carry(offers(2, sender=1, to=2), 5)
    assert fates.refused.tolist() == [[1, 0], [1, 1]] and not len(fates.arrivals)
    assert channel.tally[DATA, tally.RETRIES, 1] == 2 * {"csma": 3, "tsch": 7}[mac]


@pytest.mark.parametrize("mac", ["csma", "tsch"])
def test_idling_and_traffic_add_up_to_the_mediums_own_accounts(wired, mac):
    channel = opened(wired(3, [(0, 1), (1, 2)]), mac)
    channel.carry(np.vstack([offers(8), offers(8, sender=2)]), 8)
    seconds = 17 * 31 * 397 / 100  # all of TSCH's slotframes end together
    accounts, (listening, sending) = (
        settle(channel.air, round(seconds * SECOND)),
        idle_shares(channel.setup.radio),
    )
    own = channel.tally.sum(axis=0)
    assert own[tally.LISTENING_S] + listening * seconds == pytest.approx(accounts.listening, rel=1e-9)
    assert own[tally.SENDING_S] + sending * seconds == pytest.approx(accounts.sending.sum(axis=0), rel=1e-9)
