"""The `folds` option, as the rows of each fold."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from gramfit._arrays import Array, Indices, Mask
from gramfit._input.containers import is_frame
from gramfit._input.data import Data
from gramfit._native import core
from gramfit._options import integer


def are_labels(folds: Any) -> bool:
    """Whether `folds` has one label per row, or names a column that does."""
    if isinstance(folds, str):
        return folds != "loo"
    if isinstance(folds, list | tuple):
        return not (folds and isinstance(folds[0], list | tuple))
    return is_frame(folds) or np.ndim(folds) > 0


def held_out(grid: core.Grid, data: Data, folds: Any, seed: int, threads: int) -> "core.HeldOut":
    live = data.live()
    if data.labels:
        codes, keys = data.labels.only_seen(live)
        count = len(keys)
    elif isinstance(folds, numbers.Number) or folds is None:
        count = integer("folds", folds, 2)
        codes = _dealt(count, data.rows, live, integer("seed", seed, 0))
    elif not isinstance(folds, Iterable):
        raise TypeError(
            'folds must be a count, labels, (train, test) pairs or "loo", not a '
            f"{type(folds).__name__}; for a scikit-learn splitter, pass splitter.split(X, y)"
        )
    else:
        splits = [_checked(split, data.rows) for split in folds]
        if (codes := _as_partition(splits, data.rows)) is None:  # type: ignore[assignment]
            return core.validate_splits(data, splits, grid, threads)
        count = len(splits)
    if count < 2:
        raise ValueError(f"folds must hold at least two distinct labels, but has {count}")

    order, bounds = core.sort_by_code(codes, count)
    return core.validate_folds(data, order, bounds.tolist(), grid, threads)


def _dealt(count: int, rows: int, live: Mask | None, seed: int) -> Array:
    """A random fold for each row, in as few bytes as will hold it: shuffling waits on memory."""
    size = rows if live is None else int(live.sum())
    if count > size:
        raise ValueError(f"folds must be at most {size}, the rows with weight, not {count}")
    dealt = np.tile(np.arange(count, dtype=np.min_scalar_type(count)), size // count + 1)[:size]
    np.random.default_rng(seed).shuffle(dealt)
    if live is None:
        return dealt
    # Dropped rows take no place in the shuffle: the folds are those of the data without them.
    codes = np.zeros(rows, dealt.dtype)
    codes[live] = dealt
    return codes


def _checked(split: Any, rows: int) -> tuple[Indices, Indices]:
    sides = [np.asarray(side) for side in split]
    sides = [np.flatnonzero(s) if s.dtype == bool and s.shape == (rows,) else s for s in sides]
    if len(sides) != 2 or any(s.ndim != 1 or s.dtype.kind not in "iu" or not len(s) for s in sides):
        raise ValueError(
            "each of folds must be a (train, test) pair of non-empty integer indices, "
            f"or of masks over the {rows} rows"
        )
    if any(int(side.min()) < -rows or side.max() >= rows for side in sides):
        raise ValueError(f"folds holds an index outside {-rows}..{rows - 1}")
    return sides[0].astype(np.intp) % rows, sides[1].astype(np.intp) % rows


def _as_partition(splits: list[tuple[Indices, Indices]], rows: int) -> Indices | None:
    """Each row's fold, if every row is tested once and trained on otherwise; one pass then does."""
    if not splits:
        raise ValueError("folds is empty")
    codes = np.full(rows, -1, np.intp)
    for fold, (train, test) in enumerate(splits):
        if (np.bincount(np.concatenate([train, test]), minlength=rows) != 1).any():
            return None
        codes[test] = fold
    return codes if sum(len(test) for _, test in splits) == rows and codes.min() >= 0 else None
