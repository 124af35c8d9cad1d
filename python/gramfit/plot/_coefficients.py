"""Coefficients, with their uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gramfit import Fit
from gramfit._options import number
from gramfit._results.fit import estimate_of
from gramfit._results.fits import Fits, estimates_of
from gramfit._results.parameter import matches
from gramfit.plot._canvas import GUIDE, LITERAL, axes, label_axes, legend, tidy_dates
from gramfit.plot._rows import Target, for_target, model_of

#: More rows than this cannot each have a label.
_MOST_LABELS = 30


def coefficients(
    fit: Fit,
    *,
    terms: Sequence[str] | None = None,
    level: float | None = 0.95,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the coefficients with their confidence intervals, the first at the top.

    More than 30 are sorted by size, and only some of them are labelled. A penalised, constrained or
    iterative fit has no intervals, and neither have absorbed effects.

    Parameters
    ----------
    fit : Fit
    terms : names from ``fit.param_names`` or of factors, or one absorbed factor's name, optional
        By default all but the intercept and, if there are others, the dummies of large factors.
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
    intervals, label = None, "coefficient"
    if isinstance(terms, str | int) and terms in estimate_of(fit).model.schema.absorbed:
        names, values = fit.effects[terms]
        values, label = for_target(fit, values, target), f"effect of {terms}"
    else:
        shown = _positions(fit, terms)
        names = np.array(fit.param_names, object)[shown]
        values = for_target(fit, fit.params, target)[shown]
        if level is not None and hasattr(fit, "stderr"):
            intervals = for_target(fit, fit.conf_int(level), target, axis=1)[shown]
            label += f", with its {100 * level:g}% confidence interval"

    ax, heights = axes(ax), np.arange(len(values))
    crowded = len(values) > _MOST_LABELS
    order = np.argsort(-values, kind="stable") if crowded else heights
    style: dict[str, Any] = {"markersize": 2, "rasterized": True} if crowded else {}
    ax.plot(values[order], heights, "C0o", **style)
    if intervals is not None:
        faint: dict[str, Any] = {"alpha": 0.3, "linewidth": 0.8} if crowded else {}
        ax.hlines(heights, intervals[order, 0], intervals[order, 1], color="C0", **faint)
    ax.axvline(0, **GUIDE)
    ticks = np.linspace(0, heights[-1], _MOST_LABELS // 2).astype(int) if crowded else heights
    ax.set_yticks(ticks, [str(name) for name in names[order[ticks]]], **LITERAL)
    margin = max(0.5, len(values) / 100)
    ax.set_ylim(heights[-1] + margin, -margin)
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
    factors = model_of(fit).factors()
    if not names:
        raise ValueError("the fit has no terms; name an absorbed factor as terms=")
    if terms is None:
        slopes = list(range(len(names) - len(fit.names), len(names)))
        many = {j for places in factors.values() if len(places) > _MOST_LABELS for j in places}
        return [j for j in slopes if j not in many] or slopes or [0]
    wanted = [terms] if isinstance(terms, str) else list(terms)
    if not wanted:
        raise ValueError("terms is empty")
    places = factors | {name: [j] for j, name in enumerate(names)}
    known, shown = list(places), []
    for term in wanted:
        if not (isinstance(term, str) and (found := matches(known, term))):
            listed = ", ".join(map(repr, known[:_MOST_LABELS]))
            more = ", …" * (len(known) > _MOST_LABELS)
            raise ValueError(f"each of terms must be one of {listed}{more}, not {term!r}")
        shown += places[known[found[0]]]
    return shown
