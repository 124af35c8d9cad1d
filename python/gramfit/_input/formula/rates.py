"""How fast a formula's features change with one of the frame's columns."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from gramfit._arrays import Floats
from gramfit._input.columns import Column, columns_of
from gramfit._input.design import Design, thaw
from gramfit._input.formula.evaluation import Evaluator, as_series
from gramfit._input.formula.expressions import Expression
from gramfit._input.formula.terms import parse

_EPSILON = np.finfo(float).eps
_FIRST_STEP = -30  # as a power of two, relative to the value: rounding leaves about 7 digits
_MOST_DOUBLINGS = 64
_SETTLED = 1e-12  # a relative error that is not worth another step
_DIVERGING = 1e3  # an error this many times the least so far will only go on growing


def rates(formula: str, design: Design, frame: Any, along: str) -> dict[Hashable, Floats | float]:
    """By the name of each feature that is made of the column, its derivative at each row."""
    table = columns_of(frame, "X")[0]
    found: dict[Hashable, Floats | float] = {}
    for each in parse(formula, design.dot)._replace(instruments=()).expressions():
        if each.name == along:
            found[along] = 1.0
        elif along in each.names and "C" not in each.words:
            if each.is_lag:
                raise ValueError(f"{each.name} has no derivative, since it reaches across rows")
            found |= _rates_of(each, design, table, along)
    return found


def _rates_of(
    expression: Expression, design: Design, table: dict[Hashable, Column], along: str
) -> dict[Hashable, Floats]:
    x, state = as_series(table[along]), thaw(design.state)
    first = Evaluator(table, state)(expression).columns
    suffixes = [s for s, column in first.items() if np.asarray(column).dtype.kind == "f"]
    timed = x.dtype.kind in "mM"

    def moved(steps: Floats) -> Floats:
        values = x + (pd.to_timedelta(steps, unit="s") if timed else steps)
        # Beyond the edge of its domain an expression is NaN, which here is no mistake.
        evaluate = Evaluator(table | {along: values}, state, lambda: np.zeros(len(x), bool))
        columns = evaluate(expression).columns
        return np.array([columns[suffix] for suffix in suffixes], float)

    if not suffixes or not len(x):
        return {}
    origin = x.min() if timed else 0
    at = (x - origin).dt.total_seconds() + 2.0**31 if timed else x
    slopes = _differentiate(moved, at.to_numpy(float))
    return {expression.name + suffix: row for suffix, row in zip(suffixes, slopes, strict=True)}


def _differentiate(moved: Callable[[Floats], Floats], x: Floats) -> Floats:
    """One-sided differences of third order. Each row's step doubles for as long as that helps.

    Nothing tells the scale of a function, which may be a day in a sine of timestamps, so the steps
    start where rounding dominates. They lead inwards, since a spline refuses to leave its range.
    """
    x = np.nan_to_num(x, nan=np.median(x[~np.isnan(x)]) if not np.isnan(x).all() else 0)
    least = np.ldexp(np.ptp(x) or np.abs(x[0]) or 1, _FIRST_STEP)
    size = np.ldexp(1.0, np.frexp(np.maximum(np.abs(x), least))[1] + _FIRST_STEP)
    centre = moved(0 * x)
    best, least_error = np.full_like(centre, np.nan), np.full_like(centre, np.inf)
    for direction in (np.where(x < (x.min() + x.max()) / 2, 1.0, -1.0), 1.0):
        quotients: list[Floats] = []
        done, earlier = ~np.isfinite(centre), np.full_like(centre, np.nan)
        for step in (np.ldexp(direction * size, k) for k in range(_MOST_DOUBLINGS)):
            try:
                quotients = [*quotients[-2:], (moved(step) - centre) / step]
            except (ValueError, OverflowError):
                break
            if len(quotients) < 3:
                continue
            slope = (8 * quotients[0] - 6 * quotients[1] + quotients[2]) / 3
            rounding = 32 * _EPSILON * (np.abs(centre) + np.abs(x * slope)) / np.abs(step)
            error, earlier = np.abs(slope - earlier) + rounding, slope
            better = (error < least_error) & ~done
            best[better], least_error[better] = slope[better], error[better]
            done |= (error > _DIVERGING * least_error) | (least_error <= _SETTLED * np.abs(best))
            if done.all():
                break
        if (np.isfinite(best) | ~np.isfinite(centre)).all():
            break
    return best
