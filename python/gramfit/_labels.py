"""Labels (levels, clusters, groups, folds) as integer codes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramfit._fields import Array


class Labels(NamedTuple):
    codes: NDArray[np.intp]  # an index into `keys`, or -1 where the label is missing
    keys: Array

    def only_seen(self, live: NDArray[np.bool_] | None = None) -> "Labels":
        """Drop the keys that no live row has; rows with those get the code 0."""
        counts = np.bincount((self.codes if live is None else self.codes[live]) + 1, minlength=len(self.keys) + 1)
        seen = counts[1:] > 0
        if seen.all():
            return self
        renumbered = np.append(np.where(seen, np.cumsum(seen) - 1, 0), -1)
        return Labels(renumbered[self.codes], self.keys[seen])

    def among(self, keys: Any, what: str) -> NDArray[np.intp]:
        """The codes by a given list of keys. A label outside that list is an error."""
        position = {key: code for code, key in enumerate(keys)}
        seen = self.only_seen()
        unknown = [key for key in seen.keys.tolist() if key not in position]
        if unknown:
            raise ValueError(f"{what} holds {unknown[0]!r}, which is not among its known levels")
        return np.array([*(position[key] for key in seen.keys.tolist()), -1], np.intp)[seen.codes]


def read_labels(value: Any, name: str) -> Labels:
    """Code a one-dimensional array-like by its sorted distinct values."""
    array = np.asarray(value)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one label per row, but its shape is {array.shape}")
    if array.dtype.kind in "iu" and len(array) and not np.ma.is_masked(value):
        low, high = int(array.min()), int(array.max())
        if high - low <= 4 * len(array) and high < 2**63 - 1:  # counting is far quicker than sorting
            codes = np.subtract(array, low, dtype=np.intp, casting="unsafe")
            return Labels(codes, np.arange(low, high + 1).astype(array.dtype)).only_seen()
    present = (array == array) & ~np.ma.getmask(value)
    if array.dtype == object:
        present &= np.not_equal(array, np.array(None))
    try:
        keys, found = np.unique(array[present], return_inverse=True)
    except TypeError as error:
        raise TypeError(f"the labels in {name} cannot be sorted: {error}") from None
    codes = np.full(len(array), -1, np.intp)
    codes[present] = found
    return Labels(codes, keys)
