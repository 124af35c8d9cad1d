"""The course of an iterative run made with ``record=``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramfit import Fit, History
from gramfit._native import core
from gramfit._results.fit import estimate_of
from gramfit.plot._canvas import GUIDE, axes, label_axes, legend, panels
from gramfit.plot._rows import Target, for_target

_GRADIENT = "squared gradient norm"

#: Most of a descent is over in its first few steps, which a longer even axis would hide.
_MOST_EVEN_ROWS = 50


def param_history(
    fit: Fit, reference: Any = None, *, target: Target = 0, fig: Figure | None = None
) -> Figure:
    """Plot each parameter against the step.

    Parameters
    ----------
    fit : Fit
        From `gradient_descent` or `sgd`, with ``record=``.
    reference : Fit, or array of the shape of ``fit.params``, optional
        Values to draw as lines, such as the exact answer.
    target : int or str
        Which column of y.
    fig : Figure, optional
        An empty figure to add the panels to.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.linear(1).sample(50)
    >>> fig = plot.param_history(gf.gradient_descent(X, y, record=True), gf.least_squares(X, y))
    >>> [ax.get_ylabel() for ax in fig.axes]
    ['intercept', 'x0']
    """
    history = _history(fit)
    paths = for_target(fit, history.params, target).T
    if reference is not None:
        reference = reference.params if isinstance(reference, Fit) else np.asarray(reference, float)
        if reference.shape != fit.params.shape:
            raise ValueError(
                f"reference has shape {reference.shape}, but params has {fit.params.shape}"
            )
        reference = for_target(fit, reference, target)
    fig, grid = panels(fig, len(paths), "parameters")
    for j, (ax, name) in enumerate(zip(grid, fit.param_names, strict=True)):
        _against_step(
            ax, history, paths[j], name, None if reference is None else reference[j], j == 0
        )
    return fig


def score_history(
    fit: Fit, reference: Fit | float | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot R² against the step, with a line at a fit's or a given score. In SGD it is the batch's.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.linear(1).sample(50)
    >>> fit = gf.gradient_descent(X, y, record=True)
    >>> plot.score_history(fit, gf.least_squares(X, y)).get_ylabel()
    'R²'
    """
    history = _history(fit)
    if isinstance(reference, Fit):  # centred, as the history's score is
        estimate = estimate_of(reference)
        reference = core.mean_score(
            estimate.residual_norms("r2"), estimate.solution.total_norms(True)
        )
    return _against_step(axes(ax), history, history.score, "R²", reference, True)


def loss_history(runs: Fit | Mapping[Any, Fit], *, ax: Axes | None = None) -> Axes:
    """Plot the loss of one run, or of several by name, against the step, on a log axis.

    In SGD it is the loss of each step's batch.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.linear(1).sample(50)
    >>> runs = {r: gf.gradient_descent(X, y, learning_rate=r, record=True) for r in (0.01, 0.02)}
    >>> [text.get_text() for text in plot.loss_history(runs).get_legend().get_texts()]
    ['0.01', '0.02']
    """
    named = runs if isinstance(runs, Mapping) else {"": runs}
    histories, ax, entries = [_history(run) for run in named.values()], axes(ax), []
    for name, history in zip(named, histories, strict=True):
        if history.loss is None:
            raise ValueError("the fit was pickled by a version that recorded no loss")
        _against_step(ax, history, history.loss, "loss", None, False)
        entries.append((str(name), ax.lines[-1]))
    ax.set_yscale("log", nonpositive="mask")
    if named is runs:
        legend(ax, entries)
    return ax


def gradient_history(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot the squared norm of the gradient against the step, on a log axis.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.linear(1).sample(50)
    >>> plot.gradient_history(gf.gradient_descent(X, y, record=True)).get_yscale()
    'log'
    """
    history = _history(fit)
    ax = _against_step(axes(ax), history, history.gradient_norm2, _GRADIENT, None, False)
    ax.set_yscale("log", nonpositive="mask")
    return ax


def gradient_against_params(fit: Fit, *, target: Target = 0, fig: Figure | None = None) -> Figure:
    """Plot the squared norm of the gradient against each parameter, on a log axis.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.linear(1).sample(50)
    >>> fig = plot.gradient_against_params(gf.gradient_descent(X, y, record=True))
    >>> [ax.get_xlabel() for ax in fig.axes]
    ['intercept', 'x0']
    """
    history = _history(fit)
    paths, norms = for_target(fit, history.params, target).T, history.gradient_norm2
    fig, grid = panels(fig, len(paths), "parameters")
    for ax, name, path in zip(grid, fit.param_names, paths, strict=True):
        entries = [
            ("run", ax.plot(path, norms, "C0", linewidth=0.8)[0]),
            ("start", ax.plot(path[0], norms[0], "C2o")[0]),
            ("end", ax.plot(path[-1], norms[-1], "C3s")[0]),
        ]
        ax.set_yscale("log", nonpositive="mask")
        ax.locator_params(axis="x", nbins=4)
        label_axes(ax, name, _GRADIENT)
        if ax is grid[0]:
            legend(ax, entries)
    return fig


def _history(fit: Fit) -> History:
    if fit.history is None:
        raise ValueError("the fit has no history; run gradient_descent or sgd with record=True")
    return fit.history


def _against_step(
    ax: Axes, history: History, values: Any, name: str, reference: float | None, keyed: bool
) -> Axes:
    """`keyed`: add a legend, if there is a reference to tell from the run."""
    (line,) = ax.plot(history.steps, values, linewidth=1.2)
    if len(history.steps) > _MOST_EVEN_ROWS:
        ax.set_xscale("symlog", linthresh=history.steps[1], linscale=0.5)
        ax.set_xlim(0, ax.dataLim.xmax)
    elif ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=4, integer=True)
    label_axes(ax, "step", name)
    if reference is not None:
        guide = ax.axhline(reference, **GUIDE)
        if keyed:
            legend(ax, [("run", line), ("reference", guide)])
    return ax
