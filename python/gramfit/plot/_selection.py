"""How well a model does as its complexity changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gramfit import CrossValidation
from gramfit._options import choice
from gramfit.plot._canvas import axes, label_axes, legend

_PARAMETERS = ("degree", "l2", "l1")  # the axes of `CrossValidation.mse`
_MOST_CURVES = 10  # the length of matplotlib's colour cycle


def validation_error(
    result: CrossValidation, parameter: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the cross-validated error against one parameter, and mark the least.

    There is a curve for each setting of the other two; beyond ten, only for the chosen one.

    Parameters
    ----------
    result : CrossValidation
    parameter : "degree", "l2" or "l1", optional
        By default the one with the most values.
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.toboggan().sample(1000)
    >>> plot.validation_error(gf.cross_validate(X, y, degree=[1, 2, 3, 4])).get_xlabel()
    'degree'
    """
    grids = dict(zip(_PARAMETERS, (result.degrees, result.l2s, result.l1s), strict=True))
    if parameter is None:
        parameter = max(grids, key=lambda name: len(grids[name]))
    values = grids.pop(choice("parameter", parameter, _PARAMETERS))
    order = np.argsort(values)
    curves = np.moveaxis(result.mse, _PARAMETERS.index(parameter), -1)[..., order]
    crowded = curves[..., 0].size > _MOST_CURVES

    ax = axes(ax)
    entries = []
    for index in np.ndindex(curves.shape[:2]):
        setting = {name: grid[i] for (name, grid), i in zip(grids.items(), index, strict=True)}
        if not crowded or setting.items() <= result.chosen.items():
            label = ", ".join(f"{k} = {v:.3g}" for k, v in setting.items() if len(grids[k]) > 1)
            entries.append(
                (label or "held-out rows", ax.plot(values[order], curves[index], ".-")[0])
            )
    chosen = result.chosen[parameter]
    (least,) = ax.plot(chosen, np.nanmin(result.mse), "ko", fillstyle="none", markersize=10)
    entries.append((f"chosen: {parameter} = {chosen:.3g}", least))
    _scale_axes(ax, parameter, values, result.mse)
    label_axes(ax, parameter, "cross-validated MSE")
    legend(ax, entries)
    return ax


def scores(
    values: Any, curves: Mapping[str, Any], *, xlabel: str = "features", ax: Axes | None = None
) -> Axes:
    """Plot named series of R² against a quantity, such as the number of features.

    The axis stops just below 0, so that one collapsed score does not flatten the rest.

    Parameters
    ----------
    values : array of shape (n,)
    curves : dict of label to array of shape (n,)
    xlabel : str
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> plot.scores([1, 2], {"training": [0.7, 0.9], "validation": [0.6, -40]}).get_xlabel()
    'features'
    """
    if not curves:
        raise ValueError("curves is empty")
    for label, series in curves.items():
        if len(series) != len(values):
            raise ValueError(f"{label!r} has {len(series)} scores for {len(values)} values")
    ax = axes(ax)
    legend(ax, [(str(label), ax.plot(values, series)[0]) for label, series in curves.items()])
    lowest = np.nanmin(list(curves.values()))
    if lowest < -0.1 < np.nanmax(list(curves.values())):
        ax.set_ylim(-0.1, 1.05)
    label_axes(ax, xlabel, "R²")
    return ax


def _scale_axes(ax: Axes, parameter: str, values: Any, errors: Any) -> None:
    """Penalties span decades, and may include 0; so may the errors."""
    positive = values[values > 0]
    if parameter == "degree":
        ax.locator_params(axis="x", integer=True)
    elif len(positive) == len(values):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    if 0 < 10 * np.nanmin(errors) < np.nanmax(errors):
        ax.set_yscale("log")
