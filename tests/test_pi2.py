import jax.numpy as jnp
import numpy as np
import pytest

from stlguide.guided import pi2


@pytest.mark.parametrize("xp", [np, jnp])
def test_independent_searches_each_find_their_minimum(xp):
    random, targets = np.random.default_rng(0), np.array([[1.0, -2.0], [3.0, 0.5], [0.0, 0.0]])
    search = pi2.Search(xp.zeros((3, 2)), xp.ones((3, 2)))
    for _ in range(80):
        samples = pi2.sample(search, xp.asarray(random.standard_normal((16, 3, 2))))
        search = pi2.update(search, samples, ((samples - targets) ** 2).sum(-1), pi2.Rule())
    np.testing.assert_allclose(search.mean, targets, atol=0.02)
    assert search.deviation.max() < 0.1


def test_the_original_weights_are_normalised_by_the_range_of_costs():
    rule = pi2.Rule(sharpness=10, quantile=1)
    expected = np.exp([0, -2.5, -10])
    for costs in np.array([1.0, 2.0, 5.0]), np.array([1.0, 2.0, 5.0]) * 1e6 - 7:
        np.testing.assert_allclose(pi2.weights(costs, rule), expected / expected.sum())


@pytest.mark.filterwarnings("error")
def test_samples_that_are_not_finite_get_no_weight():
    weights = pi2.weights(np.array([np.nan, 2.0, np.inf, 1.0, -np.inf]), pi2.Rule())
    assert weights[[0, 2, 4]].tolist() == [0, 0, 0]
    assert weights[3] > weights[1] > 0
    assert weights.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, 3.0])
def test_samples_that_cannot_be_told_apart_weigh_the_same(value):
    assert pi2.weights(np.full(4, value), pi2.Rule()).tolist() == [0.25] * 4
