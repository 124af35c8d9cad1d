"""Labels (levels, clusters, groups, folds) as integer codes."""

import reprlib
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Array, Indices, Mask
from gramfit._errors import warn
from gramfit._input.fields import is_gap


class Labels(NamedTuple):
    codes: Indices  # an index into `keys`, or -1 where the label is missing
    keys: Array

    def only_seen(self, live: Mask | None = None) -> "Labels":
        """Drop the keys that no live row has; rows with those get the code 0."""
        counts = np.bincount(
            (self.codes if live is None else self.codes[live]) + 1, minlength=len(self.keys) + 1
        )
        seen = counts[1:] > 0
        if seen.all():
            return self
        renumbered = np.append(np.where(seen, np.cumsum(seen) - 1, 0), -1)
        return Labels(renumbered[self.codes], self.keys[seen])

    def within(self, keys: Any) -> Mask:
        """Which rows have one of the given keys, or none."""
        known = set(keys)
        listed: Mask = np.array([*(key in known for key in self.keys.tolist()), True])[self.codes]
        return listed

    def among(self, keys: Any, what: str, live: Mask | None = None) -> Indices:
        """The codes by a given list of keys. A live row's label outside that list is an error."""
        position = {key: code for code, key in enumerate(keys)}
        unknown = -2
        recoded = np.array([*(position.get(key, unknown) for key in self.keys.tolist()), -1])
        codes: Indices = recoded[self.codes]
        if unknown not in recoded:
            return codes
        strangers = np.flatnonzero(codes == unknown if live is None else (codes == unknown) & live)
        if len(strangers):
            raise ValueError(
                f"{what} holds {self.keys.tolist()[self.codes[strangers[0]]]!r} at row "
                f"{strangers[0]}, which is not among its known levels "
                + reprlib.repr(list(position))
            )
        return np.maximum(codes, -1)


class Listed(Labels):
    """Labels whose type lists its levels, whether or not a row holds them."""

    __slots__ = ()


def read_labels(value: Any, name: str) -> Labels:
    """Code a one-dimensional array-like by its sorted distinct values."""
    array = np.asarray(value)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one label per row, but its shape is {array.shape}")
    if array.dtype.kind in "iu" and len(array) and not np.ma.is_masked(value):
        low, high = int(array.min()), int(array.max())
        if (
            high - low <= 4 * len(array) and high < 2**63 - 1
        ):  # counting is far quicker than sorting
            codes = np.subtract(array, low, dtype=np.intp, casting="unsafe")
            return Labels(codes, np.arange(low, high + 1).astype(array.dtype)).only_seen()
    if (
        array.dtype.kind == "U"
        and isinstance(value, list | tuple)
        and set(map(type, value)) != {str}
    ):
        array = np.array(value, object)  # numpy would spell a NaN among strings as "nan"
    present = ~np.ma.getmaskarray(value if np.ma.isMaskedArray(value) else array)
    if array.dtype == object:
        return object_labels(np.where(present, array, np.array(None)).tolist(), name)
    present &= array == array
    keys, found = np.unique(array[present], return_inverse=True)
    codes = np.full(len(array), -1, np.intp)
    codes[present] = found
    return Labels(codes, keys)


def crossed(columns: list[Labels]) -> Labels:
    """One label for each combination that occurs: the tuple of the columns' labels."""
    present = np.all([column.codes >= 0 for column in columns], axis=0)
    rank = np.zeros(np.count_nonzero(present), np.intp)
    for column in columns:  # renumbering each time keeps the products small
        paired = rank * len(column.keys) + column.codes[present]
        _, first, rank = np.unique(paired, return_index=True, return_inverse=True)
    codes = np.full(len(present), -1, np.intp)
    codes[present] = rank
    parts = (column.keys[column.codes[present][first]].tolist() for column in columns)
    return Labels(codes, np.fromiter(zip(*parts, strict=True), object, len(first)))


def object_labels(values: list[Any], name: str, sort: bool = True) -> Labels:
    """Code Python objects by their distinct values: sorted, or in order of appearance."""
    try:
        keys = [key for key in dict.fromkeys(values) if not is_gap(key)]
        keys = sorted(keys) if sort else keys
    except TypeError as error:
        raise TypeError(f"{name} holds labels that cannot be sorted: {error}") from None
    position = {key: code for code, key in enumerate(keys)}
    codes = np.fromiter((position.get(value, -1) for value in values), np.intp, len(values))
    return Labels(codes, np.fromiter(keys, object, len(keys)))


def warn_of_lookalikes(levels: Iterable[Hashable], name: str) -> None:
    """Levels that differ only in case, spacing or Unicode form are usually one, typed two ways."""
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str):
            folded = "".join(unicodedata.normalize("NFKC", level).casefold().split())
            if (earlier := seen.setdefault(folded, level)) != level:
                warn(
                    f"{name} holds both {earlier!a} and {level!a}, which count as two levels; "
                    "if that is meant, list the levels with categorical={column: levels}",
                    UserWarning,
                )
                return
