"""What programs do with scikit-learn's estimators, beyond fitting and predicting."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import compose, ensemble, feature_selection, inspection, linear_model, multioutput
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import gramfit as gf
import gramfit.sklearn as ours

X, y = load_diabetes(return_X_y=True)
X = 20 * X
TIGHT = {"tol": 1e-13, "max_iter": 10**5}
OPTIONS = {
    "LinearRegression": {},
    "Ridge": {},
    "RidgeCV": {},
    "Lasso": TIGHT,
    "ElasticNet": TIGHT,
    "LassoCV": TIGHT | {"alphas": [0.5, 3], "cv": 2},
    "ElasticNetCV": TIGHT | {"alphas": [0.5, 3], "cv": 2},
    "SGDRegressor": {"random_state": 0, "max_iter": 5, "tol": None},
}
each_estimator = pytest.mark.parametrize("name", OPTIONS)


def made(name, library=ours):
    return getattr(library, name)(**OPTIONS[name])


HOSTS = {
    "bagging": lambda e: ensemble.BaggingRegressor(e, 2, random_state=0),
    "boosting": lambda e: ensemble.AdaBoostRegressor(e, n_estimators=2, random_state=0),
    "stacking": lambda e: ensemble.StackingRegressor([("e", e)], clone(e), cv=2),
    "first stage": lambda e: ensemble.GradientBoostingRegressor(
        init=e, n_estimators=1, max_depth=1
    ),
    "log target": lambda e: compose.TransformedTargetRegressor(e, func=np.log, inverse_func=np.exp),
    "selection": lambda e: make_pipeline(
        feature_selection.SelectFromModel(e, threshold="median"), clone(e)
    ),
}


@each_estimator
@pytest.mark.filterwarnings("ignore:Objective did not converge")  # scikit-learn's, in float32
@pytest.mark.parametrize("host", HOSTS)
def test_inside_other_estimators(host, name):
    if (host, name) == ("stacking", "SGDRegressor"):
        pytest.skip("its last stage gets unscaled features, on which scikit-learn's diverges")
    mine, theirs = (HOSTS[host](made(name, each)).fit(X, y) for each in (ours, linear_model))
    # Gradient boosting hands over float32, in which scikit-learn then computes.
    assert_allclose(
        mine.predict(X), theirs.predict(X), rtol=1e-4 if host == "first stage" else 1e-6
    )


@each_estimator
def test_ransac_finds_the_outliers(name):
    outliers = np.arange(len(y)) % 50 == 0
    ransac = linear_model.RANSACRegressor(
        made(name), min_samples=40, residual_threshold=400, random_state=0
    )
    assert_array_equal(ransac.fit(X, y + 1000 * outliers).inlier_mask_, ~outliers)


def test_ransac_needs_no_min_samples():
    mine, theirs = (
        linear_model.RANSACRegressor(each.LinearRegression(), random_state=0).fit(X, y)
        for each in (ours, linear_model)
    )
    assert_array_equal(mine.inlier_mask_, theirs.inlier_mask_)


@each_estimator
def test_chains_inspection_and_display(name):
    mine, theirs = (
        multioutput.RegressorChain(made(name, each)).fit(X, np.c_[y / 100, X[:, 0] ** 2])
        for each in (ours, linear_model)
    )
    assert_allclose(mine.predict(X), theirs.predict(X), atol=1e-6)
    model = made(name).fit(X, y)
    curve = inspection.partial_dependence(model, X, [2], grid_resolution=2)
    slope = np.diff(curve["average"][0]) / np.diff(curve["grid_values"][0])
    assert_allclose(slope, model.coef_[2])
    assert name in model._repr_html_()
    assert isinstance(model, getattr(linear_model, name))


@each_estimator
def test_coefficients_can_be_changed(name):
    model = made(name).fit(X, y)
    fitted = model.predict(X)
    assert_allclose(X @ model.coef_ + model.intercept_, fitted)
    assert_array_equal(model.predict(X), fitted)
    model.coef_[2] = 0
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    model.coef_, model.intercept_ = [1] * 10, 5
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict(X), X.sum(axis=1) + 5)
    assert_array_equal(model.fit(X, y).predict(X), fitted)


@each_estimator
@pytest.mark.parametrize("form", [np.asarray, lambda rows: pd.DataFrame(rows).add_prefix("x")])
def test_a_model_can_be_made_of_its_coefficients(name, form):
    model = made(name)
    with pytest.raises(NotFittedError):
        _ = model.coef_
    model.coef_, model.intercept_ = np.arange(10), np.array([2.0])
    with warnings.catch_warnings(action="ignore"):  # of names that it was not fitted with
        assert_allclose(model.predict(form(X)), X @ np.arange(10) + 2)


def test_assigning_with_powers_names_and_several_targets():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 2]})
    model = ours.Ridge([1, 2], degree=2).fit(table, np.c_[y, -y])
    model.intercept_ += [1, 2]
    assert_allclose(model.predict(table), np.c_[table, table**2] @ model.coef_.T + model.intercept_)
    for name, value in (("intercept_", [1, 2, 3]), ("coef_", [np.nan] * 4), ("coef_", [1, 2])):
        model.intercept_ = 0
        setattr(model, name, value)
        with pytest.raises(ValueError, match=name):
            model.predict(table)


def test_sparsify():
    model = ours.SGDRegressor(penalty="l1", alpha=5, random_state=0).fit(X, y)
    fitted = model.predict(X)
    assert_allclose(model.sparsify().predict(X), fitted)
    assert_allclose(model.densify().predict(X), fitted)


@each_estimator
def test_senseless_parameters_are_refused(name):
    made(name).fit(X, y)  # after which a verdict on its parameters is remembered
    valid = made(name, linear_model).get_params().keys() & made(name).get_params() | {"degree"}
    for key in valid:
        with pytest.raises((ValueError, TypeError), match=key):
            made(name).set_params(**{key: "nonsense"}).fit(X, y)
    for key in valid & {"tol", "max_iter", "alpha", "degree"}:
        with pytest.raises(ValueError, match=key):
            made(name).set_params(**{key: -1}).fit(X, y)


@each_estimator
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "encoder", [OneHotEncoder(), OneHotEncoder(sparse_output=False), PolynomialFeatures()], ids=repr
)
def test_default_encoders_give_no_warning(encoder, name):
    levels = (np.random.default_rng(0).random((len(y), 3)) < 0.5).astype(int)
    assert np.isfinite(cross_val_score(make_pipeline(encoder, made(name)), levels, y, cv=2)).all()


@pytest.mark.parametrize("decades", [0, 8, 60])
def test_sparse_one_hot_columns_are_summed_exactly(decades):
    """Dependent columns take exact sums, which the dense route makes by other means."""
    rng = np.random.default_rng(decades)
    numbers = rng.normal(size=(3000, 3)) * 10 ** rng.uniform(-decades, 0, (3000, 3))
    dummies = OneHotEncoder().fit_transform(rng.integers(20, size=(3000, 2)))
    features = scipy.sparse.hstack([dummies, numbers, 2 * numbers[:, :1]], "csr")
    target = 1e6 + rng.normal(size=3000)
    sparse, dense = (ours.LinearRegression().fit(f, target) for f in (features, features.toarray()))
    assert sparse.rank_ == dense.rank_ == 41
    assert_allclose(sparse.coef_, dense.coef_, rtol=1e-12)


@each_estimator
def test_a_failed_fit_leaves_the_earlier_one(name):
    model = made(name).fit(X, y)
    fitted = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(pd.DataFrame({"a": [np.nan] * 6}), y[:6])
    assert_array_equal(model.predict(X), fitted)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("routed", [False, True])
def test_ridge_cv_on_many_sparse_features(routed):
    rng = np.random.default_rng(0)
    features = rng.random((60, 1100)) * (rng.random((60, 1100)) < 0.1)
    target = features[:, :300].sum(axis=1)
    with sklearn.config_context(enable_metadata_routing=routed):
        sparse, dense = (
            ours.RidgeCV(cv=3).fit(f, target) for f in (scipy.sparse.csr_array(features), features)
        )
    assert_allclose(sparse.best_score_, dense.best_score_, rtol=1e-9)
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-10)


def test_the_functions_still_warn_after_an_estimator_has_failed():
    with pytest.raises(ValueError, match="NaN"):
        ours.Ridge().fit([[np.nan], [1]], [1, 2])
    with pytest.warns(gf.RankWarning):
        gf.least_squares(np.c_[X, X], y)


@each_estimator
def test_a_pickle_for_serving_is_in_proportion_to_the_coefficients(name):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 120))
    model = made(name).fit(features, features[:, 0])
    fitted = model.predict(features)
    if name in ("LinearRegression", "Ridge"):
        assert len(pickle.dumps(model)) > 8 * 120**2
        model.compact()
        with pytest.raises(ValueError, match="compacted"):
            model.partial_fit(features, features[:, 0])
    stored = pickle.dumps(model)
    assert len(stored) < 3000 + 8 * 8 * 120
    assert_array_equal(pickle.loads(stored).predict(features), fitted)
