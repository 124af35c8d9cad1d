"""The arguments that take one or several columns of labels: `absorb` and `clusters`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gramfit._arrays import Array, Floats, Indices
from gramfit._input.columns import columns_of, is_table
from gramfit._input.containers import is_dask, is_frame, is_name
from gramfit._input.labels import Labels, read_labels

#: A factor as the core reads it: a code from 0 for every row, and the number of levels.
Coded: TypeAlias = tuple[NDArray[np.int32], int]

_MOST_LEVELS = 2**31 - 1

#: A longer list is taken for labels, so that an error speaks of its length.
_MOST_NAMES = 16


class Factors(NamedTuple):
    """By each factor's name: what was passed for it, or what has been made of that."""

    absorb: dict[Hashable, Any]
    clusters: dict[Hashable, Any]

    @staticmethod
    def given(X: Any, absorb: Any = None, clusters: Any = None) -> "Factors | None":
        if absorb is None and clusters is None:
            return None
        return Factors(_split("absorb", absorb, X), _split("clusters", clusters, X))

    def arguments(self) -> dict[str, Any]:
        """As arguments of one column each, under the names that errors give them."""
        return {
            role if len(factors) == 1 else f"{role}[{name!r}]": value
            for role, factors in zip(self._fields, self, strict=True)
            for name, value in factors.items()
        }

    def holding(self, values: Sequence[Any]) -> "Factors":
        """The same factors with other values, in the order of `arguments`."""
        rest = iter(values)
        return Factors(*({name: next(rest) for name in factors} for factors in self))


class Within(NamedTuple):
    """The effects that the core takes from the columns as it reads them; see `Absorbed` there."""

    factors: tuple[Coded, ...]
    high: Floats | None = None
    low: Floats | None = None
    explained: tuple[int, ...] = ()


def _split(role: str, value: Any, X: Any) -> dict[Hashable, Any]:
    if value is None:
        return {}
    if isinstance(value, Mapping):
        named = list(value.items())
    elif is_frame(value) and is_table(value):
        named = list(columns_of(value, role)[0].items())
    else:
        named = [(_name_of(item, j), item) for j, item in enumerate(_items(value, X))]
    if not named:
        raise ValueError(f"{role} is empty; name a column, or pass one label for each row")
    if len(factors := dict(named)) < len(named):
        raise ValueError(f"{role} holds one factor twice: {[name for name, _ in named]}")
    return factors


def _items(value: Any, X: Any) -> list[Any]:
    if getattr(value, "ndim", 1) == 2:
        return [value[name] for name in value.columns] if hasattr(value, "columns") else [*value.T]
    if not isinstance(value, list | tuple):
        return [value]
    columns = getattr(X, "columns", ()) if hasattr(X, "iloc") else ()
    if isinstance(value, tuple) and is_name(value) and all(map(np.isscalar, value)):
        return [value] if value in list(columns) else list(value)
    in_memory = is_frame(X) or (hasattr(X, "shape") and not is_dask(X)) or _is_rows(X)
    rows = (X.shape[0] if hasattr(X, "shape") else len(X)) if in_memory else None
    labels = all(not hasattr(v, "__len__") or isinstance(v, str | bytes | tuple) for v in value)
    has_names = (rows is None or is_frame(X)) and len(value) <= _MOST_NAMES
    return [value] if value and labels and (len(value) == rows or not has_names) else list(value)


def _is_rows(X: Any) -> bool:
    return isinstance(X, list | tuple | range) and not (X and hasattr(X[0], "columns"))


def names_columns(value: Any) -> bool:
    """Whether a factor is given as one column's name, or as those of several to be crossed."""
    short = not isinstance(value, list) or len(value) <= _MOST_NAMES
    return (
        short and is_name(value) and (not isinstance(value, list) or len(set(value)) == len(value))
    )


def _name_of(item: Any, position: int) -> Hashable:
    if isinstance(item, list):
        return ":".join(map(str, item)) if names_columns(item) else position
    name = item if is_name(item) else getattr(item, "name", None)
    made_up = is_dask(item) and not hasattr(item, "index")  # a Dask array's names its graph
    return position if name in (None, "") or made_up else name


def coded(codes: Indices, levels: int) -> Coded:
    """Rows without a label have no weight either, so any code serves them."""
    if levels > _MOST_LEVELS:
        raise ValueError(f"a factor has {levels} levels, and the limit is {_MOST_LEVELS}")
    return np.maximum(codes, 0, dtype=np.int32, casting="unsafe"), max(levels, 1)


def located(labels: Labels, known: Array) -> Indices:
    """Each row's place among the known keys: -1 where its label is missing, -2 where unknown."""
    keys = labels.keys
    if keys is known:
        return labels.codes
    if keys.dtype.kind == known.dtype.kind != "O" and len(known):
        order = np.argsort(known, kind="stable")
        places = order[np.minimum(np.searchsorted(known, keys, sorter=order), len(known) - 1)]
        places[known[places] != keys] = -2
    else:
        position = {key: code for code, key in enumerate(_objects(known))}
        places = np.fromiter((position.get(key, -2) for key in _objects(keys)), np.intp, len(keys))
    codes: Indices = np.append(places, -1)[labels.codes]
    return codes


def _objects(keys: Array) -> list[Any]:
    """Keys that are equal where they stand for one value; numpy makes integers of fine times."""
    if keys.dtype.kind in "mM":
        keys = keys.astype(f"{keys.dtype.kind}8[us]")
    objects: list[Any] = keys.tolist()
    return objects


def united(a: Array, b: Array) -> Array:
    """The keys that are in either: in their own order if they are the same, and else sorted."""
    if not len(a) or not len(b) or np.array_equal(a, b):
        return a if len(a) else b
    if a.dtype.kind != b.dtype.kind:
        a, b = (np.fromiter(_objects(keys), object, len(keys)) for keys in (a, b))
    return read_labels(np.concatenate([a, b]), "a factor").keys


def cells(columns: Sequence[Coded]) -> tuple[Coded, list[Coded]]:
    """Number the combinations that occur. Also return, for each column, the code in each cell."""
    codes, count = columns[0]
    for more, levels in columns[1:]:
        paired = read_labels(codes.astype(np.int64) * levels + more, "a factor")
        codes, count = coded(paired.codes, len(paired.keys))
    example = np.zeros(count, np.intp)
    example[codes] = np.arange(len(codes))
    return (codes, count), [(more[example], levels) for more, levels in columns]
