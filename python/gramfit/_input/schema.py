"""What a fit remembers of its input's columns."""

from collections.abc import Hashable
from typing import NamedTuple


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

    @property
    def n_targets(self) -> int:
        return self.y_shape[0] if self.y_shape else 1

    def categories(self) -> list[int]:
        """For each feature, -1 or the number of the categorical column that it is a dummy of."""
        if self.columns is None:
            return [-1] * self.width
        per_column = ([-1] if v is None else [j] * (len(v) - 1) for j, v in enumerate(self.levels))
        return [label for labels in per_column for label in labels]

    def feature_names(self) -> list[str]:
        if self.columns is None:
            return [f"x{j}" for j in range(self.width)]
        names = []
        for column, levels in zip(self.columns, self.levels, strict=True):
            names += [str(column)] if levels is None else [f"{column}[{v}]" for v in levels[1:]]
        return names

    def target_names(self) -> list[str]:
        if self.y_names is not None:
            return [str(name) for name in self.y_names]
        return [f"y{k}" for k in range(self.n_targets)] if self.y_shape else ["y"]

    def places(self) -> list[str]:
        """For each variable that the core reads, its argument and column, as errors name them."""
        if self.columns is None:
            places = [place_of("X", j) for j in range(self.width)]
        else:
            widths = (1 if levels is None else len(levels) - 1 for levels in self.levels)
            named = zip(self.columns, widths, strict=True)
            places = [place_of("X", name) for name, width in named for _ in range(width)]
        if self.y_names is not None:
            return places + [place_of("y", name) for name in self.y_names]
        return places + (
            [place_of("y", k) for k in range(self.n_targets)] if self.y_shape else ["y"]
        )

    def difference(self, other: "Schema") -> str | None:
        """Why data of the two schemas cannot be fitted together, if they cannot."""
        if self.width != other.width:
            return f"{self.width} columns against {other.width}"
        if self.columns != other.columns:
            return f"columns {self.columns or 'unnamed'} against {other.columns or 'unnamed'}"
        for column, ours, theirs in zip(self.columns or (), self.levels, other.levels, strict=True):
            if ours != theirs:
                return f"column {column!r} has levels {ours} against {theirs}"
        if self.y_shape != other.y_shape:
            return f"rows of y of shape {self.y_shape} against {other.y_shape}"
        if self.y_shape and self.y_names and other.y_names and self.y_names != other.y_names:
            return f"targets {self.y_names} against {other.y_names}"
        return None
