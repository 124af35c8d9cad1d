"""A formula gives the model that formulaic's own matrix does, through every route."""

import pickle
import pickletools
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import rational
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

FORMULAS = [
    "y ~ 1",
    "y ~ a + b",
    "log(w) ~ a + I(b**2) + g",
    "y ~ b:a + c",
    "y ~ 0 + a:b + I(c**3)",
    "y ~ g*a",
    "y ~ a + g:a",
    "y ~ g:a",
    "y ~ 0 + g:h",
    "y ~ g:h + g:h:b",
    "y ~ (a + b + g)**2 - a:b",
    "y ~ g/h + flag*a",
    "y ~ C(k)*flag + I(a*b*c) + {log(w)**2}",
    "y ~ C(g, Treatment('v'))*b + C(h, contr.SAS)",
    "y ~ C(g, Sum)*a + C(k, contr.poly) + C(h, contr.helmert)",
    "y ~ 0 + C(g, contr.diff) + C(k, levels=[2, 0, 1])",
    "y ~ bs(a, df=5) + cr(b, df=3, constraints='center'):flag",
    "y ~ bs(a, df=5, include_intercept=True) + poly(b, 2) + poly(c, 3, raw=True)",
    "y ~ center(a)*scale(b) + I(center(c)**2) + np.sin(2*np.pi*c)",
    "y ~ `odd name` + np.sqrt(`odd name`) + I(Q('odd name')**2) + I(a > 0):b",
    "y + log(w) ~ a*b",
]
ROW_BY_ROW = "log(w) ~ a + I(b**2) + g:c + np.exp(a):flag + C(h, Sum)"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    n = 300
    frame = pd.DataFrame(rng.normal(size=(n, 4)) + np.array([0, 5, 2, 0]), columns=[*"abcy"])
    return frame.assign(
        w=rng.uniform(1, 3, n),
        g=rng.choice(["u", "v", "w"], n),
        h=pd.Categorical(rng.choice(["p", "q"], n), ["q", "p"]),
        k=rng.integers(0, 3, n),
        flag=rng.random(n) < 0.4,
        **{"odd name": rng.uniform(1, 9, n)},
    )


def matrices(formula, frame):
    y, X = formulaic.model_matrix(formula, frame, context={})
    names = [name.replace("Intercept", "intercept") for name in X.columns]
    return X.to_numpy(float), y.to_numpy(float).squeeze(), names, X.model_spec


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_terms_are_those_of_formulaic(frame, formula):
    X, y, names, spec = matrices(formula, frame)
    fit = gf.least_squares(formula, frame, weights="w")
    assert fit.param_names == names
    for k, target in enumerate(y.reshape(len(y), -1).T):
        want = sm.WLS(target, X, frame.w).fit()
        own = (lambda v: v) if y.ndim == 1 else (lambda v: v[..., k])  # noqa: B023
        assert_allclose(own(fit.params), want.params, rtol=1e-8)
        assert_allclose(own(fit.stderr), want.bse, rtol=1e-8)
        assert_allclose(own(fit.r2), want.rsquared, atol=1e-10)
        assert fit.df_resid == want.df_resid
    new = frame.iloc[[7, 3, 3]].drop(columns="y")
    stored = pickle.dumps(fit)
    want = spec.get_model_matrix(new).to_numpy(float) @ fit.params
    for each in (fit, pickle.loads(stored)):
        assert_allclose(each.predict(new), want, rtol=1e-8)
    assert_allclose(fit.predict(new.iloc[0].to_dict()), want[:1], rtol=1e-8)
    texts = {arg for _, arg, _ in pickletools.genops(stored) if isinstance(arg, str)}
    assert not [text for text in texts if text.startswith(("formulaic", "pandas.", "gramfit."))]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_every_kind_of_frame_gives_the_same_fit(frame, formula, convert):
    frame = frame.astype({"h": str})
    fit, want = gf.least_squares(formula, data=convert(frame)), gf.least_squares(formula, frame)
    assert fit.param_names == want.param_names
    assert_allclose(fit.params, want.params, rtol=1e-11)
    assert_allclose(fit.predict(convert(frame[:9])), want.predict(frame[:9]), rtol=1e-10)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g*a + C(k):b + I(b**2)",
        "y ~ 0 + g:C(k) + g:a",
        "y ~ C(g, Treatment('u'))*a + C(k, contr.SAS)",
        "y ~ a + [b ~ g + g:c]",
        "y ~ a*g + [b ~ c + c:g] | k + I(c > 2):h",
    ],
)
def test_a_stream_finds_its_levels(frame, formula):
    rows = frame.sort_values(["g", "k"], ascending=False)
    want = gf.least_squares(formula, frame)
    for pieces in (
        [rows[start : start + 30] for start in range(0, 300, 30)],
        dd.from_pandas(rows, 7, sort=False),
    ):
        fit = gf.least_squares(formula, pieces)
        assert fit.param_names == want.param_names
        assert_allclose([fit.params, fit.stderr], [want.params, want.stderr], rtol=1e-9)
        assert_allclose(fit.score(pieces), want.r2, rtol=1e-9)
    with pytest.raises(ValueError, match="has no level 'z'"):
        gf.least_squares("y ~ C(g, Treatment('z'))", [rows[:100], rows[100:]])


def test_a_scan_reads_only_the_named_columns(frame, tmp_path):
    formula, options = (
        "y ~ a*C(h, Sum, levels=['q', 'p']) | g",
        {"cov_type": "cluster", "clusters": ["k"]},
    )
    want = gf.least_squares(formula, frame, **options)
    frame.to_parquet(tmp_path / "rows.parquet")
    unreadable = pl.col("g").cast(pl.Int8).alias("never")
    lazy = pl.scan_parquet(tmp_path / "rows.parquet").with_columns(unreadable)
    for source in (
        lazy,
        pyarrow.dataset.dataset(tmp_path),
        pyarrow.dataset.dataset(pa.table(frame)),
    ):
        assert_allclose(gf.least_squares(formula, source, **options).stderr, want.stderr, rtol=1e-9)
    with pytest.raises(ValueError, match="did you mean 'flag'"):
        gf.least_squares("y ~ falg", lazy.drop("never"))


def test_effects_are_absorbed_after_the_bar(frame):
    fit = gf.least_squares("log(w) ~ a + I(b**2) + h:c | C(g) + k:I(a > 0)", frame)
    want = gf.least_squares("log(w) ~ a + I(b**2) + h:c + g + C(10*k + (a > 0))", frame)
    for name in fit.param_names:
        assert_allclose(fit[name], want[name], rtol=1e-9)
    assert list(fit.effects) == ["C(g)", "k:I(a > 0)"]
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame), want.predict(frame), rtol=1e-9)
    assert_allclose(fit.derivative(frame[["a", "b", "c", "h"]], "b"), want.derivative(frame, "b"))
    assert_allclose(fit.test("a, h:c")[:4], want.test("a, h:c")[:4], rtol=1e-9)
    assert "C(g) effects" in gf.compare([fit, want])
    for solver in (
        gf.gradient_descent,
        gf.cross_validate,
        lambda f, rows: gf.fit_groups(f, rows, "k"),
        lambda f, _: gf.Gram(f),
    ):
        with pytest.raises(ValueError, match="absorbs no effects"):
            solver("y ~ a | g", frame)
    with pytest.raises(ValueError, match="needs column 'gg'"):
        gf.least_squares("y ~ a | gg", frame)


def test_terms_may_multiply_what_is_absorbed(frame):
    """As in an event study, where each unit's treatment and each period are absorbed."""
    panel = frame.assign(unit=frame.index // 10, t=1_700_000_000 + frame.index % 10)
    panel["treated"] = panel.unit % 3 == 0
    for terms in ("C(unit):a", "treated:t + treated:I(t**2)", "I(t**3):b"):
        fit = gf.least_squares(f"y ~ {terms} | unit + t", panel)
        want = gf.least_squares(f"y ~ {terms} + C(unit) + C(t)", panel)
        assert_allclose([fit[n] for n in fit.names], [want[n] for n in fit.names], rtol=1e-9)


def test_without_formulaic_the_extra_is_named():
    script = "import sys, gramfit; sys.modules['formulaic'] = None; gramfit.Gram('y ~ x')"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "a formula needs formulaic, from gramfit's extra 'formula'" in run.stderr


@pytest.mark.parametrize("member", ["blocks", "inputs", "dot", "state", "weights", "growing"])
def test_a_damaged_formula_is_noticed(frame, member):
    state = gf.least_squares("y ~ bs(a, df=4) + g", frame).__getstate__()
    state["schema"]["design"][member] = (("a", 7, ((3, 99, 0),)),)
    with pytest.raises(ValueError, match="is damaged"):
        gf.Fit.__new__(gf.Fit).__setstate__(state)


def test_pieces_give_the_same_fit(frame):
    listed = {"categorical": {"g": ["u", "v", "w"]}}
    want = gf.least_squares(ROW_BY_ROW, frame, weights="w")
    pieces = [frame[start : start + 40] for start in range(0, 300, 40)]
    grams = [gf.Gram(ROW_BY_ROW, **listed).update(piece, weights="w") for piece in pieces]
    for fit in (
        gf.least_squares(ROW_BY_ROW, iter(pieces), weights="w", **listed),
        gf.least_squares(ROW_BY_ROW, dd.from_pandas(frame, 3), weights="w", **listed),
        pickle.loads(pickle.dumps(sum(grams))).solve(),
    ):
        assert fit.param_names == want.param_names
        assert_allclose(fit.params, want.params, rtol=1e-10)
        assert_allclose(fit.stderr, want.stderr, rtol=1e-10)
    assert_allclose(want.predict(dd.from_pandas(frame, 3)).compute(), want.predict(frame))
    with pytest.raises(ValueError, match="do not add: formula="):
        grams[0] + gf.Gram("y ~ a").update(frame)


@pytest.mark.parametrize("term", ["bs(a, df=4)", "center(a)", "lag(a)", "I(a - a.mean())"])
def test_a_stream_refuses_what_needs_all_rows(frame, term):
    with pytest.raises(ValueError, match="depends on all of the rows"):
        gf.least_squares(f"y ~ {term}", [frame[:100], frame[100:]], missing="drop")


def test_an_expression_that_looks_across_rows_warns_when_predicting(frame):
    fit = gf.least_squares("y ~ I(a - a.mean())", frame)
    with pytest.warns(UserWarning, match="depends on the other rows"):
        fit.predict(frame[:1])


@pytest.mark.parametrize(
    "formula", ["y ~ a + I(b**2) + g:c", "y ~ 0 + a:b + c", "y ~ C(g, Treatment('w')) + a"]
)
def test_every_solver_fits_the_same_columns(frame, formula):
    X, y, names, _ = matrices(formula, frame)
    plain = {"intercept": names[0] == "intercept"}
    X = X[:, plain["intercept"] :]
    for solver, options in [
        (gf.least_squares, {"l2": 30}),
        (gf.least_squares, {"l1": 8, "l2": 1}),
        (gf.least_squares, {"positive": True}),
        (gf.gradient_descent, {}),
        (
            gf.gradient_descent,
            {"learning_rate": 1e-6, "max_iter": 20, "tol": 0, "init": np.arange(len(names))},
        ),
        (gf.sgd, {"learning_rate": 1e-6, "epochs": 2, "batch_size": 50}),
        (gf.sgd, {"tol": 1e-12, "l2": 5}),
    ]:
        got, want = solver(formula, frame, **options), solver(X, y, **options, **plain)
        assert_allclose(got.params, want.params, rtol=1e-7, atol=1e-12, err_msg=str(options))
        if solver is gf.least_squares:
            assert_allclose(got.singular_values, want.singular_values, rtol=1e-9)
    steps = {"learning_rate": 1e-6, "max_iter": 3, "tol": 0, "record": True}
    got, want = (
        gf.gradient_descent(formula, frame, **steps),
        gf.gradient_descent(X, y, **steps, **plain),
    )
    for ours, theirs in zip(got.history, want.history, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)
    for options in ({"l2": [0, 10], "l1": [0, 3]}, {"l2": [0, 10], "folds": "loo"}):
        got, want = (
            gf.cross_validate(formula, frame, **options),
            gf.cross_validate(X, y, **options, **plain),
        )
        assert_allclose(got.mse, want.mse, rtol=1e-9)
    for l2 in (0, 2):
        got, want = (
            gf.fit_groups(formula, data=frame, groups="k", l2=l2),
            gf.fit_groups(X, y, frame.k, l2=l2, **plain),
        )
        assert_allclose(got.params, want.params, rtol=1e-9)
        assert_allclose(got.r2, want.r2, rtol=1e-9)
        assert_allclose(got.predict(frame, "k"), want.predict(X, frame.k), rtol=1e-9)
    got, want = gf.fit_rolling(formula, frame, 60), gf.fit_rolling(X, y, 60, **plain)
    assert_allclose(got.params, want.params, rtol=1e-8)
    assert_allclose(got.stderr, want.stderr, rtol=1e-8)
    assert list(got.to_frame().columns[1 : len(names) + 1]) == names


def test_more_chosen_terms_than_rows():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(30, 14)), columns=[*"abcdefghijklmy"])
    formula = "y ~ (" + "+".join("abcdefghijklm") + ")**2 - a - b"
    X, y, _, _ = matrices(formula, frame)
    for options in ({"l2": 1}, {"l1": 1}):
        want = gf.least_squares(X[:, 1:], y, **options)
        assert_allclose(gf.least_squares(formula, frame, **options).params, want.params, atol=1e-10)
    for folds in (3, "loo"):
        want = gf.cross_validate(X[:, 1:], y, l2=1, folds=folds)
        assert_allclose(gf.cross_validate(formula, frame, l2=1, folds=folds).mse, want.mse)


@pytest.mark.parametrize("seed", range(20))
def test_chosen_powers_and_products_of_timestamps_are_exact(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([40, 250]))
    frame = pd.DataFrame(
        {
            "s": 1_700_000_000 + rng.integers(0, 10 ** rng.integers(3, 8), n),
            "t": 1.6e9 + rng.uniform(0, 10.0 ** rng.integers(3, 8), n),
            "x": rng.normal(rng.choice([0, 30]), 1, n),
            "y": rng.normal(rng.choice([0, 1e6]), 1, n),
        }
    )
    powers = {tuple(rng.choice(4, 3, p=[0.45, 0.3, 0.15, 0.1])) for _ in range(rng.integers(1, 7))}
    powers = sorted(powers - {(0, 0, 0)} or {(2, 0, 0)})
    terms = ("*".join(f"{v}**{k}" for v, k in zip("stx", p, strict=True) if k) for p in powers)
    intercept = seed % 3 > 0
    formula = f"y ~ {int(intercept)} + " + " + ".join(f"I({term})" for term in terms)
    values = np.column_stack([rational.exactly(frame[v].to_numpy()) for v in "stx"])
    X = np.column_stack(
        [
            (values ** np.array(p, object)).prod(axis=1)
            for p in [(0, 0, 0)] * intercept + [tuple(map(int, p)) for p in powers]
        ]
    )
    y = rational.exactly(frame.y.to_numpy())
    inverse, _ = rational.sweep(X.T @ X)
    params = inverse @ (X.T @ y)
    variance = (y @ y - params @ (X.T @ y)) / Fraction(n - len(params))
    errors = np.array([rational.root(variance * v) for v in inverse.diagonal()], object)
    for fit in (
        gf.least_squares(formula, frame),
        gf.Gram(formula).update(frame[:25]).update(frame[25:]).solve(),
    ):
        assert rational.digits(fit.params, params, errors.astype(float)) >= 11, formula
        assert rational.digits(fit.stderr, errors) >= 10, formula
        assert rational.digits(fit.predict(frame[:5]), X[:5] @ params, 1) >= 9, formula
    groups = gf.fit_groups(formula, frame, np.zeros(n, int))
    assert rational.digits(groups.params[0], params, errors.astype(float)) >= 11, formula


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("fair", "affairs ~ C(occupation)*age + I(age**2) + educ:religious"),
        ("grunfeld", "np.log(invest) ~ np.log(value) + firm + I(year - 1935):capital"),
        ("statecrime", "murder ~ poverty*urban + bs(single, df=4)"),
        ("star98", "NABOVE ~ LOWINC + PERASIAN + PERMINTE*AVYRSEXP*AVSALK"),
    ],
)
def test_agreement_with_statsmodels_on_its_data(name, formula):
    data = getattr(sm.datasets, name).load_pandas().data
    fit = gf.least_squares(formula, data, cov_type="HC3")
    want = smf.ols(formula, data).fit(method="qr", cov_type="HC3", use_t=True)
    order = np.argsort(fit.params), np.argsort(want.params.to_numpy())
    for ours, theirs in [
        (fit.params, want.params),
        (fit.stderr, want.bse),
        (fit.pvalues, want.pvalues),
    ]:
        assert_allclose(ours[order[0]], theirs.to_numpy()[order[1]], rtol=1e-7)


def test_products_and_dummies_are_not_made_in_memory():
    n = 200_000
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=[*"abcy"])
    frame["g"] = pd.Categorical.from_codes(rng.integers(0, 10, n), [*"klmnopqrst"])
    formula = "y ~ a*b*c + I(a**2) + g*b"
    gf.least_squares(formula, frame[:500])
    tracemalloc.start()
    fit = gf.least_squares(formula, frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(fit.params) == 27
    assert peak < 3 * 8 * n  # the factor's codes


def test_only_named_columns_are_read(frame):
    junk = frame.assign(junk=[{}] * len(frame), gaps=np.nan)
    assert gf.least_squares("y ~ a", junk, missing="drop").n_rows == len(frame)
    rest = gf.least_squares("y ~ .", frame[["y", "a", "g", "w"]], weights="w")
    assert rest.names == ["a", "g[T.v]", "g[T.w]"]
    assert rest.score(frame, weights="w") == pytest.approx(rest.r2)


def test_a_row_that_lacks_an_input_is_missing(frame):
    holed = frame.assign(a=frame.a.where(frame.index % 7 > 0), k=frame.k.where(frame.index != 1, 9))
    holed.loc[1, "y"] = np.nan
    formula = "y ~ center(a) + I(a > 0) + C(k, Sum) + C(a > 1)"
    fit = gf.least_squares(formula, holed, missing="drop")
    want = gf.least_squares(formula, holed.dropna())
    assert fit.names == want.names
    assert_allclose(fit.coef, want.coef, rtol=1e-10)
    assert np.isnan(fit.predict(holed[:1])).all()
    assert gf.least_squares("y ~ {a.fillna(0)} + {a.isna()}", holed, missing="drop").n_dropped == 1
    with pytest.raises(ValueError, match="'a > 0', is missing"):
        gf.least_squares("w ~ I(a > 0)", holed)


def test_narrow_types_neither_wrap_nor_round(frame):
    small = frame.assign(k=(frame.k * 60).astype("uint8"), b=frame.b.astype("float32"))
    formula = "y ~ I(k*k - 100) + log(b)"
    wide = small.astype({"k": float, "b": float})
    assert_array_equal(
        gf.least_squares(formula, small).params, gf.least_squares(formula, wide).params
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_expressions_see_any_type_alike(frame, convert):
    local = pd.date_range("2020-01-01", periods=300, freq="7h", tz="Europe/Paris")
    odd = frame[["y"]].assign(
        t=local,
        day=local.date,
        price=[Decimal(k + 1) / 8 for k in range(300)],
        flag=frame.flag.astype("boolean").mask(frame.index == 5),
        k=frame.k.astype("Int8").mask(frame.index == 6),
    )
    fit = gf.least_squares(
        "y ~ {t.dt.hour} + {day.dt.day} + log(price) + I(~flag) + C(k // 2)",
        convert(odd),
        missing="drop",
    )
    plain = np.column_stack(
        [local.hour, local.day, np.log(np.arange(1, 301) / 8), ~frame.flag, frame.k // 2]
    )
    kept = ~frame.index.isin([5, 6])
    assert_allclose(fit.params, gf.least_squares(plain[kept], frame.y[kept]).params, rtol=1e-10)
    assert fit.names[-1] == "C(k // 2)[T.1]"


def test_a_model_of_one_variable_takes_its_values_alone(frame):
    fit = gf.least_squares("y ~ log(w) + I(w**2)", frame)
    want = fit.predict(frame[:3])
    for values in (
        frame.w[:3],
        frame.w[:3].tolist(),
        frame.w[:3].to_numpy(),
        pl.Series(frame.w[:3]),
    ):
        assert_array_equal(fit.predict(values), want)
    for row in (frame.w[0], frame.iloc[0]):
        assert_allclose(fit.predict(row), want[:1])


def test_unseen_levels(frame):
    for term in ("g", "C(g, Sum)"):
        fit = gf.least_squares(f"y ~ a*{term}", frame[frame.g != "w"])
        assert_array_equal(np.isnan(fit.predict(frame, unknown="nan")), frame.g == "w")
        with pytest.raises(ValueError, match="holds 'w'"):
            fit.predict(frame)


def test_names_and_levels_are_never_evaluated(frame):
    code = "__import__('sys').exit()"
    odd = frame[["y"]].assign(**{code: frame.a, "log": frame.w})
    assert gf.least_squares("y ~ . + log(log)", odd).names == [code, "log", "log(log)"]
    odd["g"] = frame.g.replace("v", "a{0.x} " + code)
    assert gf.least_squares("y ~ C(g, Sum)", odd).names[0] == f"C(g, Sum)[S.a{{0.x}} {code}]"


def test_around_a_fit_takes_the_frame_alone(frame):
    formula = "log(w) ~ g*a + I(b**2) + C(k, Treatment(1))"
    X, y, _, _ = matrices(formula, frame)
    fit, want = (
        gf.least_squares(formula, frame, weights="w"),
        gf.least_squares(X[:, 1:], y, weights=frame.w),
    )
    assert fit["I(b**2)"].coef == fit.params[4]
    assert_allclose(fit.influence(frame), want.influence(X[:, 1:], y, frame.w), rtol=1e-8)
    assert_allclose(fit.breusch_pagan(frame)[:3], want.breusch_pagan(X[:, 1:], y, frame.w)[:3])
    assert_allclose(fit.vif, want.vif)
    assert_allclose(fit.mse(frame), want.mse(X[:, 1:], y))
    assert_allclose(fit.test("g, g:a")[:3], want.test("x0, x1, x6, x7")[:3])
    assert_allclose(fit.test("k")[:3], want.test("x4, x5")[:3])
    assert_allclose(fit.test("I(b**2) = g[T.v]:a")[:3], want.test("x3 = x6")[:3])


def test_slopes_pass_through_expressions(frame):
    fit = gf.least_squares("y ~ w*g + log(w):a + I(w**3)", frame)
    c = {name: fit[name].coef for name in fit.names}
    want = c["w"] + c["log(w):a"] * frame.a / frame.w + 3 * c["I(w ** 3)"] * frame.w**2
    want += (frame.g == "v") * c["w:g[T.v]"] + (frame.g == "w") * c["w:g[T.w]"]
    assert_allclose(fit.derivative(frame, "w"), want, rtol=1e-7, atol=1e-9)
    curve = frame.assign(y=frame.a**3)
    for rows in (curve, curve.nlargest(1, "a"), curve.nsmallest(1, "a")):
        slopes = gf.least_squares("y ~ bs(a, df=6)", curve).derivative(rows)
        assert_allclose(slopes, 3 * rows.a**2, rtol=1e-7, atol=1e-7)
    t = 1.7e9 + 1000 * np.arange(300.0)
    daily = pd.DataFrame({"t": t, "y": np.sin(2 * np.pi * t / 86400)})
    fit = gf.least_squares("y ~ np.sin(2*np.pi*t/86400)", daily)
    assert_allclose(
        fit.derivative(daily) * 86400 / (2 * np.pi), np.cos(2 * np.pi * t / 86400), atol=1e-6
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + falg", "needs column 'falg'.* did you mean 'flag'"),
        ("y ~ log(wage)", "needs column 'wage'"),
        ("y ~ log(k)", r"'log\(k\)', is infinite at row"),
        ("log(k) ~ a", r"'log\(k\)', is infinite at row"),
        ("y ~ log(a)", r"log\(a\) is undefined at row \d+, where a is -"),
        ("y ~ sqrt(a)", r"sqrt\(a\) cannot be evaluated.* and np"),
        ("y ~ a +* b", "cannot be read"),
        ("y ~ log(a", "cannot be read"),
        ("a + b", "needs its target"),
        ("y ~ a | g | h", "its form is"),
        ("y ~ a:b + I(b*a)", "are the same column"),
        ("y ~ I(g**2)", "g is not one column of numbers"),
        ("y ~ 2:a", r"written I\(2 \* x\)"),
        ("y ~ I(a.mean())", "one value for each row"),
        ("y ~ C(g, Treatment('z'))", "has no level 'z'"),
        ("g ~ a", "holds text"),
        ("y ~ digits", r"mostly numbers, beside 'n/a'.* C\(digits\)"),
        ("y ~ 0", "nothing to fit"),
    ],
)
def test_a_mistake_is_named(frame, formula, message):
    frame = frame.assign(digits=frame.k.astype(str).where(frame.index > 0, "n/a"))
    with pytest.raises((ValueError, TypeError), match=message):
        gf.least_squares(formula, frame, missing="drop")


def test_arguments_that_do_not_go_with_a_formula(frame):
    with pytest.raises(ValueError, match="in place of degree="):
        gf.least_squares("y ~ a", frame, degree=2)
    with pytest.raises(TypeError, match="the frame follows it"):
        gf.least_squares("y ~ a")
    with pytest.raises(TypeError, match="data= goes with a formula"):
        gf.least_squares(frame.a.to_numpy(), frame.y.to_numpy(), data=frame)
    with pytest.raises(TypeError, match="as a data frame, not ndarray"):
        gf.least_squares("y ~ a", np.ones((3, 2)))


def test_a_lazy_frame_keeps_the_columns_that_categorical_names():
    table = pl.DataFrame({"y": [1, 3, 5], "a": [0, 1, 2], "unused": [7, 8, 7]})
    fit = gf.least_squares("y ~ a", table.lazy(), categorical=["unused"])
    gram = gf.Gram("y ~ a", categorical=["unused"]).update(table.lazy())
    assert_allclose([fit.params, gram.solve().params], [[1, 2], [1, 2]], rtol=1e-13)
