"""A fit's residuals on other rows, which are in memory or come in blocks."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats
from gramfit._input.data import Data
from gramfit._input.rows import Rows
from gramfit._input.sources import Reread, Source, is_source
from gramfit._model import Model
from gramfit._native import core
from gramfit._results import storage
from gramfit._results.estimate import Estimate

_NO_TERMS = core.Terms([], 1, False)


class Portable:
    """Holds an estimate, and pickles as a `Fit` does, for the way to Dask's workers."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (type(self), storage.fit_state(self.estimate))


def _arrived(kind: type[Portable], state: storage.State) -> Portable:
    return kind(storage.restore_fit(state))


class Measures(NamedTuple):
    residuals: Floats  # their norms
    targets: core.Gram  # of y alone

    def plus(self, other: "Measures") -> "Measures":
        if not (self.targets.rows and other.targets.rows):
            return self if self.targets.rows else other
        targets = core.merge([self.targets, other.targets], _NO_TERMS, 1)
        return Measures(np.hypot(self.residuals, other.residuals), targets)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.residuals, core.state_of(self.targets))


def _restored(residuals: Floats, state: storage.State) -> Measures:
    return Measures(residuals, core.restore_gram(state, _NO_TERMS))


class _Meter(Portable):
    def __call__(self, data: Data) -> Measures:
        estimate, data = self.estimate, self.estimate.model.view(data)
        threads, unexplained = estimate.model.threads(data.rows), data
        with data.explained():
            if estimate.absorbed:
                rest = data.dense(*data.targets) - estimate.absorbed.offsets(data)
                unexplained = data._replace(targets=(rest,))
            residuals = estimate.solution.measure(unexplained, threads)
        return Measures(residuals, core.targets_gram(data, threads))

    def checked(self, lenient: bool, data: Data) -> Data:
        return self.estimate.with_known_levels(self.estimate.model.with_targets(data), lenient)


def measure(
    estimate: Estimate, X: Any, y: Any, weights: Any, unknown: str, absorb: Any
) -> Measures:
    model = estimate.model
    y = model.options.formula if y is None else y
    if is_source(X, y):
        meter, reader = _Meter(estimate), model.reader(unknown, partial=True)
        source = Source(X, y, weights, estimate.factors(X, absorb))
        rows = Reread(source, reader, (partial(meter.checked, reader.lenient),))
        return rows.sum(meter, Measures.plus)
    measures = _Meter(estimate)(estimate.read_labelled(X, y, weights, unknown, absorb))
    if measures.targets.rows == 0:
        raise ValueError("no rows are left to score: each is missing or has zero weight")
    return measures


def targets_gram(rows: Rows, model: Model) -> core.Gram:
    return rows.sum(partial(_of_targets, model), Measures.plus).targets


def _of_targets(model: Model, data: Data) -> Measures:
    gram = core.targets_gram(data._replace(within=None), model.threads(data.rows))
    return Measures(np.zeros(0), gram)
