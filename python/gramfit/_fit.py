"""The result of every solver."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramfit import _core
from gramfit._data import Data
from gramfit._errors import AccuracyWarning, RankWarning, UnavailableError, warn
from gramfit._estimate import frozen
from gramfit._fields import Floats
from gramfit._inference import Covariance, Inference
from gramfit._model import Model
from gramfit._storage import FORMAT, check_format

if TYPE_CHECKING:
    from gramfit._summary import Summary

_PROMISED_DIGITS = 11


class History(NamedTuple):
    """The recorded steps of an iterative solver; row 0 is the start.

    Examples
    --------
    >>> fit = gf.gradient_descent([0, 1], [1, 3], learning_rate=0.1, max_iter=2, tol=0, record=True)
    >>> fit.history.params
    array([[0.  , 0.  ],
           [0.4 , 0.3 ],
           [0.69, 0.53]])
    """

    params: Floats  #: shape (records, p), or (records, p, k) for k targets
    gradient_norm2: Floats  #: ‖g‖² in the raw parameters
    score: Floats  #: R² on the training data, or in SGD on the batch
    steps: NDArray[np.intp]  #: the step that each row belongs to


class Fit(Inference):
    """A fitted model. It cannot be changed, holds no training rows, and pickles as plain data.

    Examples
    --------
    >>> fit = gf.least_squares([1, 2, 3, 4], [2, 4, 3, 6])
    >>> fit
    Fit(least_squares, 4 rows, intercept=1, x0=1.1)
    >>> fit.stderr.round(4)
    array([1.423 , 0.5196])
    """

    #: Whether the solver met its stopping test; always true of `least_squares`.
    converged = True
    #: The steps taken; 0 for `least_squares`.
    n_iter = 0
    #: The recorded steps, or None without ``record=``.
    history: History | None = None

    def __init__(self, solution: _core.Solution, model: Model) -> None:
        members = self.__dict__
        members["_solution"] = solution
        members["_model"] = model

    @property
    def digits(self) -> float:
        """The estimated correct digits of `params`, each against its size or standard error."""
        if self._method != "least_squares":
            raise UnavailableError(f"digits is known only of least_squares, not of {self._method}")
        return self._solution.digits

    def summary(self, level: float = 0.95) -> "Summary":
        """Return a report that prints as text, and shows as HTML in a notebook.

        Examples
        --------
        >>> "std err" in str(gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).summary())
        True
        """
        from gramfit._summary import summarise

        return summarise(self, level)

    def to_frame(self, level: float = 0.95, backend: str | None = None) -> Any:
        """Return the coefficient table, one row per target and parameter.

        `backend` is "pandas", "polars" or "pyarrow"; by default that of X, or else pandas.

        Examples
        --------
        >>> list(gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).to_frame().columns)
        ['term', 'coef', 'stderr', 't', 'p', 'low', 'high']
        """
        from gramfit._frames import to_frame
        from gramfit._summary import coefficient_columns

        targets, terms = self.target_names, self.param_names
        columns: dict[str, Any] = {"term": terms * len(targets)}
        if self._model.schema.y_shape:
            columns = {"target": [name for name in targets for _ in terms]} | columns
        columns |= {name: v.T.flatten() for name, v in coefficient_columns(self, level).items()}
        return to_frame(columns, backend or self._model.schema.backend or "pandas")

    def __repr__(self) -> str:
        parts = [self._method]
        parts += [f"{self._solution.rows} rows"] if self._solution.rows else []
        if self._method != "least_squares":
            parts.append(f"{self.n_iter} steps" + ("" if self.converged else " (not converged)"))
        if self.params.ndim == 1 and len(self.params) <= 6:
            parts += [
                f"{n}={v:.6g}" for n, v in zip(self.param_names, self.params + 0, strict=True)
            ]
        else:
            parts.append(f"params of shape {self.params.shape}")
        return f"Fit({', '.join(parts)})"

    def _note(self, **members: Any) -> "Fit":
        """Set members while the fit is still being made."""
        self.__dict__.update(members)
        return self

    def _note_data(self, data: Data, missing: str, threads: int | None) -> "Fit":
        weighted = data.weights is not None
        return self._note(
            n_dropped=data.n_dropped, _weighted=weighted, _missing=missing, _threads=threads
        )

    def _warn_of_trouble(self) -> "Fit":
        solution, model = self._solution, self._model
        if solution.undetermined:
            names = ["intercept", *self.names]
            listed = ", ".join(names[t] for t in solution.undetermined[:30])
            listed += f" and {len(solution.undetermined) - 30} more" * (
                len(solution.undetermined) > 30
            )
            warn(
                f"linearly dependent or constant columns: {listed}. The data do not determine "
                "their coefficients; those of least norm are given",
                RankWarning,
            )
        elif solution.gram is None and solution.rank >= 0 and not model.l2:
            warn(
                f"{model.size - 1} terms in {solution.rows} rows have rank {solution.rank}. The "
                "data do not determine their coefficients; those of least norm are given",
                RankWarning,
            )
        if solution.digits < _PROMISED_DIGITS:
            warn(
                f"the problem is so ill-conditioned that only about {solution.digits:.0f} digits "
                "of the coefficients are assured; centre the features, or lower the degree",
                AccuracyWarning,
            )
        return self

    def __getstate__(self) -> dict[str, Any]:
        robust = self._robust and self._robust._asdict() | {
            "spreads": [_core.state_of(spread) for spread in self._robust.spreads]
        }
        return {
            "format": FORMAT,
            "model": self._model.state(),
            "solution": _core.state_of(self._solution),
            "robust": robust,
            "history": self.history and self.history._asdict(),
            **{name.lstrip("_"): getattr(self, name) for name in _PLAIN_MEMBERS},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, "Fit")
        model = Model.restore(state["model"])
        self._note(_model=model, _solution=_core.restore_solution(state["solution"], model.terms))
        self._note(**{name: state[name.lstrip("_")] for name in _PLAIN_MEMBERS})
        if robust := state["robust"]:
            spreads = [_core.restore_spread(spread, model.terms) for spread in robust["spreads"]]
            self._note(_robust=Covariance(**robust | {"spreads": spreads}))
        if history := state["history"]:
            values: dict[str, Any] = {name: frozen(v) for name, v in history.items()}
            self._note(history=History(**values | {"steps": history["steps"]}))


_PLAIN_MEMBERS = ("_method", "_missing", "_weighted", "n_dropped", "converged", "n_iter")
