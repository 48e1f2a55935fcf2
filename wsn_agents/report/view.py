"""Where each sensor goes on the paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from wsn_agents.arrays import Floats
from wsn_agents.report.style import FAINT, GREY, SMALL
from wsn_agents.report.wording import number

DOT_LIMIT = 3_000  # sensors; more are averaged in the cells of a grid
_CELLS_ACROSS, _SENSORS_A_CELL = 160, 6
_FLOOR_LIMIT = 6
_SHEAR, _DEPTH = 0.45, 0.5  # how far right and up a metre of y moves a point in an oblique view
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass(frozen=True)
class View:
    points: Floats  # (sensor, 2)
    sink: Floats
    floors: dict[str, Floats]  # the outline of each, by label
    remark: str  # how the picture departs from a plan in metres; empty if it is one

    @property
    def dot_area(self) -> float:
        """In square points."""
        return float(np.clip(9_000 / len(self.points), 5, 130))

    @property
    def span(self) -> float:
        return float(np.ptp(self.points, axis=0).max()) or 1.0

    def frame(self, ax: Axes) -> None:
        """Set the scale and label it, and draw any floors."""
        for label, outline in self.floors.items():
            ax.fill(*outline.T, facecolor="#f4f6f8", edgecolor=FAINT, linewidth=0.8, zorder=0)
            ax.annotate(
                label, outline[1], (4, 0), textcoords="offset points", fontsize=SMALL - 1, color=GREY, va="bottom"
            )  # fmt: skip
        ax.set_aspect("equal", adjustable="datalim")
        ax.margins(0.06 if len(self.points) <= DOT_LIMIT else 0.01)
        if self.remark:
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set_visible(False)
            ax.set_xlabel(self.remark, color=GREY, fontsize=SMALL)
        else:
            ax.set(xlabel="x (m)", ylabel="y (m)")
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    def paint(self, ax: Axes, values: Floats, colours: Any, scale: Normalize) -> Any:
        """Colour the sensors by value. Those without one are hollow, or left out of their cell's mean."""
        known = np.isfinite(values)
        values = np.clip(values[known], -1e150, 1e150)
        if len(self.points) <= DOT_LIMIT:
            ax.scatter(
                *self.points[~known].T, s=self.dot_area / 2, facecolors="none", edgecolors=GREY, lw=0.6
            )
            return ax.scatter(
                *self.points[known].T, s=self.dot_area * 1.3, c=values, cmap=colours, norm=scale,
                edgecolors=GREY, linewidths=0.4 * (len(self.points) <= 500),
            )  # fmt: skip
        across = min(_CELLS_ACROSS, int((len(self.points) / _SENSORS_A_CELL) ** 0.5))
        corner, side = self.points.min(axis=0), self.span / across
        cells = np.minimum((self.points - corner) / side, across - 1).astype(int)
        columns, rows = cells.max(axis=0) + 1
        cell = (cells[:, 1] * columns + cells[:, 0])[known]
        with np.errstate(invalid="ignore"):
            means = np.bincount(cell, values, rows * columns) / np.bincount(cell, minlength=rows * columns)
        return ax.imshow(
            means.reshape(rows, columns), colours, scale, origin="lower", interpolation="nearest", zorder=0.5,
            extent=(corner[0], corner[0] + columns * side, corner[1], corner[1] + rows * side),
        )  # fmt: skip


def view_of(data: xr.Dataset) -> View:
    places = np.vstack([data["position"].values, data["sink_position"].values]).astype(float)
    floors: dict[str, Floats] = {}
    remarks = []
    if places.shape[1] == 3 and np.ptp(places[:-1, 2]) > 0:
        sides = " × ".join(number(side) for side in np.ptp(places[:-1], axis=0))
        places, floors = _oblique(places)
        remarks.append(f"{sides} m, seen obliquely" + (" with the floors pulled apart" if floors else ""))
    if not data.attrs.get("located", 1):
        remarks = ["A drawing: the sensors have no positions"]
    points = places[:-1, :2]
    if len(points) <= DOT_LIMIT and (spread := _spread_out(points)) is not None:
        points = spread
        remarks.append("Sensors in one place are spread out")
    return View(points, places[-1, :2], floors, "\n".join(remarks))


def _oblique(places: Floats) -> tuple[Floats, dict[str, Floats]]:
    """Project sensors and, last, the sink. A few distinct heights are floors, drawn one above another."""

    def project(x: Any, y: Any, height: Any) -> Floats:
        return np.column_stack([x + _SHEAR * y, _DEPTH * y + height])

    x, y, z = places.T
    levels = np.unique(z[:-1])
    if len(levels) > _FLOOR_LIMIT:
        return project(x, y, z), {}
    low, high = places[:-1, :2].min(axis=0), places[:-1, :2].max(axis=0)
    margin = 0.08 * ((high - low).max() or 1.0)
    (left, front), (right, back) = low - margin, high + margin
    heights = np.arange(len(levels)) * (_DEPTH * (back - front) + margin / 2)
    corners = np.array([left, right, right, left]), np.array([front, front, back, back])
    floors = {f"z = {level:g} m": project(*corners, at) for level, at in zip(levels, heights, strict=True)}
    return project(x, y, np.interp(z, levels, heights)), floors


def _spread_out(points: Floats) -> Floats | None:
    """Sensors that would hide each other, set in a spiral about their place. None if there are none."""
    _, place, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return None
    rank = np.empty(len(points))
    rank[np.argsort(place.ravel(), kind="stable")] = np.concatenate([np.arange(count) for count in counts])
    step = (np.ptp(points, axis=0).max() or 1.0) * min(0.05, 0.3 / len(points) ** 0.5)
    angle = _GOLDEN_ANGLE * rank
    return points + (step * rank**0.5)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
