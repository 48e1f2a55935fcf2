"""Draws the README's picture: `python -m experiments.picture [FILE]`."""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import wsn_agents
from wsn_agents.report import draw_convergence, draw_network, draw_series

ROOT = Path(__file__).parents[1]
LOCAL = {"kind": "local"}


def main(path: Path) -> None:
    run = wsn_agents.run(sink={"methods": ["smoother"], "fit": "within-noise"}, engine=LOCAL)
    healing = wsn_agents.consensus(ROOT / "topologies" / "split_and_heal.toml", engine=LOCAL)
    figure = Figure(figsize=(12.6, 3.5), dpi=130, layout="constrained")
    network, convergence, series = figure.subplots(1, 3, gridspec_kw={"wspace": 0.05})
    draw_network(run, network)
    draw_convergence(healing, convergence)
    draw_series(run, series, type="light", slots=slice(20, 280))
    figure.savefig(path)
    Image.open(path).convert("RGB").quantize().save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs" / "picture.png")
