"""The one way in for data: arguments are checked, and become views that the core can read."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats, Mask
from gramfit._errors import BadValue
from gramfit._input.arguments import Arguments, checked_labels
from gramfit._input.containers import is_frame, refuse_batches
from gramfit._input.factors import Factors, Within
from gramfit._input.fields import Chunked, Field, kind_of
from gramfit._input.growth import joint_levels
from gramfit._input.labels import Labels, Listed, warn_of_lookalikes
from gramfit._input.plain import read_plain
from gramfit._input.schema import Schema, clash, kind_at, place_of
from gramfit._native import core
from gramfit._native.threads import threads_for
from gramfit._options import Options

DROP_HINT = '; missing="drop" leaves such rows out'


class Data(NamedTuple):
    """The core reads the first five members and the last by position."""

    rows: int
    features: tuple[Field, ...]  # a field holds one column or several
    targets: tuple[Field, ...]
    weights: Field | None
    keep: Mask | None  # False at rows dropped as missing
    schema: Schema
    labels: Labels | None = None
    times: Field | None = None
    factors: Factors | None = None  # as labels
    within: Within | None = None

    @property
    def n_dropped(self) -> int:
        return 0 if self.keep is None else self.rows - int(np.count_nonzero(self.keep))

    def dense(self, *fields: Field) -> Floats:
        """Some of the fields as one new float64 matrix."""
        return core.to_dense(self._replace(features=fields))

    def only(self, rows: Mask) -> "Data":
        """With the other rows left out too."""
        keep = rows if self.keep is None else rows & self.keep
        return self if keep.all() else self._replace(keep=keep)

    def live(self) -> Mask | None:
        """Which rows have weight, or None for all."""
        if self.weights is None:
            return self.keep
        weighed: Mask = self.dense(self.weights)[:, 0] > 0
        return weighed if self.keep is None else weighed & self.keep

    def check_values(self, threads: int | None) -> None:
        try:
            core.check_values(self, threads_for(self.rows * self.schema.width, threads))
        except BadValue as bad:
            raise self.explain(bad) from None

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Word the core's report of a bad value among these rows for the user."""
        try:
            yield
        except BadValue as bad:
            raise self.explain(bad) from None

    def explain(self, bad: BadValue) -> ValueError:
        row, column, value = bad.args
        places = [place_of("X", name) for _, name, _ in self.schema.features() if self.features]
        place = [*places, *self.schema.y_places() * bool(self.targets), "weights"][column]
        if np.isnan(value):
            return ValueError(f"{place} is missing (NaN) at row {row}{DROP_HINT}")
        return ValueError(
            f"{place} is {'infinite' if np.isinf(value) else f'negative ({value})'} at row {row}"
        )


class Reader(NamedTuple):
    options: Options
    like: Schema | None = None  # match the columns and levels of earlier data
    partial: bool = False  # this is one chunk of many: it may be empty
    closed: bool = False  # a column that `like` lacks is an error, and a new level is added
    lenient: bool = False  # a row with a level that `like` lacks is left out, rather than an error

    def read(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        times: Any = None,
        factors: Factors | None = None,
        **labels: Any,
    ) -> Data:
        """`labels` is one argument, such as `groups`. `y` may be None only with `like`."""
        simple = self.options.missing == "raise" and self.options.categorical is None
        simple = simple and self.options.formula is None
        label_name, given = next(iter(labels.items()), ("labels", None))
        simple = (
            simple and times is factors is None and (given is None or type(given) is np.ndarray)
        )
        if simple and (plain := read_plain(X, y, weights, self.like)):
            if given is None:
                return Data(*plain)
            data = Data(*plain, sole := checked_labels(given, label_name, plain[0]))
            _refuse_missing_labels(data, {label_name: sole})
            return data
        if type(X) is not np.ndarray and not is_frame(X):
            refuse_batches(X)
        if y is None and self.like is None:
            raise TypeError("y is required, unless X is an iterable of (X, y) batches")
        declared = (self.like.columns if self.like else self.options.categorical) or ()
        named = factors.arguments() if factors else {}
        others = {"y": y, "weights": weights, **labels, **named, "times": times}
        if self.options.formula is None:
            arguments = Arguments(X, others, declared)
        else:
            from gramfit._input.formula.arguments import FormulaArguments

            arguments = FormulaArguments(self.options.formula, X, others, self.closed, self.lenient)
        features, schema, rows = arguments.features(self.options.categorical, self.like)
        if self.closed and schema.columns is not None:
            arguments.refuse_features_beyond(schema.columns)
        targets: tuple[Field, ...] = ()
        y_shape, y_names = schema.y_shape, schema.y_names
        if y is not None:
            targets, y_shape, y_names = arguments.numbers("y", rows, y_names)
            if y_shape == (0,):
                raise ValueError("y has no columns")
        if rows == 0 and not self.partial:
            raise ValueError("X and y have no rows")
        kinds, y_kinds = tuple(map(kind_of, features)), tuple(map(kind_of, targets))
        fields: Any = features
        coded = {}
        if "any" in kinds:  # which is the kind of labels
            fields = (field for field in features if not isinstance(field, Labels))
            pairs = zip(schema.columns or (), features, strict=False)
            coded = {place_of("X", name): f for name, f in pairs if isinstance(f, Labels)}
        differ = kinds != schema.kinds or y_kinds not in ((), schema.y_kinds)
        if differ and not (self.like and self.like.y_kinds):
            schema = schema._replace(y_shape=y_shape, y_names=y_names, kinds=kinds, y_kinds=y_kinds)
            differ = False
        elif (y_shape, y_names) != (schema.y_shape, schema.y_names):
            schema = schema._replace(y_shape=y_shape, y_names=y_names)
        levels: dict[str, Any] = {name: arguments.labels(name, rows) for name in named}
        data = Data(
            rows,
            tuple(fields),
            targets,
            arguments.column("weights", rows),
            None,
            schema,
            arguments.labels(label_name, rows),
            arguments.column("times", rows),
            factors and factors.holding(list(levels.values())),
        )
        if differ:
            places = [place_of("X", name) for name in schema.columns or range(len(features))]
            powers = self.closed and self.options.degree > 1
            _check_kinds(data, features, schema.kinds, places, powers)
            _check_kinds(data, targets, schema.y_kinds, schema.y_places(), powers=False)
        labelled = coded | levels | ({label_name: data.labels} if data.labels else {})
        if self.options.missing == "drop":
            data = self._without_missing(data, labelled)
            if data.n_dropped == rows and schema.columns and not (self.like or self.partial):
                _refuse_empty_column(data, features)
        elif labelled:
            _refuse_missing_labels(data, labelled)
        if arguments.usable is not None:
            data = data.only(arguments.usable)
        for known, column in zip(schema.levels, features, strict=False) if self.lenient else ():
            data = data.only(column.within(known)) if isinstance(column, Labels) else data
        return self._with_dummies(data, features, arguments.spelled) if coded else data

    def _without_missing(self, data: Data, coded: dict[str, Labels]) -> Data:
        keep = np.ones(data.rows, bool)
        core.mark_missing(
            data, keep, threads_for(data.rows * data.schema.width, self.options.threads)
        )
        for labels in coded.values():
            keep &= labels.codes >= 0
        return data if keep.all() else data._replace(keep=keep)

    def _with_dummies(
        self, data: Data, columns: list[Field | Labels], spelled: set[Hashable]
    ) -> Data:
        """The levels are those that live rows hold, or that a chunk's type lists, or as spelled."""
        schema, live = data.schema, data.live()
        fields: list[Field] = []
        levels: list[tuple[Hashable, ...] | None] = []
        if not (self.like or self.options.intercept or schema.design):
            # The first factor's dummies take the intercept's place.
            full = next(j for j, column in enumerate(columns) if isinstance(column, Labels))
            schema = schema._replace(full=full)
        for name, given, column in zip(schema.columns or (), schema.levels, columns, strict=True):
            if not isinstance(column, Labels):
                fields.append(column)
                levels.append(None)
                continue
            place, found, known = place_of("X", name), None, given or ()
            if given is None or (self.closed and name not in spelled):
                listed = self.partial and isinstance(column, Listed)
                codes, keys = column if listed else column.only_seen(live)
                found = tuple(keys.tolist())
                if (joint := joint_levels(known, found)) != known:
                    warn_of_lookalikes(known := joint, place)
            if known != found:
                codes = column.among(known, place, live)
            if schema.is_full(len(fields)):  # the core gives a dummy to each code from 1 on
                fields.append(Chunked([codes + 1], dummies=len(known)))
            else:
                fields.append(Chunked([codes], dummies=max(len(known) - 1, 0)))
            levels.append(known)
        return data._replace(features=tuple(fields), schema=schema._replace(levels=tuple(levels)))


def _check_kinds(
    data: Data,
    fields: Sequence[Field | Labels],
    kinds: tuple[str, ...],
    places: list[str],
    powers: bool,
) -> None:
    for j, place in enumerate(places if fields else ()):
        field, expected = fields[j if len(fields) > 1 else 0], kind_at(kinds, j)
        if isinstance(field, Labels) or (found := kind_of(field)) == expected:
            continue
        # Numbers other than 0 and 1 would have had powers, had they come first.
        widened = expected == "boolean" and powers
        if widened or clash(expected, found):
            values = data.dense(field)[:, j if len(fields) < len(places) else slice(None)]
            values = values[~np.isnan(values)]  # a reader gives an empty column any type
            if len(values) and (clash(expected, found) or not np.isin(values, (0, 1)).all()):
                raise TypeError(
                    f"{place} holds {found}s, but it held {expected}s in the rows that were "
                    "fitted; convert one to the other"
                )


def _refuse_missing_labels(data: Data, coded: dict[str, Labels]) -> None:
    for place, labels in coded.items():
        gaps = np.flatnonzero(labels.codes < 0)
        if len(gaps) and (live := data.live()) is not None:
            gaps = gaps[live[gaps]]
        if len(gaps):
            raise ValueError(f"{place} is missing at row {gaps[0]}{DROP_HINT}")


def _refuse_empty_column(data: Data, columns: list[Field | Labels]) -> None:
    """When every row is dropped, the usual cause is one column of a frame with nothing in it."""
    for name, column in zip(data.schema.columns or (), columns, strict=True):
        gaps = column.codes < 0 if isinstance(column, Labels) else np.isnan(data.dense(column))
        if gaps.all():
            raise ValueError(f"no rows are left to fit: {place_of('X', name)} is missing in each")
