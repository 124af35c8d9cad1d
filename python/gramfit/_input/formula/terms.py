"""A formula's terms, and the rule by which its factors give up a column."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor as ParsedFactor
from formulaic.parser.types import Term as ParsedTerm

from gramfit._input.design import ENDOGENOUS, FITTED, INSTRUMENT
from gramfit._input.formula.evaluation import is_predefined
from gramfit._input.formula.expressions import Expression, Factor, read_factor

_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.ALL)

Term: TypeAlias = tuple[Factor, ...]

#: A term, its role, and its factors, each with whether it gives up a column.
Scoped: TypeAlias = tuple[Term, int, tuple[tuple[Factor, bool], ...]]


class Terms(NamedTuple):
    targets: tuple[Expression, ...]
    intercept: bool
    exogenous: tuple[Term, ...]
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    absorbed: tuple[tuple[Expression, ...], ...]

    def factors(self) -> list[Factor]:
        terms = self.exogenous + self.endogenous + self.instruments
        return list(dict.fromkeys(factor for term in terms for factor in term))

    def expressions(self) -> list[Expression]:
        return list(
            dict.fromkeys(each for factor in self.factors() for each in factor.expressions())
        )


def name_of(term: Iterable[Factor | Expression]) -> str:
    return ":".join(factor.name for factor in term)


def columns_in_use(formula: str, columns: list[Any], also: list[Any]) -> list[Any]:
    """All of them if a name is misspelt, so that the reader can suggest the nearest."""
    terms = parse(formula, tuple(name for name in columns if isinstance(name, str)))
    expressions = chain(terms.targets, terms.expressions(), *terms.absorbed)
    named = {name for each in expressions for name in each.names}
    if not all(name in columns or is_predefined(name) for name in named):
        return columns
    return [name for name in columns if name in named or name in also]


@lru_cache(maxsize=256)
def parse(text: str, dot: tuple[str, ...] = ()) -> Terms:
    """`dot` lists the columns that "." may stand for."""
    try:
        return _terms_of(
            Formula(text, _parser=_PARSER, _context={"__formulaic_variables_available__": dot})
        )
    except (FormulaicError, NotImplementedError, SyntaxError, ValueError) as error:
        why = str(error).partition("\n")[0]
        raise ValueError(f"the formula {text!r} cannot be read: {why}") from None


def _terms_of(parsed: Any) -> Terms:
    if not isinstance(getattr(parsed, "lhs", None), SimpleFormula) or not len(parsed.lhs):
        raise ValueError('it needs its target before a "~", as in "y ~ x"')
    right, *after = parsed.rhs if isinstance(parsed.rhs, tuple) else (parsed.rhs,)
    stages = getattr(right, "deps", ())
    lists = [*after, *(side for stage in stages for side in (stage.lhs, stage.rhs))]
    if len(after) > 1 or not all(isinstance(each, SimpleFormula) for each in lists):
        raise ValueError('its form is "y ~ x + [endogenous ~ instruments] | absorbed"')
    terms = list(right.root if stages else right)
    exogenous = [term for term in terms if term.origin is None]
    fitted = {factor.expr for term in terms if term.origin is not None for factor in term.factors}
    fitted |= {f"{term}_hat" for stage in stages for term in stage.lhs}
    if any(factor.expr in fitted for term in exogenous for factor in term.factors):
        raise ValueError('products belong inside the brackets, as in "[x + x:w ~ z + z:w]"')
    if any(len(term.factors) > 1 for term in parsed.lhs):
        raise ValueError('a product before the "~" is written I(a * b)')

    def whole(term: Any) -> tuple[Expression, ...]:
        return tuple(Expression.of(f.expr, _is_lookup(f)) for f in term.factors)

    absorbed = tuple(whole(term) for part in after for term in part if term != "1")
    return Terms(
        tuple(whole(term)[0] for term in parsed.lhs),
        any(term == "1" for term in exogenous) or bool(absorbed),
        _read(exogenous),
        _read(term for stage in stages for term in stage.lhs),
        _read(term for stage in stages for term in stage.rhs),
        absorbed,
    )


def _is_lookup(factor: Any) -> bool:
    if factor.eval_method.value == "literal":
        raise ValueError(f"{factor.expr} is no column; a multiple is written I({factor.expr} * x)")
    return bool(factor.eval_method.value == "lookup")


def _read(terms: Iterable[Any]) -> tuple[Term, ...]:
    distinct = dict.fromkeys(term for term in terms if term != "1")
    return tuple(tuple(read_factor(f.expr, _is_lookup(f)) for f in t.factors) for t in distinct)


@lru_cache(maxsize=256)
def scoped(terms: Terms, spanning: frozenset[Factor]) -> list[Scoped]:
    """`spanning` has the factors whose columns add up to the constant."""
    found: list[Scoped] = []
    for role, more in (
        (FITTED, ()),
        (ENDOGENOUS, terms.endogenous),
        (INSTRUMENT, terms.instruments),
    ):
        if role == FITTED or more:
            both = terms.exogenous + more
            pairs = list(zip(both, _reduced(both, terms.intercept, spanning), strict=True))
            own = pairs[len(terms.exogenous) :] if more else pairs
            found += [(term, role, factors) for term, parts in own for factors in parts]
    return found


def _reduced(
    terms: tuple[Term, ...], intercept: bool, spanning: frozenset[Factor]
) -> list[list[tuple[tuple[Factor, bool], ...]]]:
    """Ask formulaic how it would code the terms, on two rows of stand-ins for the factors."""
    codings = [[tuple((factor, False) for factor in term)] for term in terms]
    # Only the terms that have such a factor matter, and those that are the rest of one of them.
    rests = {frozenset(term) - spanning for term in terms if not spanning.isdisjoint(term)}
    # A term that is listed twice is left whole the second time, so that the clash is reported.
    asked = [
        t
        for t, term in enumerate(terms)
        if frozenset(term) - spanning in rests and terms.index(term) == t
    ]
    if not asked:
        return codings
    names = {f: f"f{j}" for j, f in enumerate(dict.fromkeys(f for t in asked for f in terms[t]))}
    rows = {
        name: pd.Categorical([0, 1]) if f in spanning else [0.0, 1] for f, name in names.items()
    }
    listed = [ParsedTerm([ParsedFactor("1", eval_method="literal")])] * intercept
    listed += [
        ParsedTerm([ParsedFactor(names[f], eval_method="lookup") for f in terms[t]]) for t in asked
    ]
    matrix = SimpleFormula(listed, _ordering="none").get_model_matrix(
        pd.DataFrame(rows), output="numpy", na_action="ignore"
    )
    factors = {name: factor for factor, name in names.items()}
    for t, row in zip(asked, matrix.model_spec.structure[intercept:], strict=True):
        parts = (part.factors for part in row.scoped_terms)
        codings[t] = [tuple((factors[f.factor.expr], f.reduced) for f in part) for part in parts]
    return codings
