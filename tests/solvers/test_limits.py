"""What would exhaust memory is refused before any of it is taken, with the limit in the message."""

import numpy as np
import pytest

import gramfit as gf


def ones(*shape):
    """An array of any shape that takes no memory."""
    return np.broadcast_to(1.0, shape)


def update(X, y, **options):
    return gf.Gram(**options).update(X, y)


every_solver = pytest.mark.parametrize(
    "solve", [gf.least_squares, update, gf.gradient_descent, gf.sgd]
)


@every_solver
def test_too_many_interactions(solve):
    with pytest.raises(ValueError, match=r"degree=50 with interactions on 100 features.*limit"):
        solve(ones(10**9, 100), ones(10**9), degree=50, interactions=True)


@every_solver
@pytest.mark.parametrize("degree", [101, 10**12])
def test_too_high_a_degree(solve, degree):
    with pytest.raises(ValueError, match=f"degree={degree}.*limit of 100"):
        solve([1, 2, 3], [1, 2, 4], degree=degree)


@pytest.mark.parametrize("solve", [gf.least_squares, update, gf.gradient_descent])
def test_too_many_terms_for_a_gram(solve):
    with pytest.raises(ValueError, match=r"10001 terms.*limit.*10000"):
        solve(ones(10**9, 10_001), ones(10**9))


def test_a_polynomial_lasso_needs_a_gram_however_few_the_rows():
    with pytest.raises(ValueError, match=r"10002 terms.*limit.*10000"):
        gf.least_squares(ones(5, 5001), ones(5), l1=1, degree=2)


def test_too_many_targets():
    with pytest.raises(ValueError, match=r"100001 targets.*limit.*100000000 terms × targets"):
        gf.least_squares(ones(10**6, 1000), ones(10**6, 100_001))


@pytest.mark.parametrize("shape", [(10_001, 10_100), (5000, 50_000)])
def test_too_large_with_more_terms_than_rows(shape):
    with pytest.raises(ValueError, match=f"{shape[0]} rows of {shape[1]} terms.*limits"):
        gf.least_squares(ones(*shape), ones(shape[0]))


@pytest.mark.parametrize("solve", [gf.gradient_descent, gf.sgd])
def test_too_long_a_history(solve):
    with pytest.raises(ValueError, match=r"history.*limit.*record=k"):
        solve([1, 2, 3], [1, 2, 4], record=True, max_iter=10**10)


def test_coefficients_beyond_float64():
    with pytest.raises(ValueError, match="overflow"):
        gf.least_squares([1e-300, 2e-300, 4e-300], [1e300, 2e300, 3e300])
