"""Sorting out a call's arguments, each of which may be an array, a frame or a column's name."""

from collections.abc import Container, Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import date, timedelta
from numbers import Number
from typing import Any

import numpy as np

from gramfit._arrays import Mask
from gramfit._input.columns import (
    Column,
    check_aligned,
    column_field,
    column_labels,
    columns_of,
    is_table,
    plain_view,
    read_feature,
)
from gramfit._input.containers import is_frame, is_name, library_of, refuse_dask
from gramfit._input.fields import Field, read_array
from gramfit._input.labels import Labels, crossed, read_labels
from gramfit._input.schema import Schema, place_of


class Arguments:
    """X and the other per-row arguments. Columns of X that those name are not features."""

    usable: Mask | None = None  # False at any rows that reading the features has ruled out

    def __init__(self, X: Any, others: dict[str, Any], also_features: Container[Hashable]) -> None:
        """A column that gives labels stays a feature if it is among `also_features`."""
        self._values = {"X": X}
        self._columns: dict[str, tuple[dict[Hashable, Column], bool]] = {}
        table: dict[Hashable, Column] = {}
        if is_frame(X):
            table, _ = self._columns["X"] = columns_of(X, "X")
        elif type(X) is not np.ndarray:
            refuse_dask("X", X)
        self._features = table
        for name, value in others.items():
            if value is not None:
                self._values[name] = value
            if value is None or type(value) is np.ndarray:
                continue
            if is_frame(value):
                self._columns[name] = columns_of(value, name)
            elif wanted := _named_columns(name, value, table):
                _require(table, wanted, f"{name}=")
                self._columns[name] = {n: table[n] for n in wanted}, isinstance(value, list)
                self._features = dict(self._features)
                for column in wanted:
                    if name in ("y", "weights", "times") or column not in also_features:
                        self._features.pop(column, None)
            else:
                refuse_dask(name, value)
        if len(self._columns) > 1:
            check_aligned(self._values)

    def features(
        self, categorical: dict[Hashable, Any] | None, like: Schema | None
    ) -> tuple[list[Field | Labels], Schema, int]:
        """Return the columns of X, their schema, and the number of rows.

        The schema has the levels that were spelled out or that `like` has, and None for the rest.
        """
        X, self.spelled = self._values["X"], spelled_out(categorical)
        if "X" not in self._columns:
            if any(like.levels) if like else categorical is not None:
                raise TypeError(
                    f"categorical columns need X as a data frame, not {type(X).__name__}"
                )
            field, shape = read_array(X, "X")
            width = shape[1] if len(shape) == 2 else 1
            return [field], _matched(like, width, shape) if like else Schema(width), shape[0]

        columns = self._features
        if not self._columns["X"][1]:
            columns = {"x0" if name in (None, "") else name: s for name, s in columns.items()}
        elif like and like.columns is not None and like.columns != tuple(columns):
            _require(columns, like.columns, "the fit")
            columns = {name: columns[name] for name in like.columns}
        if like:
            schema = _matched(like, len(columns), (len(X), len(columns)))
            named = zip(columns, like.levels, strict=False)
            declared: dict[Hashable, Any] = {name: v for name, v in named if v is not None}
        else:
            declared = categorical or {}
            _require(columns, declared, "categorical=")
            levels = tuple(map(declared.get, columns)) if declared else (None,) * len(columns)
            schema = Schema(len(columns), (), tuple(columns), levels, backend=library_of(X))
        fields = [
            view
            if name not in declared and (view := plain_view(column)) is not None
            else read_feature(column, name, declared, like is not None)
            for name, column in columns.items()
        ]
        return fields, schema, len(X)

    def refuse_features_beyond(self, known: tuple[Hashable, ...]) -> None:
        """Raise if X is a table with a feature that is not among those known."""
        if len(self._features) > len(known) and self._columns["X"][1]:
            new = [name for name in self._features if name not in known]
            raise ValueError(
                f"X has columns that the earlier rows lack: {new[:20]}; "
                f"keep only the features {list(known)[:20]}"
            )

    def numbers(
        self, name: str, rows: int, order: tuple[Hashable, ...] | None = None
    ) -> tuple[tuple[Field, ...], tuple[int, ...], tuple[Hashable, ...] | None]:
        """Return an argument's fields, the shape of one of its rows, and its columns' names.

        Columns that have the names in `order` are put in that order.
        """
        if name not in self._columns:
            field, shape = read_array(self._values[name], name)
            _check_rows(name, shape[0], rows)
            return (field,), shape[1:], None

        columns, is_table = self._columns[name]
        if order and set(order) == set(columns):
            columns = {column: columns[column] for column in order}
        named = is_table or not (None in columns or "" in columns)
        fields = []
        for column, series in columns.items():
            _check_rows(name, len(series), rows)
            fields.append(column_field(series, place_of(name, column) if named else name))
        return tuple(fields), (len(columns),) if is_table else (), tuple(columns) if named else None

    def column(self, name: str, rows: int) -> Field | None:
        """An optional argument with one number per row."""
        if name not in self._values:
            return None
        fields, shape, _ = self.numbers(name, rows)
        if shape not in ((), (1,)):
            raise ValueError(
                f"{name} must have one number per row, but its shape is {(rows, *shape)}"
            )
        return fields[0]

    def labels(self, name: str, rows: int) -> Labels | None:
        """An optional argument with one label per row."""
        if name not in self._values:
            return None
        if name not in self._columns:
            return checked_labels(self._values[name], name, rows)
        columns = [column_labels(s, name) for s in self._columns[name][0].values()]
        if not columns or (len(columns) > 1 and name == "folds"):
            raise ValueError(f"{name} takes one column, but has {len(columns)}")
        _check_rows(name, len(columns[0].codes), rows)
        return columns[0] if len(columns) == 1 else crossed(columns)


def checked_labels(value: Any, name: str, rows: int) -> Labels:
    """Of an array-like that must have so many."""
    labels = read_labels(value, name)
    _check_rows(name, len(labels.codes), rows)
    return labels


def spelled_out(categorical: dict[Hashable, Any] | None) -> set[Hashable]:
    """The columns whose levels were given, and which can therefore have no others."""
    return {name for name, levels in (categorical or {}).items() if levels is not None}


def as_table(X: Any, like: Schema) -> Any:
    """Let one row be a scalar, a mapping, or a pandas Series that the columns' names index."""
    if like.design and len(like.design.inputs) == 1 and _is_one_column(X, like.design.inputs[0]):
        X = {like.design.inputs[0]: X}  # the values of a formula's one variable
    if type(X) is np.ndarray:
        return X if X.ndim else as_table(X[()], like)
    names = like.design.inputs if like.design else like.columns or ()
    if isinstance(X, Number | str | date | timedelta | np.generic):
        X = {names[0]: X} if len(names) == 1 else [X]
    elif names and is_frame(X) and hasattr(X, "iloc") and X.ndim == 1:
        # A column's own index may hold the number that is its name.
        is_column = len(names) == 1 and (X.name == names[0] or not isinstance(names[0], str))
        X = X.to_dict() if not is_column and all(name in X.index for name in names) else X
    if not isinstance(X, Mapping) or hasattr(X, "shape"):  # a sparse matrix may be a mapping
        return X
    if like.backend is None:
        raise TypeError("X is a mapping, but the fit was made from an array, and has no names")
    from gramfit._input import frames

    return frames.to_frame({n: v if np.ndim(v) else [v] for n, v in X.items()}, like.backend)


def _is_one_column(X: Any, name: str) -> bool:
    if is_frame(X):
        return not is_table(X) and not (hasattr(X, "iloc") and name in X.index)
    return isinstance(X, list | tuple | range | np.ndarray) and np.ndim(X) == 1


def _named_columns(argument: str, value: Any, table: dict[Hashable, Column]) -> list[Any]:
    """The columns that an argument names, if it does not hold a value for each row instead."""
    if isinstance(value, str) or (table and isinstance(value, int | np.integer)):
        return [value]
    if not table or not isinstance(value, list | tuple):
        return []
    names = value if isinstance(value, list) else [value]
    if argument == "y" and is_name(value):
        return names
    per_row = isinstance(value, list) and len(value) == len(next(iter(table.values())))
    with suppress(TypeError):  # what cannot be hashed is no name
        if not per_row and len(set(names)) == len(names) and table.keys() >= set(names):
            return names
    return []


def _check_rows(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(f"X has {rows} rows, but {name} has {length}")


def _require(columns: Mapping[Hashable, Any], wanted: Iterable[Hashable], who: str) -> None:
    for name in wanted:
        if name not in columns:
            has = f"its columns are {list(columns)[:20]}" if columns else "it has no named columns"
            raise ValueError(f"{who} needs column {name!r}, which X lacks; {has}")


def _matched(like: Schema, width: int, shape: tuple[int, ...]) -> Schema:
    if width != like.width:
        hint = f"; a single row has shape (1, {like.width})" * (shape == (like.width,))
        raise ValueError(f"X has shape {shape}, but the fit has {like.width} columns{hint}")
    return like
