import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsn_agents.topology import graph as arrays
from wsn_agents.topology.structure import cut_vertices, diameter_bounds

graphs = st.builds(nx.gnm_random_graph, st.integers(1, 40), st.integers(0, 90), st.integers(0, 999))


@given(graphs)
def test_the_reverse_of_a_link_swaps_its_ends(as_arrays, graph):
    indptr, indices = as_arrays(graph)
    back = arrays.reverse_links(indptr, indices)
    assert np.array_equal(indices[back], arrays.rows(indptr))
    assert np.array_equal(arrays.rows(indptr)[back], indices)
    assert np.array_equal(arrays.find_links(indptr, indices, indices, arrays.rows(indptr)), back)


@given(graphs)
def test_components_leave_out_closed_links_and_the_dead(as_arrays, graph):
    indptr, indices = as_arrays(graph)
    alive = np.arange(len(graph)) % 5 != 0
    labels = arrays.components(indptr, indices, (arrays.rows(indptr) + indices) % 4 > 0, alive)
    left = nx.subgraph_view(graph, filter_node=lambda i: alive[i], filter_edge=lambda i, j: (i + j) % 4 > 0)
    expected = np.full(len(graph), -1)
    for label, members in enumerate(sorted(nx.connected_components(left), key=min)):
        expected[list(members)] = label
    assert np.array_equal(labels, expected)


@given(graphs)
def test_hops_match_networkx(as_arrays, graph):
    sources = sorted({0, len(graph) // 2})
    expected = nx.multi_source_dijkstra_path_length(graph, sources)
    assert arrays.hop_distances(*as_arrays(graph), sources).tolist() == [expected.get(i, -1) for i in graph]
    assert (arrays.hop_distances(*as_arrays(graph), []) == -1).all()


@given(graphs)
def test_diameter_and_cut_vertices_match_networkx(as_arrays, graph):
    csr = as_arrays(graph)
    diameter = max(nx.diameter(graph.subgraph(piece)) for piece in nx.connected_components(graph))
    assert diameter_bounds(*csr, arrays.components(*csr)) == (diameter, diameter)
    assert cut_vertices(*csr).tolist() == sorted(nx.articulation_points(graph))


@given(graphs)
def test_the_ways_for_large_graphs_give_the_same(as_arrays, graph):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wsn_agents.topology.structure._FEW_LINKS", -1)
        patch.setattr("wsn_agents.topology.graph._FEW_PAIRS", -1)
        assert cut_vertices(*as_arrays(graph)).tolist() == sorted(nx.articulation_points(graph))


def test_a_diameter_search_that_runs_out_still_brackets_the_answer(as_arrays, monkeypatch):
    monkeypatch.setattr("wsn_agents.topology.structure._SEARCH_BUDGET", 0)
    least, most = diameter_bounds(*as_arrays(nx.cycle_graph(100)), np.zeros(100, int))
    assert least == 50 < most


@pytest.mark.parametrize("radio", [{"loss": 0.2}, {"shadowing": 4}])
def test_kept_links_keep_their_delivery(build, as_graph, radio):
    network = build(radio)
    mask = (arrays.rows(network.indptr) + network.indices) % 2 == 0
    kept = arrays.keep_links(network, mask)
    assert as_graph(kept).edges == as_graph(network, mask).edges
    assert np.array_equal(kept.delivery, network.delivery[mask])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_curve_only_steps_between_adjacent_cells(dimensions):
    cells = np.indices((8,) * dimensions).reshape(dimensions, -1).T.astype(float)
    steps = np.diff(cells[arrays.curve_order(cells)], axis=0)
    assert (np.abs(steps).sum(axis=1) == 1).all()


def test_without_positions_the_order_follows_the_links(build):
    network = build(kind="ring", nodes=100)
    rank = np.argsort(arrays.spatial_order(network))
    assert np.abs(rank[arrays.rows(network.indptr)] - rank[network.indices]).max() == 2
