"""A call's arguments when a formula says which columns are features and targets."""

import re
from collections.abc import Hashable
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    SASContrasts,
    TreatmentContrasts,
)
from formulaic.utils.sentinels import UNSET

from gramfit._arrays import Mask
from gramfit._errors import warn
from gramfit._input import frames
from gramfit._input.arguments import Arguments
from gramfit._input.columns import Column, column_labels, is_table, plain_view
from gramfit._input.containers import is_frame, is_name
from gramfit._input.design import Base, Design, Part, freeze, thaw
from gramfit._input.fields import Field
from gramfit._input.formula.evaluation import Coded, Evaluator, as_series, is_predefined
from gramfit._input.formula.expressions import Expression, Factor
from gramfit._input.formula.terms import Terms, name_of, parse, scoped
from gramfit._input.labels import Labels
from gramfit._input.schema import Schema, kind_at, place_of
from gramfit._options import listed_levels

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_ACROSS_ROWS = " across rows"  # a key of the state, which no expression has


class FormulaArguments(Arguments):
    """The features are the columns that the formula's terms are products of.

    `y` is the formula itself, unless the targets are given apart or not wanted.
    """

    def __init__(
        self, formula: str, X: Any, others: dict[str, Any], piece: bool, lenient: bool
    ) -> None:
        """The rows may be one `piece` of those that are fitted. `lenient` is the reader's."""
        if not (is_frame(X) and is_table(X)):
            raise TypeError(f"a formula needs its data as a data frame, not {type(X).__name__}")
        self._formula, self._piece, self._lenient = formula, piece, lenient
        self._wants_y = others["y"] is not None
        self._has_targets = isinstance(others["y"], str) and others["y"] == formula
        # An absorbed factor that is an expression is passed by its name, as a column would be.
        self._absorbed = {each.name: each for term in parse(formula).absorbed for each in term}
        self._computed = {
            argument: names
            for argument, value in others.items()
            if argument.startswith("absorb") and is_name(value)
            for names in [value if isinstance(value, list) else [value]]
            if all(name in self._absorbed for name in names)
        }
        withheld = dict.fromkeys([*self._computed, *["y"] * self._has_targets])
        super().__init__(X, others | withheld, ())
        self._declared: dict[Hashable, Any] = {}
        self._variables: dict[Hashable, Column] = {}
        self._codings: dict[Expression, Coded | None] = {}

    def features(
        self, categorical: dict[Hashable, Any] | None, like: Schema | None
    ) -> tuple[list[Field | Labels], Schema, int]:
        known = like.design if like else None
        terms, dot = self._terms(known)
        table = self._columns["X"][0]
        evaluate = self._evaluate = Evaluator(
            table, thaw(known.state) if known else {}, self._weighed
        )
        self._like, self._listed = like, categorical or {}
        for name in () if like else self._listed:
            evaluate.inputs(Expression.of(str(name), lookup=True))
        regressors = terms._replace(instruments=())
        inputs = tuple(dict.fromkeys(chain(*map(evaluate.inputs, regressors.expressions()))))
        if like and not self._piece and not (self._wants_y and self._holds_all(terms)):
            terms = regressors  # new rows need no instruments
        expressions = [*terms.expressions(), *self._read_targets(terms), *self._read_absorbed()]
        self._needed = {name for each in expressions for name in evaluate.inputs(each)}
        spanning = frozenset(filter(self._spans_intercept, terms.factors()))
        blocks = tuple(
            (name_of(term), role, tuple(self._part(*factor) for factor in factors))
            for term, role, factors in scoped(terms, spanning)
        )
        self._check_rows_stand_alone(expressions)

        self._features = self._variables
        for j, name in enumerate(like.columns or () if like else ()):
            if like and name not in self._variables:
                self._variables[name] = _stand_in(like, j, evaluate.rows)
        fields, schema, rows = super().features(self._declared, like)
        if like:
            return fields, schema, rows
        for name, field in zip(self._variables, fields, strict=True):
            if isinstance(field, Labels) and name in table and name not in self._listed:
                _refuse_numbers_as_text(field, table[name], name)
        weights = self._values.get("weights")
        named = weights if isinstance(weights, str) else None
        design = Design(blocks, inputs, dot, freeze(evaluate.state), named, self._piece)
        return fields, schema._replace(design=design), rows

    def _terms(self, known: Design | None) -> tuple[Terms, tuple[str, ...]]:
        """With the columns that "." stands for, which are those that have no other use."""
        terms = parse(self._formula, known.dot if known else ())
        if known or "." not in self._formula:
            return terms, known.dot if known else ()
        absorbed = {name for term in terms.absorbed for each in term for name in each.names}
        dot = tuple(n for n in self._features if isinstance(n, str) and n not in absorbed)
        whole = parse(self._formula, dot)
        return whole, dot if whole != terms else ()

    def _weighed(self) -> Mask | None:
        if "weights" not in self._values:
            return None
        given = self._columns["weights"][0].values() if "weights" in self._columns else ()
        weights = as_series(*given) if len(given) == 1 else self._values["weights"]
        weighed: Mask = np.ravel(weights) != 0
        return weighed if len(weighed) == self._evaluate.rows else None

    def _holds_all(self, terms: Terms) -> bool:
        names = (name for each in terms.expressions() for name in each.names)
        return all(name in self._evaluate.table or is_predefined(name) for name in names)

    def _read_targets(self, terms: Terms) -> tuple[Expression, ...]:
        if not self._has_targets:
            return ()
        columns: dict[Hashable, Column] = {}
        for target in terms.targets:
            if (value := self._evaluate(target)).coded:
                raise ValueError(f"the target {target.name} must hold numbers, not levels")
            columns |= {target.name + suffix: each for suffix, each in value.columns.items()}
        self._columns["y"] = columns, len(columns) > 1
        return terms.targets

    def _read_absorbed(self) -> list[Expression]:
        for argument, names in self._computed.items():
            columns: dict[Hashable, Column] = {}
            for name in names:
                if "" not in (value := self._evaluate(self._absorbed[name])).columns:
                    raise ValueError(f"{name} has several columns, so it cannot be absorbed")
                columns[name] = value.columns[""]
            self._values[argument], self._columns[argument] = names, (columns, False)
        return [self._absorbed[name] for name in chain(*self._computed.values())]

    def _coding(self, expression: Expression) -> Coded | None:
        """How a categorical expression is coded; None for any other."""
        if expression not in self._codings:
            self._codings[expression] = self._find_coding(expression)
        return self._codings[expression]

    def _find_coding(self, expression: Expression) -> Coded | None:
        value = self._evaluate(expression)
        listed = self._listed.get(expression.labels or expression.name)
        if value.coded or "" not in value.columns:
            coded = value.coded
            return coded._replace(levels=listed) if coded and coded.levels is None else coded
        if like := self._like:
            levels = dict(zip(like.columns or (), like.levels, strict=True))
            return Coded(None, None, listed) if levels.get(expression.name) is not None else None
        labels = expression.name in self._listed or _holds_labels(value.columns[""])
        return Coded(None, None, listed) if labels else None

    def _spans_intercept(self, factor: Factor) -> bool:
        if not factor.whole:
            return False
        coded = self._coding(factor.whole)
        return coded.spans_intercept if coded else bool(self._evaluate(factor.whole).redundant)

    def _variable(self, name: str, column: Column) -> int:
        self._variables.setdefault(name, column)
        return list(self._variables).index(name)

    def _number(self, expression: Expression, within: str) -> int:
        columns = self._evaluate(expression).columns
        if "" not in columns or self._coding(expression):
            raise ValueError(
                f"in {within}, {expression.name} is not one column of numbers; "
                'to multiply the columns of factors, use ":"'
            )
        return self._variable(expression.name, columns[""])

    def _part(self, factor: Factor, reduced: bool) -> Part:
        name, expression = factor.name, factor.whole
        if expression is None:
            products = (
                (label, tuple(self._number(each, name) for each in bases))
                for label, bases in factor.products
            )
            return name, None, tuple(products)
        value, coded = self._evaluate(expression), self._coding(expression)
        if coded is None:
            columns = {
                s: c for s, c in value.columns.items() if not reduced or s != value.redundant
            }
        elif isinstance(contrasts := _contrasts(coded, name), TreatmentContrasts):
            self._declared[expression.name] = _levels(coded, name)
            column = self._variable(expression.name, value.columns[""])
            return name, column, _base(contrasts) if reduced else None
        else:
            columns = self._contrast_columns(expression, coded, contrasts, reduced)
        labelled = (
            (name + s, (self._variable(expression.name + s, c),)) for s, c in columns.items()
        )
        return name, None, tuple(labelled)

    def _contrast_columns(
        self, expression: Expression, coded: Coded, contrasts: Any, reduced: bool
    ) -> dict[str, Column]:
        """Contrasts other than dummies are evaluated into arrays."""
        name, column = expression.name, self._evaluate(expression).columns[""]
        place, state, key = place_of("X", name), self._evaluate.state, f" levels of {name}"
        labels = column_labels(column, place)
        live = self._weighed()
        for each in self._needed:
            present = as_series(self._evaluate.table[each]).notna().to_numpy()
            live = present if live is None else live & present
        levels = state.get(key) or _levels(coded, name)
        if levels is None:
            if self._piece and not frames.lists_levels(frames.wrapped(column)):
                raise ValueError(
                    f"one chunk cannot tell all the levels of {name}; list them with levels="
                )
            levels = tuple((labels if self._piece else labels.only_seen(live)).keys.tolist())
        state[key] = levels
        if self._lenient:
            seen = labels.within(levels)
            self.usable = seen if self.usable is None else seen & self.usable
            live = seen if live is None else live & seen
        codes = labels.among(levels, place, live)
        matrix = np.asarray(contrasts.get_coding_matrix(list(levels), reduced), np.float64)
        form = contrasts.get_factor_format(levels, reduced_rank=reduced)
        fields = contrasts.get_coding_column_names(list(levels), reduced_rank=reduced)
        return {
            form.format(name="", field=field): np.append(values, np.nan)[codes]
            for field, values in zip(fields, matrix.T, strict=True)
        }

    def _check_rows_stand_alone(self, expressions: list[Expression]) -> None:
        """An expression that looks at other rows means something else in each frame."""
        evaluate = self._evaluate
        if self._like and not self._piece:
            for name in evaluate.state.get(_ACROSS_ROWS, ()):
                warn(
                    f"{name} depends on the other rows of the frame, and is evaluated afresh on "
                    "these; center() and scale() would remember those that were fitted",
                    UserWarning,
                )
            return
        across = [
            each for each in dict.fromkeys(expressions) if each.code and evaluate.spans_rows(each)
        ]
        for each in expressions if self._piece else ():
            if each in across or evaluate.is_stateful(each):
                raise ValueError(
                    f"{each.name} depends on all of the rows, but these come in pieces; fit a "
                    "frame that is in memory, or compute it as a column first"
                )
        if names := [each.name for each in across if not each.is_lag]:
            evaluate.state[_ACROSS_ROWS] = names


def _stand_in(schema: Schema, j: int, rows: int) -> Column:
    """Any valid values for one of a fit's columns, which has no part in its predictions."""
    if levels := schema.levels[j]:
        return pd.Series(pd.Categorical.from_codes(np.zeros(rows, np.int8), [levels[0]]))
    kind = kind_at(schema.kinds, j)
    return pd.Series(np.zeros(rows, {"date": "M8[s]", "duration": "m8[s]"}.get(kind, "?")))


def _holds_labels(column: Column) -> bool:
    if plain_view(column) is not None:
        return False
    series = frames.wrapped(column)
    return series.dtype == nw.String or frames.is_categorical(series)


def _refuse_numbers_as_text(labels: Labels, column: Column, name: Hashable) -> None:
    """Such a column is usually one of numbers that a stray entry made a reader take for text."""
    keys = labels.keys.tolist()
    numbers = np.array([isinstance(key, str) and bool(_NUMBER.fullmatch(key)) for key in keys])
    if not numbers.any() or frames.is_categorical(frames.wrapped(column)):
        return
    if numbers.mean() > 0.5 or numbers[labels.codes[labels.codes >= 0]].mean() > 0.5:
        odd = "" if numbers.all() else f", beside {keys[numbers.argmin()]!r}"
        raise TypeError(
            f"{place_of('X', name)} holds text that is mostly numbers{odd}; convert it to numbers, "
            f"or write C({name}) if they are levels"
        )


def _contrasts(coded: Coded, name: str) -> Any:
    given = TreatmentContrasts if coded.contrasts is None else coded.contrasts
    given = given() if isinstance(given, type) and issubclass(given, Contrasts) else given
    if isinstance(given, Contrasts):
        return given
    if not isinstance(given, dict | list | tuple | np.ndarray):
        raise ValueError(
            f"in {name}, {given!r} is no contrast, such as contr.sum or Treatment('a')"
        )
    return CustomContrasts(given)


def _base(contrasts: Any) -> Base:
    if contrasts.base is not UNSET:
        return (contrasts.base,)
    return -1 if isinstance(contrasts, SASContrasts) else 0


def _levels(coded: Coded, name: str) -> tuple[Hashable, ...] | None:
    return None if coded.levels is None else listed_levels({name: coded.levels})[name]
