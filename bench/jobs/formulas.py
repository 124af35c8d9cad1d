"""From a formula and a pandas frame to the standard errors, by one stage and by two."""

from functools import partial

import numpy as np
import pytest

import gramfit as gf

from ..job import Job, Target, shape_name

COLUMNS = " + ".join(f"x{j}" for j in range(8))
ONE_STAGE = f"{COLUMNS} + x0:x1 + I(x2**2) + region + kind + kind:x3"
EXOGENOUS, ENDOGENOUS, INSTRUMENTS = f"{COLUMNS} + region", "d0 + d1", "z0 + z1 + z2"


def survey(rows, features):
    """Eight columns, factors of 10 and 4 levels, and two endogenous columns with 3 instruments."""
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    X, Z, shock = rng.normal(size=(rows, 8)), rng.normal(size=(rows, 3)), rng.normal(size=rows)
    D = Z @ rng.uniform(0.3, 1, (3, 2)) * [1, -1] + Z[:, :2] + shock[:, None]
    D += rng.normal(size=D.shape)
    columns = {
        f"{name}{j}": v
        for name, part in zip("xzd", (X, Z, D), strict=True)
        for j, v in enumerate(part.T)
    }
    for name, count in (("region", 10), ("kind", 4)):
        levels = [f"{name[0]}{j}" for j in range(count)]
        columns[name] = pd.Categorical.from_codes(rng.integers(0, count, rows), levels)
    return (pd.DataFrame(columns | {"y": X.sum(axis=1) + D.sum(axis=1) + shock}),)


def ours(frame, formula, cov_type):
    return lambda: np.sort(gf.least_squares(formula, frame, cov_type=cov_type).stderr)


def without_formula(frame):
    """The products are made beforehand, and that is not timed."""
    products = {"x01": frame.x0 * frame.x1, "x22": frame.x2**2}
    products |= {kind: (frame.kind == kind) * frame.x3 for kind in ("k1", "k2", "k3")}
    design = frame[[*COLUMNS.split(" + "), "region", "kind", "y"]].assign(**products)
    return lambda: np.sort(gf.least_squares(design, "y").stderr)


def statsmodels(frame):
    ols = pytest.importorskip("statsmodels.formula.api").ols
    return lambda: np.sort(ols(f"y ~ {ONE_STAGE}", frame).fit().bse)


def statsmodels_two_stage(frame):
    """It has no formula for two stages, so the matrices come from formulaic."""
    two_stage = pytest.importorskip("statsmodels.sandbox.regression.gmm").IV2SLS
    matrix = pytest.importorskip("formulaic").model_matrix

    def run():
        X, Z = (matrix(f"{EXOGENOUS} + {more}", frame) for more in (ENDOGENOUS, INSTRUMENTS))
        return np.sort(two_stage(frame.y, X, Z).fit().bse)

    return run


def linearmodels(frame, formula, cov_type):
    model = pytest.importorskip("linearmodels.iv").IV2SLS
    options = {"cov_type": "robust" if cov_type == "HC1" else "unadjusted", "debiased": True}
    formula = formula.replace("~", "~ 1 +", 1)
    return lambda: np.sort(model.from_formula(formula, frame).fit(**options).std_errors)


def pyfixest(frame, formula, cov_type):
    feols = pytest.importorskip("pyfixest").feols
    options = {"vcov": "hetero" if cov_type == "HC1" else "iid", "copy_data": False}
    return lambda: np.sort(feols(formula, frame, **options).se())


def jobs(rows, ratio):
    peers = ("statsmodels", "linearmodels", "pyfixest")
    slow = peers if rows > 10_000 else ()
    given = {"formula": f"y ~ {ONE_STAGE}", "cov_type": "classical"}
    yield Job(
        f"formula-{shape_name(rows, 25)}",
        rows,
        25,
        partial(ours, **given),
        {
            "statsmodels": statsmodels,
            "linearmodels": partial(linearmodels, **given),
            "pyfixest": partial(pyfixest, **given),
            "no_formula": without_formula,
        },
        (Target(ratio, peers), Target(1 / 1.3 if slow else None, ("no_formula",))),
        survey,
        slow=slow,
    )
    # pyfixest takes one endogenous column.
    for endogenous, cov_type in (("d0 + d1", "classical"), ("d0", "classical"), ("d0", "HC1")):
        given = {
            "formula": f"y ~ {EXOGENOUS} + [{endogenous} ~ {INSTRUMENTS}]",
            "cov_type": cov_type,
        }
        others = {"linearmodels": partial(linearmodels, **given)}
        if endogenous == ENDOGENOUS:
            others["statsmodels"] = statsmodels_two_stage
        else:
            formula = f"y ~ {EXOGENOUS} | d0 ~ {INSTRUMENTS}"
            others["pyfixest"] = partial(pyfixest, formula=formula, cov_type=cov_type)
        count = len(endogenous.split("+"))
        name = f"two-stage-{count}-{cov_type}-{shape_name(rows, 20 + count)}"
        yield Job(
            name, rows, 20 + count, partial(ours, **given), others, (Target(ratio),), survey, slow
        )


JOBS = [*jobs(1_000_000, 10), *jobs(500, 1)]
