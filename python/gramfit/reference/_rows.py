"""Weighted rows of the design and the targets."""

from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats


class Rows(NamedTuple):
    """Rows times the roots of their weights, so that weighted sums are plain products."""

    root: Floats  # (n,)
    a: Floats  # (n, parameters): [1, terms]
    y: Floats  # (n, targets)
    y_shape: tuple[int, ...]  # of one row of y as it was given

    def take(self, index: Any) -> "Rows":
        return Rows(self.root[index], self.a[index], self.y[index], self.y_shape)

    def zeros(self) -> Floats:
        """In the shape of the parameters."""
        return np.zeros((self.a.shape[1], self.y.shape[1]))

    def centred(self, columns: Floats) -> Floats:
        means = self.root @ columns / (self.root @ self.root or 1)
        return columns - np.outer(self.root, means)

    def score(self, rss: Floats) -> Any:
        """R² as scikit-learn defines it, averaged over the last axis, which is the targets'."""
        total = squares(self.centred(self.y))
        return np.where(total > 0, 1 - rss / np.where(total > 0, total, 1), rss == 0).mean(axis=-1)


def with_weight(rows: Rows) -> Rows:
    if not rows.root.any():
        raise ValueError("there are no rows to fit: none has weight")
    return rows


def squares(columns: Floats) -> Floats:
    """The sum of squares of each column."""
    sums: Floats = np.einsum("...ij,...ij->...j", columns, columns)
    return sums
