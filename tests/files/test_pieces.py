from collections import Counter

import numpy as np
import pytest
import xarray as xr

from wsn_agents.files.results.pieces import Piece, pieced

DIMS = ("time", "node", "type")


def cut_up(values, districts, block, reads):
    """`districts` gives each sensor's. `reads` counts by (district, block)."""

    def piece(district, start):
        nodes, slots = np.flatnonzero(districts == district), slice(start, start + block)

        def read():
            reads[district, start // block] += 1
            return values[slots, nodes]

        return Piece({"time": slots, "node": nodes}, read)

    pieces = [piece(d, start) for start in range(0, len(values), block) for d in np.unique(districts)]
    return pieced(DIMS, values.shape, values.dtype, pieces, {"units": "K"})


@pytest.fixture
def case():
    rng, reads = np.random.default_rng(0), Counter()
    values = rng.normal(size=(10, 12, 3))
    districts = np.array([0, 0, 0, 1, 2, 1, 1, 2, 2, 3, 3, 1])
    return xr.DataArray(cut_up(values, districts, 4, reads)), xr.DataArray(values, dims=DIMS), reads


@pytest.mark.parametrize(
    "key",
    [
        {},
        {"node": -1},
        {"time": 9, "node": 4, "type": 2},
        {"time": slice(3, 9, 2), "node": slice(None, None, -3)},
        {"time": [8, 1, 1], "node": [11, 3, 4], "type": [0, 2]},
        {"time": [1, 1, 3], "node": [2, 2, 6], "type": 1},
        {"time": xr.Variable("point", [9, 0, 4]), "node": xr.Variable("point", [1, 7, 7])},
        {"node": slice(5, 5)},
        {"node": np.arange(12) % 5 == 0},
    ],
)
def test_a_selection_is_that_of_the_whole_array(case, key):
    lazy, whole, reads = case
    chosen = lazy.isel(key)
    assert not reads
    xr.testing.assert_equal(chosen.load(), whole.isel(key))
    assert set(reads.values()) <= {1}


def test_only_touched_pieces_are_read(case):
    lazy, _, reads = case
    lazy.copy(deep=True).isel(node=4, time=slice(3, 5)).load()  # within the bounds of district 1 too
    assert reads == {(2, 0): 1, (2, 1): 1}


def test_an_axis_of_one_may_be_left_out():
    pieces = [Piece({"method": slice(at, at + 1)}, lambda at=at: np.full(3, at)) for at in range(2)]
    assert pieced(("method", "node"), (2, 3), int, pieces).values.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert pieced(("method", "node"), (0, 3), int, []).values.shape == (0, 3)


def test_pieces_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not tile"):
        pieced(("node",), (4,), float, [Piece({"node": slice(3)}, lambda: np.zeros(3))])
    with pytest.raises(IndexError, match="ascend"):
        pieced(("node",), (2,), float, [Piece({"node": np.array([1, 0])}, lambda: np.zeros(2))])
    with pytest.raises(ValueError, match=r"shape \(3, 2\)"):
        pieced(("time", "node"), (2, 3), float, [Piece({}, lambda: np.zeros((3, 2)))]).load()
