"""The slope of a fit's predictions along one of its columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from gramfit._arrays import Floats
from gramfit._input.arguments import as_table
from gramfit._input.data import Data
from gramfit._input.design import Design
from gramfit._native import core
from gramfit._results.estimate import Estimate
from gramfit._results.parameter import lacking


def derivative(estimate: Estimate, X: Any, feature: Hashable, unknown: str) -> Floats:
    model = estimate.model
    schema = model.schema
    if schema.design:
        return _through_formula(estimate, schema.design, as_table(X, schema), feature, unknown)
    numeric = {name: f for f, (_, name, level) in enumerate(schema.features()) if not level}
    if schema.columns is None and isinstance(feature, str):
        numeric = dict(zip(schema.feature_names(), numeric.values(), strict=True))
    chosen = numeric[_chosen(list(numeric), feature)]
    data = model.read(X, unknown=unknown)
    data.check_values(model.options.threads)
    return model.shaped(_slopes(estimate, data, chosen))


def _through_formula(
    estimate: Estimate, design: Design, X: Any, feature: Hashable, unknown: str
) -> Floats:
    """The chain rule, over the features that are made of the column."""
    from gramfit._input.formula.rates import rates

    model, schema = estimate.model, estimate.model.schema
    levelled = {n for n, own in zip(schema.columns or (), schema.levels, strict=True) if own}
    numeric: list[Hashable] = [name for name in design.inputs if name not in levelled]
    along = str(_chosen(numeric, feature))
    data = model.read(X, unknown=unknown)
    data.check_values(model.options.threads)
    changing = rates(model.options.formula or "", design, X, along)
    parts = [
        _slopes(estimate, data, f) * np.reshape(changing[name], (-1, 1))
        for f, (_, name, level) in enumerate(schema.features())
        if name in changing and not level
    ]
    if not parts:
        raise ValueError(
            f"the formula takes {along!r} only in steps, so there is no slope along it"
        )
    return model.shaped(np.sum(parts, axis=0))


def _chosen(names: list[Hashable], feature: Hashable) -> Hashable:
    if feature is None and len(names) != 1:
        raise ValueError(f"say with feature= along which column: the fit has {names[:20]}")
    if feature is not None and feature not in names:
        raise ValueError(lacking(list(map(str, names)), str(feature), "numeric column"))
    return names[0] if feature is None else feature


def _slopes(estimate: Estimate, data: Data, feature: int) -> Floats:
    model = estimate.model
    out = np.zeros((data.rows, model.schema.n_targets), order="F")
    if model.options.degree:
        core.slopes(estimate.solution, feature, data, out, model.threads(data.rows))
    if data.keep is not None:
        out[~data.keep] = np.nan
    return out
