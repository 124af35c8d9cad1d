"""The one way in for data: arguments are checked, and become views that the core can read."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats, Mask
from gramfit._errors import BadValue
from gramfit._input.arguments import Arguments
from gramfit._input.fields import Chunked, Field
from gramfit._input.labels import Labels, warn_of_lookalikes
from gramfit._input.schema import Schema, place_of
from gramfit._native import core
from gramfit._native.threads import threads_for
from gramfit._options import Options

DROP_HINT = '; missing="drop" leaves such rows out'


class Data(NamedTuple):
    """The core reads the first five members by position."""

    rows: int
    features: tuple[Field, ...]
    targets: tuple[Field, ...]
    weights: Field | None
    keep: Mask | None  # False at rows dropped as missing
    schema: Schema
    labels: Labels | None = None
    times: Field | None = None

    @property
    def n_dropped(self) -> int:
        return 0 if self.keep is None else self.rows - int(np.count_nonzero(self.keep))

    def dense(self, *fields: Field) -> Floats:
        """Some of the fields as one new float64 matrix."""
        return core.to_dense(self._replace(features=fields))

    def live(self) -> Mask | None:
        """Which rows have weight, or None for all."""
        if self.weights is None:
            return self.keep
        weighed: Mask = self.dense(self.weights)[:, 0] > 0
        return weighed if self.keep is None else weighed & self.keep

    def check_values(self, threads: int | None) -> None:
        with self.explained():
            core.check_values(self, threads_for(self.rows * self.schema.width, threads))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Word the core's report of a bad value among these rows for the user."""
        try:
            yield
        except BadValue as bad:
            raise self.explain(bad) from None

    def explain(self, bad: BadValue) -> ValueError:
        row, column, value = bad.args
        places = self.schema.places()
        targets = places[len(places) - self.schema.n_targets :]
        variables = places[: -len(targets)] * bool(self.features) + targets * bool(self.targets)
        place = [*variables, "weights"][column]
        if np.isnan(value):
            return ValueError(f"{place} is missing (NaN) at row {row}{DROP_HINT}")
        return ValueError(
            f"{place} is {'infinite' if np.isinf(value) else f'negative ({value})'} at row {row}"
        )


class Reader(NamedTuple):
    options: Options
    like: Schema | None = None  # match the columns and levels of earlier data
    partial: bool = False  # this is one chunk of many: it may be empty, and cannot settle levels
    closed: bool = False  # a column that `like` lacks is an error, rather than ignored

    def read(self, X: Any, y: Any, weights: Any = None, times: Any = None, **labels: Any) -> Data:
        """`labels` is one argument, such as `groups`. `y` may be None only with `like`."""
        if y is None and self.like is None:
            raise TypeError("y is required, unless X is an iterable of (X, y) batches")
        label_name = next(iter(labels), "labels")
        arguments = Arguments(X, {"y": y, "weights": weights, **labels, "times": times})
        features, schema, rows = arguments.features(
            self.options.categorical, self.like, self.partial
        )
        if self.closed and schema.columns is not None:
            arguments.refuse_features_beyond(schema.columns)
        targets: tuple[Field, ...] = ()
        if y is not None:
            targets, y_shape, y_names = arguments.numbers("y", rows, schema.y_names)
            schema = schema._replace(y_shape=y_shape, y_names=y_names)
            if schema.n_targets == 0:
                raise ValueError("y has no columns")
        if rows == 0 and not self.partial:
            raise ValueError("X and y have no rows")
        data = Data(
            rows,
            tuple(field for field in features if not isinstance(field, Labels)),
            targets,
            arguments.column("weights", rows),
            None,
            schema,
            arguments.labels(label_name, rows),
            arguments.column("times", rows),
        )
        coded = {
            place_of("X", name): f
            for name, f in zip(schema.columns or (), features, strict=False)
            if isinstance(f, Labels)
        }
        data = self._mark_missing(data, coded | ({label_name: data.labels} if data.labels else {}))
        if data.n_dropped == rows and schema.columns and not (self.like or self.partial):
            _refuse_empty_column(data, features)
        return self._with_dummies(data, features) if coded else data

    def _mark_missing(self, data: Data, coded: dict[str, Labels]) -> Data:
        if self.options.missing == "raise":
            for place, labels in coded.items():
                gaps = np.flatnonzero(labels.codes < 0)
                if len(gaps) and (live := data.live()) is not None:
                    gaps = gaps[live[gaps]]
                if len(gaps):
                    raise ValueError(f"{place} is missing at row {gaps[0]}{DROP_HINT}")
            return data
        keep = np.ones(data.rows, bool)
        core.mark_missing(
            data, keep, threads_for(data.rows * data.schema.width, self.options.threads)
        )
        for labels in coded.values():
            keep &= labels.codes >= 0
        return data if keep.all() else data._replace(keep=keep)

    def _with_dummies(self, data: Data, columns: list[Field | Labels]) -> Data:
        """A whole data set has the levels that its live rows hold, unless they were spelled out."""
        schema, live = data.schema, data.live()
        fields: list[Field] = []
        levels: list[tuple[Hashable, ...] | None] = []
        for name, known, column in zip(schema.columns or (), schema.levels, columns, strict=True):
            if not isinstance(column, Labels):
                fields.append(column)
                levels.append(None)
                continue
            if known is None:
                codes, keys = column if self.partial else column.only_seen(live)
                known = tuple(keys.tolist())
                warn_of_lookalikes(known, place_of("X", name))
            else:
                codes = column.among(known, place_of("X", name), live)
            fields.append(Chunked([codes], dummies=max(len(known) - 1, 0)))
            levels.append(known)
        return data._replace(features=tuple(fields), schema=schema._replace(levels=tuple(levels)))


def _refuse_empty_column(data: Data, columns: list[Field | Labels]) -> None:
    """When every row is dropped, the usual cause is one column of a frame with nothing in it."""
    for name, column in zip(data.schema.columns or (), columns, strict=True):
        gaps = column.codes < 0 if isinstance(column, Labels) else np.isnan(data.dense(column))
        if gaps.all():
            raise ValueError(f"no rows are left to fit: {place_of('X', name)} is missing in each")
