"""A table's terms as columns of whole numbers, each with the power of two that it stands for."""

import math
from collections import Counter

import numpy as np
from flint import arb


def whole(column):
    """(integers, e) with column = integers · 2ᵉ."""
    ratios = [value.as_integer_ratio() for value in column.tolist()]
    bottom = max(d for _, d in ratios)
    return np.array([top * (bottom // d) for top, d in ratios], object), 1 - bottom.bit_length()


def intended(column):
    """The column as a count of its last decimal place, or as stored if it has too many places."""
    for places in range(1, 9) if column.dtype.kind == "f" else ():
        counts = (column.astype(float) * 10**places).round()
        if ((counts / 10**places).astype(column.dtype) == column).all():
            return whole(counts)[0]
    return whole(column)[0]


def name_of(term):
    powers = Counter(name if level is None else f"{name}[{level}]" for name, level in term)
    return "*".join(name + (f"^{k}" if k > 1 else "") for name, k in powers.items())


class Design:
    """One column per parameter, the intercept first. Raw values are `integers` · `units`."""

    def __init__(self, table, degree):
        self.degree = degree
        terms = [()] * table.intercept + table.terms(degree)
        self.names = [name_of(term) for term in terms[table.intercept :]]
        factors = {factor: table.factor(*factor) for term in terms for factor in term}
        stored = {factor: whole(column) for factor, column in factors.items()}
        ones = np.ones(len(table.X), object)

        def products(columns):
            return np.column_stack([math.prod(map(columns.get, t), start=ones) for t in terms])

        self.integers = products({factor: column for factor, (column, _) in stored.items()})
        self.units = np.array([arb(2) ** sum(stored[f][1] for f in term) for term in terms])

        #: The same columns for the decimals that the floats stand for; None if all are whole.
        self.decimals = None
        if any(exponent for _, exponent in stored.values()):
            self.decimals = products({f: intended(column) for f, column in factors.items()})

        targets = [whole(column) for column in table.y.reshape(len(table.y), -1).T]
        self.targets = np.column_stack([column for column, _ in targets])
        self.target_units = np.array([arb(2) ** exponent for _, exponent in targets])

        weights = np.ones(len(table.y)) if table.weights is None else table.weights
        self.weights, exponent = whole(weights)
        self.weight_unit = arb(2) ** exponent
