"""`SGDRegressor` makes scikit-learn's steps, and so its model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from stored.make import HERE

import gramfit.sklearn as ours

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 11)) * (rng.random((300, 11)) < 0.6)
y = 3 + X[:, :4] @ [1, -2, 3, 0.1] + rng.normal(size=300)
WEIGHTS = rng.uniform(0, 2, 300) * (rng.random(300) < 0.9)
LAYOUTS = {"dense": np.asarray, "sparse": scipy.sparse.csr_array}


def twins(**options):
    options = {"random_state": 3} | options
    return ours.SGDRegressor(**options), linear_model.SGDRegressor(**options)


def assert_same(mine, theirs, atol=1e-9):
    """Each step rounds differently in the two, and stable steps do not magnify that."""
    assert (mine.n_iter_, mine.t_) == (theirs.n_iter_, theirs.t_)
    assert_allclose(mine.coef_, theirs.coef_, rtol=0, atol=atol, strict=True)
    assert_allclose(mine.intercept_, theirs.intercept_, rtol=0, atol=atol, strict=True)
    assert_allclose(mine.predict(X), theirs.predict(X), rtol=0, atol=10 * atol, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_options_drawn_at_random(seed):
    draw = np.random.default_rng(seed)

    def pick(*values):
        return values[draw.integers(len(values))]

    rate, penalty = (
        pick("invscaling", "constant", "adaptive", "optimal"),
        pick("l2", "l1", "elasticnet", None),
    )
    options = {
        "learning_rate": rate,
        "penalty": penalty,
        "alpha": 30.0 if rate == "optimal" else pick(0, 1e-4, 0.1, 3.0),
        "l1_ratio": draw.random(),
        "power_t": pick(0, 0.1, 0.25, 0.3, 0.5, 1, 2),
        "eta0": pick(0.001, 0.02),
        "fit_intercept": pick(True, False),
        "shuffle": pick(True, False),
        # scikit-learn's running average overlooks the L1 penalty's moves.
        "average": pick(False, True, 450, 10_000) if penalty in ("l2", None) else False,
        "random_state": seed,
    }
    features, weights = LAYOUTS[pick(*LAYOUTS)](X), pick(None, WEIGHTS)
    pair = twins(max_iter=4, tol=None, **options)
    assert_same(*(each.fit(features, y, sample_weight=weights) for each in pair), atol=1e-7)
    for rows in (slice(0, 1), slice(1, 120), slice(120, None)):
        assert_same(*(each.partial_fit(features[rows], y[rows]) for each in pair), atol=1e-7)


def test_the_average_is_that_of_the_steps():
    options = {"penalty": "elasticnet", "alpha": 0.3, "l1_ratio": 0, "shuffle": False}
    stepping = ours.SGDRegressor(**options)
    path = [stepping.partial_fit(X[i : i + 1], y[i : i + 1]).coef_ for i in range(40)]
    averaged = ours.SGDRegressor(average=11, **options).partial_fit(X[:40], y[:40])
    assert_allclose(averaged.coef_, np.mean(path[10:], axis=0), rtol=0, atol=1e-14)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": None},
        {"penalty": None, "learning_rate": "adaptive", "n_iter_no_change": 2},
        {"early_stopping": True, "validation_fraction": 0.3},
    ],
    ids=str,
)
def test_it_stops_at_the_same_epoch(options, layout):
    assert_same(*(each.fit(LAYOUTS[layout](X), y) for each in twins(**options)))


def test_a_shared_generator_is_left_where_scikit_learn_leaves_it():
    pair = [kind(random_state=np.random.RandomState(1)) for kind in map(type, twins())]
    for _ in range(3):
        assert_same(*(each.partial_fit(X, y) for each in pair))


def test_starting_points():
    pair = twins(max_iter=2, tol=None, warm_start=True)
    assert_same(*(each.fit(X, y, np.ones(11), [2.0]) for each in pair))
    assert_same(*(each.fit(X, y) for each in pair))
    for each in pair:
        each.coef_[:3] = 0
    assert_same(*(each.partial_fit(X, y) for each in pair))
    with pytest.raises(ValueError, match=r"coef_init .* 11 finite"):
        pair[0].fit(X, y, np.ones(3))


def test_any_form_of_the_features_gives_the_same_model():
    whole = np.round(X * 2)
    expected = ours.SGDRegressor(random_state=0).fit(whole, y).coef_
    forms = [whole.astype(t) for t in ("f4", "f2", "i1", ">f8")]
    forms += [np.asfortranarray(whole), pd.DataFrame(whole).add_prefix("x"), whole.tolist()]
    for form in forms:
        assert_allclose(ours.SGDRegressor(random_state=0).fit(form, y).coef_, expected, rtol=1e-11)


def test_repeated_sparse_entries_add_and_stay_as_they_were():
    rows = scipy.sparse.csr_array(X)
    halves = (np.repeat(rows.data / 2, 2), np.repeat(rows.indices, 2), 2 * rows.indptr)
    twice = scipy.sparse.csr_array(halves, X.shape)
    model = ours.SGDRegressor(penalty="l1", alpha=0.1, random_state=0)
    assert_array_equal(model.fit(twice, y).coef_, model.fit(rows, y).coef_)
    assert twice.nnz == 2 * rows.nnz


def test_a_pickle_goes_on_as_the_original_does():
    model = ours.SGDRegressor(average=True, random_state=0).partial_fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_released_pickle_takes_the_new_parameters():
    model = pickle.loads((HERE / "format1" / "SGDRegressor.pickle").read_bytes())
    assert model.get_params() == ours.SGDRegressor().get_params()
    assert model.partial_fit([[0, 0]], [1]).t_ == 2


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("scale", [30, 1e4, 1e100])
def test_a_run_that_diverges_ends_on_the_optimum(scale, average):
    with pytest.warns(ConvergenceWarning, match="diverged .* exactly"):
        model = ours.SGDRegressor(average=average, random_state=0, eta0=0.1).fit(scale * X, y)
    exact = linear_model.Ridge(1e-4 * len(y) / scale**2).fit(X, y)
    assert_allclose(model.predict(scale * X), exact.predict(X), rtol=0, atol=1e-10)


@pytest.mark.parametrize("size", [1, 3, 300])
def test_partial_fit_refuses_to_diverge(size):
    model = ours.SGDRegressor(random_state=0).partial_fit(X, y)

    def stream():
        for start in range(0, 300, size):
            model.partial_fit(1e3 * X[start : start + size], y[start : start + size])

    with pytest.raises(ValueError, match="diverged"):
        stream()
    assert np.abs(model.coef_).max() < 100


def test_max_iter_warns_and_verbose_prints(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        ours.SGDRegressor(max_iter=2, verbose=1).fit(X, y)
    assert "Epoch 2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "huber"}, "loss .*'huber'"),
        ({"loss": "epsilon_insensitive"}, "loss .*'epsilon_insensitive'"),
        ({"learning_rate": "pa1"}, "learning_rate .*'pa1'"),
        ({"learning_rate": 0.1}, "learning_rate"),
        ({"learning_rate": "optimal", "alpha": 0}, "alpha must be above 0"),
        ({"penalty": "l3"}, "penalty"),
        ({"early_stopping": True}, "early_stopping"),
    ],
)
def test_what_it_cannot_do_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ours.SGDRegressor(**options).partial_fit(X, y)
