"""The ways of calling gramfit, each with its peers. A new one is an entry in `INTERFACES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import answers, levels, numpy_peers, ours, polars_peers, sklearn_peers
from .problem import FOLDS


@dataclass(frozen=True)
class Peer:
    """`prepare(problem)` returns the call to time.

    That call returns the answer, or a function that digs the answer out without being timed.
    """

    name: str
    prepare: Callable
    suits: Callable = lambda workload: True
    fallback: bool = False  # never faster than the peers before it, so it runs only if they fail
    float64: bool = False  # also on float32 data
    iterative: bool = False  # it stops at a loose tolerance of its own

    def tolerance(self, workload):
        if workload.has_l1 or self.iterative:
            return answers.ITERATIVE
        single = workload.dtype == "float32" and not self.float64
        return answers.FLOAT32 if single else answers.FLOAT64

    def and_in_float64(self):
        """This peer, and its second try where float32 was too coarse."""
        second = Peer(
            f"{self.name} float64",
            partial(self.prepare, dtype=float),
            lambda workload: workload.dtype == "float32" and self.suits(workload),
            fallback=True,
            float64=True,
        )
        return self, second


def fit_flops(workload):
    """Of the normal equations on the smaller side."""
    small, large = sorted((workload.rows, workload.features))
    return small * large * (small + 2 * workload.targets) + small**3


@dataclass(frozen=True)
class Interface:
    ours: Callable
    peers: tuple[Peer, ...] = ()  # the likely fastest first
    compared: Callable = answers.whole  # of the problem and the answer
    odds: float = 0  # of being drawn
    penalties: tuple[str, ...] = ("none", "ridge")
    grid: bool = False  # it tries a range of penalties
    weights: bool = True
    several_targets: bool = True
    most_features: int = 20_000
    spans: Callable | None = None  # the least and the most, of rows and features
    flops: Callable = fit_flops  # what the fastest peer's time is worth, roughly


def direct(work):
    return not work.has_l1


def normal_equations_hold(work):
    return direct(work) and (work.rows > work.features or work.penalty == "ridge")


def unpenalised(work):
    return work.penalty == "none"


def gram_helps(work):
    return work.has_l1 and work.rows > work.features


def polars_ols_suits(work):
    """The plugins take an expression per column, and are far behind BLAS beyond a few dozen."""
    return unpenalised(work) and work.targets == 1 and work.features <= min(64, work.rows - 1)


def polars_ds_suits(work):
    """It ignores penalties beside weights."""
    narrow = work.targets == 1 and work.features <= min(64, work.rows - 1)
    return narrow and (unpenalised(work) or not work.weighted)


def plugins(prepare, ds_query, ols_query, ds_suits=polars_ds_suits):
    return (
        Peer("polars_ds", partial(prepare, query=ds_query), ds_suits),
        Peer("polars-ols", partial(prepare, query=ols_query), polars_ols_suits),
    )


ALL_PENALTIES = ("none", "ridge", "lasso", "elastic net")
LSTSQ = Peer("lstsq", partial(numpy_peers.lstsq, dtype=float), unpenalised, True, float64=True)
LEAVE_ONE_OUT = {
    "peers": Peer("scikit-learn", sklearn_peers.leave_one_out).and_in_float64(),
    "penalties": ("ridge",),
    "grid": True,
    "flops": lambda work: 10 * fit_flops(work) + 2000 * work.rows * work.targets,
}
LASSO_PATH = {
    "peers": Peer("scikit-learn", sklearn_peers.lasso_path).and_in_float64(),
    "penalties": ("lasso",),
    "grid": True,
    "flops": lambda work: 5e4 * (work.rows // 20 + min(work.rows, work.features)) * work.features,
}

INTERFACES = {
    "function": Interface(
        ours.function,
        (
            *Peer("numpy", numpy_peers.normal_equations, normal_equations_hold).and_in_float64(),
            Peer(
                "scikit-learn Gram", partial(sklearn_peers.estimator, precompute=True), gram_helps
            ),
            *plugins(polars_peers.function, polars_peers.ds_fit, polars_peers.ols_fit),
            LSTSQ,
            Peer(
                "scikit-learn",
                sklearn_peers.estimator,
                lambda work: not (unpenalised(work) and work.rows > max(work.features, 1000)),
            ),
        ),
        answers.fitted,
        odds=35,
        penalties=ALL_PENALTIES,
    ),
    "estimator": Interface(
        ours.estimator,
        Peer("scikit-learn", sklearn_peers.estimator).and_in_float64(),
        answers.fitted,
        odds=22,
        penalties=ALL_PENALTIES,
    ),
    "estimator/RidgeCV": Interface(ours.ridge_cv, odds=3, **LEAVE_ONE_OUT),
    "stream": Interface(
        ours.stream,
        (*Peer("numpy", numpy_peers.stream).and_in_float64(), LSTSQ),
        answers.fitted,
        odds=8,
        spans=lambda rows, features: (max(10, rows // 2000), rows // 2 * (rows > 2 * features)),
        # Adding a batch's Gram is bound by memory, and making a batch's frame by its columns.
        flops=lambda work: (
            fit_flops(work)
            + work.rows
            // work.span
            * (work.features + work.targets)
            * (100 * work.features + 10**6 * work.in_frame)
        ),
    ),
    "selection/k-fold": Interface(
        ours.k_fold,
        Peer("numpy", numpy_peers.k_fold).and_in_float64(),
        odds=4,
        penalties=("ridge",),
        grid=True,
        flops=lambda work: 4 * FOLDS * fit_flops(work),
    ),
    "selection/leave-one-out": Interface(ours.leave_one_out, odds=3, **LEAVE_ONE_OUT),
    "selection/lasso-path": Interface(ours.lasso_path, odds=3, **LASSO_PATH),
    "estimator/LassoCV": Interface(ours.lasso_cv, odds=2, **LASSO_PATH),
    "groups": Interface(
        ours.groups,
        (
            *plugins(polars_peers.groups, polars_peers.ds_fit, polars_peers.ols_fit),
            *Peer(
                "numpy", numpy_peers.groups, lambda work: work.span >= 200 or work.rows <= 2000
            ).and_in_float64(),
            Peer(
                "numpy loop", partial(numpy_peers.groups, dtype=float), fallback=True, float64=True
            ),
        ),
        answers.per_group,
        odds=6,
        several_targets=False,
        most_features=50,
        spans=lambda rows, features: (max(10, 3 * features), rows // 2),
        flops=lambda work: (
            fit_flops(work) + work.rows * (1000 * work.features + 10**6 // work.span)
        ),
    ),
    "windows": Interface(
        ours.windows,
        (
            *plugins(
                polars_peers.windows,
                polars_peers.ds_rolling,
                polars_peers.ols_rolling,
                lambda work: not work.weighted,
            ),
            Peer("numpy", partial(numpy_peers.windows, dtype=float), float64=True),
        ),
        answers.per_window,
        odds=6,
        several_targets=False,
        most_features=30,
        spans=lambda rows, features: (max(10, 3 * features), min(rows // 2, 10_000)),
        flops=lambda work: 1000 * work.rows * (work.features + 3) ** 2,
    ),
    "predict": Interface(
        ours.predict,
        Peer("numpy", numpy_peers.predict).and_in_float64(),
        answers.predictions,
        odds=8,
        penalties=("none",),
        weights=False,
        flops=lambda work: 2 * max(work.rows, 1000) * work.features * work.targets,
    ),
    "category": Interface(
        levels.category,
        (
            Peer("glum", levels.category_by_glum, iterative=True),
            Peer("scikit-learn", levels.category_by_sklearn, iterative=True),
        ),
        odds=5,
        several_targets=False,
        most_features=30,
        spans=lambda rows, features: (5, min((rows - 3 * features) // 5, 3000)),
        flops=lambda work: 500 * work.rows * (work.features + 5) + work.span**3,
    ),
    "sparse": Interface(
        levels.sparse,
        (Peer("scikit-learn", levels.sparse_by_sklearn, iterative=True),),
        odds=4,
        penalties=("ridge", "lasso"),
        several_targets=False,
        most_features=100,
        spans=lambda rows, features: (20 * features, min(20 * rows, 200_000)),
        flops=lambda work: 5000 * work.rows * work.features,
    ),
    **{
        f"absorbed/{links}": Interface(
            levels.absorbed,
            (
                Peer("within", levels.absorbed_by_within, float64=True),
                Peer("pyfixest", levels.absorbed_by_pyfixest, iterative=True),
            ),
            odds=1,
            penalties=("none",),
            several_targets=False,
            most_features=50,
            spans=lambda rows, features: (3, min(rows // (2 * features + 4), 100)),
            flops=lambda work: 2000 * work.rows * (work.features + 1),
        )
        for links in levels.LINKS
    },
    "HC3": Interface(ours.hc3),
    "clusters": Interface(ours.clusters),
    "SGD": Interface(ours.sgd, compared=answers.fitted),
}
