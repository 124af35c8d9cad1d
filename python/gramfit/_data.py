"""The one way in for data: arguments are checked, and become views that the core can read."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramfit import _core
from gramfit._arguments import Arguments, Categorical
from gramfit._errors import BadValue
from gramfit._fields import Chunked, Field, Floats
from gramfit._labels import Labels, warn_of_lookalikes
from gramfit._options import choice, threads_for
from gramfit._schema import Schema, place_of

DROP_HINT = '; missing="drop" leaves such rows out'


class Data(NamedTuple):
    """The core reads the first five members by position."""

    rows: int
    features: tuple[Field, ...]
    targets: tuple[Field, ...]
    weights: Field | None
    keep: NDArray[np.bool_] | None  # False at rows dropped as missing
    schema: Schema
    labels: Labels | None = None
    times: Field | None = None

    @property
    def n_dropped(self) -> int:
        return 0 if self.keep is None else self.rows - int(np.count_nonzero(self.keep))

    def dense(self, *fields: Field) -> Floats:
        """Some of the fields as one new float64 matrix."""
        return _core.to_dense(self._replace(features=fields))

    def live(self) -> NDArray[np.bool_] | None:
        """Which rows have weight, or None for all."""
        if self.weights is None:
            return self.keep
        weighed: NDArray[np.bool_] = self.dense(self.weights)[:, 0] > 0
        return weighed if self.keep is None else weighed & self.keep

    def check_values(self, threads: int | None = None) -> None:
        try:
            _core.check_values(self, threads_for(self.rows * self.schema.width, threads))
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


@lru_cache(maxsize=256)
def _array_schema(x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> Schema:
    return Schema(x_shape[0] if x_shape else 1, y_shape)


def read(
    X: Any, y: Any, weights: Any = None, missing: str = "raise", categorical: Categorical = None
) -> Data:
    """Read one whole training set."""
    if (
        type(X) is np.ndarray
        and type(y) is np.ndarray
        and weights is None
        and categorical is None
        and missing == "raise"
        and 1 <= X.ndim <= 2
        and y.ndim == 1
        and len(X) == len(y) > 0
        and X.dtype.kind in "fiub"
        and y.dtype.kind in "fiub"
    ):  # nothing to convert, which for small fits is most of the time taken
        schema = _array_schema(X.shape[1:], ())
        return tuple.__new__(Data, (len(y), (X,), (y,), None, None, schema, None, None))
    return Reader(missing, categorical).read(X, y, weights)


class Reader(NamedTuple):
    """How to read: the general way, of which `read` is the short form."""

    missing: str = "raise"
    categorical: Categorical = None
    like: Schema | None = None  # match the columns and levels of earlier data
    partial: bool = False  # this is one chunk of many: it may be empty, and cannot settle levels
    closed: bool = False  # a column that `like` lacks is an error, rather than ignored

    def read(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        labels: tuple[str, Any] | None = None,
        times: Any = None,
    ) -> Data:
        """`labels` is an argument's name and value. `y` may be None only with `like`."""
        choice("missing", self.missing, ("raise", "drop"))
        if y is None and self.like is None:
            raise TypeError("y is required, unless X is an iterable of (X, y) batches")
        label_name, label_value = labels or ("labels", None)
        arguments = Arguments(
            X, {"y": y, "weights": weights, label_name: label_value, "times": times}
        )
        features, schema, rows = arguments.features(self.categorical, self.like, self.partial)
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
        if self.missing == "raise":
            for place, labels in coded.items():
                gaps = np.flatnonzero(labels.codes < 0)
                if len(gaps) and (live := data.live()) is not None:
                    gaps = gaps[live[gaps]]
                if len(gaps):
                    raise ValueError(f"{place} is missing at row {gaps[0]}{DROP_HINT}")
            return data
        keep = np.ones(data.rows, bool)
        _core.mark_missing(data, keep, threads_for(data.rows * data.schema.width, None))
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
