"""`absorb=`: the model with all the dummies, without forming them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.datasets import grunfeld

import gramfit as gf


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    frame["worker"], frame["firm"] = rng.integers(0, 40, 600), rng.choice(list("uvwxyz"), 600)
    frame["y"] = frame.a - 2 * frame.b + frame.worker % 7 + rng.normal(size=600)
    return frame


@pytest.mark.parametrize(
    ("options", "errors"),
    [
        ({}, (0.0129330, 0.0210486)),
        ({"cov_type": "HC1"}, (0.0191008, 0.0528701)),
        ({"cov_type": "cluster", "clusters": "firm"}, (0.0114755, 0.0478837)),
        ({"cov_type": "cluster", "clusters": ["firm", "year"]}, (0.0113476, 0.0435371)),
    ],
)
def test_grunfeld_agrees_with_fixest(options, errors):
    fit = gf.least_squares(
        grunfeld.load_pandas().data, "invest", absorb=["firm", "year"], **options
    )
    assert fit.param_names == fit.names == ["value", "capital"]
    assert_allclose(fit.params, (0.1166811, 0.3514357), atol=5e-8)
    assert_allclose(fit.stderr, errors, atol=5e-8)


def test_everything_is_as_with_the_dummies(panel):
    fit = gf.least_squares(panel, "y", absorb=["worker", "firm"], degree=2)
    full = gf.least_squares(panel, "y", categorical=["worker", "firm"], degree=2)
    shared = [full.param_names.index(name) for name in fit.param_names]
    for member in ("params", "stderr", "pvalues"):
        assert_allclose(getattr(fit, member), getattr(full, member)[shared], rtol=1e-9)
    for member in ("r2", "r2_adjusted", "rss", "sigma", "df_resid", "aic", "log_likelihood"):
        assert_allclose(getattr(fit, member), getattr(full, member), rtol=1e-11)
    assert_allclose(fit.fvalue, full.test(fit.names).statistic, rtol=1e-10)
    assert_allclose(fit.predict(panel), full.predict(panel), atol=1e-11)
    assert_allclose(fit.score(panel, "y"), fit.r2, rtol=1e-12)
    assert fit.intercept == 0

    workers, firms = fit.effects.values()
    assert_array_equal(firms.levels, list("uvwxyz"))
    assert_allclose(firms.values, [0, *(full[f"firm[{v}]"].coef for v in "vwxyz")], atol=1e-11)
    assert_allclose(workers.values[0], full.intercept, atol=1e-11)
    effects_alone = gf.least_squares(panel[["worker", "firm", "y"]], "y", absorb=["worker", "firm"])
    assert effects_alone.params.shape == (0,)
    assert_allclose(fit.r2_within, 1 - fit.rss / effects_alone.rss, rtol=1e-11)


def test_every_way_to_give_the_factors(panel):
    X, y, pair = panel[["a", "b"]], panel.y, panel[["worker", "firm"]]
    want = gf.least_squares(panel, "y", absorb=["worker", "firm"])
    codes = np.c_[panel.worker, pd.factorize(panel.firm)[0]]
    for absorb in (pair, [panel.worker, panel.firm], codes, list(codes.T), dict(pair.items())):
        fit = gf.least_squares(X, y, absorb=absorb)
        assert_allclose(fit.params, want.params, rtol=1e-12)
        assert_allclose(fit.predict(X, absorb=absorb), want.predict(panel), atol=1e-11)
    with pytest.raises(TypeError, match="pass the new rows' as absorb="):
        fit.predict(X)
    for table in (pl.from_pandas(panel), pl.from_pandas(panel).to_arrow()):
        fit = gf.least_squares(table, "y", absorb=("worker", "firm"))
        assert_allclose(fit.predict(table), want.predict(panel), atol=1e-11)
    crossed = gf.least_squares(panel, "y", absorb=[["worker", "firm"]])
    cells = gf.least_squares(X, y, absorb=(panel.firm + panel.worker.astype(str)).tolist())
    assert_allclose(crossed.stderr, cells.stderr, rtol=1e-12)
    assert list(crossed.effects) == ["worker:firm"]


def test_singletons_are_left_out_repeatedly_and_keep_their_effects(panel):
    chain = pd.DataFrame(
        {"a": 1.0, "b": 2.0, "worker": [90, 90, 91], "firm": list("upp"), "y": 9.0}
    )
    fit = gf.least_squares(pd.concat([panel, chain]), "y", absorb=["worker", "firm"])
    plain = gf.least_squares(panel, "y", absorb=["worker", "firm"])
    assert (fit.n_rows, fit.n_singletons, fit.df_resid) == (600, 3, plain.df_resid)
    assert_allclose(fit.r2, plain.r2, rtol=1e-12)
    assert_allclose(fit.predict(chain), 9, rtol=1e-11)
    assert "rows dropped as singletons" in fit.summary()
    with pytest.raises(ValueError, match="each is alone in a level"):
        gf.least_squares(chain, "y", absorb=["worker", "firm"])


def test_a_term_that_the_effects_explain_is_named(panel):
    rng = np.random.default_rng(1)
    sums = rng.normal(size=40)[panel.worker] + 0.1 * pd.factorize(panel.firm)[0]  # so, rounded
    frame = panel.assign(born=1950 + panel.worker, both=sums)
    with pytest.warns(gf.RankWarning, match="explain: born, both"):
        fit = gf.least_squares(frame, "y", absorb=["worker", "firm"])
    plain = gf.least_squares(panel, "y", absorb=["worker", "firm"])
    assert_allclose(fit.params, [*plain.params, 0, 0], rtol=1e-11, atol=1e-13)
    assert_allclose(fit.stderr, [*plain.stderr, np.nan, np.nan], rtol=1e-10)


def test_a_perfect_fit_has_exact_coefficients(panel):
    frame = panel.assign(a=(10 * panel.a).round(), y=3 * (10 * panel.a).round() + panel.worker)
    fit = gf.least_squares(frame, "y", absorb=["worker", "firm"])
    assert (fit.params.tolist(), fit.rss) == ([3, 0], 0)


def test_unseen_levels(panel):
    fit = pickle.loads(pickle.dumps(gf.least_squares(panel, "y", absorb=["worker", "firm"])))
    new = panel.head(3).assign(worker=[1, 777, 2])
    with pytest.raises(ValueError, match="'worker' holds 777 at row 1"):
        fit.predict(new)
    assert np.isnan(fit.predict(new, unknown="nan")).tolist() == [False, True, False]
    assert fit.mse(new, "y", unknown="nan") == fit.mse(new.iloc[[0, 2]], "y")


@pytest.mark.parametrize("links", ["ring", "movers", "three factors"])
def test_badly_connected_levels(links):
    """A sparse direct solve of the dummies' equations gives the columns less their effects."""
    rng, n = np.random.default_rng(2), 40_000
    worker = np.arange(n) // 4
    moves = np.cumsum((rng.random(n) < 0.05) * rng.integers(-2, 3, n))
    firm = (worker // 5 + moves) % 2000 if links == "movers" else (np.arange(n) + 1) // 2 % 3001
    factors = [worker, firm] if links != "three factors" else [worker % 7, worker, firm]
    z = rng.normal(size=(n, 3)) + np.sin(firm / 500)[:, None] + np.cos(worker / 3000)[:, None]
    d = scipy.sparse.hstack([scipy.sparse.csr_array((np.ones(n), (range(n), f))) for f in factors])
    solve = scipy.sparse.linalg.factorized((d.T @ d + 1e-10 * scipy.sparse.eye(d.shape[1])).tocsc())
    within = z
    for _ in range(8):
        within = within - d @ solve(d.T @ within)
    want = np.linalg.lstsq(within[:, :2], within[:, 2])[0]

    fits = [gf.least_squares(z[:, :2], z[:, 2], absorb=factors, threads=t) for t in (1, 3)]
    assert_allclose(fits[0].params, want, rtol=1e-11, atol=1e-11 * fits[0].stderr.min())
    residuals = z[:, 2] - fits[0].predict(z[:, :2], absorb=factors)
    assert_allclose(residuals, within[:, 2] - within[:, :2] @ want, atol=1e-8)
    assert_array_equal(fits[0].params, fits[1].params)


def test_penalties_spare_the_effects(panel):
    within = panel[["a", "b", "y"]] - panel[["a", "b", "y"]].groupby(panel.worker).transform("mean")
    for penalty in ({"l2": 50}, {"l1": 700}, {"positive": True}):
        fit = gf.least_squares(panel.drop(columns="firm"), "y", absorb="worker", **penalty)
        assert_allclose(fit.params, gf.least_squares(within, "y", **penalty).coef, rtol=1e-11)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"absorb": ["worker", "frim"]}, ValueError, "needs column 'frim'"),
        ({"absorb": ["worker", "worker"]}, ValueError, "one factor twice"),
        ({"absorb": []}, ValueError, "absorb is empty"),
        ({"absorb": ["firm", np.arange(5)]}, ValueError, r"absorb\[1\] has 5"),
        ({"absorb": ["firm", np.full(600, np.nan)]}, ValueError, "is missing at row 0"),
        ({"absorb": "firm", "cov_type": "HC3"}, ValueError, "needs the leverages"),
    ],
)
def test_bad_options(panel, options, error, message):
    with pytest.raises(error, match=message):
        gf.least_squares(panel, "y", **options)


def test_a_bad_value_is_located(panel):
    with pytest.raises(ValueError, match=r"column 'b', is missing \(NaN\) at row 7"):
        gf.least_squares(panel.assign(b=panel.b.mask(panel.index == 7)), "y", absorb="firm")


def test_what_needs_the_effects_variances_is_refused(panel):
    fit = gf.least_squares(panel, "y", absorb="firm")
    for call in (lambda: fit.predict_interval(panel), lambda: fit.influence(panel, "y")):
        with pytest.raises(gf.UnavailableError, match="categorical="):
            call()


@pytest.mark.parametrize(
    "damage", [{"values": [np.zeros((2, 1))]}, {"sizes": [99]}, {"levels": []}, {"components": 0}]
)
def test_a_damaged_pickle_is_refused(panel, damage):
    state = gf.least_squares(panel, "y", absorb="firm").__getstate__()
    state["absorbed"] |= damage
    with pytest.raises(ValueError, match="is damaged"):
        gf.Fit.__new__(gf.Fit).__setstate__(state)


def test_weights_that_hide_the_links_are_refused():
    rng, n = np.random.default_rng(3), 20_000
    factors = [np.arange(n) // 5, rng.integers(0, 400, n)]
    with pytest.raises(ValueError, match="tied together too weakly"):
        gf.least_squares(*rng.normal(size=(2, n)), absorb=factors, weights=rng.lognormal(0, 40, n))
