"""Data, with a fit drawn over it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramfit._input.arguments import as_table
from gramfit._input.schema import TIMES, kind_at
from gramfit._model import Model
from gramfit._results.fit import Fit, estimate_of
from gramfit.plot._canvas import axes, label_axes, legend, panels, points, tidy_dates
from gramfit.plot._rows import Rows, Target, for_target

_GRID = 400
_FORMULA_GRID = 2000  # enough for a hundred cycles of a harmonic


def against_features(
    X: Any, y: Any = None, fit: Fit | None = None, *, target: Target = 0, fig: Figure | None = None
) -> Figure:
    """Plot y against each feature, and with a `fit` its predictions too.

    Parameters
    ----------
    X, y : as in `least_squares`
    fit : Fit, optional
        After a formula, `y` is left out, and the features are the columns that its terms multiply.
    target : int or str
        Which column of y.
    fig : Figure, optional
        An empty figure to add the panels to.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.toboggan().sample(1000)
    >>> fig = plot.against_features(X, y, gf.least_squares(X, y, degree=4))
    >>> [ax.get_xlabel() for ax in fig.axes]
    ['x0', 'x1']
    """
    rows = Rows.read(fit, X, y, None, target)
    schema = rows.data.schema
    names, kinds = schema.feature_names(), [kind_at(schema.kinds, j) for j, *_ in schema.features()]
    fig, grid = panels(fig, len(names), "features")
    series = [("data", rows.observed(), "C0")]
    if fit is not None:
        series.append(("prediction", rows.predicted(fit), "C1"))
    for ax, name, kind, column in zip(grid, names, kinds, rows.features().T, strict=True):
        x = _as_shown(column, kind)
        entries = [(label, points(ax, x, values, color)) for label, values, color in series]
        tidy_dates(ax, x)
        label_axes(ax, name, rows.target_name)
        if fit is not None and ax is grid[0]:
            legend(ax, entries)
    return fig


def curve(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    level: float | None = 0.95,
    weight: float | None = None,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fit in one variable over the range of X, with its confidence and prediction bands.

    A penalised, constrained or iterative fit has no bands.

    Parameters
    ----------
    fit : Fit
    X, y : as in `least_squares`
        The data are drawn if `y` is given, or if the frame holds a formula's target.
    level : float or None
        The bands' coverage; None leaves them out.
    weight : float, optional
        The weight of a new observation. A weighted fit has a prediction band only with this.
    target : int or str
        Which column of y.
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> x, y = [1, 2, 3, 4], [1, 3, 2, 5]
    >>> ax = plot.curve(gf.least_squares(x, y), x, y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['data', 'fit', '95% confidence', '95% prediction']
    """
    schema = estimate_of(fit).model.schema
    if schema.absorbed:
        raise ValueError("a fit with absorbed effects has a curve for each of their levels")
    variables = list(schema.design.inputs) if schema.design else schema.feature_names()
    if len(variables) != 1 or (any(schema.levels) and not schema.design):
        raise ValueError(
            f"curve needs a fit in one numeric feature, not {variables[:20]}; "
            "against_features takes several"
        )
    along = _along_formula if schema.design else _along_feature
    fit, rows, x, grid, at = along(fit, X, y, target)
    bands = _bands(fit, grid, level, weight) if level is not None and hasattr(fit, "stderr") else []

    ax = axes(ax)
    entries: list[tuple[str, Any]] = []
    if rows.data.targets:
        entries.append(("data", points(ax, x, rows.observed())))
    entries.append(("fit", ax.plot(at, for_target(fit, fit.predict(grid), target), "C1")[0]))
    for label, alpha, edges in bands:
        low, high = (for_target(fit, edge, target) for edge in edges)
        entries.append((label, ax.fill_between(at, low, high, color="C1", alpha=alpha, lw=0)))
    tidy_dates(ax, at)
    label_axes(ax, variables[0], rows.target_name)
    legend(ax, entries)
    return ax


def _along_feature(fit: Fit, X: Any, y: Any, target: Target) -> tuple[Fit, Rows, Any, Any, Any]:
    """A fit that takes the grid; the rows, and where they lie; the grid, and where it lies."""
    estimate, rows = estimate_of(fit), Rows.read(fit, X, y, None, target)
    schema, x = estimate.model.schema, rows.features()[:, 0]
    grid = np.linspace(x.min(), x.max(), _GRID)
    # The grid is in seconds where the feature is a time.
    timeless = schema._replace(kinds=("number",)) if schema.kinds[0] in TIMES else schema
    fit = Fit(estimate._replace(model=Model(timeless, estimate.model.options)))
    return fit, rows, _as_shown(x, schema.kinds[0]), grid, _as_shown(grid, schema.kinds[0])


def _along_formula(fit: Fit, X: Any, y: Any, target: Target) -> tuple[Fit, Rows, Any, Any, Any]:
    from gramfit._input.formula.sweep import holds_targets, sweep

    model = estimate_of(fit).model
    X = as_table(X, model.schema)
    rows = Rows.read(fit, X, y, None, target, holds_targets(model.options.formula or "", X))
    name = model.schema.design.inputs[0] if model.schema.design else ""
    return fit, rows, *sweep(X, name, rows.live, _FORMULA_GRID)


def _as_shown(values: Any, kind: str) -> Any:
    return np.round(values * 1e6).astype("M8[us]") if kind == "date" else values


def _bands(fit: Fit, grid: Any, level: float, weight: float | None) -> list[tuple[str, float, Any]]:
    """The label, opacity and edges of each."""
    mean = fit.predict_interval(grid, level, "mean")
    bands = [(f"{100 * level:g}% confidence", 0.4, mean)]
    if weight is not None or not estimate_of(fit).weighted:
        weights = None if weight is None else np.full(len(grid), weight)
        edges = fit.predict_interval(grid, level, weights=weights)
        bands.append((f"{100 * level:g}% prediction", 0.15, edges))
    return bands
