"""Categorical columns, sparse matrices and absorbed effects: their data, our calls, and the peers.

A problem's own X gives the dense features, or the values of the non-zeros. Its `span` is the number
of levels or of sparse columns, or in a panel the rows of each worker.
"""

import functools

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import linear_model

import gramfit as gf
import gramfit.sklearn

from ..peers import columns

WORKERS_PER_FIRM = 23


def _shops(problem):
    work, rng = problem.workload, np.random.default_rng(problem.workload.seed + 1)
    codes = rng.permutation(work.rows) % work.span
    frame = pd.DataFrame(columns(problem.X) | {"shop": pd.Categorical(codes)})
    return frame, problem.y + rng.normal(size=work.span)[codes]


def category(problem):
    (frame, y), options = _shops(problem), {"weights": problem.weights, "l2": problem.l2}
    return lambda: gf.least_squares(frame, y, **options).coef


def category_by_glum(problem):
    from glum import GeneralizedLinearRegressor

    frame, y = _shops(problem)
    model = GeneralizedLinearRegressor(alpha=problem.l2 / len(y), l1_ratio=0, drop_first=True)
    return lambda: model.fit(frame, y, sample_weight=problem.weights).coef_


def category_by_sklearn(problem):
    frame, y = _shops(problem)
    ridge = linear_model.Ridge(problem.l2) if problem.l2 else linear_model.LinearRegression()

    def run():
        dummies = scipy.sparse.eye_array(problem.workload.span, format="csr")[frame.shop.cat.codes]
        X = scipy.sparse.hstack([problem.X.astype(float), dummies[:, 1:]], format="csr")
        return ridge.fit(X, y, problem.weights).coef_

    return run


def sparse(problem, module=gramfit.sklearn):
    work, rng = problem.workload, np.random.default_rng(problem.workload.seed + 1)
    places = rng.integers(0, work.span, problem.X.size, np.int32)
    starts = np.arange(work.rows + 1, dtype=np.int32) * work.features
    X = scipy.sparse.csr_array((problem.X.flatten(), places, starts), (work.rows, work.span))
    X.sum_duplicates()
    coef = rng.normal(size=work.span) * (np.arange(work.span) < (work.true_terms or work.span))
    y = X @ coef
    y = 1 + y / (y.std() or 1) + work.noise * rng.normal(size=work.rows)
    if work.has_l1:
        alpha = work.strength * np.abs((y - y.mean()) @ X).max() / work.rows
        model, X = module.Lasso(alpha), X.tocsc() if module is linear_model else X
    else:
        model = module.Ridge(work.strength * float(X.data @ X.data) / work.span)
    return lambda: model.fit(X, y, problem.weights).coef_


sparse_by_sklearn = functools.partial(sparse, module=linear_model)


def _moving(rng, worker, firms):
    """Each year 3% of the workers move, nearly all of them to a nearby firm."""
    steps = np.where(rng.random(len(worker)) < 0.99, rng.integers(-10, 11, len(worker)), 0)
    steps = np.where(steps, steps, rng.integers(0, firms, len(worker)))
    path = np.cumsum(steps * (rng.random(len(worker)) < 0.03))
    path -= path[np.searchsorted(worker, worker)]
    return (rng.integers(0, firms, worker[-1] + 1)[worker] + path) % firms


LINKS = {
    "one": None,
    "mixed": lambda rng, worker, firms: rng.integers(0, firms, len(worker)),
    "ring": lambda rng, worker, firms: np.arange(len(worker)) % firms,
    "movers": _moving,
}


def _panel(problem):
    work, rng = problem.workload, np.random.default_rng(problem.workload.seed + 1)
    factors = {"worker": np.arange(work.rows) // work.span}
    if link := LINKS[work.interface.partition("/")[2]]:
        firms = max(2, round(work.rows / work.span / WORKERS_PER_FIRM))
        factors["firm"] = link(rng, factors["worker"], firms)
    return factors, problem.y + sum(rng.normal(size=f.max() + 1)[f] for f in factors.values())


def absorbed(problem):
    (X, _, weights), (factors, y) = problem.given, _panel(problem)
    return lambda: gf.least_squares(X, y, weights=weights, absorb=factors).coef


def absorbed_by_within(problem):
    import within

    factors, y = _panel(problem)
    codes = np.asfortranarray(np.column_stack(list(factors.values())), np.uint32)
    stacked = np.asfortranarray(np.c_[problem.X, y], float)
    weights = None if problem.weights is None else problem.weights.astype(float)

    def run():
        rest = within.solve_batch(codes, stacked, weights=weights).demeaned
        gram = rest.T @ (rest if weights is None else rest * weights[:, None])
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    return run


def absorbed_by_pyfixest(problem):
    import pyfixest

    (factors, y), features = _panel(problem), columns(problem.X)
    weights = {} if problem.weights is None else {"weights": problem.weights}
    frame = pd.DataFrame(features | factors | weights | {"y": y})
    formula = f"y ~ {' + '.join(features)} | {' + '.join(factors)}"
    options = {"weights": "weights" if weights else None, "vcov": "iid", "lean": True}
    options["demeaner"] = pyfixest.LsmrDemeaner()  # its default is far slower with few movers
    return lambda: pyfixest.feols(formula, frame, copy_data=False, **options).coef().to_numpy()
