"""SGD on an iterable of batches, one step for each."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gramfit import _core
from gramfit._batches import in_batch
from gramfit._data import Data
from gramfit._errors import BadValue
from gramfit._fit import Fit
from gramfit._gram import Gram
from gramfit._model import Model, make_model
from gramfit._options import threads_for
from gramfit._progress import progress_bar
from gramfit._schedule import Schedule

_NO_ROWS = "there are no rows to fit: the batches hold none, or none has weight"


class _Textbook:
    """The recursion at a given learning rate."""

    def __init__(self, gram: Gram, model: Model, schedule: Schedule) -> None:
        self._gram, self._model = gram, model
        self._run = _core.Textbook(model.terms, model.objective, schedule.for_core(model))
        self._seen_weight = False

    def step(self, data: Data) -> bool:
        gram, self._last = self._gram, self._model.view(data)
        gram._n_dropped += data.n_dropped
        gram._weighted |= data.weights is not None
        if not self._seen_weight:
            live = data.live()
            self._seen_weight = live is None or bool(live.any())
        try:
            return self._run.step(
                self._last, threads_for(data.rows * self._model.size, gram._threads)
            )
        except BadValue as bad:
            raise self._last.explain(bad) from None

    def finish(self) -> "_core.Run":
        if not self._seen_weight:
            raise ValueError(_NO_ROWS)
        return self._run.finish(self._last)


class _Whitened:
    """Steps whitened by the Gram of all batches so far.

    A stream may be sorted or drift, so no early part of it can stand for the rest. The step
    w ← w − (ΣAᵀA)⁻¹·g needs no such sample, and lands on the least-squares fit to the batches so
    far. So it is taken by solving, and only when someone looks.
    """

    def __init__(self, gram: Gram, model: Model, schedule: Schedule) -> None:
        self._gram, self._model, self._schedule = gram, model, schedule
        schedule.for_core(model)  # checks init and the history's size before any work
        self._steps, self._converged = 0, False
        self._history: list[tuple[Any, Any, Any]] = []

    def step(self, data: Data) -> bool:
        part = self._gram._of(data)
        if part.n_rows:
            self._last = part
            if self._look(self._schedule.gradient_tol):
                self._converged = True
                return False
            self._steps += 1
        self._gram._absorb(part)
        return self._steps < self._schedule.max_iter

    def finish(self) -> "_core.Run":
        at_start = self._converged and not self._steps
        solution = self._probe()[0] if at_start else self._fit()._solution
        if not self._converged:
            self._look(None)
        columns = [np.concatenate(column) for column in zip(*self._history, strict=True)] or [
            np.empty(0)
        ] * 3
        return solution, self._converged, self._steps, (columns[0], columns[1], columns[2])

    def _fit(self) -> Fit:
        model = self._model
        return self._gram._solve(
            l2=model.l2 * self._steps, penalize_intercept=model.penalize_intercept
        )

    def _probe(self) -> "_core.Run":
        """Measure the latest batch at the present parameters, by a descent of no steps."""
        init = self._fit().params if self._steps else self._schedule.init
        probe = self._schedule._replace(init=init, max_iter=0, record=1).for_core(self._model)
        return _core.gradient_descent(self._last._parts()[0], self._model.objective, probe, int)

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
    gram: Gram,
    stream: Iterable[tuple[Any, Any, Any]],
    options: tuple[Any, ...],
    schedule: Schedule,
    progress: bool,
) -> Fit:
    """`gram` is empty, and says how to read the batches."""
    solver: _Textbook | _Whitened | None = None
    exhausted = False
    with progress_bar(progress, None, " steps") as report:
        for index, batch in enumerate(stream):
            with in_batch(index):
                data = gram._read(*batch)
                if data.rows == 0:
                    continue
                if solver is None:
                    gram._model = model = make_model(data.schema, *options)
                    solver = (_Textbook if schedule.learning_rate else _Whitened)(
                        gram, model, schedule
                    )
                if why := model.schema.difference(data.schema):
                    raise ValueError(f"it does not match the earlier batches: {why}")
                going = solver.step(data)
            report(index + 1)
            if not going:
                break
        else:
            exhausted = True
    if solver is None:
        raise ValueError(_NO_ROWS)
    return gram._annotate(
        schedule.to_fit(solver.finish(), model, "sgd", end="batches", reached=exhausted)
    )
