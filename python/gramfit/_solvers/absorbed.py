"""Least squares with the effects of some factors absorbed: the passes that the core asks for."""

import copyreg
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from gramfit._arrays import Array, Mask
from gramfit._input.data import Data
from gramfit._input.factors import Factors, Within, coded, located, names_columns
from gramfit._input.rows import Rows
from gramfit._model import Model
from gramfit._native import core
from gramfit._results.effects import Absorbed
from gramfit._results.estimate import Estimate
from gramfit._results.measure import targets_gram


def solve_absorbed(
    model: Model, absorber: core.Absorber, rows: Rows, given: Factors, known: Factors
) -> tuple[Estimate, Rows]:
    """Return the fit, and the rows as it saw them: less their effects, and without singletons.

    `given` has the factors as they were passed, and `known` the keys of each.
    """
    levels = list(known.absorb.values())
    threads = model.threads(sum(map(len, levels)))
    rows = rows.through(partial(_with_codes, levels))
    incidence, sums = rows.sum(partial(_first_pass, model, absorber.basis), _add_first_passes)
    absorber.start(incidence, sums, threads)

    counts, remaining, n_singletons, components = incidence.census()
    if not remaining.any():
        raise ValueError(
            "no rows are left to fit: each is alone in a level of an absorbed factor, or becomes "
            "so once those that are have been left out"
        )
    ends = list(accumulate(map(len, levels)))[:-1]
    seen, shared = np.split(counts > 0, ends), np.split(remaining > 0, ends)
    counted = rows.through(partial(_without_singletons, shared)) if n_singletons else rows
    if n_singletons:
        absorber.count_only(targets_gram(counted, model))

    gram = None
    while gram is None:
        of_data = partial(_next_pass, model, absorber.basis, absorber.precision)
        sums = _less_effects(rows, absorber).sum(of_data, _add_passes)
        gram = absorber.take(sums, threads)
    solution = absorber.solve(gram, model.objective, model.threads(model.size))

    values = np.split(absorber.fitted_effects(solution).T, ends)
    absorbed = Absorbed(
        [value if names_columns(value) else None for value in given.absorb.values()],
        [keys if mask.all() else keys[mask] for keys, mask in zip(levels, seen, strict=True)],
        [v if mask.all() else v[mask] for v, mask in zip(values, seen, strict=True)],
        [int(np.count_nonzero(mask)) for mask in shared],
        components,
        n_singletons,
        absorber.total_norms(),
    )
    return Estimate(solution, model, absorbed=absorbed), _less_effects(counted, absorber)


def _with_codes(levels: list[Array], data: Data) -> Data:
    labels = data.factors.absorb.values() if data.factors else ()
    pairs = zip(labels, levels, strict=True)
    return data._replace(within=Within(tuple(coded(located(*p), len(p[1])) for p in pairs)))


def _without_singletons(shared: list[Mask], data: Data) -> Data:
    for mask, (codes, _) in zip(shared, data.within.factors if data.within else (), strict=True):
        data = data if mask.all() else data.only(mask[codes])
    return data


def _less_effects(rows: Rows, absorber: core.Absorber) -> Rows:
    low = absorber.low if absorber.low.size else None
    return rows.through(partial(_with_effects, absorber.high, low, tuple(absorber.explained)))


def _with_effects(high: Any, low: Any, explained: tuple[int, ...], data: Data) -> Data:
    high, low = (part if part is None else np.asfortranarray(part) for part in (high, low))
    return data._replace(within=data.within and Within(data.within.factors, high, low, explained))


def _first_pass(model: Model, basis: Any, data: Data) -> tuple[core.Incidence, core.WithinSums]:
    incidence = core.Incidence(data, basis[1], model.threads(data.rows))
    return incidence, _next_pass(model, basis, 0, data)


def _add_first_passes(a: Any, b: Any) -> tuple[core.Incidence, core.WithinSums]:
    return a[0].plus(b[0]), a[1].plus(b[1])


def _next_pass(model: Model, basis: Any, precision: int, data: Data) -> core.WithinSums:
    return core.WithinSums(data, model.terms, basis, precision, model.threads(data.rows))


def _add_passes(a: core.WithinSums, b: core.WithinSums) -> core.WithinSums:
    return a.plus(b)


def _departing(sums: Any) -> tuple[Any, ...]:
    """A worker may have the core of another instruction set, so sums travel as plain data."""
    return _arrived, (type(sums).__name__, sums.state())


def _arrived(name: str, state: list[Any]) -> Any:
    return getattr(core, name)(state)


copyreg.pickle(core.Incidence, _departing)
copyreg.pickle(core.WithinSums, _departing)
