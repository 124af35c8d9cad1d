"""What a fit remembers of its formula: plain data, from which its terms follow without a parser."""

from collections.abc import Hashable, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

#: What a term does in a fit, numbered as in the core.
FITTED, ENDOGENOUS, INSTRUMENT, OMITTED = range(4)

#: Of a factor's dummies, the one that is left out: by its place, as (its level,), or None.
Base: TypeAlias = int | tuple[Hashable] | None

#: A factor's columns. For dummies: its name, its column in the schema, and the base. For numbers:
#: its name, None, and for each of them a label and the schema's columns whose product it is.
Part: TypeAlias = tuple[str, int | None, Any]

#: A term's name, its role, and the parts whose columns are multiplied in every combination.
Block: TypeAlias = tuple[str, int, tuple[Part, ...]]


class Design(NamedTuple):
    blocks: tuple[Block, ...]
    inputs: tuple[str, ...]  # the frame's columns that a prediction is made of
    dot: tuple[str, ...] = ()  # those that "." stands for
    state: Any = ("dict", ())  # of the transforms and contrasts, as `freeze` leaves it
    weights: str | None = None  # the column that held them
    growing: bool = False  # the rows come in pieces, so that more levels may turn up

    @property
    def may_rebase(self) -> bool:
        """Whether a later level may become a base, so that the present base gets fitted."""
        parts = (part for _, _, parts in self.blocks for part in parts)
        return self.growing and any(
            j is not None and isinstance(base, int) and self.is_full(j) for _, j, base in parts
        )

    def is_sound(self) -> bool:
        """Whether what was stored has the right types. The core checks the products themselves."""
        parts = [part for _, _, parts in self.blocks for part in parts]
        products = [each for _, j, more in parts if j is None for each in more]
        names = [*self.inputs, *self.dot, *(each[0] for each in [*self.blocks, *parts, *products])]
        state = thaw(self.state)
        return (
            all(type(name) is str for name in names)
            and all(role in range(OMITTED + 1) for _, role, _ in self.blocks)
            and all(j >= 0 for _, columns in products for j in columns)
            and type(self.inputs) is type(self.dot) is tuple
            and isinstance(self.weights, str | None)
            and type(self.growing) is bool
            and type(state) is dict
            and all(isinstance(each, dict | list | tuple) for each in state.values())
        )

    def is_full(self, column: int) -> bool:
        """Whether a categorical column's first level needs a dummy too."""
        parts = (part for _, _, parts in self.blocks for part in parts)
        return any(j == column and base != 0 for _, j, base in parts)


class Monomial(NamedTuple):
    """One column of the model."""

    name: str
    term: str
    role: int
    features: tuple[int, ...]  # whose product it is, in rising order


def monomials(design: Design, levels: Sequence[Sequence[Hashable] | None]) -> list[Monomial]:
    """The columns in formulaic's order. `levels` are those of the schema's columns."""
    # The feature of each column, or the one that its first level has or would have.
    starts, count = [], 0
    for j, own in enumerate(levels):
        skipped = own is not None and not design.is_full(j)
        starts.append(count - skipped)
        count += 1 if own is None else max(len(own) - skipped, 0)

    def columns_of(part: Part) -> list[tuple[str, list[int]]]:
        name, j, more = part
        if j is None:
            return [(label, [starts[each] for each in columns]) for label, columns in more]
        own, mark = levels[j] or (), "" if more is None else "T."
        base = _place_of_base(own, more)
        return [(f"{name}[{mark}{v}]", [starts[j] + i]) for i, v in enumerate(own) if i != base]

    found: dict[tuple[int, ...], Monomial] = {}
    for term, role, parts in design.blocks:
        columns = list(map(columns_of, reversed(parts)))  # the first part changes fastest
        if (size := np.prod(list(map(len, columns)), dtype=float)) > _MOST_COLUMNS:
            raise ValueError(f"the term {term} has {size:,.0f} columns; the limit is 1,000,000")
        for factors in product(*columns):
            name = ":".join(label for label, _ in reversed(factors))
            features = tuple(sorted(f for _, each in factors for f in each))
            if (earlier := found.get(features)) is not None:
                raise ValueError(_repetition(earlier, name, role))
            found[features] = Monomial(name, term, role, features)
    return list(found.values())


_MOST_COLUMNS = 1_000_000  # as in the core, which would see them too late


def _place_of_base(levels: Sequence[Hashable], base: Base) -> int | None:
    if isinstance(base, tuple):
        return levels.index(base[0]) if base[0] in levels else None
    return None if base is None else base % max(len(levels), 1)


def _repetition(earlier: Monomial, name: str, role: int) -> str:
    if earlier.role == role:
        return f"the formula's terms {earlier.name} and {name} are the same column; drop one"
    roles = "an exogenous term", "an endogenous term", "an instrument"
    return (
        f"the formula has {name} both as {roles[earlier.role]} and as {roles[role]}; name it once. "
        "The terms outside the brackets are instruments already"
    )


def check_levels(
    design: Design, levels: Sequence[Sequence[Hashable] | None], columns: list[Monomial]
) -> None:
    """Raise for what only more levels could mend: a base that is not there, or few instruments."""
    for name, j, base in (part for _, _, parts in design.blocks for part in parts):
        if j is not None and isinstance(base, tuple) and base[0] not in (own := levels[j] or ()):
            raise ValueError(f"{name} has no level {base[0]!r}; its levels are {list(own)[:20]}")
    endogenous = [column.name for column in columns if column.role == ENDOGENOUS]
    instruments = [column.name for column in columns if column.role == INSTRUMENT]
    if len(instruments) < len(endogenous):
        raise ValueError(
            f"there are too few instruments: the endogenous columns {endogenous[:20]} need at "
            f"least {len(endogenous)}, but the formula has {instruments[:20] or 'none'}"
        )


def freeze(value: Any) -> Any:
    """Dicts, lists and arrays as tagged tuples, which can be hashed, compared and stored."""
    if isinstance(value, dict):
        return "dict", tuple((freeze(key), freeze(each)) for key, each in value.items())
    if isinstance(value, np.ndarray):
        return "array", freeze(value.tolist())
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", tuple(map(freeze, value))
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def thaw(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    tag, content = value
    if tag == "dict":
        return {thaw(key): thaw(each) for key, each in content}
    if tag == "array":
        return np.array(thaw(content))
    return {"list": list, "tuple": tuple}[tag](map(thaw, content))
