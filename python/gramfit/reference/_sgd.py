"""SGD on a source, on rows in memory and on batches: how each is fed, scaled and stopped."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gramfit._arrays import Floats
from gramfit._options import Schedule, integer
from gramfit.datasets import Source
from gramfit.reference._algebra import EPS, augment, solve, whitener_of
from gramfit.reference._model import Model, refuse
from gramfit.reference._random import Random
from gramfit.reference._result import Result
from gramfit.reference._rows import Rows, squares, with_weight
from gramfit.reference._stepper import Stepper


def sgd(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    penalize_intercept: bool = False,
    learning_rate: float | None = None,
    decay: float = 1.0,
    init: Any = None,
    tol: float | None = None,
    gradient_tol: float | None = None,
    max_iter: int = 100_000,
    epochs: int | None = None,
    batch_size: int = 1000,
    seed: int = 0,
    record: bool | int = False,
    missing: str = "raise",
    categorical: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Mirror `gramfit.sgd` on arrays, on a `datasets.Source`, or on an iterable of batches.

    To match the core, rows are shuffled by a Python loop, which is far slower than numpy's own.

    Examples
    --------
    >>> from gramfit import reference
    >>> reference.sgd([100, 200, 300], [201, 401, 601]).params.round(8)
    array([1., 2.])
    """
    refuse(data=data, categorical=categorical, threads=threads, progress=progress)
    drawn = isinstance(X, Source)
    streamed = y is None and not drawn
    if (drawn or streamed) and not (y is None and weights is None and epochs is None):
        raise ValueError("y, weights and epochs are for rows in memory")
    if streamed and tol:
        raise ValueError("batches are read to their end, with no test of tol")
    tol = (2e-5 if drawn else 1e-6) if tol is None else tol
    schedule = Schedule.of(locals())
    model = Model(degree, interactions, intercept, l2, penalize_intercept, missing)
    if drawn:
        return _sgd_on_source(X, model, schedule, seed)
    if streamed:
        stream = iter(X)
        if (first := next(stream, None)) is None:
            raise ValueError("the batches hold no rows")
        model = model.of(first[0])
        return _sgd_on_batches(
            model.read(*first), itertools.starmap(model.read, stream), model, schedule
        )
    model = model.of(X)
    return _sgd_on_rows(with_weight(model.read(X, y, weights)), model, schedule, epochs, seed)


def _sgd_on_source(source: Source, model: Model, schedule: Schedule, seed: int) -> Result:
    def draw(random: Random, n: int) -> Rows:
        X, y = random.sample(source, n)
        return Rows(np.ones(n), model.design(X), y[:, None], ())

    size, random = schedule.batch_size, Random(seed)
    batches = ((draw(random, size), 1.0) for _ in itertools.count())
    unknowns = model.design(source.low[None]).shape[1]
    pilot = draw(Random(seed), max(4096, 32 * (unknowns + (not model.intercept))))
    per_pilot = len(pilot.y) / size
    stepper = Stepper(model, schedule, pilot)
    if schedule.learning_rate:
        stepper.run_at_fixed_rate(batches, pilot, per_pilot, 16)
        return stepper.result(model, None)

    # Forget the start. After that, an average over N rows has an excess loss of unknowns/N.
    rate = _whitened_rate(size, unknowns)
    stepper.rate, stepper.whitener = (
        rate * per_pilot,
        whitener_of(pilot, stepper.penalty * per_pilot),
    )
    if stepper.run(batches, min(math.ceil(50 / rate), schedule.max_iter // 2)):
        stepper.restart()
        tested = schedule.tol > 0 and schedule.gradient_tol is None
        if stepper.run(batches, math.ceil(unknowns / size / schedule.tol) if tested else None):
            stepper.converged = True
    return stepper.result(model, None)


def _sgd_on_rows(
    rows: Rows, model: Model, schedule: Schedule, epochs: int | None, seed: int
) -> Result:
    n, unknowns = rows.a.shape
    size = min(schedule.batch_size, n)
    per_epoch = math.ceil(n / size)
    if epochs is not None:
        schedule = replace(schedule, tol=0, max_iter=integer("epochs", epochs, 1) * per_epoch)

    def shuffled() -> Iterator[tuple[Rows, float]]:
        random, order = Random(seed), list(range(n))
        while True:
            random.shuffle(order)
            for index in np.split(np.array(order), range(size, n, size)):
                yield rows.take(index), len(index) / n

    stepper, batches = Stepper(model, schedule, rows), shuffled()
    if schedule.learning_rate:
        stepper.run_at_fixed_rate(batches, rows, per_epoch, per_epoch)
        return stepper.result(model, rows)

    # Rounds of epochs, each from the best average or last iterate so far. One that fails to halve
    # the excess loss is held back by noise or by rows of high leverage, and the rate is cut.
    stepper.whitener = whitener_of(rows, stepper.penalty)
    stepper.rate = 1 if size == n else _whitened_rate(size, unknowns) * n / size
    excess = _excess_loss(rows, stepper.penalty, stepper.whitener)
    best, least = stepper.w, excess(stepper.w)
    length = 1 if size == n else math.ceil(8 / stepper.rate)
    going = True
    while going:
        going = stepper.run(batches, length * per_epoch)
        candidate = min(stepper.answer(), stepper.w, key=excess)
        reached = excess(candidate)
        if not reached < least / 2 and length < schedule.max_iter:
            stepper.rate /= 2 if reached < 2 * least else 4
            length = math.ceil(8 / stepper.rate)
        if reached < least:
            best, least = candidate, reached
        if not stepper.converged:
            stepper.w = best
        stepper.restart()
        if schedule.gradient_tol is None and schedule.tol > 0 and least <= schedule.tol:
            stepper.converged, going = True, False
    return stepper.result(model, rows)


def _sgd_on_batches(
    first: Rows, batches: Iterator[Rows], model: Model, schedule: Schedule
) -> Result:
    stepper, batches = Stepper(model, schedule, first), itertools.chain([first], batches)
    if schedule.learning_rate:
        return stepper.result(model, None, complete=stepper.run((b, 1.0) for b in batches))

    # A step whitened by all batches so far lands on the least-squares fit to them.
    rows, going = first.take(slice(0)), True
    for batch in (batch for batch in batches if batch.root.any()):
        going = stepper.run([(batch, 1.0)])  # at a rate of 0: it measures, tests and counts
        if not stepper.converged:
            root, a, y = (np.concatenate([rows[k], batch[k]]) for k in range(3))
            rows = Rows(root, a, y, batch.y_shape)
            stepper.w, _ = solve(rows, stepper.penalty * stepper.steps, model.intercept)
        if not going:
            break
    rows = rows if stepper.converged else with_weight(rows)
    stepper.converged |= going and schedule.gradient_tol is None
    return stepper.result(model, rows)


def _whitened_rate(batch_size: int, unknowns: int) -> float:
    """A whitened batch's curvature is about 1 + unknowns/rows; half the step that undoes it."""
    return 0.5 * batch_size / (batch_size + 2 * unknowns)


def _excess_loss(rows: Rows, penalty: Floats, whitener: Floats) -> Callable[[Floats], float]:
    """Return w ↦ (loss − least loss)/least loss = ‖Wᵀg‖²/least loss, for the worst target."""
    a, y = augment(rows, penalty)
    white = a @ whitener
    perfect = EPS * squares(rows.centred(rows.y)) + 1e-22 * squares(y) + 1e-40
    least = np.maximum(squares(y - white @ (white.T @ y)), perfect)
    return lambda w: float(np.max(squares(white.T @ (a @ w - y)) / least))
