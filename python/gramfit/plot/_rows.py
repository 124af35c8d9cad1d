"""The user's rows as plain columns, read by the same rules as a fit reads them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gramfit._arrays import Floats
from gramfit._input.data import Data, Reader
from gramfit._model import Model
from gramfit._options import Options, choice, integer
from gramfit._results.fit import Fit, estimate_of
from gramfit._results.fits import Fits, estimates_of

Target: TypeAlias = int | str


def model_of(fit: Fit | Fits) -> Model:
    return (estimate_of(fit) if isinstance(fit, Fit) else estimates_of(fit)).model


def target_index(names: list[str], target: Target) -> int:
    if isinstance(target, str):
        return names.index(choice("target", target, tuple(names)))
    return integer("target", target, 0, len(names) - 1)


def for_target(fit: Fit | Fits, values: Floats, target: Target, axis: int = -1) -> Floats:
    """One target's part of a result that has an axis over the targets only if y had one."""
    schema = model_of(fit).schema
    index = target_index(schema.target_names(), target)
    return np.take(values, index, axis) if schema.y_shape else values


class Rows(NamedTuple):
    """Each method returns only the rows that are not missing and have weight."""

    data: Data
    live: Any  # a mask, or a slice of all rows
    target: int
    target_name: str

    @staticmethod
    def read(
        fit: Fit | None, X: Any, y: Any, weights: Any, target: Target, needs_y: bool = True
    ) -> "Rows":
        """After a formula, the frame holds the target too."""
        options = Options(missing="drop") if fit is None else estimate_of(fit).model.options
        if y is None and needs_y:
            y = options.formula
        data = (Reader(options) if fit is None else estimate_of(fit)).read(X, y, weights)
        data.check_values(options.threads)
        schema, live = data.schema, data.live()
        if data.rows == 0 or (live is not None and not live.any()):
            raise ValueError("no rows are left to plot: each is missing or has zero weight")
        names = schema.target_names() if fit is None else fit.target_names
        index = target_index(names, target)
        return Rows(data, slice(None) if live is None else live, index, names[index])

    def features(self) -> Floats:
        return self._kept(self.data.dense(*self.data.features))

    def observed(self) -> Floats:
        return self._kept(self.data.dense(*self.data.targets)[:, self.target])

    def predicted(self, fit: Fit) -> Floats:
        return self._kept(estimate_of(fit).predict(self.data)[:, self.target])

    def weighted(self, residuals: Floats) -> Floats:
        """√w·r, which has one variance in every row if the weights are precisions."""
        if self.data.weights is None:
            return residuals
        return residuals * np.sqrt(self._kept(self.data.dense(self.data.weights)[:, 0]))

    def _kept(self, values: Floats) -> Floats:
        kept: Floats = values[self.live]
        return kept
