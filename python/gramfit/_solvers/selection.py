"""Cross-validation over degrees and penalties."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Array, Floats, frozen
from gramfit._options import Categorical, integer, number
from gramfit._results import storage
from gramfit._results.fit import Fit
from gramfit._solvers.call import refuse_beyond, rows_and_options
from gramfit._solvers.folds import are_labels
from gramfit._solvers.trial import Trial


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
    y: Any = None,
    *,
    data: Any = None,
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
    given = locals() | {"degree": max(degrees), "l2": 0, "l1": 0}
    X, y, options = rows_and_options(
        given | {"degree": 0} if isinstance(X, str) and 0 in degrees else given
    )
    refuse_beyond(options, "cross_validate")
    trial = Trial.of(X, y, weights, options, folds if are_labels(folds) else None)
    data, shape = trial.data, (len(degrees), len(l2s), len(l1s))

    if loo:
        errors, _, whole = trial.leave_one_out(l2s, degrees)
        pooled = errors.sum(axis=-1, keepdims=True) / trial.targets.total_weight()
        mse = np.broadcast_to(pooled, shape)
        if data.weights is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                errors /= data.dense(data.weights)[:, 0]
        if data.keep is not None:
            errors[..., ~data.keep] = np.nan
        fold_mse = np.broadcast_to(errors[:, :, None], (*shape, data.rows))
        fold_r2 = np.broadcast_to(np.nan, fold_mse.shape)
    else:
        *by_fold, fold_weights, whole = trial.held_out(trial.grid(l2s, l1s, degrees), folds, seed)
        fold_mse, fold_r2 = (values.reshape(*shape, -1) for values in by_fold)
        mse = np.average(fold_mse, axis=-1, weights=fold_weights)

    d, i, j = np.unravel_index(np.argmin(mse), mse.shape)
    chosen = {"degree": degrees[d], "l2": l2s[i], "l1": l1s[j]}
    return CrossValidation(
        np.array(degrees),
        frozen(l2s),
        frozen(l1s),
        frozen(mse),
        frozen(fold_mse),
        frozen(fold_r2),
        chosen,
        trial.fit(whole, **chosen),
    )


def _grid(name: str, values: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    grid = [check(name, value) for value in (values if np.ndim(values) else [values])]
    if not grid:
        raise ValueError(f"{name} is an empty list")
    return grid
