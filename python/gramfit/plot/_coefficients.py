"""Coefficients, with their uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gramfit import Fit
from gramfit._options import choice, number
from gramfit._results.fits import Fits, estimates_of
from gramfit.plot._canvas import GUIDE, LITERAL, axes, label_axes, legend, tidy_dates
from gramfit.plot._rows import Target, for_target


def coefficients(
    fit: Fit,
    *,
    terms: Sequence[str] | None = None,
    level: float | None = 0.95,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the coefficients with their confidence intervals, the first at the top.

    A penalised, constrained or iterative fit has no intervals.

    Parameters
    ----------
    fit : Fit
    terms : names from ``fit.param_names``, optional
        By default all but the intercept.
    level : float or None
        The intervals' coverage; None leaves them out.
    target : int or str
        Which column of y.
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> fit = gf.least_squares(*gf.datasets.linear(2).sample(50))
    >>> [text.get_text() for text in plot.coefficients(fit).get_yticklabels()]
    ['x0', 'x1']
    """
    shown = _positions(fit, terms)
    values = for_target(fit, fit.params, target)[shown]
    intervals, label = None, "coefficient"
    if level is not None and hasattr(fit, "stderr"):
        intervals = for_target(fit, fit.conf_int(level), target, axis=1)[shown]
        label += f", with its {100 * level:g}% confidence interval"

    ax, heights = axes(ax), np.arange(len(shown))
    ax.plot(values, heights, "C0o")
    if intervals is not None:
        ax.hlines(heights, intervals[:, 0], intervals[:, 1], color="C0")
    ax.axvline(0, **GUIDE)
    ax.set_yticks(heights, [fit.param_names[j] for j in shown], **LITERAL)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    label_axes(ax, label, "term")
    return ax


def coefficients_over_time(
    fits: Fits,
    *,
    terms: Sequence[str] | None = None,
    rows: Any = slice(None),
    errors: float = 2,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the coefficients of rolling fits against their keys. Windows with no fit leave gaps.

    Parameters
    ----------
    fits : Fits
        From `fit_rolling`, or from `fit_groups` with groups that have an order, such as years.
    terms : names from ``fits.param_names``, optional
        By default all but the intercept.
    rows : mask, indices or slice, optional
        Which fits, such as those of one group.
    errors : float
        The bands reach this many standard errors to each side; 0 leaves them out.
    target : int or str
        Which column of y.
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> fits = gf.fit_rolling(*gf.datasets.linear(2).sample(200), 50)
    >>> [text.get_text() for text in plot.coefficients_over_time(fits).get_legend().get_texts()]
    ['x0', 'x1']
    """
    shown, errors = _positions(fits, terms), number("errors", errors)
    keys, params = fits.keys[rows], for_target(fits, fits.params, target)[rows]
    stderr = for_target(fits, fits.stderr, target) if errors and hasattr(fits, "stderr") else None
    if len(keys) == 0:
        raise ValueError("rows selects none of the fits")

    ax = axes(ax)
    x = _place_keys(ax, keys)
    entries = []
    for j in shown:
        (line,) = ax.plot(x, params[:, j], ".-" if len(x) <= 50 else "-", linewidth=1.2)
        entries.append((fits.param_names[j], line))
        if stderr is not None:
            reach = errors * stderr[rows, j]
            band = (params[:, j] - reach, params[:, j] + reach)
            ax.fill_between(x, *band, color=line.get_color(), alpha=0.2, lw=0, rasterized=True)
    tidy_dates(ax, x)
    band_label = "" if stderr is None else f" ± {errors:g} standard errors"
    across = "group" if estimates_of(fits).grouped else "end of the window"
    label_axes(ax, across, "coefficient" + band_label)
    legend(ax, entries)
    return ax


def _place_keys(ax: Axes, keys: Any) -> Any:
    """Numbers, dates and seconds are positions; other keys are evenly spaced, and written out."""
    if keys.dtype.kind == "m":
        ax.xaxis.set_major_formatter("{x:g} s")
        return keys / np.timedelta64(1, "s")
    if keys.dtype.kind in "fiuM":
        return keys
    positions = np.arange(len(keys))
    ticks = positions[:: -(-len(keys) // 12)]
    ax.set_xticks(ticks, [str(key) for key in keys[ticks]], rotation=30, ha="right", **LITERAL)
    return positions


def _positions(fit: Fit | Fits, terms: Sequence[str] | None) -> list[int]:
    names = list(fit.param_names)
    if terms is None:
        return list(range(len(names) - len(fit.names), len(names))) or [0]
    wanted = [terms] if isinstance(terms, str) else list(terms)
    if not wanted:
        raise ValueError("terms is empty")
    return [names.index(choice("each of terms", term, tuple(names))) for term in wanted]
