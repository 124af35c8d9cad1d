"""Cross-validation over degrees and penalties."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Array, Floats, frozen
from gramfit._input.data import Reader
from gramfit._model import make_model
from gramfit._native import core
from gramfit._native.threads import thread_count
from gramfit._options import Categorical, Options, integer, number
from gramfit._results import storage
from gramfit._results.estimate import Estimate
from gramfit._results.fit import Fit
from gramfit._solvers.exact import solve_rows
from gramfit._solvers.folds import are_labels, held_out


class CrossValidation(NamedTuple):
    """The result of `cross_validate`.

    Examples
    --------
    >>> X, y = gf.datasets.toboggan().sample(500)
    >>> result = gf.cross_validate(X, y, degree=[1, 2], l2=[0, 1, 10])
    >>> result.mse.shape, result.fold_r2.shape
    ((2, 3, 1), (2, 3, 1, 5))
    """

    degrees: Array
    l2s: Floats
    l1s: Floats
    mse: Floats  #: degrees × l2s × l1s; weighted, pooled over held-out rows, averaged over targets
    fold_mse: Floats  #: the same with a last axis over the folds; for "loo", over the rows
    fold_r2: Floats  #: likewise; NaN for a fold of one row, and so for "loo"
    chosen: dict[str, Any]  #: the degree, l2 and l1 of the least `mse`
    best: Fit  #: the fit with those to all rows

    def __repr__(self) -> str:
        return f"CrossValidation(chosen={self.chosen}, mse={self.mse.min():.6g})"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": storage.FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        storage.check_validation(state, self, Fit)


def cross_validate(
    X: Any,
    y: Any,
    *,
    degree: Any = 1,
    l2: Any = 0,
    l1: Any = 0,
    folds: Any = 5,
    seed: int = 0,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    positive: bool = False,
    missing: str = "raise",
    categorical: Categorical = None,
    threads: int | None = None,
) -> CrossValidation:
    """Choose the degree and the penalties by held-out error, in one pass over the rows.

    The other options are those of `least_squares`.

    Parameters
    ----------
    degree, l2, l1 : a value or a list each
        Every combination is tried. In a fold, `l1` is scaled by the training share of the weight,
        as in scikit-learn's ``LassoCV``; `l2` is not, as in its ``RidgeCV``.
    folds : int, labels of shape (n,), a column's name, (train, test) indices or masks, or "loo"
        A count deals the rows out at random. "loo" is exact leave-one-out, for ridge only.
    seed : int
        Of that shuffle.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> y = x**3 + np.random.default_rng(1).normal(0, 0.1, 200)
    >>> gf.cross_validate(x, y, degree=[1, 2, 3]).chosen
    {'degree': 3, 'l2': 0.0, 'l1': 0.0}
    """
    degrees = _grid("degree", degree, lambda name, value: integer(name, value, 0))
    l2s, l1s = _grid("l2", l2, number), _grid("l1", l1, number)
    loo = isinstance(folds, str) and folds == "loo"
    if loo and (any(l1s) or positive):
        raise ValueError('folds="loo" is exact only for ridge; give a count with l1 or positive')
    folds = list(folds) if isinstance(folds, Iterator) else folds
    options = Options.of(locals() | {"degree": max(degrees), "l2": 0, "l1": 0})
    data = Reader(options).read(X, y, weights, folds=folds if are_labels(folds) else None)
    widest = make_model(data.schema, options)
    models = [widest.replace(degree=d) for d in degrees]
    table, workers = widest.view(data), thread_count(options.threads)

    with (without_x := table._replace(features=())).explained():
        targets = core.targets_gram(without_x, workers)
    _check_range(targets)
    shape = (len(degrees), len(l2s), len(l1s))

    def grid(l2s: list[float], l1s: list[float]) -> core.Grid:
        return core.Grid([m.terms for m in models], widest.terms, l2s, l1s, widest.objective)

    if loo:
        if targets.rows < 2:
            raise ValueError("leave-one-out needs at least two rows with weight")
        rising, position = np.unique(l2s, return_inverse=True)
        errors = np.empty((len(degrees), len(rising), data.rows))
        with table.explained():
            out = errors.reshape(-1, data.rows).T
            whole = core.leave_one_out(table, grid(rising.tolist(), [0]), out, workers)
        errors = errors if np.array_equal(rising, l2s) else errors[:, position]
        mse = np.broadcast_to(errors.sum(axis=-1, keepdims=True) / targets.total_weight(), shape)
        if data.weights is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                errors /= data.dense(data.weights)[:, 0]
        if data.keep is not None:
            errors[..., ~data.keep] = np.nan
        fold_mse = np.broadcast_to(errors[:, :, None], (*shape, data.rows))
        fold_r2 = np.broadcast_to(np.nan, fold_mse.shape)
    else:
        with table.explained():
            *by_fold, fold_weights, whole = held_out(grid(l2s, l1s), table, folds, seed, workers)
        fold_mse, fold_r2 = (values.reshape(*shape, -1) for values in by_fold)
        mse = np.average(fold_mse, axis=-1, weights=fold_weights)

    d, i, j = np.unravel_index(np.argmin(mse), mse.shape)
    model = models[d].replace(l2=l2s[i], l1=l1s[j])
    if whole:
        solution = core.merge([whole], model.terms, workers).solve(model.objective, workers)
        best = Estimate(solution, model, data.n_dropped, weights is not None).warn_of_trouble()
    else:
        best = solve_rows(model, data, data.n_dropped)
    return CrossValidation(
        np.array(degrees),
        frozen(l2s),
        frozen(l1s),
        frozen(mse),
        frozen(fold_mse),
        frozen(fold_r2),
        {"degree": degrees[d], "l2": l2s[i], "l1": l1s[j]},
        Fit(best),
    )


def _grid(name: str, values: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    grid = [check(name, value) for value in (values if np.ndim(values) else [values])]
    if not grid:
        raise ValueError(f"{name} is an empty list")
    return grid


def _check_range(targets: core.Gram) -> None:
    """Squared errors that overflow or underflow would all tie, and the first would be chosen."""
    if targets.rows == 0:
        raise ValueError("no rows are left to fit: each is missing or has zero weight")
    spread = np.max(targets.target_norms()) / np.sqrt(targets.total_weight())
    if spread > 1e140 or 0 < spread < 1e-140:
        raise ValueError(f"y varies by {spread:.1e}, too extreme for squared errors; rescale it")
