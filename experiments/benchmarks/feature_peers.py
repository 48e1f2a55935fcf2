"""Each feature's job done with another tool, from the same input to the same kind of answer."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from skimage.restoration import calibrate_denoiser, denoise_tv_chambolle

from experiments.benchmarks.compressed_sensing import by_spgl1
from experiments.benchmarks.denoising import WEIGHTS
from experiments.benchmarks.gossip_peers import scipy_lossy_rate, scipy_rate, sorted_weights
from experiments.benchmarks.smoother import by_factor_model
from wsn_agents.sink import cp
from wsn_agents.sink.block import Block


def networkx_topology(sensors):
    graph = nx.random_geometric_graph(sensors, np.sqrt(12 / np.pi / sensors), seed=0)
    largest = graph.subgraph(max(nx.connected_components(graph), key=len)).copy()
    return list(nx.articulation_points(graph)), nx.approximation.diameter(largest, seed=0)


def scipy_rounds(sensors, rounds, loss):
    weights = sorted_weights(sensors)
    return scipy_lossy_rate(weights, rounds, loss) if loss else scipy_rate(weights, rounds)


def scipy_consensus(sensors):
    """Metropolis gossip on a slope with noise, until the error is 1e-6."""
    weights = sorted_weights(sensors)
    mixing = (weights + sparse.diags_array(1 - weights.sum(axis=1))).tocsr()
    readings = np.linspace(-1.7, 1.7, sensors) + np.random.default_rng(0).normal(size=sensors)
    values = np.column_stack([readings, readings**2])
    while values[:, 0].std() > 1e-6 * readings.std():
        for _ in range(100):
            values = mixing @ values


def _file_to_file(solve):
    def job(readings, out):
        wide = pd.read_csv(readings).pivot(index="time", columns="node")
        types = len(wide.columns.levels[0])
        samples = wide.to_numpy().reshape(len(wide), types, -1).transpose(0, 2, 1)
        with warnings.catch_warnings(action="ignore"):
            wide[:] = solve(samples).transpose(0, 2, 1).reshape(wide.shape)
        wide.stack().to_csv(out)

    return job


@_file_to_file
def spgl1_file(samples):
    mean, spread = np.nanmean(samples, axis=0), np.nanstd(samples, axis=0)
    rows = ((samples - mean) / spread).reshape(len(samples), -1).T
    return mean + spread * by_spgl1(rows, 1e-4).T.reshape(samples.shape)


@_file_to_file
def tensorly_file(samples):
    """TensorLy's masked CP, with its rank chosen on held-out samples."""
    return cp.reconstruct(Block(samples)).values


@_file_to_file
def statsmodels_file(samples):
    return np.stack([by_factor_model(columns)[0] for columns in samples.transpose(2, 0, 1)], axis=2)


@_file_to_file
def skimage_file(samples):
    """Total variation, calibrated on each image. The sensors are a square grid, and sigma is 1."""
    side = round(samples.shape[1] ** 0.5)
    images = samples.reshape(-1, side, side)
    denoised = [
        calibrate_denoiser(image, denoise_tv_chambolle, {"weight": WEIGHTS})(image) for image in images
    ]
    return np.reshape(denoised, samples.shape)
