"""Sandwich covariances: their definitions, and their safety against offsets and dropped rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

# The data are well conditioned, so numpy's answer has nearly all its digits; ours has 11.
CLOSE = {"rtol": 1e-10}
every_kind = pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"])


def sample(rows, width=3):
    """Multiples of 2⁻¹⁰, so that adding an offset rounds nothing."""
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, width))
    y = 1 + X.sum(axis=1) + rng.normal(size=rows) * (1 + np.abs(X[:, 0]))
    labels = rng.integers(0, max(rows // 20, 12), rows)
    return np.round(X * 1024) / 1024, np.round(y * 1024) / 1024, rng.uniform(0.5, 2, rows), labels


def robust_fit(kind, X, y, w, labels, lags=5, **options):
    options |= {"cluster": {"clusters": labels}, "HAC": {"lags": lags}}.get(kind, {})
    return gf.least_squares(X, y, weights=w, cov_type=kind, **options)


def sandwich(kind, X, y, w, labels, lags=5):
    Z, target = np.sqrt(w)[:, None] * np.column_stack([np.ones(len(y)), X]), np.sqrt(w) * y
    (n, p), bread = Z.shape, np.linalg.inv(Z.T @ Z)
    e, h = target - Z @ (bread @ Z.T @ target), ((Z @ bread) * Z).sum(axis=1)
    scores = Z * (e / (1 - h) ** {"HC2": 0.5, "HC3": 1}.get(kind, 0))[:, None]
    meat = scores.T @ scores * (n / (n - p) if kind == "HC1" else 1)
    if kind == "cluster":
        sums = np.array([scores[labels == label].sum(axis=0) for label in np.unique(labels)])
        meat = sums.T @ sums * len(sums) / (len(sums) - 1) * (n - 1) / (n - p)
    for lag in range(1, lags + 1 if kind == "HAC" else 0):
        lagged = scores[lag:].T @ scores[:-lag]
        meat += (1 - lag / (lags + 1)) * (lagged + lagged.T)
    return bread @ meat @ bread


def assert_is_cov(fit, expected):
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(fit.cov / scale, expected / scale, rtol=0, atol=CLOSE["rtol"])


@every_kind
@pytest.mark.parametrize(("rows", "width"), [(13, 1), (1003, 3), (1003, 21), (40_009, 4)])
def test_matches_the_definition(kind, rows, width):
    data = sample(rows, width)
    assert_is_cov(robust_fit(kind, *data), sandwich(kind, *data))


@pytest.mark.parametrize(("rows", "lags"), [(50, 0), (50, 49), (20_001, 1500)])
def test_any_number_of_lags(rows, lags):
    data = sample(rows, 2)
    assert_is_cov(robust_fit("HAC", *data, lags), sandwich("HAC", *data, lags))


def test_a_cluster_for_each_row_is_hc1():
    X, y, w, _ = sample(1003)
    assert_is_cov(robust_fit("cluster", X, y, w, np.arange(1003)), sandwich("HC1", X, y, w, None))


@pytest.mark.parametrize("kind", ["classical", "HC0", "HC3", "cluster", "HAC"])
@pytest.mark.parametrize("rows", [50, 20_001])
def test_offsets_change_nothing_but_the_intercept(kind, rows):
    X, y, w, labels = sample(rows)
    offsets = np.array([1.7e9, -1e12, 2000])
    near, far = robust_fit(kind, X, y, w, labels), robust_fit(kind, X + offsets, y + 1e9, w, labels)
    assert_allclose(far.stderr[1:], near.stderr[1:], **CLOSE)
    assert_allclose(far.fvalue, near.fvalue, **CLOSE)

    moved = robust_fit(kind, X + offsets, y, w, labels)
    bands = moved.predict_interval(X + offsets, kind="mean"), near.predict_interval(X, kind="mean")
    assert_allclose(*bands, rtol=0, atol=CLOSE["rtol"])


@every_kind
def test_powers_of_calendar_years(kind):
    X, y, w, labels = sample(200, 1)
    near, far = (robust_fit(kind, x, y, w, labels, degree=4) for x in (X, X + 2000))
    assert_allclose(far.stderr[-1], near.stderr[-1], **CLOSE)
    assert_allclose(far.fvalue, near.fvalue, **CLOSE)


@every_kind
@pytest.mark.parametrize("rows", [300, 20_001])
def test_rows_of_zero_weight_are_not_there(kind, rows):
    X, y, w, labels = sample(rows)
    live = (labels != 3) & (np.arange(rows) % 7 > 0)
    X[~live] = np.nan
    fit = robust_fit(kind, X, y, w * live, labels)
    clean = robust_fit(kind, X[live], y[live], w[live], labels[live])
    assert_allclose(fit.conf_int(), clean.conf_int(), **CLOSE)


@every_kind
def test_the_same_bits_on_any_threads_and_after_pickling(kind):
    data = sample(100_003)
    fit = robust_fit(kind, *data, threads=1)
    for other in (robust_fit(kind, *data, threads=3), pickle.loads(pickle.dumps(fit))):
        for member in ("cov", "pvalues", "fvalue", "cov_type"):
            assert_array_equal(getattr(other, member), getattr(fit, member))


@pytest.mark.parametrize(
    "rename",
    [
        lambda k: [f"firm {j}" for j in k],
        lambda k: k.astype(str),
        lambda k: (20 * k - 110).astype("i1"),
        lambda k: k.astype("u8") + 2**63,
        lambda k: k * -(10**15),
        lambda k: k / 7,
        lambda k: k.astype("M8[D]"),
    ],
)
def test_labels_of_any_type(rename):
    X, y, w, labels = sample(200)
    fit = robust_fit("cluster", X, y, w, rename(labels))
    assert_is_cov(fit, sandwich("cluster", X, y, w, labels))


def test_fewer_clusters_than_terms_leave_no_joint_test():
    X, y, w, labels = sample(200)
    fit = robust_fit("cluster", X, y, w, labels % 3)
    assert np.isfinite(fit.stderr).all()
    assert np.isnan(fit.fvalue)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cov_type": "HC4"}, ValueError, "cov_type must be one of"),
        ({"cov_type": "cluster"}, ValueError, "clusters= and cov_type='cluster' go together"),
        ({"clusters": [0, 0, 1, 1]}, ValueError, "clusters= and cov_type='cluster' go together"),
        ({"cov_type": "HC1", "lags": 1}, ValueError, "lags= and cov_type='HAC' go together"),
        ({"cov_type": "HAC", "lags": -1}, ValueError, "lags must be at least 0"),
        ({"cov_type": "HAC", "lags": 4}, ValueError, "lags must be at most 3"),
        ({"cov_type": "HAC", "lags": 1.5}, TypeError, "lags must be an integer"),
        ({"cov_type": "cluster", "clusters": [7] * 4}, ValueError, "at least two clusters"),
        ({"cov_type": "cluster", "clusters": [0, 1]}, ValueError, "4 rows, but clusters has 2"),
        ({"cov_type": "cluster", "clusters": np.ones((4, 1, 1))}, ValueError, "one label per row"),
        ({"cov_type": "cluster", "clusters": [1, "1", 2, 2]}, TypeError, "cannot be sorted"),
        ({"cov_type": "HC1", "l2": 1}, ValueError, "does not hold for a penalised"),
        ({"cov_type": "HC1", "positive": True}, ValueError, "does not hold"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, error, message):
    with pytest.raises(error, match=message):
        gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5], **options)
