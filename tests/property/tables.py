"""Seeded tables of the kinds that people have, whose parts are often exactly singular."""

import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

NEW_ROWS = 4
WIDE_TERMS = 64
SENTINELS = (999, 9999, 99999, -1, -999)

KINDS = {
    "count": lambda rng, n: rng.poisson(rng.choice([0.3, 2, 20]), n),
    "rating": lambda rng, n: rng.integers(1, rng.choice([3, 5, 7, 10]) + 1, n),
    "flag": lambda rng, n: (rng.random(n) < rng.choice([0.05, 0.2, 0.5])).astype(int),
    "year": lambda rng, n: rng.integers(2024 - rng.choice([2, 10, 70]), 2025, n),
    "price": lambda rng, n: rng.lognormal(rng.choice([0, 3, 8]), rng.choice([0.2, 1]), n).round(2),
    "real": lambda rng, n: rng.normal(rng.choice([0, 0, 100]), rng.choice([0.1, 1, 15]), n),
}


@dataclass
class Table:
    """Data and a model. The columns run on for `NEW_ROWS` beyond y, to be predicted at.

    A categorical column holds codes, and `levels` has its number of levels.
    """

    name: str
    columns: dict
    y: np.ndarray
    weights: np.ndarray | None = None
    levels: dict = field(default_factory=dict)
    is_frame: bool = False
    degree: int = 1
    interactions: bool = False
    intercept: bool = True
    l2: float = 0.0
    l1: float = 0.0

    @cached_property
    def X(self):
        if not self.is_frame:
            return np.column_stack(list(self.columns.values()))
        coded = {name: pd.Categorical(self.columns[name]) for name in self.levels}
        return pd.DataFrame(self.columns | coded)

    @property
    def rows(self):
        return np.arange(len(self.y))

    @property
    def model(self):
        crossed = self.interactions and self.degree > 1
        return {"degree": self.degree, "interactions": crossed, "intercept": self.intercept}

    @property
    def penalties(self):
        return {"l2": self.l2, "l1": self.l1}

    @property
    def categorical(self):
        """The option that gives a part of the rows the levels of the whole."""
        return {name: list(range(count)) for name, count in self.levels.items()} or None

    def live(self, rows):
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def features(self, rows):
        return self.X.take(rows) if self.is_frame else self.X[rows]

    def part(self, rows):
        """(X, y, weights) of these rows."""
        weights = None if self.weights is None else self.weights[rows]
        return self.features(rows), self.y[rows], weights

    def terms(self, degree):
        """Each term as a tuple of factors. A factor is (column, level), or (column, None)."""
        factors = []
        for name in self.columns:
            if name in self.levels:
                keeps_all = not self.intercept and name == next(iter(self.levels))
                factors += [(name, k) for k in range(0 if keeps_all else 1, self.levels[name])]
            else:
                factors.append((name, None))
        dummies = {*self.levels, *(name for name, c in self.columns.items() if c.dtype == bool)}
        terms = []
        for power in range(1, degree + 1):
            if self.interactions:
                products = itertools.combinations_with_replacement(factors, power)
            else:
                products = ((factor,) * power for factor in factors)
            for term in products:
                coded = [name for name, _ in term if name in dummies]
                if len(coded) == len(set(coded)):
                    terms.append(term)
        return terms

    def factor(self, name, level):
        return self.columns[name] if level is None else (self.columns[name] == level)

    def __str__(self):
        storage = "frame" if self.is_frame else self.X.dtype
        shape = f"{len(self.y)}x{len(self.columns)} {storage} terms={len(self.terms(self.degree))}"
        options = self.model | {name: value for name, value in self.penalties.items() if value}
        notes = ["weighted"] * (self.weights is not None) + ["two targets"] * (self.y.ndim > 1)
        return " ".join([shape, *(f"{name}={value}" for name, value in options.items()), *notes])


def draw(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice(["short", "plain", "long", "wide"], p=[0.17, 0.79, 0.015, 0.025])
    fewest, most = (WIDE_TERMS + 1, 85) if size == "wide" else (1, rng.choice([10, 20, 20, 36]))
    low, high = {"short": (3, 20), "plain": (15, 300), "long": (1500, 6000), "wide": (8, 64)}[size]
    n = round(math.exp(rng.uniform(math.log(low), math.log(high))))
    while True:
        table = _features(str(seed), rng, n, size == "wide")
        if fewest <= len(table.terms(table.degree)) <= most:
            break
    return _with_targets(table, rng)


def draw_sparse(seed):
    """A table that is summed by its non-zeros: with a large factor, or mostly empty columns."""
    rng = np.random.default_rng([seed, 1])
    n, is_frame = int(rng.choice([100, 300, 700])), bool(rng.random() < 0.6)
    numbers = _numbers(rng, n, rng.choice(list(KINDS), 1 if is_frame else 30))
    weights, levels = _weights(rng, n), {}
    if not is_frame:
        numbers *= rng.random(numbers.shape) < rng.choice([0.01, 0.04])
    columns = {f"x{j}": column for j, column in enumerate(numbers.T[: 2 if is_frame else None])}
    if is_frame:
        large = np.sort(rng.integers(0, 40, n)) if rng.random() < 0.4 else rng.integers(0, 40, n)
        small = [[], [large % 3], [_codes(rng, n, 3)]][rng.choice([0, 0, 1, 2])]
        for j, codes in enumerate([large, *small][:: rng.choice([1, -1])]):
            columns[f"g{j}"] = _held_levels(codes, weights)
            levels[f"g{j}"] = int(columns[f"g{j}"].max()) + 1
    columns = {key: with_new_rows(column, rng) for key, column in columns.items()}
    degree, intercept = int(rng.choice([1, 1, 2])), bool(rng.random() < 0.8)
    crossed = len(columns) == 2 and n > 100
    model = is_frame, degree, crossed, intercept
    return _with_targets(Table(f"s{seed}", columns, np.zeros(n), weights, levels, *model), rng)


def _with_targets(table, rng):
    table.y, n = _targets(table, rng), len(table.y)
    penalty = rng.random()
    if penalty < 0.18:
        table.l2 = float(rng.choice([1e-6, 1e-3, 0.1, 1, 10, 1000]))
    elif penalty < 0.26:
        table.l1 = float(f"{rng.choice([1e-3, 0.03, 0.3]) * n * (table.y.std() or 1):.2g}")
        table.l2 = float(rng.choice([0, 0, 0, 1]))
    return table


def with_new_rows(column, rng):
    """Values that the column holds, which make new combinations with those of the others."""
    return np.append(column, rng.choice(column, NEW_ROWS))


def _features(name, rng, n, wide):
    """A table whose y is yet to be drawn."""
    degree, interactions = int(rng.integers(1, 4)), bool(rng.random() < 0.5)
    is_frame = bool(rng.random() < 0.3)
    count = rng.integers(1, 7)
    if wide and not is_frame:
        count = rng.integers(5, 12) if interactions and degree > 1 else 70 // degree
    storage = rng.choice(["float64", "int64", "float32"], p=[0.6, 0.25, 0.15])
    kinds = list(KINDS)[: 4 if storage == "int64" else None]
    numbers = _numbers(rng, n, rng.choice(kinds, count))
    codes = [_codes(rng, n, 50 if wide else 7) for _ in range(is_frame * rng.integers(1, 3))]
    order = _order(rng, np.column_stack([numbers, *codes]))
    weights = _weights(rng, n)

    columns, levels = {}, {}
    for j, column in enumerate(numbers[order].T):
        columns[f"x{j}"] = column.astype(_frame_type(rng, column, storage) if is_frame else storage)
    for j, column in enumerate(codes):
        columns[f"g{j}"] = _held_levels(column[order], weights)
        levels[f"g{j}"] = int(columns[f"g{j}"].max()) + 1
    columns = {key: with_new_rows(column, rng) for key, column in columns.items()}
    intercept = bool(rng.random() < 0.8)
    return Table(
        name, columns, np.zeros(n), weights, levels, is_frame, degree, interactions, intercept
    )


def _numbers(rng, n, kinds):
    columns = [KINDS[kind](rng, n) for kind in kinds]
    if rng.random() < 0.12:
        codes = _codes(rng, n, 4)
        columns += [codes == level for level in np.unique(codes)]
    X = np.column_stack(columns).astype(float)
    if rng.random() < 0.2:
        sentinel, same_rows = rng.choice(SENTINELS), rng.random() < 0.5
        rows = rng.integers(0, n, rng.integers(1, 4))
        for j in rng.integers(0, len(kinds), rng.integers(1, 4)):
            X[rows if same_rows else rng.integers(0, n, len(rows)), j] = sentinel
    if rng.random() < 0.15:
        X = np.column_stack([X, X[:, rng.integers(X.shape[1])]])
    return X[:, rng.permutation(X.shape[1])]


def _codes(rng, n, most):
    shares = rng.dirichlet(np.full(rng.integers(2, most + 1), rng.choice([0.5, 5])))
    return rng.choice(len(shares), n, p=shares)


def _order(rng, X):
    """The rows to take: some twice, and perhaps sorted by a column."""
    n = len(X)
    order = rng.integers(0, n, n) if rng.random() < 0.15 else np.arange(n)
    if rng.random() < 0.3:
        order = order[np.argsort(X[order, rng.integers(X.shape[1])], kind="stable")]
    return order


def _weights(rng, n):
    if rng.random() < 0.75:
        return None
    weights = rng.integers(1, 6, n) * 1.0 if rng.random() < 0.5 else rng.lognormal(0, 1, n)
    # The ends keep their weight, so that no first batch and no training set is left without.
    weights[1:-1] *= rng.random(n - 2) >= rng.choice([0, 0.1, 0.3])
    return weights


def _frame_type(rng, column, storage):
    if np.isin(column, (0, 1)).all() and rng.random() < 0.5:
        return bool
    return "int64" if (column == column.round()).all() and rng.random() < 0.7 else storage


def _held_levels(codes, weights):
    """Recode so that rows with weight hold every level, and at least two.

    Streams take the levels from the type and other routes from the rows; these then agree.
    """
    live = slice(None) if weights is None else weights > 0
    if np.ptp(codes[live]) == 0:
        codes[-1] += 1
    held = np.unique(codes[live])
    return np.searchsorted(held, codes) % len(held)


def _targets(table, rng):
    n = len(table.y)
    factors = [[table.factor(*f)[:n] for f in term] for term in table.terms(table.degree)]
    terms = np.column_stack([np.prod(term, axis=0, dtype=float) for term in factors])
    targets = [_target(terms, rng) for _ in range(1 + (rng.random() < 0.12))]
    return np.column_stack(targets) if len(targets) > 1 else targets[0]


def _target(terms, rng):
    n, m = terms.shape
    if rng.random() < 0.12:
        whole = ((terms == terms.round()) & (abs(terms) < 2**40)).all(axis=0)
        return terms @ (rng.integers(-3, 4, m) * whole * (rng.random(m) < 0.6)) + rng.integers(0, 3)
    spread = terms.std(axis=0)
    slopes = rng.normal(size=m) * (rng.random(m) < 0.6) / np.where(spread > 1e-6, spread, np.inf)
    y = (terms - terms.mean(axis=0)) @ slopes + rng.choice([0.01, 0.3, 1, 3]) * rng.normal(size=n)
    y = rng.choice([0, 10, 1000]) + rng.choice([1, 50]) * y
    return [y, y.round(2), y.round(), 1.0 * (y > np.median(y))][rng.choice([0, 0, 1, 1, 2, 3])]
