"""Standard errors, tests and intervals, against statsmodels on its real data sets."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gramfit as gf

# The reference's own error grows with the square of the condition number.
SEVEN_DIGITS = {"rtol": 1e-7}
# Two answers, each promised to 11 digits.
CLOSE = {"rtol": 2e-11}

DATA_SETS = ["stackloss", "ccard", "copper", "engel", "scotland", "fair"]
COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
MEMBERS = {
    "params": "params",
    "stderr": "bse",
    "tvalues": "tvalues",
    "pvalues": "pvalues",
    "r2": "rsquared",
    "r2_adjusted": "rsquared_adj",
    "rss": "ssr",
    "df_resid": "df_resid",
    "fvalue": "fvalue",
    "f_pvalue": "f_pvalue",
    "log_likelihood": "llf",
    "aic": "aic",
    "bic": "bic",
}


def load(name):
    data = getattr(sm.datasets, name).load_pandas()
    X, y = data.exog, data.endog
    return X, y if y.ndim == 1 else y.iloc[:, 0]


def both_fits(X, design, y, w, cov_type):
    clusters = np.random.default_rng(0).permutation(len(y)) % (len(y) * 2 // 3)
    ours, theirs = {
        "cluster": ({"clusters": clusters}, {"groups": clusters}),
        "HAC": ({"lags": 3}, {"maxlags": 3}),
    }.get(cov_type, ({}, {}))
    intercept = "const" in design
    fit = gf.least_squares(X, y, weights=w, intercept=intercept, cov_type=cov_type, **ours)
    model = sm.WLS(y, design, weights=1.0 if w is None else w, hasconst=intercept)
    their_type = cov_type.replace("classical", "nonrobust")
    return fit, model.fit(cov_type=their_type, cov_kwds=theirs, use_t=True)


def freedom_of(oracle):
    return getattr(oracle, "df_resid_inference", oracle.df_resid)


def paired_results(name, cov_type, weighted, intercept):
    """Yield (what, ours, theirs)."""
    X, y = load(name)
    w = np.random.default_rng(0).uniform(0.2, 5, len(y)) if weighted else None
    design = sm.add_constant(X) if intercept else X
    fit, oracle = both_fits(X, design, y, w, cov_type)
    for member, their_name in MEMBERS.items():
        pair = [getattr(fit, member), getattr(oracle, their_name)]
        if "pvalue" in member:  # far in the tail, only the exponent is as accurate as the statistic
            pair = 1 - np.log(np.maximum(pair, 1e-300))
        yield member, *pair
    yield "sigma", fit.sigma, np.sqrt(oracle.scale)
    yield "conf_int", fit.conf_int(0.9), oracle.conf_int(0.1)
    scale = np.outer(oracle.bse, oracle.bse)  # a correlation near 0 has no digits of its own
    yield "cov", 2 + fit.cov / scale, 2 + oracle.cov_params() / scale
    new = oracle.get_prediction(design, weights=w)
    for kind in ("mean", "prediction"):
        low, high = fit.predict_interval(X, 0.9, kind, w)
        their_low, their_high = new.conf_int(obs=kind == "prediction", alpha=0.1).T
        # With clusters statsmodels has G − 1 degrees of freedom in conf_int, but not here.
        ratio = stats.t.ppf(0.95, freedom_of(oracle)) / stats.t.ppf(0.95, oracle.df_resid)
        yield f"{kind} width", high - low, (their_high - their_low) * ratio
        yield f"{kind} centre", high + low, their_high + their_low


@pytest.mark.parametrize("intercept", [True, False], ids=["intercept", "no intercept"])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("name", DATA_SETS)
def test_agrees_with_statsmodels(name, cov_type, weighted, intercept):
    for what, ours, theirs in paired_results(name, cov_type, weighted, intercept):
        assert_allclose(ours, theirs, **SEVEN_DIGITS, err_msg=what)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("name", ["longley", "star98"])
def test_ill_conditioned_data_agree_with_statsmodels_on_standardised_columns(name, cov_type):
    X, y = load(name)
    w = np.random.default_rng(0).uniform(0.2, 5, len(y))
    standardised = sm.add_constant((X - X.mean()) / X.std())
    fit, oracle = both_fits(X, standardised, y, w, cov_type)
    assert_allclose(fit.tvalues[1:], oracle.tvalues.iloc[1:], **SEVEN_DIGITS)
    assert_allclose(fit.fvalue, oracle.fvalue, **SEVEN_DIGITS)
    low, high = fit.predict_interval(X, kind="mean")
    errors = (high - low) / (2 * stats.t.ppf(0.975, freedom_of(oracle)))
    assert_allclose(errors, oracle.get_prediction(standardised).se_mean, **SEVEN_DIGITS)


def test_powers_and_dummies_agree_with_a_formula():
    data = sm.datasets.grunfeld.load_pandas().data[["invest", "value", "firm"]]
    data["value"] /= 1000  # or statsmodels loses a dimension of the F test to rounding
    fit = gf.least_squares(data, "invest", degree=2, categorical=["firm"], cov_type="HC3")
    oracle = sm.OLS.from_formula("invest ~ firm + value + I(value**2)", data).fit(cov_type="HC3")
    order = [0, 11, *range(1, 11), 12]
    assert_allclose(fit.params, oracle.params.iloc[order], **SEVEN_DIGITS)
    assert_allclose(fit.stderr, oracle.bse.iloc[order], **SEVEN_DIGITS)
    assert_allclose(fit.fvalue, oracle.fvalue, **SEVEN_DIGITS)


@pytest.mark.parametrize("cov_type", ["classical", "HC2"])
def test_several_targets_are_separate_fits(cov_type):
    X, y = load("stackloss")
    Y = np.column_stack([y, 1e9 * np.log(y)])
    both = gf.least_squares(X, Y, cov_type=cov_type)
    for k in range(2):
        one = gf.least_squares(X, Y[:, k], cov_type=cov_type)
        for member in {*MEMBERS, "sigma"} - {"df_resid"}:
            assert_allclose(getattr(both, member)[..., k], getattr(one, member), rtol=1e-9)
        assert_allclose(both.cov[k], one.cov, rtol=1e-9)
        assert_allclose(both.conf_int()[:, k], one.conf_int(), rtol=1e-9)
        assert_allclose(np.array(both.predict_interval(X))[..., k], one.predict_interval(X))


def test_the_unit_of_the_weights_changes_only_sigma():
    X, y = load("stackloss")
    w = 1 + np.arange(len(y)) % 4
    fit, scaled = (gf.least_squares(X, y, weights=w * unit) for unit in (1, 1e-12))
    for member in ("stderr", "fvalue", "aic"):
        assert_allclose(getattr(scaled, member), getattr(fit, member), **CLOSE)
    assert_allclose(scaled.sigma, 1e-6 * fit.sigma, **CLOSE)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_extreme_units_scale_the_standard_errors(unit):
    X, y = load("stackloss")
    fit, scaled = gf.least_squares(X, y), gf.least_squares(X * unit, y / unit * 1e-5)
    assert_allclose(scaled.tvalues, fit.tvalues, **CLOSE)
    assert_allclose(scaled.fvalue, fit.fvalue, **CLOSE)


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_no_degrees_of_freedom_give_nan(cov_type):
    fit = gf.least_squares([0, 1], [1, 3], cov_type=cov_type)
    assert (fit.df_resid, fit.cov_type) == (0, cov_type)
    for member in ("stderr", "cov", "pvalues", "sigma", "r2_adjusted", "fvalue", "f_pvalue"):
        assert np.isnan(getattr(fit, member)).all(), member
    assert np.isnan(fit.conf_int()).all()
    assert np.isnan(fit.predict_interval([2])).all()


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_a_duplicate_column_spoils_only_its_own_inference(cov_type):
    X, y = load("stackloss")
    clean, doubled = gf.least_squares(X, y, cov_type=cov_type), X.assign(again=X["AIRFLOW"])
    with pytest.warns(gf.RankWarning, match="AIRFLOW, again"):
        fit = gf.least_squares(doubled, y, cov_type=cov_type)
    assert_array_equal(np.isnan(fit.stderr), [False, True, False, False, True])
    assert_allclose(fit.stderr[[0, 2, 3]], clean.stderr[[0, 2, 3]], **CLOSE)
    for member in ("df_resid", "fvalue", "aic"):
        assert_allclose(getattr(fit, member), getattr(clean, member), **CLOSE)
    assert_allclose(fit.predict_interval(doubled), clean.predict_interval(X), rtol=1e-9)


def test_the_intercept_alone_is_a_one_sample_t_test():
    y = np.array([1.0, 3, 2, 5])
    fit = gf.least_squares(np.empty((4, 0)), y)
    assert_allclose(fit.stderr, [y.std(ddof=1) / 2], **CLOSE)
    assert np.isnan(fit.fvalue)


def test_a_feature_that_explains_nothing_has_a_p_value_of_one():
    for shift in np.linspace(1, 4, 31):  # rounding falls to either side of F = 0
        assert gf.least_squares([-1, 0, 1], [shift, 0.7, shift]).f_pvalue == pytest.approx(1)


def test_a_gram_gives_the_same_inference():
    X, y = load("stackloss")
    w = 1.0 + np.arange(len(y)) % 4
    whole = gf.least_squares(X, y, weights=w)
    fit = gf.Gram().update(X[:9], y[:9], w[:9]).update(X[9:], y[9:], w[9:]).solve()
    for member in ("stderr", "fvalue", "bic"):
        assert_allclose(getattr(fit, member), getattr(whole, member), **CLOSE)
    with pytest.raises(ValueError, match="needs the new rows' weights="):
        fit.predict_interval(X)


@pytest.mark.parametrize(
    ("solve", "options", "reason"),
    [
        (gf.least_squares, {"l2": 1}, "penalised"),
        (gf.least_squares, {"l1": 1}, "penalised"),
        (gf.least_squares, {"positive": True}, "constrained"),
        (gf.gradient_descent, {}, "made by gradient_descent"),
        (gf.sgd, {"epochs": 2}, "made by sgd"),
    ],
)
def test_where_the_formulas_do_not_hold_there_is_no_number(solve, options, reason):
    X, y = load("stackloss")
    fit = pickle.loads(pickle.dumps(solve(X, y, **options)))
    for member in {*MEMBERS, "cov", "cov_type", "sigma"} - {"params", "r2", "rss"}:
        with pytest.raises(gf.UnavailableError, match=reason):
            getattr(fit, member)
    for ask in (fit.conf_int, lambda: fit.predict_interval(X)):
        with pytest.raises(gf.UnavailableError, match=reason):
            ask()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level must lie between 0 and 1"),
        ({"level": 0}, "level must be above 0"),
        ({"kind": "confidence"}, "kind must be one of 'prediction', 'mean'"),
        ({}, "needs the new rows' weights="),
        ({"weights": [1, -1]}, "weights is negative.* at row 1"),
    ],
)
def test_bad_requests_for_intervals(options, message):
    fit = gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5], weights=[1, 2, 1, 2])
    with pytest.raises(ValueError, match=message):
        fit.predict_interval([5, 6], **options)


def test_a_fit_cannot_be_changed_through_its_members():
    fit = gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5])
    for member in ("params", "coef", "stderr", "cov"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(fit, member)[0] = 0
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(fit, member, 0)
