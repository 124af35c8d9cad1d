"""Gradient descent and stochastic gradient descent."""

from dataclasses import replace
from typing import Any

from gramfit._errors import BadValue
from gramfit._input.containers import batches, is_dask, is_stream, progress_bar
from gramfit._input.data import Reader
from gramfit._input.schema import Schema
from gramfit._model import make_model
from gramfit._native import core
from gramfit._native.threads import thread_count
from gramfit._options import Categorical, Schedule, integer, number, random_state
from gramfit._results.fit import Fit
from gramfit._solvers.call import refuse_beyond, rows_and_options
from gramfit._solvers.gram import Sums, read_pieces
from gramfit._solvers.online import sgd_on_batches
from gramfit._solvers.schedule import for_core, to_fit
from gramfit.datasets import Source, core_source


def gradient_descent(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    penalize_intercept: bool = False,
    learning_rate: float | None = None,
    init: Any = None,
    tol: float = 1e-12,
    gradient_tol: float | None = None,
    max_iter: int = 100_000,
    record: bool | int = False,
    missing: str = "raise",
    categorical: Categorical = None,
    threads: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit by full-batch gradient descent. The rows are read once; the steps use their Gram.

    The data and the model options are those of `least_squares`. Dependent columns give a
    `RankWarning`, and without a `learning_rate` the solution of least norm.

    Parameters
    ----------
    penalize_intercept : bool
    learning_rate : float, optional
        If given, exactly ``w ← w − learning_rate·(AᵀW(Aw − y) + l2·Dw)`` with ``A = [1, terms]``.
        If not, accelerated steps on the centred and scaled Gram, which need no tuning.
    init : float or array, optional
        The starting parameters, the intercept first; zeros by default.
    tol : float
        Stop when the gradient, each entry over its column's norm, is at most `tol` times the norm
        of y (untuned, both are centred), and the loss exceeds the least by at most `tol` times
        y's sum of squares. 0 runs to `max_iter` without a warning.
    gradient_tol : float, optional
        Replaces those tests: stop when ‖g‖² is at most this.
    max_iter : int
    record : bool or int
        Keep every step in ``history``, or every k-th.
    progress : bool
        Show a bar.

    Raises
    ------
    DivergenceError
        If `learning_rate` is too large. It names a stable rate.

    Examples
    --------
    >>> gf.gradient_descent([100, 200, 300], [201, 401, 601]).params.round(8)
    array([1., 2.])
    """
    schedule = Schedule.of(locals())
    X, y, options = rows_and_options(locals())
    refuse_beyond(options, "gradient_descent")
    if is_dask(X) or is_stream(X, y):
        sums = read_pieces(options, X, y, weights, progress).total()
    else:
        sums = Sums(options).plus_data(Reader(options).read(X, y, weights))
    gram, model = sums.whole(), sums.settled()
    with progress_bar(progress, schedule.max_iter, " steps") as report:
        run = core.gradient_descent(
            gram, model.objective, for_core(schedule, model), report, model.threads(model.size)
        )
        report(run[2])
    return to_fit(run, schedule, sums, "gradient_descent")


def sgd(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    penalize_intercept: bool = False,
    learning_rate: float | None = None,
    decay: float = 1.0,
    init: Any = None,
    tol: float | None = None,
    gradient_tol: float | None = None,
    max_iter: int = 100_000,
    epochs: int | None = None,
    batch_size: int = 1000,
    seed: int = 0,
    record: bool | int = False,
    missing: str = "raise",
    categorical: Categorical = None,
    threads: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit by stochastic gradient descent, on rows in memory, a `datasets.Source`, or batches.

    Rows in memory are shuffled for each pass. A source is drawn from inside the loop. An iterable
    gives one step per batch, and is read to its end or to `max_iter`; `batch_size` and `seed` play
    no part there. The options not listed here are those of `gradient_descent`.

    Parameters
    ----------
    l2 : float
        For rows in memory, as in `least_squares`. Otherwise it weighs against one batch.
    learning_rate : float, optional
        If given, the same recursion on each batch's summed gradient. If not, the steps are
        whitened and the iterates averaged, which needs no tuning.
    decay : float
        Multiplies `learning_rate` after each step.
    tol : float, optional
        Stop when the loss is within this fraction of the least: by default 1e-6 for rows in memory
        and 2e-5 for a source. With a `learning_rate` the test is of the mean of the recent
        iterates. 0 runs to `max_iter` without a warning, and is the only value that batches take.
    epochs : int, optional
        For rows in memory, run exactly this many passes, in place of `tol` and `max_iter`.
    batch_size, seed : int
        One seed gives one answer on any number of threads.

    Examples
    --------
    >>> source = gf.datasets.toboggan()
    >>> gf.sgd(source, degree=4).mse(*source.sample(100_000)) < 1.01e-4
    True
    """
    X, y, options = rows_and_options(locals())
    refuse_beyond(options, "sgd")
    drawn = isinstance(X, Source)
    streamed = not drawn and is_stream(X, y)
    if tol is None:  # batches have no test but their end, so there only its being 0 can matter
        tol = 2e-5 if drawn else 1e-6
    elif streamed and number("tol", tol) > 0:
        raise ValueError(
            "batches are read to their end, with no test of tol; stop early with gradient_tol, "
            "or with max_iter and tol=0"
        )
    schedule = Schedule.of(locals())
    if is_dask(X):
        raise TypeError("sgd takes no Dask collection; least_squares and gradient_descent do")
    state = random_state(seed)
    if epochs is not None and (drawn or streamed):
        raise ValueError("epochs is for rows in memory; limit a source or batches with max_iter")
    if streamed:
        return sgd_on_batches(batches(X, y, weights), options, schedule, progress)

    if drawn and not (y is None and weights is None and categorical is None):
        raise TypeError("a Source makes its own rows, and takes no y, weights or categorical")
    data = None if drawn else Reader(options).read(X, y, weights)
    model = make_model(data.schema if data else Schema(X.n_features), options)
    table = data and model.view(data)
    if data and epochs is not None:
        steps = integer("epochs", epochs, 1) * -(-data.rows // schedule.batch_size)
        schedule = replace(schedule, tol=0, max_iter=integer("epochs × batches", steps, 1))
    arguments = (state, model.terms, model.objective, for_core(schedule, model))
    with progress_bar(progress, schedule.max_iter, " steps") as report:
        try:
            run = core.sgd(
                table or core_source(X), *arguments, report, thread_count(options.threads)
            )
        except BadValue as bad:
            raise table.explain(bad) if table else ValueError("the source overflows") from None
        report(run[2])
    rows = Sums(options, model, None, data.n_dropped if data else 0, weights is not None)
    return to_fit(run, schedule, rows, "sgd", end="epochs", reached=epochs is not None)
