"""Targets that are exactly a combination of a few terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 3)).astype(np.float32).astype(float)


@pytest.mark.parametrize("degree", [2, 6, 12])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, RNG.integers(0, 3, 2000)], ids=["plain", "weighted"])
def test_the_other_coefficients_and_all_errors_are_zero(degree, intercept, weights):
    noisy = RNG.normal(size=2000)
    options = {"degree": degree, "intercept": intercept, "weights": weights}
    fit = gf.least_squares(X, np.c_[3 * X[:, 1] ** 2, noisy], **options)
    assert_array_equal(fit.coef[:, 0], 3 * np.eye(3 * degree)[4])
    assert_array_equal(fit.stderr[:, 0], 0)
    assert_allclose(fit.coef[:, 1], gf.least_squares(X, noisy, **options).coef, rtol=1e-8)


@pytest.mark.parametrize("row", [0, 1999])
def test_the_last_bit_of_one_row_counts(row):
    y = X[:, 0].copy()
    y[row] = np.nextafter(y[row], np.inf)
    fit, of_gap = gf.least_squares(X, y, degree=3), gf.least_squares(X, y - X[:, 0], degree=3)
    assert_allclose(fit.coef[1:], of_gap.coef[1:], rtol=1e-9)
    assert_allclose(fit.stderr, of_gap.stderr, rtol=1e-9)


@pytest.mark.parametrize("outlier", [0, 1e7])
@pytest.mark.parametrize("solve", [gf.least_squares, lambda X, y: gf.Gram().update(X, y).solve()])
def test_a_long_table_that_is_nearly_perfect(solve, outlier):
    """Whole numbers make the large part exact, so the rest has the fit of the small part alone."""
    rng = np.random.default_rng(1)
    features = rng.integers(0, 10**6, (600_000, 3)).astype(float)
    small, slopes = rng.integers(-2, 3, 600_000).astype(float), np.array([0.0, 40, -7])
    small[12345] += outlier  # which no sample is likely to hold
    fit = solve(features, features @ slopes + small)
    params, (rss,), *_ = np.linalg.lstsq(np.c_[np.ones(600_000), features / 10**6], small)
    assert_allclose(fit.params, params / [1, 1e6, 1e6, 1e6] + [0, *slopes], rtol=1e-10)
    assert_allclose(fit.rss, rss, rtol=1e-11)
