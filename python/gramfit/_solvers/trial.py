"""Rows on which many models are tried: the steps of any cross-validation."""

from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats
from gramfit._input.data import Data, Reader
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._native.threads import thread_count
from gramfit._options import Options
from gramfit._results.estimate import Estimate
from gramfit._results.fit import Fit
from gramfit._solvers.exact import solve_rows
from gramfit._solvers.folds import held_out


class LeftOut(NamedTuple):
    """Under the fits without each row. The first axes run over the degrees and the penalties."""

    errors: Floats  # × rows: w·r², averaged over the targets
    residuals: Floats  # × targets × rows: √w·r; with no targets, unless they were asked for
    whole: core.Gram | None  # of all rows, if that was summed on the way


class Trial(NamedTuple):
    widest: Model
    data: Data
    table: Data  # as the core reads it
    targets: core.Gram  # of y alone
    threads: int

    @staticmethod
    def of(X: Any, y: Any, weights: Any, options: Options, labels: Any = None) -> "Trial":
        """`options` are those of the highest degree, without penalties."""
        data = Reader(options).read(X, y, weights, folds=labels)
        widest = make_model(data.schema, options)
        table, threads = widest.view(data), thread_count(options.threads)
        with (without_x := table._replace(features=())).explained():
            targets = core.targets_gram(without_x, threads)
        _check_range(targets)
        return Trial(widest, data, table, targets, threads)

    def grid(self, l2s: list[float], l1s: list[float], degrees: Any = None) -> core.Grid:
        widest = self.widest
        models = [widest] if degrees is None else [widest.replace(degree=d) for d in degrees]
        return core.Grid([m.terms for m in models], widest.terms, l2s, l1s, widest.objective)

    def held_out(self, grid: core.Grid, folds: Any, seed: int = 0) -> "core.HeldOut":
        with self.table.explained():
            return held_out(grid, self.table, folds, seed, self.threads)

    def leave_one_out(self, l2s: list[float], degrees: Any = None, each: bool = False) -> LeftOut:
        """With `each`, the residuals of each target too."""
        if self.targets.rows < 2:
            raise ValueError("leave-one-out needs at least two rows with weight")
        rising, position = np.unique(l2s, return_inverse=True)
        fits, rows = (1 if degrees is None else len(degrees), len(rising)), self.data.rows
        errors = np.empty((*fits, rows))
        residuals = np.empty((*fits, self.data.schema.n_targets * each, rows))
        with self.table.explained():
            grid = self.grid(rising.tolist(), [0], degrees)
            outputs = errors.reshape(-1, rows).T, residuals.reshape(-1, rows).T
            whole = core.leave_one_out(self.table, grid, *outputs, self.threads)
        if np.array_equal(rising, l2s):
            return LeftOut(errors, residuals, whole)
        return LeftOut(errors[:, position], residuals[:, position], whole)

    def fit(self, whole: core.Gram | None, **chosen: Any) -> Fit:
        """To all rows: from their Gram, if validation has left one."""
        model, data = self.widest.replace(**chosen), self.data
        if not whole:
            return Fit(solve_rows(model, data, data.n_dropped))
        gram = core.merge([whole], model.terms, self.threads)
        solution = gram.solve(model.objective, self.threads)
        estimate = Estimate(solution, model, data.n_dropped, data.weights is not None)
        return Fit(estimate.warn_of_trouble())


def _check_range(targets: core.Gram) -> None:
    """Squared errors that overflow or underflow would all tie, and the first would be chosen."""
    if targets.rows == 0:
        raise ValueError("no rows are left to fit: each is missing or has zero weight")
    spread = np.max(targets.target_norms()) / np.sqrt(targets.total_weight())
    if spread > 1e140 or 0 < spread < 1e-140:
        raise ValueError(f"y varies by {spread:.1e}, too extreme for squared errors; rescale it")
