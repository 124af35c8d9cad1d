"""`LassoCV` and `ElasticNetCV` against scikit-learn's, run to convergence."""

import numpy as np
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import gramfit.sklearn as ours

X, y = load_diabetes(return_X_y=True)
CURRENT = "n_alphas" not in linear_model.LassoCV().get_params()


def assert_same(options, features, target, **arguments):
    name = "ElasticNetCV" if "l1_ratio" in options else "LassoCV"
    mine = getattr(ours, name)(**options).fit(features, target, **arguments)
    if not CURRENT and np.ndim(options["alphas"]) == 0:
        options["n_alphas"] = options.pop("alphas")
    theirs = getattr(linear_model, name)(tol=1e-13, max_iter=10**6, **options)
    theirs.fit(features, target, **arguments)
    assert {a for a in vars(theirs) if a.endswith("_")} <= set(dir(mine))
    assert hasattr(mine, "l1_ratio_") == hasattr(theirs, "l1_ratio_")
    for attribute in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        got, expected = getattr(mine, attribute), getattr(theirs, attribute)
        assert np.shape(got) == np.shape(expected), attribute
        # Coordinate descent's error is about the root of its tolerance.
        atol = 1e-6 * max(np.abs(expected).max(), 1e-6)
        assert_allclose(got, expected, atol=atol, err_msg=attribute)


@pytest.mark.parametrize("seed", range(40))
def test_problems_drawn_at_random(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    n, p = pick((200, 8), (60, 25), (40, 150), (900, 30))
    features = rng.normal(pick(0, 1), size=(n, p)) * (rng.random((n, p)) < 0.5)
    target = pick(0, 2) + features[:, :4] @ [3, -2, 1, 1] + rng.normal(size=n)
    options = {
        "alphas": pick(12, 1, [0.03, 1.0, 0.2]),
        "eps": 0.02,
        "fit_intercept": pick(True, False),
        "positive": CURRENT and pick(False, False, True),
        "cv": pick(None, 3, KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(2)),
    } | pick({}, {"l1_ratio": 0.5}, {"l1_ratio": [0.1, 0.7, 1]})
    features = pick(np.asarray, np.asarray, scipy.sparse.csc_matrix)(features)
    assert_same(options, features, target, sample_weight=pick(None, rng.integers(0, 4, n) / 2))


@pytest.mark.parametrize("ratio", [{}, {"l1_ratio": 0.9}, {"l1_ratio": 0, "alphas": [1e-3, 1.0]}])
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
def test_real_data(ratio):
    assert_same({"alphas": 30, "cv": ShuffleSplit(3, random_state=0)} | ratio, X, y)


def test_groups_reach_the_splitter():
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same({"alphas": 5, "cv": GroupKFold(3)}, X, y, groups=np.arange(len(y)) % 7)


def test_an_offset_changes_nothing():
    whole = np.round(X * 1000)
    near, far = (ours.LassoCV(alphas=10).fit(whole + offset, y) for offset in (0, 1.7e9))
    assert_allclose(far.alphas_, near.alphas_, rtol=1e-7)  # ε times the offset over the spread
    assert_allclose(far.coef_, near.coef_, rtol=1e-6)


@pytest.mark.parametrize("first", range(10))
def test_the_largest_alpha_leaves_no_coefficient(first):
    assert not ours.LassoCV(alphas=1).fit(X[first:], y[first:]).coef_.any()


def test_a_constant_target():
    model = ours.LassoCV(alphas=3).fit(X, np.full(len(y), 2.0))
    assert not model.coef_.any()
    assert model.intercept_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": []}, "alphas"),
        ({"alphas": 0}, "alphas"),
        ({"alphas": 0.5}, "alphas"),
        ({"alphas": [1, -1]}, "alphas"),
        ({"l1_ratio": [0.5, 2]}, "l1_ratio"),
        ({"l1_ratio": []}, "l1_ratio"),
        ({"l1_ratio": 0}, "list the alphas"),
        ({"eps": 0}, "eps"),
        ({"cv": 1}, "cv"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ours.ElasticNetCV(**options).fit(X, y)


def test_several_targets_are_refused():
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        ours.LassoCV().fit(X, np.c_[y, y])
