"""Evenly spaced values of a formula's one variable, along which a curve can be drawn."""

from typing import Any

import numpy as np
import pandas as pd

from gramfit._input.columns import columns_of
from gramfit._input.formula.evaluation import as_series
from gramfit._input.formula.terms import parse


def holds_targets(formula: str, frame: Any) -> bool:
    columns = columns_of(frame, "X")[0]
    return all(any(name in columns for name in each.names) for each in parse(formula).targets)


def sweep(frame: Any, name: str, rows: Any, count: int) -> tuple[Any, Any, Any]:
    """Some rows' values as an array; a frame that spans their range; and its values as an array."""
    x = as_series(columns_of(frame, "X")[0][name])[rows]
    if x.dtype.kind not in "fiumM":
        raise ValueError(f"there is no curve to draw: {name!r} holds neither numbers nor times")
    low, high = x.min(), x.max()
    grid = pd.Series(low + (high - low) * np.linspace(0, 1, count)).clip(low, high)
    grid.iloc[-1] = high
    return _plain(x), pd.DataFrame({name: grid}), _plain(grid)


def _plain(values: Any) -> Any:
    """Dates are in UTC, and durations in seconds."""
    if values.dtype.kind == "m":
        return values.dt.total_seconds().to_numpy()
    return (values.dt.tz_convert(None) if hasattr(values.dtype, "tz") else values).to_numpy()
