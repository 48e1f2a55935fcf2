import numpy as np

from wsn_agents.sink.standardise import Scale


def test_each_series_is_scaled_by_its_own_samples(walks):
    truth, samples = walks()
    scale = Scale.of(samples + 1e9)
    assert np.allclose(scale.mean - 1e9, np.nanmean(samples, axis=0))
    assert np.allclose(scale.spread, np.nanstd(samples, axis=0))
    assert np.allclose(scale.undo(scale.apply(truth + 1e9)) - 1e9, truth)


def test_constant_and_empty_series():
    samples = np.array([[0.1, np.nan]] * 3)
    scale = Scale.of(samples)
    assert not scale.varies.any()
    assert (scale.apply(samples)[:, 0] == 0).all()
    assert np.isnan(scale.informative(samples)).all()
    assert np.array_equal(scale.undo(np.ones((3, 2))), samples, equal_nan=True)
