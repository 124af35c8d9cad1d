"""The options of an iterative run, and its result."""

from typing import Any, NamedTuple

import numpy as np

from gramfit import _core
from gramfit._errors import ConvergenceWarning, warn
from gramfit._estimate import frozen
from gramfit._fit import Fit, History
from gramfit._model import Model
from gramfit._options import integer, number

MAX_HISTORY_BYTES = 2**31


class Schedule(NamedTuple):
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
            None if learning_rate is None else number("learning_rate", learning_rate, positive=True),
            number("decay", decay, positive=True, most=1),
            init,
            number("tol", tol),
            None if gradient_tol is None else number("gradient_tol", gradient_tol),
            integer("max_iter", max_iter, 1),
            int(record) if isinstance(record, bool | np.bool_) else integer("record", record, 1),
            integer("batch_size", batch_size, 1),
        )

    def for_core(self, model: Model) -> _core.Schedule:
        start = self._start(model)
        needed = 8 * (start.size + 2) * (self.max_iter // self.record + 1) if self.record else 0
        if needed > MAX_HISTORY_BYTES:
            raise ValueError(
                f"a history of {self.max_iter:,} steps could take {needed / 2**30:,.1f} GiB, and the "
                f"limit is {MAX_HISTORY_BYTES / 2**30:g}; lower max_iter, or keep every k-th with record=k"
            )
        return _core.Schedule(*self._replace(init=start))

    def _start(self, model: Model) -> Any:
        start = np.zeros((model.size, model.schema.n_targets))
        if self.init is None:
            return start
        given, params = np.asarray(self.init), start[model.first :]
        if given.dtype.kind not in "fiu" or not np.isfinite(given).all():
            raise ValueError(f"init must hold finite real numbers, not {self.init!r}")
        if given.shape not in ((), params.shape[:1], params.shape):
            raise ValueError(
                f"init must be a number or have one for each of the {len(params)} parameters, "
                f"the intercept first; its shape is {given.shape}"
            )
        params[:] = given[:, None] if given.ndim == 1 else given
        return start

    def to_fit(self, run: "_core.Run", model: Model, method: str, *, complete: bool = False) -> Fit:
        """`complete`: the run had a set length, and reached it."""
        solution, converged, steps, (params, gradient_norm2, score) = run
        fit = Fit(solution, model)._note(_method=method, converged=converged or complete, n_iter=steps)
        if self.record:
            by_target = params.reshape(len(score), -1, model.size).transpose(0, 2, 1)
            recorded = fit._shaped(by_target[:, model.first :])
            at = np.arange(len(score)) * self.record
            fit._note(history=History(recorded, frozen(gradient_norm2), frozen(score), at))
        if not fit.converged and (self.tol > 0 or self.gradient_tol is not None):
            test = f"tol={self.tol:g}" if self.gradient_tol is None else f"gradient_tol={self.gradient_tol:g}"
            warn(f"{method} stopped after {steps:,} steps, short of {test}; raise max_iter", ConvergenceWarning)
        return fit._warn_of_trouble()
