"""Sorting out a call's arguments, each of which may be an array, a frame or a column's name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gramfit._fields import Field, read_array
from gramfit._labels import Labels, read_labels
from gramfit._schema import Schema

if TYPE_CHECKING:
    from gramfit._frames import Series

Categorical: TypeAlias = Iterable[Hashable] | Mapping[Hashable, Iterable[Hashable]] | None


def is_frame(value: object) -> bool:
    """Whether this is a table or a series of pandas, polars or Arrow."""
    arrow = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    return arrow and hasattr(value, "__len__")


def is_name(value: object) -> bool:
    """Whether this names one column, or several."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, str) for item in value)
    return isinstance(value, str)


class Arguments:
    """X and the other per-row arguments. Columns of X that those name are not features."""

    def __init__(self, X: Any, others: dict[str, Any]) -> None:
        self._values = {"X": X} | {name: v for name, v in others.items() if v is not None}
        self._columns: dict[str, tuple[dict[Hashable, Series], bool]] = {}
        frames = {name: value for name, value in self._values.items() if is_frame(value)}
        if frames:
            from gramfit import _frames

            _frames.check_aligned(frames)
            self._columns = {name: _frames.columns_of(value) for name, value in frames.items()}
        table = self._columns["X"][0] if "X" in frames else {}
        taken: set[Hashable] = set()
        for name, value in others.items():
            if isinstance(value, str) or (name == "y" and table and is_name(value)):
                wanted = [value] if isinstance(value, str) else value
                _require(table, wanted, f"{name}=")
                self._columns[name] = {n: table[n] for n in wanted}, isinstance(value, list)
                taken.update(wanted)
        self._features = {name: series for name, series in table.items() if name not in taken}

    def features(self, categorical: Categorical, like: Schema | None, partial: bool) -> tuple[list[Field | Labels], Schema, int]:
        """Return the columns of X, their schema but for the levels, and the number of rows."""
        X = self._values["X"]
        if "X" not in self._columns:
            if categorical is not None or (like and any(like.levels)):
                raise TypeError(f"categorical columns need X as a data frame, not {type(X).__name__}")
            if hasattr(X, "collect"):
                raise TypeError("X is a lazy frame; pass X.collect(), or an iterable of its batches")
            field, shape = read_array(X, "X")
            schema = Schema(shape[1] if len(shape) == 2 else 1)
            return [field], _matched(schema, like, shape), shape[0]

        from gramfit import _frames

        columns = self._features
        by_name = like is not None and like.columns is not None and self._columns["X"][1]
        if like and like.columns is not None and by_name:
            _require(columns, like.columns, "the fit")
            columns = {name: columns[name] for name in like.columns}
        names = tuple("x0" if name in (None, "") else name for name in columns)
        schema = Schema(len(names), (), names, (None,) * len(names), None, _frames.backend_of(self._columns["X"][0].values()))
        schema = _matched(schema, like, (len(X), len(names)))
        if like:
            declared = {name: v for name, v in zip(columns, like.levels, strict=False) if v is not None}
        else:
            declared = declared_levels(categorical)  # type: ignore[assignment]
            _require(columns, declared, "categorical=")
        fields: list[Field | Labels] = []
        for name, series in columns.items():
            place = f"X, column {name!r},"
            if name not in declared and (like or not _frames.is_categorical(series)):
                fields.append(_frames.series_field(series, place))
                continue
            labels = _frames.series_labels(series, place)
            if (levels := declared.get(name)) is not None:
                labels = Labels(labels.among(levels, place), np.fromiter(levels, object))
            elif partial and _frames.listed_levels(series) is None:
                raise ValueError(
                    f"one chunk cannot tell all the levels of column {name!r}; "
                    f"list them with categorical={{{name!r}: [...]}}"
                )
            fields.append(labels)
        return fields, schema, len(X)

    def numbers(self, name: str, rows: int) -> tuple[tuple[Field, ...], tuple[int, ...], tuple[Hashable, ...] | None]:
        """Return an argument's fields, the shape of one of its rows, and its columns' names."""
        if name not in self._columns:
            field, shape = read_array(self._values[name], name)
            _check_rows(name, shape[0], rows)
            return (field,), shape[1:], None

        from gramfit import _frames

        columns, is_table = self._columns[name]
        named = all(column not in (None, "") for column in columns)
        fields = []
        for column, series in columns.items():
            _check_rows(name, len(series), rows)
            fields.append(_frames.series_field(series, f"{name}, column {column!r}," if named else name))
        return tuple(fields), (len(columns),) if is_table else (), tuple(columns) if named else None

    def column(self, name: str, rows: int) -> Field | None:
        """An optional argument with one number per row."""
        if name not in self._values:
            return None
        fields, shape, _ = self.numbers(name, rows)
        if shape not in ((), (1,)):
            raise ValueError(f"{name} must have one number per row, but its shape is {(rows, *shape)}")
        return fields[0]

    def labels(self, name: str, rows: int) -> Labels | None:
        """An optional argument with one label per row."""
        if name not in self._values:
            return None
        if name in self._columns:
            from gramfit import _frames

            columns = list(self._columns[name][0].values())
            if len(columns) != 1:
                raise ValueError(f"{name} must have one label per row, but it has {len(columns)}")
            labels = _frames.series_labels(columns[0], name)
        else:
            labels = read_labels(self._values[name], name)
        _check_rows(name, len(labels.codes), rows)
        return labels


def _check_rows(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(f"X has {rows} rows, but {name} has {length}")


def _require(columns: Mapping[Hashable, Any], wanted: Iterable[Hashable], who: str) -> None:
    for name in wanted:
        if name not in columns:
            has = f"its columns are {list(columns)[:20]}" if columns else "it has no named columns"
            raise ValueError(f"{who} needs column {name!r}, which X lacks; {has}")


def _matched(schema: Schema, like: Schema | None, shape: tuple[int, ...]) -> Schema:
    if like is None:
        return schema
    if schema.width != like.width:
        raise ValueError(f"X has shape {shape}, but the fit has {like.width} columns")
    return like


def declared_levels(categorical: Categorical) -> dict[Hashable, tuple[Hashable, ...] | None]:
    if not isinstance(categorical, Mapping):
        return dict.fromkeys([categorical] if isinstance(categorical, str) else categorical or ())
    declared = {name: tuple(levels) for name, levels in categorical.items()}
    for name, levels in declared.items():
        if not levels or len(set(levels)) < len(levels):
            raise ValueError(f"the levels of {name!r} must be distinct and not empty: {levels}")
    return dict(declared)
