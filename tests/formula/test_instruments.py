"""Two-stage least squares, against linearmodels, pyfixest and exact arithmetic."""

import pickle
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rational
from linearmodels.datasets import card, mroz, wage_panel
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose

import gramfit as gf

CARD = "log(wage) ~ 1 + exper + I(exper**2) + black*south + [educ + iq ~ nearc2 + nearc4 + kww]"
MROZ = "log(wage) ~ 1 + exper + I(exper**2) + [educ ~ fatheduc + motheduc]"
COVARIANCES = {
    "classical": ({}, {"cov_type": "unadjusted", "debiased": True}),
    "HC0": ({}, {"cov_type": "robust"}),
    "HC1": ({}, {"cov_type": "robust", "debiased": True}),
    "HAC": ({"lags": 4}, {"cov_type": "kernel", "bandwidth": 4}),
    "cluster": ({"clusters": "age"}, {"cov_type": "clustered", "debiased": True}),
}


@pytest.fixture(scope="module")
def men():
    return (
        card.load()
        .rename(columns=str.lower)
        .dropna(subset=["iq", "kww"])
        .assign(w=lambda d: d.weight / d.weight.mean())
    )


@pytest.fixture(scope="module")
def women():
    return mroz.load().dropna().assign(w=lambda d: d.hours / d.hours.mean())


def simulated(n=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x", "z", "v", "u"])
    frame["g"] = pd.Categorical(rng.choice([*"abc"], n))
    frame["d"] = frame.z + frame.v + frame.u + (frame.g == "b")
    return frame.assign(
        y=frame.x + 2 * frame.d + frame.u * (1 + frame.z.abs()), w=rng.uniform(1, 2, n)
    )


@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("data", "formula"), [("men", CARD), ("women", MROZ)])
def test_agreement_with_linearmodels(request, data, formula, weights, kind):
    frame, (ours, theirs) = request.getfixturevalue(data), COVARIANCES[kind]
    fit = gf.least_squares(formula, frame, weights=weights, cov_type=kind, **ours)
    fit = pickle.loads(pickle.dumps(fit))
    theirs = theirs | ({"clusters": frame.age} if kind == "cluster" else {})
    want = IV2SLS.from_formula(formula, frame, weights=weights and frame.w).fit(**theirs)
    names = [name.replace("intercept", "Intercept") for name in fit.param_names]
    assert_allclose(fit.params, want.params[names], rtol=1e-7)
    assert_allclose(fit.cov, want.cov.loc[names, names], rtol=1e-7)
    assert_allclose([fit.r2, fit.rss], [want.rsquared, want.resid_ss], rtol=1e-7)
    assert_allclose(fit.predict(frame), want.fitted_values.iloc[:, 0], rtol=1e-7)
    wald = want.f_statistic.stat / (1 if theirs.get("debiased") else len(fit.coef))
    assert_allclose([fit.fvalue, fit.test(fit.names).statistic], wald, rtol=1e-7)
    if not weights:  # linearmodels leaves the weights out of this test
        assert_allclose(fit.sargan[:2], [want.sargan.stat, want.sargan.pval], rtol=1e-7)
    for name, stage in fit.first_stage.items():
        alone = want.first_stage.individual[name]
        assert_allclose(
            [p.coef for p in stage.params.values()],
            alone.params[[n.replace("intercept", "Intercept") for n in stage.params]],
            rtol=1e-7,
        )
        assert_allclose(
            stage.partial_r2, want.first_stage.diagnostics["partial.rsquared"][name], rtol=1e-7
        )


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC3"}, {"cov_type": "cluster", "clusters": "k"}]
)
@pytest.mark.parametrize("after", ["", " | f"])
def test_a_first_stage_is_the_fit_of_that_column(options, after):
    frame = simulated().assign(k=np.arange(300) % 25, f=np.arange(300) // 20)
    if after and options.get("cov_type") == "HC3":
        options = {"cov_type": "HC1"}
    instruments = "z + g + z:x"
    fit = gf.least_squares(
        f"y + u ~ x + [d + d:x ~ {instruments}]{after}", frame, weights="w", **options
    )
    assert list(fit.first_stage) == ["d", "d:x"]
    for stage, target in zip(fit.first_stage.values(), ["d", "I(d*x)"], strict=True):
        want = gf.least_squares(
            f"{target} ~ x + {instruments}{after}", frame, weights="w", **options
        )
        assert list(stage.params) == want.param_names
        assert_allclose(
            list(stage.params.values()), [want[name] for name in want.param_names], rtol=1e-8
        )
        assert_allclose(stage[:4], want.test("z, g, z:x")[:4], rtol=1e-9)


def test_leverages_are_those_of_the_second_stage():
    frame = simulated()
    fit = gf.least_squares("y ~ x + [d ~ z + v]", frame, cov_type="HC3")
    X, Z = (
        np.column_stack([np.ones(300), frame[names]]) for names in (["x", "d"], ["x", "z", "v"])
    )
    projected = Z @ np.linalg.lstsq(Z, X)[0]
    bread = np.linalg.pinv(projected)
    scaled = bread * ((frame.y - X @ fit.params) / (1 - np.diag(projected @ bread))).to_numpy()
    assert_allclose(fit.cov, scaled @ scaled.T, rtol=1e-9)


def test_pieces_and_groups_give_the_same_fit():
    frame, formula = simulated(), "y ~ I(x**2) + [d ~ z + C(g, Sum)]"
    want = gf.least_squares(formula, frame, weights="w")
    twice = pd.concat([frame.assign(k=0), frame.assign(k=1, y=-frame.y)], ignore_index=True)
    groups = gf.fit_groups(formula, twice, "k", weights="w")
    assert_allclose(groups.params, [want.params, -want.params], rtol=1e-10)
    assert_allclose(groups.stderr[1], want.stderr, rtol=1e-10)
    for fit in (
        gf.least_squares(formula, [frame[:70], frame[70:]], weights="w"),
        gf.least_squares(formula, dd.from_pandas(frame, 3), weights="w"),
        gf.Gram(formula).update(frame[:9], weights="w").update(frame[9:], weights="w").solve(),
    ):
        assert_allclose(fit.params, want.params, rtol=1e-10)
        assert_allclose(fit.stderr, want.stderr, rtol=1e-10)
        assert_allclose(fit.sargan[:3], want.sargan[:3], rtol=1e-9)
        assert_allclose(fit.first_stage["d"][:5], want.first_stage["d"][:5], rtol=1e-9)
    robust = [
        gf.least_squares(formula, rows, cov_type="HC1")
        for rows in (frame, dd.from_pandas(frame, 3))
    ]
    assert_allclose(robust[1].stderr, robust[0].stderr, rtol=1e-10)
    assert_allclose(*(fit.first_stage["d"].statistic for fit in robust), rtol=1e-10)


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC1"}, {"cov_type": "cluster", "clusters": "nr"}]
)
def test_absorbed_effects_are_their_dummies(options):
    frame = wage_panel.load()[:800]
    start = "lwage ~ I(exper**2) + [union + union:hours ~ married*hours]"
    fit = gf.least_squares(f"{start} | nr + year:black", frame, weights="hours", **options)
    frame = frame.assign(cell=frame.year * 2 + frame.black)
    with pytest.warns(gf.RankWarning):  # the black and the other men share no cell
        want = gf.least_squares(f"{start} + C(nr) + C(cell)", frame, weights="hours", **options)
    places = [want.param_names.index(name) for name in fit.param_names]
    assert_allclose(fit.params, want.params[places], rtol=1e-9)
    assert_allclose(fit.predict(frame), want.predict(frame), rtol=1e-8)
    assert_allclose(
        [fit.rss, fit.r2, fit.sargan.statistic],
        [want.rss, want.r2, want.sargan.statistic],
        rtol=1e-8,
    )
    ratios = fit.stderr / want.stderr[places]  # a factor within the clusters costs no freedom
    assert_allclose(ratios, ratios[0] if "clusters" in options else 1, rtol=1e-8)
    assert list(fit.effects) == ["nr", "year:black"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Y ~ X1*X2 + I(X2**2) + C(f3)", None),
        ("Y ~ X1 + X1:X2 | f1 + f2:f3", "Y ~ X1 + X1:X2 | f1 + f2^f3"),
        ("Y ~ X2 + [X1 ~ Z1 + Z2]", "Y ~ X2 | X1 ~ Z1 + Z2"),
        ("Y ~ X2 + [X1 ~ Z1 + Z2] | f1 + f2", "Y ~ X2 | f1 + f2 | X1 ~ Z1 + Z2"),
    ],
)
def test_agreement_with_pyfixest(ours, theirs):
    pf = pytest.importorskip("pyfixest")
    frame = pf.get_data().dropna()
    for options, vcov in [
        ({}, "iid"),
        ({"cov_type": "HC1"}, "hetero"),
        ({"cov_type": "cluster", "clusters": "f1"}, {"CRV1": "f1"}),
        ({"cov_type": "cluster", "clusters": ["f1", "group_id"]}, {"CRV1": "f1 + group_id"}),
    ][: 3 if "C(" in ours else 4]:
        fit = gf.least_squares(ours, frame, weights="weights", **options)
        want = pf.feols(theirs or ours, frame, vcov, weights="weights", fixef_tol=1e-12)
        names = [name.replace("intercept", "Intercept") for name in fit.param_names]
        assert_allclose(fit.params, want.coef()[names], rtol=1e-7)
        assert_allclose(fit.stderr, want.se()[names], rtol=1e-7)
        assert_allclose(fit.pvalues, want.pvalue()[names], rtol=1e-7, atol=1e-14)


@pytest.mark.parametrize("seed", range(12))
def test_timestamps_and_weak_instruments_are_exact(seed):
    rng = np.random.default_rng(seed)
    n, strength, noise = int(rng.choice([30, 250])), rng.choice([1, 1e-3]), rng.choice([1, 1e-9])
    t, z, u = (
        1.7e9 + rng.uniform(0, 10.0 ** rng.integers(2, 8), n),
        rng.normal(50, 1, n),
        rng.normal(size=n),
    )
    d = rng.choice([0, 1e6]) + strength * z + u
    frame = pd.DataFrame({"t": t, "z": z, "d": d, "y": 3 * d + noise * (u + rng.normal(size=n))})
    t, z, d, y = (rational.exactly(frame[name].to_numpy()) for name in "tzdy")
    start = [t**0] * (intercept := seed % 4 > 0) + [[t], [t, t**2], [t**3]][seed % 3]
    X, Z = np.column_stack([*start, d, d * t]), np.column_stack([*start, z, z**2, z * t])
    terms = ["t", "t + I(t**2)", "I(t**3)"][seed % 3]
    formula = f"y ~ {int(intercept)} + {terms} + [d + d:t ~ z + I(z**2) + z:t]"
    half = (X.T @ Z) @ rational.sweep(Z.T @ Z)[0]
    inverse = rational.sweep(half @ (Z.T @ X))[0]
    params = inverse @ (half @ (Z.T @ y))
    variance = (y @ y - 2 * params @ (X.T @ y) + params @ (X.T @ X) @ params) / Fraction(
        n - len(params)
    )
    errors = np.array([rational.root(variance * v) for v in inverse.diagonal()], object)
    for fit in (
        gf.least_squares(formula, frame),
        gf.Gram(formula).update(frame[:20]).update(frame[20:]).solve(),
    ):
        assert rational.digits(fit.params, params, errors.astype(float)) >= 11
        assert rational.digits(fit.stderr, errors) >= 10


def test_new_rows_need_no_instruments():
    frame = simulated().assign(t=pd.date_range("2020-01-01", periods=300))
    fit = gf.least_squares("y ~ x + [d ~ bs(z, df=4) + g*x - x + I(t**2) + C(v > 0, Sum)]", frame)
    want = fit.intercept + frame[["x", "d"]] @ fit.coef
    assert_allclose(fit.predict(frame[["x", "d"]]), want, rtol=1e-10)
    assert_allclose(fit.predict(frame.assign(z=np.nan)), want, rtol=1e-10)
    assert_allclose(fit.score(frame[["x", "d", "y"]]), fit.r2, rtol=1e-10)


def test_a_repeated_instrument_changes_nothing():
    frame = simulated().assign(again=lambda d: 3 * d.z + 1)
    fit, want = (gf.least_squares(f"y ~ x + [d ~ z + v{more}]", frame) for more in (" + again", ""))
    assert_allclose([fit.params, fit.stderr], [want.params, want.stderr], rtol=1e-11)
    assert_allclose(fit.sargan[:3], want.sargan[:3], rtol=1e-9)
    assert_allclose(fit.first_stage["d"][:5], want.first_stage["d"][:5], rtol=1e-9)


def test_an_instrument_that_adds_nothing_leaves_the_coefficient_undetermined():
    frame = simulated().assign(again=lambda d: 2 * d.x)
    with pytest.warns(gf.RankWarning, match="instruments do not tell apart.* d"):
        fit = gf.least_squares("y ~ x + [d ~ again]", frame)
    assert np.isnan(fit["d"].stderr)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ [d + x ~ z]", r"too few instruments.*\['d', 'x'\] need at least 2.*\['z'\]"),
        ("y ~ [g ~ z]", "too few instruments"),
        ("y ~ x + [d ~ 1]", "too few instruments"),
        ("y ~ x + [d ~ x + z]", "x both as an exogenous term and as an instrument"),
        ("y ~ g + [d ~ g + z]", "both as an exogenous term and as an instrument"),
        ("y ~ d + [d ~ z]", "d both as an exogenous term and as an endogenous"),
        ("y ~ [d ~ z]:x", "products belong inside the brackets"),
        ("y ~ [d ~ zz]", "needs column 'zz'"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        gf.least_squares(formula, simulated())


def test_what_does_not_hold_for_two_stages_is_refused():
    frame, formula = simulated(), "y ~ x + [d ~ z]"
    with pytest.raises(ValueError, match="takes no penalty"):
        gf.least_squares(formula, frame, l2=1)
    for solver in (gf.sgd, gf.gradient_descent, gf.cross_validate):
        with pytest.raises(ValueError, match="takes no instruments"):
            solver(formula, frame)
    fit = gf.least_squares(formula, frame)
    assert not any(hasattr(fit, member) for member in ("vif", "aic", "log_likelihood"))
    assert (fit.sargan.df, np.isnan(fit.sargan.pvalue)) == (0, True)
    assert "first-stage F of d" in fit.summary()
    assert not hasattr(gf.least_squares("y ~ x", frame), "first_stage")
