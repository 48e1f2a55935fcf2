import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsn_agents.collection import bits
from wsn_agents.collection.packets import Format, decode, encode


def decoded(format, packets, shape):
    """The readings, and the step that each packet states for them."""
    values, steps = np.full((2, *shape), np.nan)
    for packet in packets:
        for series in decode(format, packet):
            assert np.isnan(values[series.numbers, series.type]).all()
            values[series.numbers, series.type], steps[series.numbers, series.type] = (
                series.readings,
                series.step,
            )
    return values, steps


def test_the_codes_are_the_textbook_ones():
    assert [bits.natural(value) for value in range(5)] == ["1", "010", "011", "00100", "00101"]
    assert (bits.unsigned(5, 4), bits.unsigned(0, 0), bits.sealed("101")) == ("0101", "", b"\xa0")


@given(st.integers(), st.floats(-1e300, 1e300), st.sets(st.integers(0, 60)))
def test_numbers_come_back(whole, real, members):
    reader = bits.Reader(
        bits.sealed(bits.integer(whole) + bits.real(real, 53) + bits.rising(sorted(members)))
    )
    assert (reader.integer(), reader.real(), reader.rising()) == (whole, real, sorted(members))


@given(st.integers(0, 10_000))
def test_any_packet_decodes_alone_to_within_half_its_step(seed):
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(1, 200)), int(rng.integers(1, 8))
    scale = 10.0 ** rng.integers(-30, 30, shape[1])
    samples = (rng.standard_t(1.5, shape).cumsum(axis=0) + rng.choice([0, 1e6])) * scale
    samples[rng.random(shape) < rng.choice([0, 0.1, 0.9])] = np.nan
    precision = tuple(
        None if rng.random() < 0.5 else float(size * 10 ** rng.uniform(-3, 2)) for size in scale
    )
    format = Format(precision, int(rng.choice([1, 5, 16, 64])), int(rng.choice([4, 60, 117])))
    packets = encode(format, samples)
    values, steps = decoded(format, packets, shape)

    known = ~np.isnan(samples)
    assert np.array_equal(~np.isnan(values), known)
    digits = np.where([step is None for step in precision], min(2 * format.bits + 8, 51), 51)
    assert (abs(values - samples) <= steps / 2 + abs(samples) * 2.0**-digits)[known].all()
    assert all((steps[known[:, k], k] == step).all() for k, step in enumerate(precision) if step)
    for packet in packets:
        assert len(packet) <= format.payload_bytes or all(len(s.numbers) == 1 for s in decode(format, packet))
    some, _ = decoded(format, packets[::-2], shape)
    assert np.array_equal(some[~np.isnan(some)], values[~np.isnan(some)])


@pytest.mark.parametrize("count", [13, 19, 20, 51, 102, 128, 512])
def test_a_fixed_rate_sends_the_bytes_of_equation_9(count):
    samples = np.random.default_rng(count).normal([20, 45, 300], [1, 4, 150], (count, 3))
    packets = encode(Format((None,) * 3), samples)
    assert (sum(map(len, packets)), len(packets)) == (6 * count, -(-count // 19))


def test_a_glitch_blurs_no_other_reading_and_whole_numbers_stay_exact():
    rng = np.random.default_rng(0)
    samples = np.column_stack(
        [rng.normal(20, 1, 57), rng.integers(0, 2, 57), 10**7 + rng.integers(0, 9, 57).cumsum()]
    )
    samples[[5, 30, 31], 0] = 65535
    format = Format((None,) * 3)
    error = abs(decoded(format, encode(format, samples), samples.shape)[0] - samples).max(axis=0)
    assert error[0] < 0.005 and not error[1:].any()


def test_small_changes_cost_little_more_than_their_entropy():
    changes = np.random.default_rng(0).laplace(0, 3, 20_000).round()
    shares = np.unique(changes, return_counts=True)[1] / len(changes)
    size = sum(map(len, encode(Format((1.0,)), changes.cumsum()[:, None])))
    assert 1 < 8 * size / len(changes) / -(shares * np.log2(shares)).sum() < 1.15


def test_a_packet_says_how_it_was_filtered():
    format = Format((None,) * 3, sigma=(0.3, 0.3, None), offsets=True)
    (packet,) = encode(format, np.ones((4, 3)), np.array([[0.3, -20.1], [0, 5], [1.7, 1e6]]))
    sigmas, offsets = zip(*((series.sigma, series.offset) for series in decode(format, packet)), strict=True)
    assert sigmas == pytest.approx([0.3, 0, 1.7], rel=2**-12)
    assert offsets == pytest.approx([-20.1, 0, 1e6], abs=1.7 / 512)
