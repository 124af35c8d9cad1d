"""Many regressions at once: per group, and rolling."""

from typing import Any

import numpy as np

from gramfit._arrays import Array, Indices
from gramfit._input.data import Data, Reader
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Categorical, integer
from gramfit._results.estimate import Estimates
from gramfit._results.fits import Fits
from gramfit._solvers.call import refuse_beyond, rows_and_options
from gramfit._solvers.windows import as_keys, narrow_to_span, read_times, row_count

#: Each thread holds a few hundred Grams of this size.
MAX_TERMS = 1000


def fit_groups(
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    missing: str = "raise",
    categorical: Categorical = None,
    threads: int | None = None,
) -> Fits:
    """Fit one model to each group of rows, each as accurately as `least_squares` would.

    Parameters
    ----------
    groups : labels of shape (n,), or the name or names of columns
        Integers, text or categories, in any order. The other options are those of `least_squares`.

    Examples
    --------
    >>> gf.fit_groups([1, 1, 2, 2], [3, 2, 5, 1], ["a", "b", "a", "b"]).coef
    array([[ 2.],
           [-1.]])
    """
    X, y, options = rows_and_options(locals())
    refuse_beyond(options, "fit_groups", instruments=True)
    data = Reader(options).read(X, y, weights, groups=groups)
    if data.labels is None:
        raise TypeError("groups is required")
    model = make_model(data.schema, options)
    codes, keys = data.labels
    live = data.live()
    order, bounds = core.sort_by_code(
        codes if live is None else np.where(live, codes, -1), len(keys)
    )
    results = _fit_ranges(model, data, (order, bounds[:-1], bounds[1:], None), 0, predictable=True)
    return Fits(Estimates(model, True, keys, np.diff(bounds), *results))


def fit_rolling(
    X: Any,
    y: Any = None,
    window: Any = ...,
    *,
    data: Any = None,
    times: Any = None,
    min_rows: int | None = None,
    groups: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    missing: str = "raise",
    categorical: Categorical = None,
    threads: int | None = None,
) -> Fits:
    """Fit one model for each row, to the window that ends at that row.

    A value affects only the windows that hold it, and the cost per row does not depend on the
    window's length. The other options are those of `least_squares`.

    Parameters
    ----------
    window : int, duration or None
        A count of rows, missing ones included. With `times`, a span: the rows with times in
        (t − window, t]. None expands from the first row.
    times : array of shape (n,), or a column's name, optional
        Numbers or dates, sorted within each group. Beside dates, a number counts in seconds.
    min_rows : int, optional
        Fit a window only if it has this many rows with weight. By default a window needs as many as
        there are parameters, and a count of rows must have filled.
    groups : labels of shape (n,), or the name or names of columns, optional
        Roll within each group.

    Examples
    --------
    >>> gf.fit_rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).coef.ravel()
    array([nan,  1.,  3.,  5.])
    """
    if window is ...:
        raise TypeError("window is required: a count of rows, a span of time, or None")
    X, y, options = rows_and_options(locals())
    refuse_beyond(options, "fit_rolling", instruments=True)
    data = Reader(options).read(X, y, weights, times, groups=groups)
    model = make_model(data.schema, options)
    least = 0 if min_rows is None else integer("min_rows", min_rows, 1)

    # Positions count through the rows in the order of their groups; rows without one come first.
    order, keys = None, np.arange(data.rows)
    starts, ends = np.zeros(data.rows, np.intp), keys + 1
    if data.labels:
        order, bounds = core.sort_by_code(data.labels.codes + 1, len(data.labels.keys) + 1)
        starts = np.repeat(bounds[:-1], np.diff(bounds))
    unfilled = None
    if data.times is not None:
        instants, tick = read_times(data, data.times)
        narrow_to_span(starts, instants, tick, window, order)
        keys = as_keys(instants, tick, data.times)
    elif window is not None:
        length = row_count(window, least)
        unfilled = None if least else ends - starts < length
        np.maximum(starts, ends - length, out=starts)

    rows = order
    if (live := data.live()) is not None:  # count positions among the live rows instead
        live = live if order is None else live[order]
        rows = np.flatnonzero(live) if order is None else order[live]
        passed = np.concatenate([[0], np.cumsum(live)])
        starts, ends = passed[starts], passed[ends]
    n_rows = np.empty(data.rows, np.intp)
    n_rows[slice(None) if order is None else order] = ends - starts
    if unfilled is not None:
        ends[unfilled] = starts[unfilled]
    results = _fit_ranges(model, data, (rows, starts, ends, order), least, predictable=False)
    return Fits(Estimates(model, False, keys, n_rows, *results))


def _fit_ranges(
    model: Model,
    data: Data,
    ranges: tuple[Indices | None, Indices, Indices, Indices | None],
    min_rows: int,
    predictable: bool,
) -> tuple[Array, ...]:
    if model.size - 1 > MAX_TERMS or model.schema.n_targets > MAX_TERMS:
        raise ValueError(
            f"the model has {model.size - 1} terms and {model.schema.n_targets} targets; "
            f"the limit for many fits at once is {MAX_TERMS} of each"
        )
    least = max(min_rows, 1 if model.options.l2 else model.n_params)
    table, threads = model.view(data), model.threads(16 * data.rows)
    with table.explained():
        return core.fit_ranges(
            table, *ranges, least, model.terms, model.objective, predictable, threads
        )
