"""The estimators keep scikit-learn's contract, and give its answers."""

import inspect
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.feature_selection import RFE
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import gramfit.sklearn as ours

MULTI_OUTPUT = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"]
TWINS = [*MULTI_OUTPUT, "LassoCV", "ElasticNetCV"]
ALL = [*TWINS, "SGDRegressor"]
ALPHAS = [0.001, 0.03, 1.0, 300.0]
RTOL = 1e-8  # scikit-learn's own error: the squared condition number times its tolerance or epsilon
FOLLOWED = "n_alphas" not in linear_model.LassoCV().get_params()

X, y = load_diabetes(return_X_y=True)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(y))
GROUPS = np.arange(len(y)) % 7


def twins(name, **options):
    """Our estimator and scikit-learn's, the latter run to convergence."""
    if name in ("Lasso", "ElasticNet"):
        options = {"alpha": 0.05, "tol": 1e-14, "max_iter": 100_000} | options
    if name in ("LassoCV", "ElasticNetCV"):
        options = {"alphas": [0.05, 0.2], "tol": 1e-14, "max_iter": 100_000} | options
    if name == "SGDRegressor":
        options = {"random_state": 0, "max_iter": 20, "tol": None} | options
    return getattr(ours, name)(**options), getattr(linear_model, name)(**options)


def assert_same(mine, theirs, features, attributes=()):
    for name in ("coef_", "intercept_", *attributes):
        got, expected = getattr(mine, name), getattr(theirs, name)
        assert np.shape(got) == np.shape(expected), name
        assert_allclose(got, expected, rtol=0, atol=RTOL * np.abs(expected).max(), err_msg=name)
    assert_allclose(mine.predict(features), theirs.predict(features), rtol=RTOL, strict=True)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_the_gap_is_closed_and_each_coefficient_took_a_step(name, positive):
    Y = np.c_[y, y[::-1] * 1e6]
    estimator = getattr(ours, name)(alpha=0.05, positive=positive).fit(X, Y, WEIGHTS)
    assert (estimator.n_iter_ > np.count_nonzero(estimator.coef_, axis=1)).all()
    assert (estimator.dual_gap_ <= np.finfo(float).eps * Y.var(axis=0)).all()


# The checks give SGD unscaled features, and few epochs.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ALL)
def test_passes_the_estimator_checks(name):
    stochastic = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    excused = dict.fromkeys(stochastic, "stochastic") if name == "SGDRegressor" else None
    estimator = getattr(ours, name)(
        **({"alphas": 5} if name in ("LassoCV", "ElasticNetCV") else {})
    )
    results = check_estimator(estimator, expected_failed_checks=excused, on_skip=None, on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.skipif(not FOLLOWED, reason="older releases have other parameters")
@pytest.mark.parametrize("name", ALL)
def test_takes_every_parameter_with_its_default(name):
    mine, theirs = getattr(ours, name), getattr(linear_model, name)
    assert mine().get_params() == theirs().get_params() | {"degree": 1}
    assert list(inspect.signature(mine.fit).parameters) == list(
        inspect.signature(theirs.fit).parameters
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS, 2.5], ids=["plain", "weighted", "scalar"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", ALL)
def test_agrees_on_real_data(name, fit_intercept, weights):
    mine, theirs = twins(name, fit_intercept=fit_intercept)
    target = y if fit_intercept else y - y.mean() + 1000 * X[:, 0]
    assert_same(*(each.fit(X, target, sample_weight=weights) for each in (mine, theirs)), X[:5])
    assert {a for a in vars(theirs) if a.endswith("_")} <= set(dir(mine))


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("name", MULTI_OUTPUT)
def test_shapes_with_columns_of_targets(name, targets):
    features, Y = load_linnerud(return_X_y=True)
    mine, theirs = (each.fit(features, Y[:, :targets]) for each in twins(name))
    assert_same(mine, theirs, features)


@pytest.mark.parametrize("name", ["LinearRegression", "Lasso", "ElasticNet"])
def test_positive(name):
    mine, theirs = (each.fit(X, y) for each in twins(name, positive=True))
    assert (mine.coef_ == 0).any()
    assert_same(mine, theirs, X)


def test_rank_and_singular_values():
    mine, theirs = (each.fit(X, y, WEIGHTS) for each in twins("LinearRegression"))
    assert "singular_values" not in vars(mine.fit_)
    assert_same(mine, theirs, X, ["rank_", "singular_"])


def test_ridge_with_an_alpha_per_target():
    features, Y = load_linnerud(return_X_y=True)
    mine, theirs = twins("Ridge", alpha=np.array([1.0, 1e3, 1e5]))
    assert_same(mine.fit(features, Y), theirs.fit(features, Y), features)
    mine.fit(features[:8], Y[:8]).partial_fit(features[8:], Y[8:])
    assert_same(mine, theirs, features)
    with pytest.raises(ValueError, match="alpha has 3 values"):
        mine.fit(features, Y[:, :2])


HARD = {
    "dependent": np.c_[X, X[:, 0]],
    "far off": X + 1e9,
    "wide": np.random.default_rng(0).normal(size=(20, 300)),
    "with a lone row": np.c_[X, np.arange(len(X)) == 7],
}


@pytest.mark.parametrize("kind", HARD)
def test_targets_fitted_together_are_as_if_fitted_alone(kind):
    features = HARD[kind]
    weights = (WEIGHTS * (GROUPS > 0))[: len(features)][::-1]
    Y = np.c_[y[: len(features)], 1e-6 * features[:, 1], 1e8 + features[:, 2] ** 2]
    ridge = ours.Ridge([0, 1e-9, 5]).fit(features, Y, weights)
    options = {"alphas": [1e-9, 0.1, 5], "store_cv_results": True}
    search = ours.RidgeCV(alpha_per_target=True, **options).fit(features, Y, weights)
    for k, alpha in enumerate(ridge.alpha):
        alone = ours.Ridge(alpha).fit(features, Y[:, k], weights).coef_
        assert_allclose(ridge.coef_[k], alone, rtol=0, atol=1e-10 * np.abs(alone).max())
        errors = ours.RidgeCV(**options).fit(features, Y[:, k], weights).cv_results_
        assert_allclose(search.cv_results_[:, k], errors, rtol=1e-8, atol=1e-10 * errors.max())


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(
    "cv", [None, 4, ShuffleSplit(3, random_state=0)], ids=["loo", "k", "shuffle"]
)
def test_ridge_cv_scores(cv, scoring, weights):
    if cv is not None and weights is not None and sklearn.__version__.startswith("1.6."):
        pytest.skip("that release leaves the weights out of a fold's score")
    mine, theirs = (
        e.fit(X, y, weights) for e in twins("RidgeCV", alphas=ALPHAS, cv=cv, scoring=scoring)
    )
    assert_same(mine, theirs, X, ["alpha_", "best_score_"])


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("alpha_per_target", [False, True])
@pytest.mark.parametrize("columns", [0, slice(1), slice(3)], ids=["vector", "column", "three"])
def test_ridge_cv_results_by_row_and_target(columns, alpha_per_target, scoring):
    features, Y = load_linnerud(return_X_y=True)
    options = {"alphas": [1.0, 1e2, 1e4, 1e6], "scoring": scoring, "store_cv_results": True}
    pair = twins("RidgeCV", alpha_per_target=alpha_per_target, **options)
    if columns == 0:  # the option means nothing for a vector, and breaks scikit-learn's scoring
        pair[1].set_params(alpha_per_target=False)
    mine, theirs = (each.fit(features, Y[:, columns], WEIGHTS[:20]) for each in pair)
    assert_same(mine, theirs, features, ["alpha_", "cv_results_"])
    assert_allclose(mine.best_score_, theirs.best_score_, rtol=RTOL)


def test_ridge_cv_with_zero_weights():
    weights = WEIGHTS * (GROUPS > 0)
    scored = ours.RidgeCV(scoring="r2", store_cv_results=True).fit(X, y, weights)
    assert_allclose(scored.cv_results_[0, 1], ours.Ridge().fit(X, y, weights).predict(X[:1])[0])
    mine, theirs = (e.fit(X, y, weights) for e in twins("RidgeCV", store_cv_results=True))
    assert_same(mine, theirs, X, ["alpha_", "best_score_", "cv_results_"])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("name", TWINS)
def test_sparse_input_gives_the_dense_answer(name, layout):
    dense = np.where(X > 0.02, 100 * X, 0)
    sparse = scipy.sparse.csr_array(dense).asformat(layout)
    estimator = getattr(ours, name)
    assert_same(estimator().fit(sparse, y, WEIGHTS), estimator().fit(dense, y, WEIGHTS), sparse)


@pytest.mark.parametrize("name", ALL)
def test_degree_adds_powers(name):
    features = X[:, [0, 2]] * 20
    powers = np.hstack([features, features**2])
    mine, expected = (
        twins(name)[0].set_params(degree=2).fit(features, y),
        twins(name)[0].fit(powers, y),
    )
    assert_allclose(mine.predict(features), expected.predict(powers), rtol=RTOL)
    assert mine.n_features_in_ == 2
    assert mine.fit_.names == ["x0", "x1", "x0^2", "x1^2"]


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_partial_fit_is_exact_on_offset_data(name, start):
    features = X + 1e8 * np.eye(10)[0]
    estimator = getattr(ours, name)()
    getattr(estimator, start)(features[:40], y[:40], WEIGHTS[:40])
    for rows in (slice(40, 41), slice(41, 300), slice(300, None)):
        estimator.partial_fit(features[rows], y[rows], WEIGHTS[rows])
    whole = getattr(ours, name)().fit(features, y, WEIGHTS)
    assert_allclose(estimator.fit_.params, whole.fit_.params, rtol=1e-10)
    assert estimator.fit(features[:50], y[:50]).fit_.n_rows == 50


def test_a_failed_partial_fit_leaves_the_fit():
    estimator = ours.LinearRegression().partial_fit(X, y)
    before = estimator.fit_
    with pytest.raises(ValueError, match="NaN"):
        estimator.partial_fit(X[:2], [1, np.nan])
    with pytest.raises(ValueError, match="degree=2 against 1"):
        estimator.set_params(degree=2).partial_fit(X, y)
    assert estimator.fit_ is before


def test_grid_search_over_a_pipeline_in_two_processes():
    grid = [{"model": [each]} for name in ALL for each in twins(name)]
    pipeline = sklearn.pipeline.Pipeline([("scale", StandardScaler()), ("model", ours.Ridge())])
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise").fit(X, y)
    mine, theirs = search.cv_results_["mean_test_score"].reshape(-1, 2).T
    assert_allclose(mine, theirs, rtol=RTOL)


def test_feature_elimination_reads_the_coefficients():
    mine, theirs = (RFE(each, n_features_to_select=3).fit(X, y) for each in twins("Ridge"))
    assert_array_equal(mine.ranking_, theirs.ranking_)


@pytest.mark.parametrize("name", ALL)
def test_weights_are_routed_through_a_pipeline(name):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(
            sample_weight=False
        )
        estimator = twins(name)[0].set_fit_request(sample_weight=True)
        make_pipeline(scaler, estimator).fit(20 * X, y, sample_weight=WEIGHTS)
    assert_same(estimator, twins(name)[0].fit(20 * X, y, sample_weight=WEIGHTS), X)


@pytest.mark.parametrize(
    ("cv", "scored"), [(GroupKFold(3), False), (GroupKFold(3), True), (None, True)]
)
def test_ridge_cv_routes_to_its_splitter_and_scorer(cv, scored):
    groups = {"groups": GROUPS} if cv else {}
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = get_scorer("r2").set_score_request(sample_weight=True) if scored else None
        pair = twins("RidgeCV", alphas=ALPHAS, cv=cv, scoring=scoring)
        mine, theirs = (each.fit(X, y, WEIGHTS, **groups) for each in pair)
    assert_same(mine, theirs, X, ["alpha_", "best_score_"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_name_the_terms(frame):
    table = frame({"age": X[:, 0], "tall": X[:, 1] > 0})
    mine, theirs = (each.fit(table, y) for each in twins("LinearRegression"))
    assert mine.fit_.names == list(mine.feature_names_in_) == ["age", "tall"]
    assert_same(mine, theirs, table)


def test_numbers_of_a_categorical_dtype_stay_numbers():
    table = pd.DataFrame({"age": X[:, 0], "group": pd.Categorical(GROUPS)})
    assert_same(*(each.fit(table, y) for each in twins("LinearRegression")), table)


@pytest.mark.parametrize("kind", ["float64", "float32", "int32", "frame"])
def test_the_features_are_not_copied(kind):
    rng = np.random.default_rng(0)
    features, target = rng.normal(0, 100, (40_000, 16)), rng.normal(size=40_000)
    if kind == "frame":
        features = pd.DataFrame(features).add_prefix("x").astype({"x3": "float32"})
    else:
        features = features.astype(kind)
    ours.LinearRegression().fit(features, target)  # imports what it needs
    tracemalloc.start()
    ours.LinearRegression().fit(features, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.size  # less than even a mask would take


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (ours.Ridge(-1), {}, "alpha must be at least 0"),
        (ours.ElasticNet(l1_ratio=2), {}, "l1_ratio"),
        (ours.Lasso(), {"sample_weight": np.r_[WEIGHTS[1:], np.nan]}, "weights.*row 441"),
        (ours.Lasso(), {"sample_weight": -WEIGHTS}, "negative"),
        (ours.LinearRegression(fit_intercept="no"), {}, "fit_intercept"),
        (ours.LinearRegression(), {"X": da.from_array(X)}, "X is a Dask collection"),
        (ours.LinearRegression(), {"y": np.ma.masked_greater(y, 300)}, "y is missing"),
        (ours.RidgeCV([0, 1]), {}, "alphas must be above 0"),
        (ours.RidgeCV([]), {}, "alphas is empty"),
        (ours.RidgeCV(cv=3, store_cv_results=True), {}, "incompatible"),
        (ours.RidgeCV(cv=3), {"groups": GROUPS}, "enable_metadata_routing"),
    ],
)
def test_bad_input_is_named(estimator, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        estimator.fit(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("name", ALL)
def test_a_gap_is_named_with_a_remedy_that_estimators_have(name):
    X = np.random.default_rng(0).normal(size=(20, 2))
    y, holed = X @ [1, 2], X.copy()
    holed[3, 1] = np.nan
    estimator = getattr(ours, name)().fit(X, y)
    for method in ("predict", "score", "partial_fit", "fit"):
        if hasattr(estimator, method):
            arguments = (holed,) if method == "predict" else (holed, y)
            with pytest.raises(ValueError, match=r"column 1, .*NaN.* row 3; .*impute") as caught:
                getattr(estimator, method)(*arguments)
            assert "missing=" not in str(caught.value)


def test_ridge_cv_chooses_by_squared_error_where_a_fold_has_one_row():
    x, observed = np.arange(1.0, 7)[:, None], [11, 13, 12, 15, 14, 18]
    with pytest.warns(UserWarning, match="one row has no R²"):
        chosen = ours.RidgeCV([1000, 0.1], cv=LeaveOneOut()).fit(x, observed)
    assert chosen.alpha_ == 0.1
    exact = ours.RidgeCV([1000, 0.1]).fit(x, observed)
    assert_allclose(chosen.best_score_, exact.best_score_, rtol=1e-10)


def test_a_refit_to_an_array_forgets_the_names():
    table = pd.DataFrame({"a": [0.0, 1, 2, 4], "b": [1.0, 0, 3, 2]})
    model = ours.Ridge().fit(table, table["a"])
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a"]])
    assert not hasattr(model.fit(table.to_numpy(), table["a"]), "feature_names_in_")


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize(
    "options", [{}, {"alpha_per_target": True}, {"store_cv_results": True}, {"cv": 3}], ids=str
)
def test_ridge_cv_ends_on_the_ridge_fit_of_its_alpha(options, targets):
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(30, 4)), rng.normal(size=(30, *targets))
    target = (target.T + features[:, 0] * rng.uniform(0, 3, (*targets, 1))).T
    model = ours.RidgeCV([0.1, 3, 100], **options).fit(features, target)
    ridge = ours.Ridge(model.alpha_).fit(features, target)
    np.testing.assert_allclose(model.coef_, ridge.coef_, rtol=1e-10, strict=True)
    np.testing.assert_allclose(model.intercept_, ridge.intercept_, rtol=1e-10, strict=True)
