"""CSMA against what ns-3's lr-wpan gave for the same layouts and loads."""

import csv

import numpy as np
import pytest

from experiments import reference
from tests.radio.traffic import SILENT, Traffic, totals
from wsn_agents.radio.air import EVERYONE

QUICK = (
    "link_110m_b20_T0.05", "link_120m_b20_T0.05", "clique_10_b50_T0.02144", "hidden_80_80_b50_T0.01",
    "visible_60_60_b50_T0.01", "geo_100_b50_T0.1", "star_10_10m_u50_T0.025", "star_10_85m_u50_T0.1",
)  # fmt: skip


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def judged_cases():
    rows = [] if reference.ABSENT else read(reference.FOLDER / "radio/cases.csv")
    return [
        pytest.param(row, id=row["case"], marks=() if row["case"] in QUICK else pytest.mark.slow)
        for row in rows
        if row["judged"] == "yes"
    ]


def traffic_of(case, folder, seed):
    radio = {
        "ref_loss_db": float(case["ref_loss_db"]),
        "sensitivity_dbm": float(case["sensitivity_dbm"]),
        "max_loss_db": float(case["max_loss_db"] or 1000),
        "margin_db": -6,
        "queue": int(case["periods"]),
    }
    layout = folder / case["layout"]
    traffic = Traffic("csma", {"path": layout}, radio, {"path_loss_exponent": float(case["exponent"])}, seed)
    links = np.full(traffic.network.size, SILENT)
    for node, row in enumerate(read(layout)):
        if row["sends"] == "1":
            links[node] = traffic.link(node, int(row["parent"])) if case["mode"] == "unicast" else EVERYONE
    return traffic.plan(int(case["payload"]), float(case["period_s"]), int(case["periods"]), links)


def measures(case, folder, seed):
    traffic = traffic_of(case, folder, seed)
    count = totals(traffic.run())
    return {
        "receptions_per_offered": count["received"] / count["offered"],
        "failure_share": count["busy_channel"] / count["offered"],
        "delivery": count["delivered"] / count["offered"],
        "attempts": count["sent"] / count["offered"],
        "delay_ms": traffic.totals[1] / max(traffic.totals[0], 1) / 1e6,
    }


@pytest.mark.parametrize("case", judged_cases())
def test_csma_agrees_with_ns3(shared, case):
    runs = [measures(case, shared / "radio", seed) for seed in range(int(case["seeds"]))]
    for name in filter(case.get, runs[0]):
        expected = float(case[name])
        allowed = 0.05 * expected + 0.01 + 3 * float(case[f"{name}_se"])
        assert np.mean([run[name] for run in runs]) == pytest.approx(expected, abs=allowed), name
