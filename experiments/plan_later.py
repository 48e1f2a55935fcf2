"""Does a plan hold later? python -m experiments.plan_later

Plans from the first 28 days of `appliances`, and runs the plan on each whole fortnight that follows.
"""

import tomllib

import wsn_agents
from experiments import reference
from wsn_agents.files.readings import read_readings

FORTNIGHT = 14 * 144


def later_errors(folder, name, target):
    values = read_readings(folder / "data/appliances/readings.csv.gz", types=(name,)).values
    planned = wsn_agents.plan(values[: 2 * FORTNIGHT], target={name: target}, progress=False)
    choice, scenario = planned.summary["choice"], tomllib.loads(planned.scenario_toml)
    errors = []
    for first in range(2 * FORTNIGHT, len(values) - FORTNIGHT + 1, FORTNIGHT):
        scenario["data"]["readings"] = values[first : first + FORTNIGHT]
        summary = wsn_agents.run(scenario, seed=first, engine={"kind": "local"}, progress=False).summary
        errors.append(summary["rmse"][choice["method"]][name])
    return choice, errors


if __name__ == "__main__":
    for name, target in (("temperature", 0.2), ("humidity", 1.5)):
        choice, errors = later_errors(reference.FOLDER, name, target)
        print(f"{name} within {target}: rho {choice['rho']}, {choice['policy']}, {choice['method']}")
        print("  " + " ".join(f"{error:.3f}" for error in errors))
