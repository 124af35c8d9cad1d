"""Fast, accurate linear and polynomial least squares.

>>> import gramfit as gf
>>> gf.least_squares([0, 1, 2, 3], [1, 2, 5, 10], degree=2).params.round(12) + 0
array([1., 0., 1.])
"""

from gramfit import datasets
from gramfit._errors import (
    AccuracyWarning,
    ConvergenceWarning,
    DivergenceError,
    RankWarning,
    UnavailableError,
)
from gramfit._exact import least_squares
from gramfit._fit import Fit, History
from gramfit._fits import Fits
from gramfit._gram import Gram
from gramfit._info import __version__, info
from gramfit._iterative import gradient_descent, sgd
from gramfit._many import fit_groups, fit_rolling
from gramfit._selection import CrossValidation, cross_validate

__all__ = [
    "AccuracyWarning",
    "ConvergenceWarning",
    "CrossValidation",
    "DivergenceError",
    "Fit",
    "Fits",
    "Gram",
    "History",
    "RankWarning",
    "UnavailableError",
    "__version__",
    "cross_validate",
    "datasets",
    "fit_groups",
    "fit_rolling",
    "gradient_descent",
    "info",
    "least_squares",
    "sgd",
]
