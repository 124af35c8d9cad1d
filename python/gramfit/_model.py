"""The model that the options describe, for data of one schema."""

import re
from collections.abc import Hashable
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from gramfit._arrays import Floats, Indices
from gramfit._input.arguments import as_table
from gramfit._input.data import Data, Reader
from gramfit._input.design import ENDOGENOUS, INSTRUMENT, check_levels, monomials
from gramfit._input.schema import Schema
from gramfit._native import core
from gramfit._native.threads import threads_for
from gramfit._options import Options, choice


class Model:
    """A schema and options, with the core's terms and objective. Never changed once made."""

    def __init__(self, schema: Schema, options: Options) -> None:
        self.schema, self.options, self.intercept = schema, options, options.intercept
        categories = schema.categories() if options.degree else []
        # The first term that has a parameter.
        self.first = 0 if self.intercept and not schema.absorbed else 1
        # The terms that `params` and `coef` belong to, in their order.
        self.picks: slice | Indices = slice(self.first, None)
        self.slopes: slice | Indices = slice(1, None)
        self.monomials = monomials(schema.design, schema.levels) if schema.design else []
        self.instrumented = any(each.role == ENDOGENOUS for each in self.monomials)
        if schema.design:
            products = [each.features for each in self.monomials]
            roles = [each.role for each in self.monomials]
            self.terms, self.places = core.chosen_terms(
                categories, products, roles, schema.design.may_rebase
            )
            self.slopes = self.places[np.less(roles, INSTRUMENT)]
            self.picks = np.append(np.intp(0), self.slopes)[self.first :]
            self.n_params = len(self.picks)
        else:
            self.terms = core.Terms(categories, max(options.degree, 1), options.interactions)
            self.n_params = len(self.terms) - self.first
        self.size = len(self.terms)  # the constant included, whether or not it is fitted
        if schema.design and not schema.design.growing:
            self.check_levels()
        if self.instrumented and (options.l2 or options.l1 or options.positive):
            raise ValueError("two-stage least squares takes no penalty and no constraint")
        if not (self.n_params or schema.absorbed):
            raise ValueError("there is nothing to fit: no features, and intercept=False")
        self.objective = core.Objective(
            self.intercept, options.l2, options.l1, options.positive, options.penalize_intercept
        )
        plain = options.degree and not (schema.design or schema.absorbed)
        # The shape of a row of an array that needs no reading, if there can be one.
        self.plain_row = (schema.width,) if plain and set(schema.kinds) == {"number"} else None

    def check_levels(self) -> None:
        """Once all levels are known, whether they are enough for the formula."""
        if self.schema.design:
            check_levels(self.schema.design, self.schema.levels, self.monomials)

    def replace(self, **changes: Any) -> "Model":
        return make_model(self.schema, self.options.replace(**changes))

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way to Dask's workers."""
        return make_model, (self.schema, self.options)

    def alone(self) -> "Model":
        return make_model(self.schema, self.options.alone())

    def absorbing(self, factors: tuple[Hashable, ...]) -> "Model":
        return make_model(self.schema._replace(absorbed=factors), self.options)

    def threads(self, rows: int) -> int:
        """For a pass over so many rows; a job on the Gram has `size` of them."""
        return threads_for(rows * self.size, self.options.threads)

    def read(
        self, X: Any, y: Any = None, weights: Any = None, unknown: str = "raise", **labels: Any
    ) -> Data:
        """Read new rows by the columns and levels of the training data."""
        reader = self.reader(unknown, partial=y is None)
        return self.with_targets(reader.read(as_table(X, self.schema), y, weights, **labels))

    def reader(self, unknown: str, partial: bool) -> Reader:
        lenient = unknown != "raise" and choice("unknown", unknown, ("raise", "nan")) == "nan"
        return Reader(self.options, self.schema, partial, False, lenient)

    def with_targets(self, data: Data) -> Data:
        """Check that any targets are as many as were fitted."""
        if data.targets and (given := data.schema.n_targets) != self.schema.n_targets:
            raise ValueError(f"y has {given} columns, but the fit has {self.schema.n_targets}")
        return data

    def view(self, data: Data) -> Data:
        """What the core needs of the data. Features that a constant model ignores are checked."""
        if self.options.degree:
            return data
        data.check_values(self.options.threads)
        return data._replace(features=())

    def gram(self, data: Data, earlier: core.Gram | None = None) -> core.Gram:
        """The Gram of the rows and any earlier ones. `data` has been through `view`."""
        threads = self.threads(max(data.rows, self.size))
        with data.explained():
            return earlier.plus(data, threads) if earlier else core.gram(data, self.terms, threads)

    def shaped(self, columns: Floats) -> Floats:
        """Drop the last axis, which runs over the targets, if y had none."""
        return columns[...] if self.schema.y_shape else columns[..., 0]

    def term_names(self) -> list[str]:
        """Names such as `a`, `a^2` and `a^2*b`, after "intercept"."""
        if self.schema.design:  # a term that only shifting brings in has no name
            named = dict(zip(self.places.tolist(), self.monomials, strict=True))
            return ["intercept"] + [
                named[t].name if t in named else "" for t in range(1, self.size)
            ]
        features = self.schema.feature_names()
        powers: list[dict[int, int]] = [{}]
        for parent, feature in self.terms.factors():
            powers.append(powers[parent] | {feature: powers[parent].get(feature, 0) + 1})
        return ["intercept"] + [
            "*".join(features[f] + (f"^{k}" if k > 1 else "") for f, k in term.items())
            for term in powers[1:]
        ]

    def param_names(self) -> list[str]:
        names: list[str] = np.array(self.term_names(), object)[self.picks].tolist()
        return names

    def factors(self) -> dict[str, list[int]]:
        """For each categorical column, or each term of a formula, its parameters' places."""
        places: dict[str, list[int]] = {}
        if self.schema.design:
            fitted = (each for each in self.monomials if each.role < INSTRUMENT)
            for j, each in enumerate(fitted, 1 - self.first):
                places.setdefault(each.term, []).append(j)
            for name in list(places):  # "g" stands for "C(g, …)" too
                if wrapped := re.fullmatch(r"C\((\w+)(,[^:]*)?\)", name):
                    places.setdefault(wrapped[1], places[name])
            return places
        for f, (_, column, level) in enumerate(self.schema.features() * (self.size > 1)):
            if level:
                places.setdefault(str(column), []).append(1 + f - self.first)
        return places


_cached_model = lru_cache(maxsize=64)(Model)


def make_model(schema: Schema, options: Options) -> Model:
    """`Model`, cached: building the terms takes longer than a small fit."""
    # Names of other types can be equal and yet print differently, as 1, 1.0 and True do.
    if schema.columns or schema.y_names or schema.absorbed:
        names = chain(
            schema.absorbed,
            schema.columns or (),
            schema.y_names or (),
            *filter(None, schema.levels),
        )
        if not set(map(type, names)) <= {str, int}:
            return Model(schema, options)
    return _cached_model(schema, options)
