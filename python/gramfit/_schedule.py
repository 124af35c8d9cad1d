"""The options of an iterative run, and its result."""

from typing import Any, NamedTuple

import numpy as np

from gramfit import _core
from gramfit._errors import ConvergenceWarning, warn
from gramfit._estimate import frozen
from gramfit._fields import Floats
from gramfit._fit import Fit, History
from gramfit._model import Model
from gramfit._options import integer, number

MAX_HISTORY_BYTES = 2**31


def default_sgd_tol(tol: float | None, drawn: bool, streamed: bool) -> float:
    """Resolve SGD's `tol`. Batches have no test but their end, so only its being 0 can matter."""
    if tol is None:
        return 2e-5 if drawn else 1e-6
    if streamed and number("tol", tol) > 0:
        raise ValueError(
            "batches are read to their end, with no test of tol; stop early with gradient_tol, "
            "or with max_iter and tol=0"
        )
    return tol


class Schedule(NamedTuple):
    """Checked options, in the order that the core's `Schedule` takes them."""

    learning_rate: float | None
    decay: float
    init: Any
    tol: float
    gradient_tol: float | None
    max_iter: int
    record: int
    batch_size: int

    @staticmethod
    def checked(
        learning_rate: float | None,
        init: Any,
        tol: float,
        gradient_tol: float | None,
        max_iter: int,
        record: bool | int,
        decay: float = 1.0,
        batch_size: int = 1,
    ) -> "Schedule":
        if learning_rate is None and decay != 1:
            raise ValueError("decay needs a learning_rate to act on")
        return Schedule(
            None
            if learning_rate is None
            else number("learning_rate", learning_rate, positive=True),
            number("decay", decay, positive=True, most=1),
            init,
            number("tol", tol),
            None if gradient_tol is None else number("gradient_tol", gradient_tol),
            integer("max_iter", max_iter, 1),
            int(record) if isinstance(record, bool | np.bool_) else integer("record", record, 1),
            integer("batch_size", batch_size, 1),
        )

    def for_core(self, model: Model) -> _core.Schedule:
        start = np.zeros((model.size, model.schema.n_targets))
        start[model.first :] = self.start(model.size - model.first, model.schema.n_targets)
        needed = 8 * (start.size + 2) * (self.max_iter // self.record + 1) if self.record else 0
        if needed > MAX_HISTORY_BYTES:
            raise ValueError(
                f"a history of {self.max_iter:,} steps could take {needed / 2**30:,.1f} GiB, and "
                f"the limit is {MAX_HISTORY_BYTES / 2**30:g}; lower max_iter, or keep every k-th "
                "with record=k"
            )
        return _core.Schedule(*self._replace(init=start))

    def start(self, n_params: int, n_targets: int) -> Floats:
        """`init` as a matrix with a column for each target."""
        params = np.zeros((n_params, n_targets))
        if self.init is None:
            return params
        given = np.asarray(self.init)
        if given.dtype.kind not in "fiu" or not np.isfinite(given).all():
            raise ValueError(f"init must hold finite real numbers, not {self.init!r}")
        if given.shape not in ((), params.shape[:1], params.shape):
            raise ValueError(
                f"init must be a number or have one for each of the {len(params)} parameters, "
                f"the intercept first; its shape is {given.shape}"
            )
        params[:] = given[:, None] if given.ndim == 1 else given
        return params

    def to_fit(
        self,
        run: "_core.Run",
        model: Model,
        method: str,
        *,
        end: str | None = None,
        reached: bool = False,
    ) -> Fit:
        """A run of set length has an `end`, "epochs" or "batches", in place of a test of `tol`."""
        complete = reached and self.gradient_tol is None
        solution, converged, steps, (params, gradient_norm2, score) = run
        fit = Fit(solution, model)._note(
            _method=method, converged=converged or complete, n_iter=steps
        )
        if self.record:
            by_target = params.reshape(len(score), -1, model.size).transpose(0, 2, 1)
            recorded = fit._shaped(by_target[:, model.first :])
            at = np.arange(len(score)) * self.record
            at.flags.writeable = False
            fit._note(history=History(recorded, frozen(gradient_norm2), frozen(score), at))
        if not fit.converged and (self.tol > 0 or self.gradient_tol is not None):
            goal = "the end of the batches" if end == "batches" else f"tol={self.tol:g}"
            goal = goal if self.gradient_tol is None else f"gradient_tol={self.gradient_tol:g}"
            remedy = f"give it more {end}" if reached else "raise max_iter"
            warn(
                f"{method} stopped after {steps:,} steps, short of {goal}; {remedy}",
                ConvergenceWarning,
            )
        return fit._warn_of_trouble()
