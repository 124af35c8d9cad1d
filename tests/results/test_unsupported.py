"""What the data cannot support is NaN, and nothing else is."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.RankWarning")

A, B = np.arange(1.0, 7), np.array([0.0, 1, 1, 0, 1, 0])
Y = np.array([11.0, 13, 12, 15, 14, 18])


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
@pytest.mark.parametrize("constant", [np.ones(6), np.c_[B, 1 - B], np.c_[A / 10, 1 - A / 10]])
def test_terms_that_span_a_constant_are_compared_with_the_mean(constant, cov_type):
    X = np.c_[constant, A**2]
    fit = gf.least_squares(X, Y, intercept=False, cov_type=cov_type)
    peer = sm.OLS(Y, X).fit(cov_type=cov_type.replace("classical", "nonrobust"))
    same = gf.least_squares(X[:, 1:], Y, cov_type=cov_type)
    assert_allclose([fit.r2, fit.r2_adjusted], [peer.rsquared, peer.rsquared_adj], rtol=1e-11)
    assert_allclose([fit.fvalue, fit.f_pvalue], [same.fvalue, same.f_pvalue], rtol=1e-10)
    assert "uncentred" not in fit.summary()
    assert_allclose(gf.fit_groups(X, Y, [0] * 6, intercept=False).r2, peer.rsquared, rtol=1e-11)


def test_a_column_of_ones_in_place_of_the_intercept():
    fit = gf.least_squares(np.c_[np.ones(6), A], Y, intercept=False)
    assert_allclose([fit.r2, fit.fvalue], [0.7788, 14.09], rtol=3e-4)


@pytest.mark.parametrize("l2", [0, 1])
def test_a_far_off_feature_is_no_constant(l2):
    x = 1.7e9 + A
    fit = gf.least_squares(x, Y, intercept=False, l2=l2)
    many = gf.fit_groups(x, Y, [0] * 6, intercept=False, l2=l2)
    assert_allclose([fit.r2, many.r2[0]], 1 - fit.rss / (Y @ Y), rtol=1e-11)


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
@pytest.mark.parametrize("rows", [1, 1000])
def test_a_term_that_a_perfect_fit_does_not_need(rows, cov_type):
    fit = gf.least_squares(
        np.tile(np.c_[A, B], (rows, 1)), np.tile(1 + 3 * A, rows), cov_type=cov_type
    )
    assert_array_equal(fit.params, [1, 3, 0])
    assert_array_equal(fit.stderr, 0)
    assert_array_equal(fit.pvalues, [0, 0, np.nan])


def test_a_sandwich_that_is_identically_zero():
    x, y = np.repeat([0, 1], 3), [5.1, 3.2, 7.3, 5.0, 3.4, 7.5]
    fit = gf.least_squares(x, y, cov_type="cluster", clusters=x)
    assert np.isnan([*fit.stderr, *fit.pvalues, fit.fvalue]).all()
    assert np.isnan(fit.predict_interval([0, 1], kind="mean")).all()


def test_intervals_only_where_the_dependence_holds():
    fit, plain = gf.least_squares(np.c_[A, 2 * A], Y), gf.least_squares(A, Y)
    low, high = fit.predict_interval([[3, 0], [3, 6], [70.1, 140.2]])
    assert np.isnan([low[0], high[0]]).all()
    assert_allclose([low[1:], high[1:]], plain.predict_interval([3, 70.1]), rtol=1e-11)


@pytest.mark.parametrize("cov_type", ["classical", "HC0"])
def test_no_interval_at_a_level_that_no_row_held(cov_type):
    frame = pd.DataFrame({"g": list("ababab"), "x": A})
    fit = gf.least_squares(frame, Y, categorical={"g": list("abc")}, cov_type=cov_type)
    for each in fit, pickle.loads(pickle.dumps(fit)):
        low, _ = each.predict_interval(pd.DataFrame({"g": list("abc"), "x": 2.0}))
        assert_array_equal(np.isnan(low), [False, False, True])


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
def test_a_dummy_that_one_row_holds(cov_type):
    fit = gf.least_squares(np.c_[A, A == 4], Y, cov_type=cov_type)
    peer = sm.OLS(Y[A != 4], sm.add_constant(A[A != 4])).fit(cov_type=cov_type)
    assert_allclose(fit.stderr, [*peer.bse, np.nan], rtol=1e-10)
    low, _ = fit.predict_interval([[2, 0], [2, 1]], kind="mean")
    assert_array_equal(np.isnan(low), [False, True])


def lacking_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=40), "shop": np.repeat([0, 1], 20)})
    frame["g"] = pd.Categorical(list("ab" * 10 + "bc" * 10))
    return frame.assign(y=frame.x + frame.g.cat.codes + rng.normal(size=40))


def test_groups_that_each_lack_a_level():
    frame = lacking_levels()
    fits = gf.fit_groups(frame, "y", "shop")
    assert fits.status.tolist() == ["rank deficient"] * 2
    peers = [
        sm.OLS(rows.y, np.c_[np.ones(20), rows.x, rows.g == "b"]).fit()
        for _, rows in frame.groupby("shop")
    ]
    for got, member in (fits.params, "params"), (fits.stderr, "bse"):
        first, second = (np.asarray(getattr(peer, member)) for peer in peers)
        assert_allclose(got, [[*first, np.nan], [np.nan, second[1], np.nan, np.nan]], rtol=1e-10)
    fitted = np.concatenate([peer.fittedvalues for peer in peers])
    assert_allclose(fits.predict(frame, "shop"), fitted, rtol=1e-10)
    assert_array_equal(np.isnan(fits.predict(frame, 1 - frame.shop)), frame.g != "b")


def test_windows_that_lack_a_level():
    frame = lacking_levels()
    fits = gf.fit_rolling(frame.drop(columns="shop"), "y", 20)
    groups = gf.fit_groups(frame, "y", "shop")
    assert_allclose(fits.params[[19, 39]], groups.params, rtol=1e-11)
    assert fits.status[[19, 29, 39]].tolist() == ["rank deficient", "ok", "rank deficient"]


def test_groups_of_too_few_rows_hold_no_stale_memory():
    np.full(10_000, 12345.0)  # freed at once, for the allocator to hand out again
    state = gf.fit_groups(A, Y, np.arange(6)).__getstate__()
    assert not state["shifts"].any()
    assert not state["unknown"].any()
    assert not np.nan_to_num(state["shifted"]).any()
