"""Figures of data, fits and runs. They need matplotlib, which the extra ``plot`` installs.

Each function draws on the ``ax=`` or ``fig=`` that it is given, or else on a new pyplot figure, and
returns that. Names are shown as they are written, and never read as TeX.

>>> from gramfit import plot
>>> X, y = gf.datasets.linear(1).sample(50)
>>> plot.curve(gf.least_squares(X, y), X, y).get_xlabel()
'x0'
"""

from gramfit.plot._coefficients import coefficients, coefficients_over_time
from gramfit.plot._diagnostics import influence, normal_quantiles, residuals
from gramfit.plot._fitted import against_features, curve
from gramfit.plot._history import (
    gradient_against_params,
    gradient_history,
    loss_history,
    param_history,
    score_history,
)
from gramfit.plot._selection import scores, validation_error

__all__ = [
    "against_features",
    "coefficients",
    "coefficients_over_time",
    "curve",
    "gradient_against_params",
    "gradient_history",
    "influence",
    "loss_history",
    "normal_quantiles",
    "param_history",
    "residuals",
    "score_history",
    "scores",
    "validation_error",
]
