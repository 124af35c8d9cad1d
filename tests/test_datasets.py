"""Sources, and the random stream that they draw from."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gramfit as gf
from gramfit.datasets import Source, linear, toboggan


@pytest.mark.parametrize("seed", [0, 7, 2**100])
@pytest.mark.parametrize("n", [1, 15, 16, 17, 1000])
def test_the_stream_is_the_documented_one(n, seed):
    padded = -(-n // 16) * 16
    generators = [np.random.SFC64(child) for child in np.random.SeedSequence(seed).spawn(8)]
    draws = np.column_stack([generator.random_raw(3 * padded // 8) for generator in generators])
    u = (draws >> 12).reshape(3, padded) * 2.0**-52
    radii, angles = np.split(u[2], 2)
    points = np.sqrt(-2 * np.log(1 - radii)) * np.exp(2j * np.pi * (angles - 0.5))

    X, y = Source([[0, 0]], 0, low=0, high=1, noise=1).sample(n, seed)
    assert_array_equal(X, u[:2, :n].T)
    assert_allclose(y, np.concatenate([points.real, points.imag])[:n], rtol=0, atol=1e-13)


def test_features_are_uniform_and_the_noise_is_normal_and_independent():
    source = Source([[1, 2], [3, 4]], 5, low=[-2, 10], high=[1, 11], noise=0.5)
    X, y = source.sample(100_000)
    noise = y - source.truth(X)
    assert ((source.low <= X) & (source.high > X)).all()
    assert stats.kstest(X[:, 0], stats.uniform(-2, 3).cdf).pvalue > 1e-3
    assert stats.kstest(X[:, 1], stats.uniform(10, 1).cdf).pvalue > 1e-3
    assert stats.kstest(noise, stats.norm(0, 0.5).cdf).pvalue > 1e-3
    correlations = np.corrcoef([*X.T, noise, np.roll(noise, 1), np.roll(noise, 50_000)])
    assert abs(correlations - np.eye(5)).max() < 5 / np.sqrt(50_000)


def test_a_sample_is_the_first_batch_of_sgd():
    X, y = toboggan().sample(77, seed=3)
    fit = gf.sgd(toboggan(), learning_rate=1e-3, batch_size=77, seed=3, max_iter=1, tol=0)
    assert_allclose(fit.params, 1e-3 * np.array([y.sum(), *(y @ X)]), rtol=1e-12)


def test_the_toboggan_is_its_formula():
    X, _ = toboggan().sample(100)
    a, b = X.T
    formula = (a - 0.2) ** 4 + (a - 0.1) ** 3 + 0.1 * b**2 + 0.35
    assert_allclose(toboggan().truth(X), formula, rtol=1e-14)


@pytest.mark.parametrize("n_features", [0, 1, 40])
def test_a_noiseless_plane_gives_its_parameters_back(n_features):
    source = linear(n_features, noise=0, seed=4)
    params = np.array([source.intercept, *source.coef[0]])
    assert ((params >= 0.2) & (params < 1.2)).all()
    assert source.intercept != linear(n_features, seed=5).intercept
    assert_allclose(gf.least_squares(*source.sample(200)).params, params, rtol=1e-11)
    assert_allclose(gf.sgd(source).params, params, rtol=1e-11)


def test_an_empty_sample_keeps_its_columns():
    X, y = toboggan().sample(0)
    assert (X.shape, y.shape) == ((0, 2), (0,))


def test_a_source_owns_its_arrays_and_pickles():
    coef = np.array([[1.0, 2.0]])
    source = Source(coef, 0, 0, 1, 0.1)
    coef[:] = 0
    assert_array_equal(source.truth([[1, 1]]), [3])
    assert_array_equal(pickle.loads(pickle.dumps(source)).sample(9)[1], source.sample(9)[1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"coef": [[np.nan, 1]]}, "coef"),
        ({"coef": np.ones((1, 1, 2))}, "coef"),
        ({"coef": [["1", "2"]]}, "coef"),
        ({"intercept": [1, 2]}, "intercept"),
        ({"low": [0, 0, 0]}, "low"),
        ({"low": 2}, "low must not exceed high"),
        ({"high": np.inf}, "high"),
        ({"noise": -1}, "noise"),
        ({"coef": np.ones((4, 2)), "high": 1e100}, "overflow"),
        ({"coef": [[0, 0]], "low": -1e308, "high": 1e308}, "overflow"),
    ],
)
def test_a_senseless_source_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        Source(**{"coef": [[1, 2]], "intercept": 0, "low": 0, "high": 1, "noise": 1} | change)


def test_senseless_calls_name_their_cause():
    source = toboggan()
    with pytest.raises(ValueError, match="n must"):
        source.sample(-1)
    with pytest.raises(ValueError, match="2 features"):
        source.truth(np.ones((4, 3)))
    with pytest.raises(ValueError, match="n_features"):
        linear(-1)
    source.low = np.zeros(5)
    with pytest.raises(ValueError, match="low has shape"):
        source.sample(1)


def test_a_source_of_degree_zero_is_its_intercept():
    X, y = gf.datasets.Source(np.empty((0, 2)), 3, low=0, high=1, noise=0).sample(40)
    assert X.shape == (40, 2)
    assert y.tolist() == [3] * 40
