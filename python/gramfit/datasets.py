"""Synthetic data that SGD can draw from inside its loop.

>>> X, y = gf.datasets.linear(3).sample(100)
>>> X.shape, y.shape
((100, 3), (100,))
"""

from typing import Any

import numpy as np

from gramfit._arrays import Floats, frozen
from gramfit._native import core
from gramfit._options import integer, number, random_state

__all__ = ["Source", "linear", "toboggan"]


class Source:
    """Uniform features, a polynomial in each of them, and normal noise.

    Parameters
    ----------
    coef : array of shape (degree, p)
        ``coef[k - 1][j]`` multiplies ``x_j ** k``.
    intercept : float
    low, high : float or array of shape (p,)
        Feature j is uniform on ``[low[j], high[j])``.
    noise : float
        The standard deviation of the noise.

    Examples
    --------
    >>> parabola = gf.datasets.Source([[0], [2]], 1, low=-1, high=1, noise=0.1)
    >>> parabola.truth([0, 3])
    array([ 1., 19.])
    """

    def __init__(self, coef: Any, intercept: float, low: Any, high: Any, noise: float) -> None:
        self.coef = _finite("coef", np.atleast_2d(coef))
        if self.coef.ndim != 2:
            raise ValueError(f"coef must have shape (degree, features), not {self.coef.shape}")
        if np.ndim(intercept):
            raise ValueError(f"intercept must be one number, not {intercept!r}")
        self.intercept = float(_finite("intercept", intercept))
        self.low, self.high = self._bound("low", low), self._bound("high", high)
        if (self.low > self.high).any():
            raise ValueError(f"low must not exceed high, but they are {self.low} and {self.high}")
        self.noise = number("noise", noise)
        with np.errstate(over="ignore", invalid="ignore"):
            reach = np.maximum(abs(self.low), abs(self.high))[None]
            largest = _polynomial(abs(self.coef), reach) + abs(self.intercept) + 9 * self.noise
            if not (np.isfinite(largest).all() and np.isfinite(self.high - self.low).all()):
                raise ValueError("the source's values would overflow float64")

    @property
    def n_features(self) -> int:
        """The number of features."""
        return int(self.coef.shape[1])

    def sample(self, n: int, seed: int = 0) -> tuple[Floats, Floats]:
        """Return (X, y) of n rows: the first batch that `sgd` draws at this size and seed.

        Examples
        --------
        >>> X, y = gf.datasets.toboggan().sample(5)
        >>> X.shape, y.shape
        ((5, 2), (5,))
        """
        values = core_source(self).sample(integer("n", n, 0), random_state(seed))
        return values[:n, :-1], values[:n, -1]

    def truth(self, X: Any) -> Floats:
        """Return y without its noise.

        Examples
        --------
        >>> gf.datasets.toboggan().truth([[0, 0]])
        array([0.3506])
        """
        X = np.asarray(X, np.float64)
        X = X[:, None] if X.ndim == 1 else X
        if X.shape[1:] != (self.n_features,):
            raise ValueError(
                f"X has shape {X.shape}, but the source has {self.n_features} features"
            )
        return self.intercept + _polynomial(self.coef, X)

    def __repr__(self) -> str:
        return f"Source({self.n_features} features, degree {len(self.coef)}, noise {self.noise:g})"

    def _bound(self, name: str, value: Any) -> Floats:
        bound = _finite(name, value)
        if bound.shape not in ((), (self.n_features,)):
            raise ValueError(
                f"{name} has shape {bound.shape}, but coef has {self.n_features} columns"
            )
        return np.broadcast_to(bound, self.n_features)


def core_source(source: Source) -> core.Source:
    """The attributes may have been assigned to, and the core trusts their shapes."""
    checked = Source(source.coef, source.intercept, source.low, source.high, source.noise)
    return core.Source(checked.coef, checked.intercept, checked.low, checked.high, checked.noise)


def toboggan() -> Source:
    """Return the surface (x0 − 0.2)⁴ + (x0 − 0.1)³ + 0.1·x1² + 0.35, with noise of sd 0.01.

    Examples
    --------
    >>> gf.datasets.toboggan()
    Source(2 features, degree 4, noise 0.01)
    """
    coef = [[-0.002, 0], [-0.06, 0.1], [0.2, 0], [1, 0]]
    return Source(coef, 0.3506, low=[0, -0.5], high=0.5, noise=0.01)


def linear(n_features: int, noise: float = 0.2, seed: int = 0) -> Source:
    """Return a plane over [0, 1) in each feature, with its parameters drawn from [0.2, 1.2).

    Examples
    --------
    >>> gf.datasets.linear(3)
    Source(3 features, degree 1, noise 0.2)
    """
    size = integer("n_features", n_features, 0) + 1
    params = np.random.default_rng(integer("seed", seed, 0)).uniform(0.2, 1.2, size)
    return Source(params[1:], params[0], low=0, high=1, noise=noise)


def _polynomial(coef: Floats, X: Floats) -> Floats:
    total, powers = np.zeros(len(X)), X
    for k, row in enumerate(coef):
        powers = powers * X if k else X
        total += powers @ row
    return total


def _finite(name: str, value: Any) -> Floats:
    array = np.array(value)
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite real numbers, not {value!r}")
    return frozen(array)
