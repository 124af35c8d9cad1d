"""From a schedule to the core's form of it, and from the core's run to a fit."""

import numpy as np

from gramfit._arrays import frozen
from gramfit._errors import ConvergenceWarning, warn
from gramfit._model import Model
from gramfit._native import core
from gramfit._options import Schedule
from gramfit._results.estimate import Estimate, History
from gramfit._results.fit import Fit
from gramfit._solvers.gram import Sums

MAX_HISTORY_BYTES = 2**31


def for_core(schedule: Schedule, model: Model) -> core.Schedule:
    max_iter, record = schedule.max_iter, schedule.record
    start = np.zeros((model.size, model.schema.n_targets))
    start[model.picks] = schedule.checked_init(model.n_params, model.schema.n_targets)
    needed = 8 * (start.size + 3) * (max_iter // record + 1) if record else 0
    if needed > MAX_HISTORY_BYTES:
        raise ValueError(
            f"a history of {max_iter:,} steps could take {needed / 2**30:,.1f} GiB, and the limit "
            f"is {MAX_HISTORY_BYTES / 2**30:g}; lower max_iter, or keep every k-th with record=k"
        )
    rates, tests = (schedule.learning_rate, schedule.decay), (schedule.tol, schedule.gradient_tol)
    return core.Schedule(*rates, start, *tests, max_iter, record, schedule.batch_size)


def to_fit(
    run: "core.Run",
    schedule: Schedule,
    rows: Sums,
    method: str,
    *,
    end: str | None = None,
    reached: bool = False,
) -> Fit:
    """A run of set length has an `end`, "epochs" or "batches", in place of a test of `tol`."""
    model = rows.settled()
    solution, converged, steps, (params, gradient_norm2, score, loss) = run
    gradient_tol, history = schedule.gradient_tol, None
    if schedule.record:
        by_target = params.reshape(len(score), -1, model.size).transpose(0, 2, 1)
        recorded = frozen(model.shaped(by_target[:, model.picks]))
        at = frozen(np.arange(len(score)) * schedule.record, np.intp)
        history = History(recorded, frozen(gradient_norm2), frozen(score), at, frozen(loss))
    if not converged and (gradient_tol is not None or (schedule.tol > 0 and not reached)):
        goal = "the end of the batches" if end == "batches" else f"tol={schedule.tol:g}"
        goal = goal if gradient_tol is None else f"gradient_tol={gradient_tol:g}"
        remedy = f"give it more {end}" if reached else "raise max_iter"
        if method == "gradient_descent":
            remedy += ", or use least_squares if the columns are nearly dependent"
        # All further steps together would go this fraction of the way that an endless run goes.
        if (left := schedule.decay**steps) < 0.01:
            remedy = f"decay has left {left:.0e} of the rate, so bring decay closer to 1"
        warn(
            f"{method} stopped after {steps:,} steps, short of {goal}; {remedy}", ConvergenceWarning
        )
    estimate = Estimate(solution, model, rows.n_dropped, rows.weighted, method, converged, steps)
    least_norm = schedule.learning_rate is None
    return Fit(estimate._replace(history=history).warn_of_trouble(least_norm))
