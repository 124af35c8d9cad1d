"""SGD on an iterable of batches, one step for each."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gramfit._input.containers import in_batch, progress_bar
from gramfit._input.data import Data
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Options, Schedule
from gramfit._results.estimate import Estimate
from gramfit._results.fit import Fit
from gramfit._solvers.gram import Sums
from gramfit._solvers.schedule import for_core, to_fit

_NO_ROWS = "there are no rows to fit: the batches hold none, or none has weight"


class _Textbook:
    """The recursion at a given learning rate."""

    def __init__(self, model: Model, schedule: Schedule) -> None:
        self._model = model
        self._run = core.Textbook(model.terms, model.objective, for_core(schedule, model))
        self._seen_weight = False

    def step(self, data: Data) -> bool:
        self._last = self._model.view(data)
        if not self._seen_weight:
            live = data.live()
            self._seen_weight = live is None or bool(live.any())
        with self._last.explained():
            return self._run.step(self._last, self._model.threads(data.rows))

    def finish(self) -> "core.Run":
        if not self._seen_weight:
            raise ValueError(_NO_ROWS)
        return self._run.finish(self._last)


class _Whitened:
    """Steps whitened by the Gram of all batches so far.

    A stream may be sorted or drift, so no early part of it can stand for the rest. The step
    w ← w − (ΣAᵀA)⁻¹·g needs no such sample, and lands on the least-squares fit to the batches so
    far. So it is taken by solving, and only when someone looks.
    """

    def __init__(self, model: Model, schedule: Schedule) -> None:
        self._sums, self._model, self._schedule = Sums(model.options), model, schedule
        for_core(schedule, model)  # checks init and the history's size before any work
        self._steps, self._converged = 0, False
        self._history: list[tuple[Any, Any, Any]] = []

    def step(self, data: Data) -> bool:
        part = self._sums.of(data)
        if part.n_rows:
            self._last = part
            if self._look(self._schedule.gradient_tol):
                self._converged = True
                return False
            self._steps += 1
        self._sums = self._sums.plus(part)
        return self._steps < self._schedule.max_iter

    def finish(self) -> "core.Run":
        at_start = self._converged and not self._steps
        solution = self._probe()[0] if at_start else self._fit().solution
        if not self._converged:
            self._look(None)
        columns = [np.concatenate(column) for column in zip(*self._history, strict=True)] or [
            np.empty(0)
        ] * 3
        return solution, self._converged, self._steps, (columns[0], columns[1], columns[2])

    def _fit(self) -> Estimate:
        return self._sums.solve(l2=self._model.options.l2 * self._steps)

    def _probe(self) -> "core.Run":
        """Measure the latest batch at the present parameters, by a descent of no steps."""
        init = Fit(self._fit()).params if self._steps else self._schedule.init
        probe = for_core(replace(self._schedule, init=init, max_iter=0, record=1), self._model)
        return core.gradient_descent(self._last.whole(), self._model.objective, probe, int)

    def _look(self, gradient_tol: float | None) -> bool:
        """Add to the history if a row is due, and say whether the gradient is small enough."""
        schedule = self._schedule
        recorded = schedule.record and self._steps % schedule.record == 0
        if not recorded and gradient_tol is None:
            return False
        row = self._probe()[3]
        if recorded:
            self._history.append(row)
        return gradient_tol is not None and bool(row[1][0] <= gradient_tol)


def sgd_on_batches(
    stream: Iterable[tuple[Any, Any, Any]], options: Options, schedule: Schedule, progress: bool
) -> Fit:
    solver: _Textbook | _Whitened | None = None
    exhausted, seen = False, Sums(options)  # it settles the columns and counts, and sums nothing
    with progress_bar(progress, None, " steps") as report:
        for index, batch in enumerate(stream):
            with in_batch(index):
                data = seen.read(*batch)
                if data.rows == 0:
                    continue
                model = make_model(data.schema, options)
                if seen.model and (
                    why := seen.model.schema.difference(data.schema, options.degree)
                ):
                    raise ValueError(f"it does not match the earlier batches: {why}")
                seen = seen.plus(
                    Sums(options, model, None, data.n_dropped, data.weights is not None)
                )
                solver = solver or (_Textbook if schedule.learning_rate else _Whitened)(
                    model, schedule
                )
                going = solver.step(data)
            report(index + 1)
            if not going:
                break
        else:
            exhausted = True
    if solver is None:
        raise ValueError(_NO_ROWS)
    run = solver.finish()
    if exhausted and not schedule.learning_rate and schedule.gradient_tol is None:
        run = (run[0], True, *run[2:])  # it is the exact fit to all of the batches
    return to_fit(run, schedule, seen, "sgd", end="batches", reached=exhausted)
