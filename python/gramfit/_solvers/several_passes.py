"""Fits that read their rows more than once: those with absorbed effects or robust errors."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from gramfit._arrays import Array
from gramfit._input.containers import is_dask
from gramfit._input.data import Data, Reader
from gramfit._input.factors import Factors, united
from gramfit._input.rows import Held, Rows
from gramfit._input.sources import Reread, Source, is_source
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Options
from gramfit._results.estimate import Estimate
from gramfit._results.inference import LEVERAGE_POWERS
from gramfit._results.instruments import as_plain, first_stages, with_zero_target
from gramfit._results.sandwich import sandwich
from gramfit._solvers.absorbed import solve_absorbed
from gramfit._solvers.gram import Sums

_Survey: TypeAlias = tuple[Sums, list[Array]]  # with the keys of each factor


def fit_in_passes(
    options: Options,
    source: Source,
    cov_type: str,
    lags: int | None,
    solve_rows: Callable[[Model, Data, int], Estimate],
) -> Estimate:
    """`source` has the call's arguments, also where its rows are in memory."""
    factors = source.factors or Factors({}, {})
    if factors.absorb:
        options = options.replace(intercept=True)  # the effects hold one in any case
        if LEVERAGE_POWERS.get(cov_type):
            raise ValueError(
                f"{cov_type=} needs the leverages of the dummies, which absorb= never forms; "
                'use "HC1" or "cluster", or name the factors in categorical='
            )
    rows: Rows
    if is_source(source.X, source.y):
        sums, keys = _survey(options, source, "absorb=" if factors.absorb else f"{cov_type=}")
        total, n_dropped, weighted = sums.whole(), sums.n_dropped, sums.weighted
        model = sums.settled().absorbing(tuple(factors.absorb))
        passing = model.alone() if is_dask(source.X) else model
        rows = Reread(source, Reader(options, model.schema, True), (passing.view,), total.rows)
        absorber = core.Absorber(total) if factors.absorb else None
        estimate = None if absorber else sums.solve().warn_of_trouble()
    else:
        data = Reader(options).read(*source[:3], factors=source.factors)
        keys, n_dropped, weighted = _keys_of(data), data.n_dropped, data.weights is not None
        model = passing = make_model(data.schema._replace(absorbed=tuple(factors.absorb)), options)
        rows = Held(table := model.view(data))
        with table.explained():
            threads = model.threads(data.rows)
            absorber = core.Absorber(table, model.terms, threads) if factors.absorb else None
        estimate = None if absorber else solve_rows(model, data, n_dropped)

    known = factors.holding(keys)
    if absorber:
        estimate, rows = solve_absorbed(passing, absorber, rows, factors, known)
        estimate = estimate._replace(model=model, n_dropped=n_dropped, weighted=weighted)
        estimate.warn_of_trouble()
    assert estimate is not None
    if cov_type not in LEVERAGE_POWERS:
        return estimate
    clusters = list(known.clusters.values())
    robust = sandwich(estimate._replace(model=passing), rows, cov_type, lags, clusters)
    if not model.instrumented:
        return estimate._replace(robust=robust)
    rows = rows.through(partial(with_zero_target, model.size))
    of_stage = partial(sandwich, rows=rows, kind=cov_type, lags=lags, clusters=clusters)
    stages = first_stages(estimate._replace(model=passing), of_stage)
    return estimate._replace(robust=robust, first_stages=as_plain(stages))


def _survey(options: Options, source: Source, option: str) -> _Survey:
    """The first reading, which settles the columns and finds the levels."""
    if not source.rereadable():
        raise ValueError(
            f"{option} needs a second pass, but this X can be read only once; pass a table, a list "
            "of batches, a polars lazy frame, an Arrow data set or a Dask collection"
        )
    alone = options.alone() if is_dask(source.X) else options
    sums, keys = source.sum(partial(_survey_block, Sums(alone)), _add_surveys)
    return Sums(options).plus(sums), keys


def _survey_block(empty: Sums, X: Any, y: Any, weights: Any, factors: Factors | None) -> _Survey:
    data = empty.read(X, y, weights, factors)
    return empty.plus_data(data), _keys_of(data)


def _add_surveys(a: _Survey, b: _Survey) -> _Survey:
    return a[0].plus(b[0]), list(map(united, a[1], b[1]))


def _keys_of(data: Data) -> list[Array]:
    return [labels.keys for labels in data.factors.arguments().values()] if data.factors else []
