import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax.models import sampling
from tlrr_jax.records import Query


@given(rows=st.integers(1, 40), stretches=st.integers(1, 40))
def test_stretch_means_weigh_rows_by_their_share(rows, stretches):
    values = np.random.default_rng(rows).standard_normal((rows, 3))
    expected = values.repeat(stretches, axis=0).reshape(stretches, rows, 3).mean(axis=1)
    means = sampling.stretch_means(values, np.linspace(0, 1, stretches + 1))
    np.testing.assert_allclose(means, expected, atol=1e-5)


@pytest.mark.parametrize(("time", "row"), [(0.0, 0), (0.6, 2), (1.0, 3)])
def test_an_empty_stretch_gets_its_row(time, row):
    means = sampling.stretch_means(np.eye(4), np.array([time, time]))
    np.testing.assert_allclose(means[0], np.eye(4)[row], atol=1e-5)


@pytest.mark.parametrize(
    ("moment", "duration", "rows_per_second", "clips"),
    [(8, 30, 6, 32), (10, 120, 2, 96), (4, 150, 0.5, 75), (3, 300, 1, 256), (0, 60, 1, 60)],
)
def test_the_grid_follows_moments_and_features(moment, duration, rows_per_second, clips):
    train = [Query("q", "v", "s", ((1, 1 + moment),), duration)]
    assert sampling.choose_clips(train, rows_per_second) == clips


def test_span_means_take_spans_in_any_order():
    spans = np.array([[0.5, 1], [0, 0.25], [0.125, 0.5]])
    expected = [[0, 0, 1 / 2, 1 / 2], [1, 0, 0, 0], [1 / 3, 2 / 3, 0, 0]]
    np.testing.assert_allclose(sampling.span_means(np.eye(4), spans), expected, atol=1e-6)
