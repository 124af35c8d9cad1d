"""What a fit remembers of its input's columns."""

import reprlib
from collections.abc import Hashable
from typing import NamedTuple

from gramfit._input.design import Design

#: Kinds of column whose numbers are seconds, and so mean nothing beside any other kind.
TIMES = ("date", "duration")


def clash(ours: str, theirs: str) -> bool:
    """Whether values of two kinds cannot stand in one column."""
    return ours != theirs and "any" not in (ours, theirs) and (ours in TIMES or theirs in TIMES)


def kind_at(kinds: tuple[str, ...], column: int) -> str:
    return kinds[column if len(kinds) > 1 else 0] if kinds else "any"


def place_of(argument: str, column: Hashable) -> str:
    """A column, as the subject of an error message."""
    return f"{argument}, column {column!r},"


class Schema(NamedTuple):
    width: int  # of X, before dummies
    y_shape: tuple[int, ...] = ()  # of one row of y
    columns: tuple[Hashable, ...] | None = None  # None for an array
    levels: tuple[tuple[Hashable, ...] | None, ...] = ()  # per column of a frame
    y_names: tuple[Hashable, ...] | None = None
    backend: str | None = None  # the kind of frame
    # "number", "boolean", "date", "duration" or "any", per column of a frame and once for an array.
    # They are empty until rows with weight have settled them.
    kinds: tuple[str, ...] = ("number",)
    y_kinds: tuple[str, ...] = ("number",)
    full: int | None = None  # the categorical column whose first level has a dummy too
    design: Design | None = None  # after a formula, whose terms are products of these columns
    absorbed: tuple[Hashable, ...] = ()  # the factors whose effects stand for the intercept

    def is_full(self, column: int) -> bool:
        """Whether a categorical column's first level has a dummy too."""
        return self.design.is_full(column) if self.design else column == self.full

    @property
    def n_targets(self) -> int:
        return self.y_shape[0] if self.y_shape else 1

    def features(self) -> list[tuple[int, Hashable, str]]:
        """For each feature, its column's number and name, and a dummy's level in brackets."""
        features = []
        for j, name in enumerate(range(self.width) if self.columns is None else self.columns):
            levels = self.levels[j] if self.levels else None
            suffixes = [""] if levels is None else [f"[{v}]" for v in levels[not self.is_full(j) :]]
            features += [(j, name, suffix) for suffix in suffixes]
        return features

    def categories(self) -> list[int]:
        """For each feature, -1 or the number of the column that it is a dummy of."""
        if set(self.levels) <= {None} and "boolean" not in self.kinds:
            return [-1] * self.width
        dummies = ((j, v or kind_at(self.kinds, j) == "boolean") for j, _, v in self.features())
        return [j if is_dummy else -1 for j, is_dummy in dummies]

    def feature_names(self) -> list[str]:
        prefix = "x" * (self.columns is None)
        return [f"{prefix}{name!s}{level}" for _, name, level in self.features()]

    def target_names(self) -> list[str]:
        if self.y_names is not None:
            return [str(name) for name in self.y_names]
        return [f"y{k}" for k in range(self.n_targets)] if self.y_shape else ["y"]

    def y_places(self) -> list[str]:
        """The targets, as errors name them."""
        names = self.y_names or (range(self.n_targets) if self.y_shape else ())
        return [place_of("y", name) for name in names] or ["y"]

    def difference(self, other: "Schema", degree: int) -> str | None:
        """Why data of the two schemas cannot be fitted together, if they cannot."""
        if self.width != other.width:
            return f"{self.width} columns against {other.width}"
        if self.columns != other.columns:
            return f"columns {self.columns or 'unnamed'} against {other.columns or 'unnamed'}"
        for column, ours, theirs in zip(self.columns or (), self.levels, other.levels, strict=True):
            if ours != theirs:
                return (
                    f"column {column!r} has levels {reprlib.repr(ours)} against "
                    f"{reprlib.repr(theirs)}; list the same for both with categorical="
                )
        if self.y_shape != other.y_shape:
            return f"rows of y of shape {self.y_shape} against {other.y_shape}"
        if self.y_shape and self.y_names and other.y_names and self.y_names != other.y_names:
            return f"targets {self.y_names} against {other.y_names}"
        if (self.design and self.design.blocks) != (other.design and other.design.blocks):
            return "the formula gives them different terms"
        if self.full != other.full:
            return "one was pickled in format 1, where no first level has a dummy"
        both = self.kinds, other.kinds
        for j in range(max(map(len, both)) if all(both) else 0):
            kinds = kind_at(self.kinds, j), kind_at(other.kinds, j)
            if clash(*kinds) or (degree > 1 and kinds.count("boolean") == 1):
                name = self.columns[j] if self.columns else j
                return f"column {name!r} is of kind {kinds[0]!r} against {kinds[1]!r}"
        for k, place in enumerate(self.y_places()):
            if clash(*(kinds := (kind_at(self.y_kinds, k), kind_at(other.y_kinds, k)))):
                return f"{place} is of kind {kinds[0]!r} against {kinds[1]!r}"
        return None
