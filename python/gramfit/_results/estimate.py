"""The records that a `Fit` and a `Fits` present, and that their pickles hold."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from gramfit._arrays import Array, Floats, Indices, frozen
from gramfit._errors import AccuracyWarning, RankWarning, UnavailableError, warn
from gramfit._input.data import Data
from gramfit._input.factors import Factors
from gramfit._model import Model
from gramfit._native import core
from gramfit._results.effects import Absorbed

PROMISED_DIGITS = 11
STATUSES = np.array(["ok", "too few rows", "rank deficient", "beyond float64"], object)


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
    steps: Indices  #: the step that each row belongs to
    #: ½Σw·r² + ½·l2·‖coef‖² over all targets, in SGD on the batch; None if 0.1.0 made the run
    loss: Floats | None = None


class Covariance(NamedTuple):
    """Per target, the covariance is scale² times the unscaled one."""

    kind: str
    unscaled: list[core.Covariance]
    scales: list[float]
    freedom: int  # of the t distribution
    correction: float = 1.0  # the small-sample factor, whose root is part of each scale


class Estimate(NamedTuple):
    """A solution, and how it came about."""

    solution: core.Solution
    model: Model
    n_dropped: int = 0
    weighted: bool = False
    method: str = "least_squares"
    converged: bool = True
    n_iter: int = 0
    history: History | None = None
    robust: Covariance | None = None
    known: bool = False  # the weights are the true precisions, so that σ is 1
    absorbed: Absorbed | None = None
    first_stages: dict[str, Any] | None = None  # of a robust fit with instruments, as plain tuples

    @property
    def iterative(self) -> bool:
        return self.method != "least_squares"

    def rank(self) -> int:
        if self.solution.rank >= 0:
            return self.solution.rank
        if not self.solution.has_gram:
            self.unknown("rank")
        intercept = self.model.intercept
        return self.solution.covariance(intercept, self.threads).rank - intercept

    def centred(self) -> bool:
        """Whether the model holds a constant, so that R² and F compare it with the mean."""
        return self.model.intercept or self.solution.spans_constant(self.threads)

    @property
    def threads(self) -> int:
        """For a job on the Gram."""
        return self.model.threads(self.model.size)

    def predict(self, data: Data) -> Floats:
        """A column for each target."""
        data = self.model.view(data if data.weights is None else data._replace(weights=None))
        out, finite = self.predict_view(data, False)
        if not finite:
            data.check_values(self.model.options.threads)
        if self.absorbed:
            out += self.absorbed.offsets(data)
        if data.keep is not None:
            out[~data.keep] = np.nan
        return out

    def predict_view(self, data: tuple[Any, ...], shaped: bool) -> tuple[Floats, bool]:
        """The core's predictions, and whether all are finite. If `shaped`, they are shaped as y."""
        model, y_shape = self.model, self.model.schema.y_shape
        # For each target, a value costs about an eighth of what it does in a fit.
        threads = model.threads(data[0] * y_shape[0] // 8 if y_shape else data[0] // 8)
        return self.solution.predict(data, shaped and not y_shape, threads)

    def factors(self, X: Any, absorb: Any) -> Factors | None:
        """Where new rows have the labels of the absorbed factors."""
        if self.absorbed:
            return self.absorbed.wanted(self.model.schema.absorbed, X, absorb)
        if absorb is not None:
            raise TypeError("absorb= was given, but the fit has no absorbed effects")
        return None

    def read(
        self, X: Any, y: Any, weights: Any, unknown: str = "raise", absorb: Any = None
    ) -> Data:
        """New rows, with all that a prediction needs of them."""
        if self.absorbed is absorb is None:
            return self.model.read(X, y, weights, unknown)
        data = self.model.read(X, y, weights, unknown, factors=self.factors(X, absorb))
        return self.with_known_levels(data, unknown == "nan")

    def with_known_levels(self, data: Data, lenient: bool) -> Data:
        return self.absorbed.recoded(data, lenient) if self.absorbed else data

    def read_labelled(
        self, X: Any, y: Any, weights: Any, unknown: str = "raise", absorb: Any = None
    ) -> Data:
        """Rows with their targets, as the core takes them."""
        if y is None and (y := self.model.options.formula) is None:
            raise TypeError("y is required")
        return self.model.view(self.read(X, y, weights, unknown, absorb))

    def refuse_absorbed(self, member: str) -> None:
        if self.absorbed:
            raise UnavailableError(
                f"{member} needs the variances of the effects, which absorb= never forms; "
                "name the factors in categorical= for that"
            )

    def residual_norms(self, member: str) -> Floats:
        norms = self.solution.residual_norms
        return norms if len(norms) else self.unknown(member)

    def unknown(self, member: str) -> NoReturn:
        advice = (
            "an unpenalised least_squares fit of up to 10,000 terms has it and its inference, "
            "until compact() is called"
            if member in ("rank", "singular_values", "vif")
            else "score() and mse() measure a fit on any data"
        )
        raise UnavailableError(
            f"{member} is not known after this {self.method} run, which kept no sums over all "
            f"of its rows and terms; {advice}"
        )

    def per_target(self, values: Floats) -> Any:
        return frozen(values) if self.model.schema.y_shape else float(values[0])

    def warn_of_trouble(self, least_norm: bool = True) -> "Estimate":
        solution, model, trouble = self.solution, self.model, None
        if undetermined := solution.undetermined:
            names = model.term_names()
            trouble = "linearly dependent or constant columns: "
            if model.instrumented:
                trouble = "columns that are dependent, or that the instruments do not tell apart: "
            if self.absorbed:
                trouble = "columns that the absorbed effects and the other terms explain: "
                undetermined = [t for t in undetermined if t]
            trouble += ", ".join(names[t] for t in undetermined[:30])
            trouble += f" and {len(undetermined) - 30} more" * (len(undetermined) > 30)
        elif not solution.has_gram and 0 <= solution.rank < model.size - 1 and not model.options.l2:
            trouble = f"{model.size - 1} terms in {solution.rows} rows have rank {solution.rank}"
        if trouble:
            given = "those of least norm are given" if least_norm else "they depend on init"
            warn(f"{trouble}. The data do not determine their coefficients; {given}", RankWarning)
        if solution.digits < PROMISED_DIGITS:
            warn(
                f"the problem is so ill-conditioned that only about {solution.digits:.0f} digits "
                "of the coefficients are assured; centre the features, or lower the degree",
                AccuracyWarning,
            )
        return self


class Estimates(NamedTuple):
    """Many solutions. Each array's first axis runs over them."""

    model: Model
    grouped: bool
    keys: Array
    n_rows: Indices
    params: Floats  # × terms × targets
    stderr: Floats  # likewise
    r2: Floats  # × targets
    status: Array  # indices into STATUSES
    shifts: Floats  # × variables; from here on for predictions, and so empty for windows
    shifted: Floats  # × terms × targets × the high and the low part
    unknown: Floats  # × terms × those parts; beyond 1 at rows of which the group says nothing
