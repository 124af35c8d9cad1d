"""What is asked of a finished fit: one parameter, tests, influence, slopes and tables of models."""

import html.parser
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rational
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor

import gramfit as gf

COVARIANCES = [("classical", {}), ("HC1", {}), ("HC3", {}), ("HAC", {"lags": 3})]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)) * [1, 10, 0.1] + [0, 50, 3], columns=[*"abc"])
    frame["g"] = pd.Categorical(rng.choice(["u", "v", "w"], 200))
    frame["y"] = frame.a + 0.1 * frame.b + rng.normal(size=200) * (1 + frame.a.abs())
    return frame


def design_of(frame):
    return sm.add_constant(pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float))


def test_a_parameter_is_picked_by_name(frame):
    fit = gf.least_squares(frame, "y")
    assert tuple(fit["g[v]"]) == tuple(fit.to_frame().set_index("term").loc["g[v]"])
    assert "a" in fit
    with pytest.raises(KeyError, match=r"no parameter named 'g\[x\]'; did you mean"):
        fit["g[x]"]
    with pytest.raises(TypeError, match="by its name"):
        fit[0]
    ridge = gf.least_squares(frame, "y", l2=1)
    assert ridge["a"].coef == ridge.coef[0]
    assert np.isnan(ridge["a"].stderr)
    both = gf.least_squares(frame, ["y", "c"])
    assert_array_equal(both["a"].stderr, both.stderr[1])


def test_a_group_is_picked_by_key(frame):
    fits = gf.fit_groups(frame, "y", "g")
    alone = gf.least_squares(frame[frame.g == "v"].drop(columns="g"), "y")
    assert_allclose(fits["v"]["b"], alone["b"], rtol=1e-10)
    assert fits["v"].n_rows == alone.n_rows
    assert "v" in fits
    assert np.array([fits, fits])[1] is pd.Series([fits, fits])[0] is fits
    assert 0 not in fits
    with pytest.raises(KeyError, match="no fits have the key 'x'"):
        fits["x"]
    crossed = gf.fit_groups(frame.assign(h=frame.index % 2), "y", ["g", "h"])
    assert_array_equal(crossed["v", 1].params, crossed.params[3])
    days = pd.date_range("2020-01-01", periods=200)
    rolling = gf.fit_rolling(frame.a, frame.y, np.timedelta64(9, "D"), times=days.to_numpy())
    for key in (days[40], "2020-02-10", days[40].date()):
        assert_array_equal(rolling[key].params, rolling.params[40])


@pytest.mark.parametrize(("kind", "more"), COVARIANCES)
def test_wald_tests_agree_with_statsmodels(frame, kind, more):
    weights = 1 + np.arange(200) % 3
    fit = gf.least_squares(frame, "y", weights=weights, cov_type=kind, **more)
    theirs = sm.WLS(frame.y, design_of(frame), weights).fit(
        cov_type=kind.replace("classical", "nonrobust"),
        cov_kwds={"maxlags": 3} if more else None,
        use_t=True,
    )
    for ours, same in [
        ("a = 1, 2*b = c", "a = 1, 2*b = c"),
        (["a", "c"], "a = 0, c = 0"),
        ("g", "g_v = 0, g_w = 0"),
        ("g[v] = g[w] = 0, g[v]", "g_v = 0, g_w = 0"),
        ("(a - 1)/2 + 1e-1 == -(`b` - intercept)", "0.5*a + b - const = 0.4"),
    ]:
        if "= g[w] =" in ours:
            with pytest.raises(ValueError, match="repeat or contradict"):
                fit.test(ours + ", g[w]")
        got, want = fit.test(ours), theirs.f_test(same)
        assert_allclose([got.statistic, got.pvalue], [want.fvalue, want.pvalue], rtol=1e-8)
        assert (got.df, got.df_resid) == (want.df_num, want.df_denom)
    got, want = fit.test("a + 3*b = 1", level=0.9), theirs.t_test("a + 3*b = 1")
    assert_allclose(got[4:], [want.effect[0], want.sd.item(), *want.conf_int(0.1)[0]], rtol=1e-9)
    assert_allclose(fit.test(fit.names).statistic, fit.fvalue, rtol=1e-10)


def test_a_joint_test_of_powers_of_timestamps_keeps_its_digits():
    rng = np.random.default_rng(1)
    t, y = 1.7e9 + np.arange(300), rng.normal(size=300)
    full, line = gf.least_squares(t, y, degree=5), gf.least_squares(t, y)
    test = full.test("x0^2, x0^3, x0^4, x0^5")
    assert_allclose(test.statistic, (line.rss - full.rss) / 4 / full.sigma**2, rtol=1e-10)
    assert_allclose(full.test(full.names).statistic, full.fvalue, rtol=1e-10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = d", "'a = d'.* no parameter named 'd'"),
        ("a*b = 0", "not linear"),
        ("a = ", "'a = ' cannot be read"),
        ("a > 0", "not linear"),
        ("a = a", "restricts no parameter"),
        ("a / 0 = 1", "not finite"),
        ("a = 0, a = 1", "repeat or contradict"),
        ("2*g = 1", "'g' has 2 parameters"),
        ("__import__('os')", "no parameter named '__import__'"),
        ([], "no restrictions"),
    ],
)
def test_a_malformed_restriction_is_named(frame, text, message):
    with pytest.raises(ValueError, match=message):
        gf.least_squares(frame, "y").test(text)


def test_what_the_data_cannot_test_is_nan(frame):
    few = gf.least_squares(frame, "y", cov_type="cluster", clusters=np.arange(200) % 3)
    assert np.isfinite(few.test("a, b").statistic)
    assert np.isnan(few.test("a, b, c").statistic)
    with pytest.warns(gf.RankWarning):
        twice = gf.least_squares(frame.assign(d=2 * frame.a), "y")
    assert np.isnan(twice.test("a").pvalue)
    assert_allclose(twice.test("b").pvalue, twice["b"].p)
    assert_array_equal(np.isinf(twice.vif), [True, False, False, False, False, True])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_influence_agrees_with_statsmodels(frame, weighted, streamed):
    weights = (1.0 + np.arange(200) % 3) * 1e-9 if weighted else None
    if streamed:
        halves = [
            gf.Gram().update(frame[s], "y", weights[s] if weighted else None)
            for s in (slice(90), slice(90, None))
        ]
        fit = sum(halves).solve()
    else:
        fit = gf.least_squares(frame, "y", weights=weights)
    roots = np.sqrt(weights) if weighted else np.ones(200)
    theirs = sm.OLS(frame.y * roots, design_of(frame).mul(roots, axis=0)).fit()
    got, want = fit.influence(frame, "y", weights), theirs.get_influence()
    assert_allclose(got.residuals, theirs.resid / roots, rtol=1e-8)
    assert_allclose(got.leverage, want.hat_matrix_diag, rtol=1e-8)
    assert_allclose(got.studentized, want.resid_studentized_external, rtol=1e-8)
    assert_allclose(got.cooks, want.cooks_distance[0], rtol=1e-8)
    test = fit.breusch_pagan(frame, "y", weights)
    assert_allclose(test[:2], het_breuschpagan(theirs.resid, design_of(frame))[:2], rtol=1e-8)


def test_influence_is_of_the_fitted_rows(frame):
    frame.loc[3, "a"] = np.nan
    fit = gf.least_squares(frame, "y", missing="drop")
    rest = gf.least_squares(frame.dropna(), "y")
    for got, want in zip(
        fit.influence(frame, "y"), rest.influence(frame.dropna(), "y"), strict=True
    ):
        assert_allclose(got, np.insert(want, 3, np.nan), rtol=1e-9)
    assert_allclose(fit.breusch_pagan(frame, "y")[:3], rest.breusch_pagan(frame.dropna(), "y")[:3])
    with pytest.raises(ValueError, match="199 rows that were fitted, but the data have 99"):
        fit.influence(frame[:100], "y")
    with pytest.raises(ValueError, match="other residuals"):
        fit.influence(frame.assign(y=frame.y + 1), "y")


def test_vif_agrees_with_statsmodels(frame):
    frame["c"] += 0.1 * frame.a
    design = design_of(frame).to_numpy()
    want = [variance_inflation_factor(design, j) for j in range(1, 6)]
    assert_allclose(gf.least_squares(frame, "y").vif, want, rtol=1e-9)
    assert_allclose(gf.least_squares(frame, "y", l2=3).vif, want, rtol=1e-9)


def test_the_slope_of_a_curve_in_calendar_years_is_exact():
    years = 1959 + np.arange(500) / 12
    level = 315 + np.exp((years - 1959) / 11) + np.sin(2 * np.pi * years)
    powers = rational.exactly(years)[:, None] ** np.arange(8)
    inverse, _ = rational.sweep(powers.T @ powers)
    coef = inverse @ (powers.T @ rational.exactly(level))
    want = np.array(
        [sum(k * coef[k] * Fraction(t) ** (k - 1) for k in range(8)) for t in (1960, 1990)]
    )
    got = gf.least_squares(years, level, degree=7).derivative([1960, 1990])
    assert rational.digits(got, want) > 11


def test_slopes_along_one_of_several_columns(frame):
    fit = gf.least_squares(frame, ["y", "c"], degree=2, interactions=True)
    step = fit.predict(frame.assign(b=frame.b + 1)) - fit.predict(frame.assign(b=frame.b - 1))
    assert_allclose(fit.derivative(frame, "b"), step / 2, rtol=1e-7, atol=1e-13)
    plain = gf.least_squares(frame[["a", "b"]].to_numpy(), frame.y)
    for feature in (1, "x1"):
        assert_allclose(plain.derivative([[0, 0]], feature), plain.coef[1:])
    with pytest.raises(ValueError, match=r"feature= .* \['a', 'b'\]"):
        fit.derivative(frame)
    with pytest.raises(ValueError, match="no numeric column named 'g'"):
        fit.derivative(frame, "g")


def test_known_weights_are_not_rescaled(frame):
    weights = 1 / (1 + frame.a.abs()) ** 2
    fit = gf.least_squares(frame, "y", weights=weights, cov_type="known")
    theirs = sm.WLS(frame.y, design_of(frame), weights).fit(cov_type="fixed scale", use_t=False)
    for got in (fit, pickle.loads(pickle.dumps(fit))):
        assert got.cov_type == "known"
        assert_allclose(got.stderr, theirs.bse, rtol=1e-9)
        assert_allclose(got.pvalues, theirs.pvalues, rtol=1e-8)
        assert_allclose(got.conf_int(), theirs.conf_int(), rtol=1e-8)
        assert_allclose(got.chi2, theirs.ssr, rtol=1e-10)
    assert_allclose(fit.test("a, b").pvalue, theirs.wald_test("a, b", scalar=True).pvalue)
    assert_allclose(fit.test(fit.names)[:2], [fit.fvalue, fit.f_pvalue], rtol=1e-9)
    assert "χ²" in fit.summary()
    stream = [(frame[:70], frame.y[:70], weights[:70]), (frame[70:], frame.y[70:], weights[70:])]
    streamed = gf.least_squares(
        [(X.drop(columns="y"), y, w) for X, y, w in stream], cov_type="known"
    )
    assert_allclose(streamed.stderr, fit.stderr, rtol=1e-10)
    exact = gf.least_squares([0, 1], [1, 3], weights=[4, 4], cov_type="known")
    assert_allclose(exact.stderr, [0.5, 0.5**0.5])
    assert_allclose(exact.predict_interval([0], weights=[4])[1], 1 + 1.959964 * 0.5**0.5)
    assert not hasattr(gf.least_squares(frame, "y"), "chi2")
    with pytest.raises(ValueError, match="needs weights="):
        gf.least_squares(frame, "y", cov_type="known")


def test_unseen_levels_and_groups_may_give_nan(frame):
    seen = (frame.g != "w").to_numpy()
    fit, fits = (
        gf.least_squares(frame[seen], "y"),
        gf.fit_groups(frame[seen].astype({"g": str}), "y", "g"),
    )
    with pytest.raises(ValueError, match="holds 'w'"):
        fit.predict(frame)
    for call in (
        fit.predict,
        lambda X, **k: fit.predict_interval(X, **k)[0],
        lambda X, **k: fit.derivative(X, "a", **k),
        lambda X, **k: fits.predict(X, "g", **k),
    ):
        values = call(frame, unknown="nan")
        assert np.isnan(values[~seen]).all()
        assert_allclose(values[seen], call(frame[seen]), rtol=1e-12)
    assert_allclose(fit.score(frame, "y", unknown="nan"), fit.r2)
    assert_allclose(fit.mse(frame, "y", unknown="nan"), fit.rss / fit.n_rows)
    with pytest.raises(ValueError, match="unknown must be one of"):
        fit.predict(frame, unknown="zero")


def test_models_side_by_side(frame):
    short = gf.least_squares(frame[["a", "y"]], "y", cov_type="HC1")
    fits = {"short": short, "long": gf.least_squares(frame, "y")}
    table = gf.compare(fits, terms={"a": "Alpha", "b": "Beta"}, digits=3)
    assert str(table) == EXPECTED
    assert table.to_frame().iloc[0].tolist() == ["short", "a", *np.take(short["a"], [0, 1, 3])]
    assert rf"Alpha & ${short['a'].coef:.3g}{{}}^{{***}}$ &" in table.to_latex()
    assert pickle.loads(pickle.dumps(table)).to_latex() == table.to_latex()
    assert "(2)" in gf.compare([short, gf.least_squares(frame, "y", l1=5)])
    with pytest.raises(KeyError, match="no parameter named 'z'"):
        gf.compare(fits, terms=["z"])


EXPECTED = """\
              short          long
                  y             y
------------------------------------
Alpha          1.48***       1.50***
             (0.169)       (0.118)
Beta                       0.0926***
                          (0.0118)
------------------------------------
rows            200           200
R²            0.388         0.537
adjusted R²   0.385         0.525
covariance      HC1     classical
------------------------------------
Standard errors in parentheses. * p < 0.1, ** p < 0.05, *** p < 0.01."""


def test_names_stay_text_in_html_and_latex(frame):
    name = r"[<b>50%</b> & $x_1^2$ \input{a} #~"
    table = gf.compare({name: gf.least_squares(frame.rename(columns={"a": name}), "y")})
    texts, parser = [], html.parser.HTMLParser()
    parser.handle_data = texts.append
    parser.feed(table._repr_html_())
    assert texts.count(name) == 2
    escaped = (
        r"{[}\textless{}b\textgreater{}50\%\textless{}/b\textgreater{} \& "
        r"\$x\_1\textasciicircum{}2\$ \textbackslash{}input\{a\} \#\textasciitilde{}"
    )
    assert table.to_latex().count(escaped) == 2


def test_a_fit_with_effects_alone_has_its_reports(frame):
    fit = gf.least_squares("y ~ 1 | g", frame)
    means = frame.groupby("g", observed=True).y.transform("mean")
    r2 = 1 - ((frame.y - means) ** 2).sum() / ((frame.y - frame.y.mean()) ** 2).sum()
    assert f"{r2:.6g}" in fit.summary()
    assert f"{r2:.4f}" in gf.compare([fit])
    assert len(fit.to_frame()) == 0
    with pytest.raises(TypeError, match="picked by its name"):
        fit[0]


def test_a_fit_contains_the_names_that_index_it(frame):
    fit = gf.least_squares("y ~ I(a**2)", frame)
    assert [name in fit for name in ("I(a**2)", "I(a ** 2)", "a", 0)] == [True, True, False, False]


def test_one_digit_is_shown_without_a_point():
    fit = gf.least_squares([0, 1e5, 2e5, 3e5], [3, 4.1, 4.9, 6])
    assert {"3", "1e-05"} <= set(gf.compare([fit], digits=1, stars=False).split())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_crossed_groups_are_named_for_as_many_rows_as_names(convert):
    rows = {"x": [0, 1, 0, 1], "y": [1, 3, 5, 4], "g": [*"aabb"], "h": [7, 7, 8, 8]}
    fits = gf.fit_groups("y ~ x", convert(rows), ["g", "h"])
    new = convert({"x": [10, 10], "g": [*"ba"], "h": [8, 7]})
    assert_allclose(fits.predict(new, ["g", "h"]), [-5, 21])


def test_a_multiindex_labels_each_row_with_a_tuple():
    index = pd.MultiIndex.from_arrays([[*"aabb"], [7, 7, 8, 8]])
    rows = pd.DataFrame({"x": [0, 1, 0, 1], "y": [1, 3, 5, 4]}, index)
    fits = gf.fit_groups(rows, "y", rows.index)
    assert_allclose([fits["a", 7].params, fits["b", 8].params], [[1, 2], [5, -1]])
    assert_allclose(gf.least_squares(rows, "y", absorb=rows.index).coef, [0.5])
