"""Exceptions and warnings."""

import os
import sys
import warnings
from contextvars import ContextVar

#: Categories that this thread's caller does not want. `catch_warnings` would mute every thread.
muted: ContextVar[tuple[type[Warning], ...]] = ContextVar("muted", default=())


class RankWarning(UserWarning):
    """Some columns are linearly dependent; the coefficients are those of least norm.

    Examples
    --------
    >>> warnings.simplefilter("error", gf.RankWarning)  # doctest: +SKIP
    """


class AccuracyWarning(UserWarning):
    """The answer may have fewer than the promised 11 digits; see `Fit.digits`.

    Examples
    --------
    >>> warnings.simplefilter("error", gf.AccuracyWarning)  # doctest: +SKIP
    """


class ConvergenceWarning(UserWarning):
    """An iterative solver reached `max_iter` short of its stopping test.

    Examples
    --------
    >>> warnings.simplefilter("error", gf.ConvergenceWarning)  # doctest: +SKIP
    """


class DivergenceError(ValueError):
    """The learning rate is too large for the data; `stable_rate` is one that is not.

    Examples
    --------
    >>> try:
    ...     gf.gradient_descent([100, 200, 300], [1, 2, 3], learning_rate=0.1)
    ... except gf.DivergenceError as error:
    ...     print(f"{error.stable_rate:.0e}")
    7e-06
    """

    def __init__(self, step: int, stable_rate: float) -> None:
        super().__init__(step, stable_rate)
        self.step = step
        self.stable_rate = stable_rate

    def __str__(self) -> str:
        return (
            f"the run diverged by step {self.step}; learning_rate={self.stable_rate:.3g} would be "
            "stable, or leave it unset and the solver tunes itself. Gradients are summed over the "
            "rows, not averaged, so more rows need a smaller rate"
        )


class UnavailableError(ValueError, AttributeError):
    """A member of a `Fit` was asked for that its method cannot know, or that does not hold for it.

    Examples
    --------
    >>> hasattr(gf.least_squares([1, 2, 3], [1, 2, 4], l2=1), "stderr")
    False
    """


class BadValue(Exception):
    """The core's report of (row, column, value); `Data.explained` words it for the user."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into the package."""
    if category in muted.get():
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1  # noqa: SLF001 (Python documents it)
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
