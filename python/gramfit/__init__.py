"""Fast, accurate linear and polynomial least squares.

>>> import gramfit as gf
>>> gf.least_squares([0, 1, 2, 3], [1, 2, 5, 10], degree=2).params.round(12) + 0
array([1., 0., 1.])
"""

from gramfit import _native, datasets
from gramfit._errors import (
    AccuracyWarning,
    ConvergenceWarning,
    DivergenceError,
    RankWarning,
    UnavailableError,
)
from gramfit._native.threads import thread_count as _thread_count
from gramfit._results import storage as _storage
from gramfit._results.comparison import Comparison, compare
from gramfit._results.diagnostics import Influence
from gramfit._results.effects import Effects
from gramfit._results.estimate import History
from gramfit._results.fit import Fit
from gramfit._results.fits import Fits
from gramfit._results.group import Group
from gramfit._results.hypotheses import HypothesisTest
from gramfit._results.instruments import FirstStage
from gramfit._results.parameter import Parameter
from gramfit._results.summary import Summary
from gramfit._solvers.exact import least_squares
from gramfit._solvers.gram import Gram
from gramfit._solvers.iterative import gradient_descent, sgd
from gramfit._solvers.many import fit_groups, fit_rolling
from gramfit._solvers.selection import CrossValidation, cross_validate

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "Comparison",
    "ConvergenceWarning",
    "CrossValidation",
    "DivergenceError",
    "Effects",
    "FirstStage",
    "Fit",
    "Fits",
    "Gram",
    "Group",
    "History",
    "HypothesisTest",
    "Influence",
    "Parameter",
    "RankWarning",
    "Summary",
    "UnavailableError",
    "__version__",
    "compare",
    "cross_validate",
    "datasets",
    "fit_groups",
    "fit_rolling",
    "gradient_descent",
    "info",
    "least_squares",
    "sgd",
]


def info() -> dict[str, object]:
    """Return the version, the instruction set in use, those available, and the thread count.

    Examples
    --------
    >>> sorted(gf.info())
    ['available_isas', 'isa', 'threads', 'version']
    """
    return {
        "version": __version__,
        "isa": _native.CHOSEN,
        "available_isas": list(_native.AVAILABLE),
        "threads": _thread_count(None),
    }


_storage.publish(__name__)
_storage.keep_old_modules_loading()
