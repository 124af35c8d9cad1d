"""Levels that are found as the rows come."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, TypeAlias

from gramfit._input.schema import Schema

Levels: TypeAlias = tuple[Hashable, ...]


def joint_levels(ours: Levels, theirs: Levels) -> Levels:
    """In the order of a side that has them all; else sorted if both sides are; else ours first."""
    known = set(ours)
    new = tuple(level for level in theirs if level not in known)
    if not new or len(ours) + len(new) == len(theirs):
        return theirs if new else ours
    with suppress(TypeError):  # labels that cannot be compared
        sides: Any = list(ours), list(theirs), [*ours, *new]
        if all(side == sorted(side) for side in sides[:2]):
            return tuple(sorted(sides[2]))
    return ours + new


def widened(
    schema: Schema, other: Schema, fixed: set[Hashable], other_first: bool = False
) -> Schema:
    """With the levels of another schema too, but for the columns whose levels were spelled out."""
    if schema.columns != other.columns or schema.levels == other.levels:
        return schema
    pairs = zip(schema.columns or (), schema.levels, other.levels, strict=True)
    levels = (
        a
        if a is None or b is None or c in fixed
        else joint_levels(*(b, a) if other_first else (a, b))
        for c, a, b in pairs
    )
    return schema._replace(levels=tuple(levels))


def origins(old: Schema, new: Schema) -> list[tuple[int, int, float, float]]:
    """Each new feature in terms of the old ones, as the core's `Origin`."""
    found, first = [], 0
    for j, (before, after) in enumerate(zip(old.levels, new.levels, strict=True)):
        if before is None or after is None:
            found.append((first, 1, 1.0, 0.0))
            first += 1
            continue
        skipped = not old.is_full(j)
        known = {v: (first + i, 1, 1.0, 0.0) for i, v in enumerate(before[skipped:])}
        count = len(known)
        known |= dict.fromkeys(before[:skipped], (first, count, -1.0, 1.0))
        found += [known.get(level, (0, 0, 0.0, 0.0)) for level in after[skipped:]]
        first += count
    return found
