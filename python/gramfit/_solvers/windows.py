"""The rows of each rolling window."""

import datetime
import math
import numbers
from fractions import Fraction
from typing import Any

import numpy as np

from gramfit._arrays import Array, Indices
from gramfit._input.data import Data
from gramfit._input.fields import Chunked, Field, kind_of
from gramfit._native import core
from gramfit._options import integer, number


def row_count(window: Any, min_rows: int) -> int:
    """The window where there are no times."""
    if isinstance(window, str | datetime.timedelta | np.timedelta64):
        raise TypeError(f"window must be a count of rows, not {window!r}; a duration needs times=")
    length = integer("window (without times=)", window, 1)
    if length < min_rows:
        raise ValueError(f"min_rows is {min_rows}, more than the window of {length} rows")
    return length


def read_times(data: Data, field: Field) -> tuple[Array, Fraction | None]:
    """Return the times as int64 or float64, and the seconds per unit if they are dates."""
    chunks = field.chunks if isinstance(field, Chunked) else [np.asarray(field)]
    values = data.dense(field)[:, 0]
    if not np.isfinite(values).all():
        row = np.flatnonzero(~np.isfinite(values))[0]
        raise ValueError(f"times is missing or infinite at row {row}, so no window can place it")
    if chunks[0].dtype.kind == "f" or max(int(chunk.max(initial=0)) for chunk in chunks) >= 2**63:
        return values, None
    tick = field.tick if isinstance(field, Chunked) else None
    ticks = np.concatenate(chunks, dtype=np.int64, casting="unsafe").ravel()
    return ticks, tick and Fraction(tick[0]) / Fraction(tick[1])


def as_keys(times: Array, tick: Fraction | None, field: Field) -> Array:
    """Dates and durations as numpy's again; other times as they are."""
    if tick is None:
        return times
    kind = "m" if kind_of(field) == "duration" else "M"
    if tick == 86400:
        return times.view(f"{kind}8[D]")
    units = {1000**k: unit for k, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))}
    per_second = next(count for count in units if count % tick.denominator == 0)
    return (times * int(tick * per_second)).view(f"{kind}8[{units[per_second]}]")


def narrow_to_span(
    starts: Indices, times: Array, tick: Fraction | None, window: Any, order: Indices | None
) -> None:
    """Raise `starts`, each the start of a group, to the rows with times in (t − window, t]."""
    ordered = times if order is None else times[order]
    falls = np.flatnonzero((ordered[1:] < ordered[:-1]) & (starts[1:] == starts[:-1])) + 1
    if len(falls):
        row = falls[0] if order is None else order[falls[0]]
        raise ValueError(
            f"times must not fall (within a group), but does at row {row}; sort the rows"
        )
    if window is not None:
        span = _span(window, tick)
        whole = times.dtype == np.int64
        core.narrow_to_span(
            ordered, min(math.ceil(span), 2**64 - 1) if whole else float(span), starts
        )


def _span(window: Any, tick: Fraction | None) -> Fraction:
    """The window in the units of the times. A number beside dates counts in seconds."""
    if not isinstance(window, datetime.timedelta | np.timedelta64):
        if not isinstance(window, numbers.Real):
            raise TypeError(
                "window must be a number or a duration, such as datetime.timedelta(days=30) or "
                f'pandas.Timedelta("30D"), not {window!r}'
            )
        number("window", window, positive=True)
        return Fraction(np.asarray(window).item()) / (tick or 1)
    if tick is None:
        raise TypeError(f"window is a duration ({window!r}), but times holds plain numbers")
    duration = np.timedelta64(window.to_numpy() if hasattr(window, "to_numpy") else window)
    unit = np.datetime_data(duration.dtype)[0]
    if unit in ("Y", "M", "generic") or not duration > np.timedelta64(0, "s"):
        raise ValueError(f"window must be a positive duration of fixed length, not {window!r}")
    one, second = np.timedelta64(1, unit), np.timedelta64(1, "s")  # type: ignore[call-overload]
    seconds = Fraction(int(one // second)) if one >= second else Fraction(1, int(second // one))
    return int(duration // one) * seconds / tick
