"""Gradient descent and stochastic gradient descent."""

from typing import Any

from gramfit import _core
from gramfit._arguments import Categorical
from gramfit._batches import batches, is_stream
from gramfit._data import read
from gramfit._errors import BadValue
from gramfit._fit import Fit
from gramfit._gram import Gram
from gramfit._lazy import is_dask
from gramfit._model import make_model
from gramfit._online import sgd_on_batches
from gramfit._options import choice, flag, integer, number, random_state, thread_count
from gramfit._progress import progress_bar
from gramfit._schedule import Schedule, default_sgd_tol
from gramfit._schema import Schema
from gramfit.datasets import Source


def gradient_descent(
    X: Any,
    y: Any = None,
    *,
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

    The data and the model options are those of `least_squares`. Nothing is factored, so dependent
    columns give one of the many solutions and no warning; the fit's ``rank`` shows them.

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
        of y; untuned, both are centred. 0 runs to `max_iter` without a warning.
    gradient_tol : float, optional
        Replaces that test: stop when ‖g‖² is at most this.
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
    schedule = Schedule.checked(learning_rate, init, tol, gradient_tol, max_iter, record)
    objective = {
        "l2": number("l2", l2),
        "penalize_intercept": flag("penalize_intercept", penalize_intercept),
    }
    gram = Gram(
        degree=degree,
        interactions=interactions,
        intercept=intercept,
        missing=missing,
        categorical=categorical,
        threads=threads,
    )
    if is_dask(X) or is_stream(X, y):
        gram._consume(X, y, weights, progress)
    else:
        gram = gram._of(read(X, y, weights, missing, categorical))
    sums, model = gram._parts(**objective)
    with progress_bar(progress, schedule.max_iter, " steps") as report:
        run = _core.gradient_descent(sums, model.objective, schedule.for_core(model), report)
        report(run[2])
    return gram._annotate(schedule.to_fit(run, model, "gradient_descent"))


def sgd(
    X: Any,
    y: Any = None,
    *,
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
        If given, the textbook recursion on each batch's summed gradient. If not, the steps are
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
    drawn = isinstance(X, Source)
    streamed = not drawn and is_stream(X, y)
    tol = default_sgd_tol(tol, drawn, streamed)
    schedule = Schedule.checked(
        learning_rate, init, tol, gradient_tol, max_iter, record, decay, batch_size
    )
    options = (degree, interactions, intercept, l2, 0, False, penalize_intercept)
    if is_dask(X):
        raise TypeError("sgd takes no Dask collection; least_squares and gradient_descent do")
    state = random_state(seed)
    if epochs is not None and (drawn or streamed):
        raise ValueError("epochs is for rows in memory; limit a source or batches with max_iter")
    if streamed:
        gram = Gram(
            degree=degree,
            interactions=interactions,
            intercept=intercept,
            missing=missing,
            categorical=categorical,
            threads=threads,
        )
        return sgd_on_batches(gram, batches(X, y, weights), options, schedule, progress)

    if drawn and not (y is None and weights is None and categorical is None):
        raise TypeError("a Source makes its own rows, and takes no y, weights or categorical")
    choice("missing", missing, ("raise", "drop"))
    data = None if drawn else read(X, y, weights, missing, categorical)
    model = make_model(data.schema if data else Schema(X.n_features), *options)
    table = data and model.view(data)
    if data and epochs is not None:
        steps = integer("epochs", epochs, 1) * -(-data.rows // schedule.batch_size)
        schedule = schedule._replace(tol=0, max_iter=integer("epochs × batches", steps, 1))
    arguments = (state, model.terms, model.objective, schedule.for_core(model))
    with progress_bar(progress, schedule.max_iter, " steps") as report:
        try:
            run = _core.sgd(table or X._for_core(), *arguments, report, thread_count(threads))
        except BadValue as bad:
            raise table.explain(bad) if table else ValueError("the source overflows") from None
        report(run[2])
    fit = schedule.to_fit(run, model, "sgd", end="epochs", reached=epochs is not None)
    return fit._note_data(data, missing, threads) if data else fit
