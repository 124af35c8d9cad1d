"""Workloads that are listed, not drawn."""

from functools import partial

from .workload import Workload


def _numbered(prefix, *makers):
    return [make(f"{prefix}:{index}") for index, make in enumerate(makers)]


def _job(interface, rows, features, **details):
    return partial(Workload, interface=interface, rows=rows, features=features, **details)


_lasso = partial(_job, "estimator", penalty="lasso", strength=0.1, goal=2)
_ridge = partial(_job, "estimator", penalty="ridge", strength=1e-3, goal=1.5)

#: Samples of dense work, each with the ratio that it should reach.
DENSE = _numbered(
    "dense",
    _lasso(500, 5000, true_terms=20),
    _lasso(200, 1000, true_terms=20),
    _lasso(5000, 500, true_terms=100),
    _job("estimator/LassoCV", 200, 1000, penalty="lasso", true_terms=20, goal=3),
    _job("estimator/RidgeCV", 200, 1000, penalty="ridge", goal=1),
    _job("function", 20_000, 30, targets=2000, goal=1.5),
    _job("function", 100_000, 30, targets=300, goal=1.5),
    _ridge(1000, 10_000),
    _ridge(3000, 1500),
    _ridge(12_000, 4000),
    _job("function", 300, 50, goal=1.1),
    _job("function", 500, 200, goal=1.1),
    _job("function", 3000, 1500, goal=1.1),
    _job("function", 12_000, 4000, goal=1.1),
    _job("stream", 200_000, 40, span=100, goal=1),
    _job("function", 200, 5, layout="pandas", goal=5, peers=("scikit-learn",)),
    _job("function", 200, 5, layout="polars", goal=1, peers=("polars_ds",)),
    # So little noise that the residuals need a second pass.
    _job("function", 1_000_000, 20, data="skewed", noise=1e-4, goal=3),
    _job("function", 1_000_000, 20, data="walks", noise=1e-4, goal=3),
    _job("groups", 2_000_000, 4, span=100, goal=10),
    _job("windows", 1_000_000, 4, span=250, goal=16),
)

_sparse = partial(_job, "sparse", penalty="ridge", goal=1)

#: Samples of work with many levels or few non-zeros.
SPARSE = _numbered(
    "sparse",
    _job("category", 500_000, 5, span=1000, goal=3),
    _sparse(200_000, 10, span=2000, strength=1e-3),
    _sparse(100_000, 25, span=50_000, strength=0.02),
    _sparse(100_000, 25, span=50_000, penalty="lasso", strength=0.1, true_terms=20, goal=1.5),
    _job("absorbed/one", 1_000_000, 5, span=10, goal=4),
    _job("absorbed/mixed", 1_000_000, 5, span=10, goal=3),
    _job("absorbed/ring", 1_000_000, 5, span=10, goal=3),
    _job("absorbed/movers", 1_000_000, 5, span=10, goal=3),
)

#: One of each kind of job, large enough that arithmetic bounds it where it can.
THREADS = _numbered(
    "threads",
    _job("function", 200_000, 128),
    _job("function", 10_000, 1500),
    _job("function", 200_000, 64, data="collinear"),
    _job("function", 1000, 5000, penalty="ridge", strength=1e-3),
    _job("selection/lasso-path", 5000, 200, penalty="lasso", true_terms=40),
    _job("selection/k-fold", 20_000, 300, penalty="ridge"),
    _job("selection/leave-one-out", 100_000, 64, penalty="ridge"),
    _job("HC3", 200_000, 64),
    _job("clusters", 200_000, 64, span=20),
    _job("SGD", 500_000, 32),
    _job("groups", 2_000_000, 4, span=100),
    _job("windows", 1_000_000, 4, span=250),
    _job("predict", 200_000, 64, targets=32),
)
