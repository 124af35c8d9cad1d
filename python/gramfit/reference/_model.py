"""From a call's options and arrays to rows and a penalty."""

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats
from gramfit._options import choice, integer, number
from gramfit.reference._rows import Rows


class Model(NamedTuple):
    degree: int
    interactions: bool
    intercept: bool
    l2: float
    penalize_intercept: bool
    missing: str
    dummies: bool = False  # the features are boolean, and so have no powers

    def of(self, X: Any) -> "Model":
        return self._replace(dummies=np.asarray(X).dtype == bool)

    def monomials(self, features: int) -> list[tuple[int, ...]]:
        """Each parameter's term, as the features that it multiplies."""
        terms: list[tuple[int, ...]] = [()] if self.intercept else []
        for power in range(1, integer("degree", self.degree, 0) + 1):
            crossed = itertools.combinations_with_replacement(range(features), power)
            new = crossed if self.interactions else ((j,) * power for j in range(features))
            terms += [term for term in new if not self.dummies or len(set(term)) == power]
        return terms

    def design(self, X: Floats) -> Floats:
        """A = [1, terms], where each term is an earlier one times a feature."""
        terms = self.monomials(X.shape[1])
        if not terms:
            raise ValueError("there is nothing to fit: no features, and intercept=False")
        columns: dict[tuple[int, ...], Any] = {(): np.ones(len(X))}
        for term in filter(None, terms):
            columns[term] = X[:, term[-1]] * columns[term[:-1]] if term[:-1] else X[:, term[0]]
        return np.array([columns[term] for term in terms]).T

    def names(self, count: int) -> list[str]:
        """Of the model that has so many parameters."""
        terms = next(t for t in map(self.monomials, itertools.count()) if len(t) >= count)
        return [
            "*".join(f"x{j}" + f"^{k}" * (k > 1) for j, k in Counter(term).items()) or "intercept"
            for term in terms
        ]

    def penalty(self, rows: Rows) -> Floats:
        """The diagonal of l2·D, as a column."""
        diagonal = np.full((rows.a.shape[1], 1), number("l2", self.l2))
        if self.intercept and not self.penalize_intercept:
            diagonal[0] = 0
        return diagonal

    def read(self, X: Any, y: Any, weights: Any = None) -> Rows:
        """Check the data. A dropped row stays in its place, as zeros."""
        if y is None:
            raise TypeError("y is required")
        y_shape = np.shape(y)[1:]
        X, y = as_columns(X), as_columns(y)
        w = np.ones((len(X), 1)) if weights is None else as_columns(weights)
        if not len(X) == len(y) == len(w) > 0:
            raise ValueError(f"X, y and weights have {len(X)}, {len(y)} and {len(w)} rows")
        if choice("missing", self.missing, ("raise", "drop")) == "drop":
            gaps = np.isnan(np.hstack([X, y, w])).any(axis=1, keepdims=True)
            X, y, w = (np.where(gaps, 0, values) for values in (X, y, w))
        for name, values in {"X": X, "y": y, "weights": np.where(w < 0, np.nan, w)}.items():
            if not np.isfinite(values).all():
                row, column = np.argwhere(~np.isfinite(values))[0]
                raise ValueError(f"{name} has an invalid value at row {row}, column {column}")
        root, a = np.sqrt(w), self.design(X)
        if weights is not None or self.missing == "drop":
            a, y = root * a, root * y
        return Rows(root[:, 0], a, y, y_shape)


def as_columns(values: Any) -> Floats:
    if isinstance(values, str):
        raise NotImplementedError("gramfit.reference takes arrays, and no formula or column name")
    array = np.ma.filled(np.asanyarray(values, np.float64), np.nan)
    if array.ndim not in (1, 2):
        raise ValueError(f"data must have 1 or 2 dimensions, not shape {array.shape}")
    return np.asarray(array[:, None] if array.ndim == 1 else array)


def refuse(**options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"gramfit.reference does not mirror the option {name}")
