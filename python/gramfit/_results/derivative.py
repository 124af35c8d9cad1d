"""The slope of a fit's predictions along one of its columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from gramfit._arrays import Floats
from gramfit._input.data import Data
from gramfit._native import core
from gramfit._results.estimate import Estimate
from gramfit._results.parameter import lacking


def derivative(estimate: Estimate, X: Any, feature: Hashable, unknown: str) -> Floats:
    model = estimate.model
    schema = model.schema
    numeric = {name: f for f, (_, name, level) in enumerate(schema.features()) if not level}
    if schema.columns is None and isinstance(feature, str):
        numeric = dict(zip(schema.feature_names(), numeric.values(), strict=True))
    chosen = numeric[_chosen(list(numeric), feature)]
    data = model.read(X, unknown=unknown)
    data.check_values(model.options.threads)
    out = _slopes(estimate, data, chosen)
    if data.keep is not None:
        out[~data.keep] = np.nan
    return model.shaped(out)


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
    return out
