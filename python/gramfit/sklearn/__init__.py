"""scikit-learn estimators, for which changing the import is enough.

>>> from gramfit.sklearn import LinearRegression
>>> LinearRegression(degree=2).fit([[0], [1], [2], [3]], [1, 2, 5, 10]).predict([[4]])
array([17.])
"""

from gramfit._results import storage as _storage
from gramfit.sklearn._exact import LinearRegression, Ridge
from gramfit.sklearn._lasso import ElasticNet, Lasso
from gramfit.sklearn._lasso_cv import ElasticNetCV, LassoCV
from gramfit.sklearn._ridge_cv import RidgeCV
from gramfit.sklearn._sgd import SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
]

_storage.publish(__name__)
