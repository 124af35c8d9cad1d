"""The oracle: least squares in exact rational arithmetic, on the numbers as they are stored."""

import itertools
import math
from fractions import Fraction
from functools import cached_property

import numpy as np

ZERO = Fraction(0)


def exactly(values):
    """An object array of the same shape, holding fractions."""
    array = np.asarray(values)
    return np.array([Fraction(v) for v in array.ravel().tolist()], object).reshape(array.shape)


def digits(got, want, floor=0):
    """The fewest correct digits, 0 to 16, each against max(|want|, floor), or else absolutely."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    if not np.isfinite(got).all():
        return 0.0
    sizes = np.maximum(abs(want), exactly(floor))
    errors = abs(exactly(got) - want) / np.where(sizes == 0, 1, sizes)
    return math.log10(1 / min(max([Fraction(1, 10**16), *np.ravel(errors)]), 1))


def root(value):
    """The square root to 100 bits, at any magnitude."""
    top, bottom = value.as_integer_ratio()
    return Fraction(math.isqrt(top * bottom << 200), bottom << 100)


def whole(column):
    """(integers, d) with column = integers / d. Integers multiply far faster than fractions."""
    ratios = [value.as_integer_ratio() for value in np.asarray(column).tolist()]
    d = max(bottom for _, bottom in ratios)  # all are powers of two
    return np.array([top * (d // bottom) for top, bottom in ratios], object), d


def terms(X, degree, interactions):
    """The columns of the design, without the constant, each as from `whole`."""
    features = [whole(column) for column in np.reshape(X, (len(X), -1)).T]
    products = (
        factors
        for power in range(1, degree + 1)
        for factors in itertools.combinations_with_replacement(range(len(features)), power)
        if interactions or factors[0] == factors[-1]
    )
    return [tuple(map(math.prod, zip(*(features[f] for f in p), strict=True))) for p in products]


def sweep(a):
    """Sweep a positive semidefinite matrix. Returns a generalised inverse and the null vectors."""
    a, kept = a.copy(), np.zeros(len(a), bool)
    for j in range(len(a)):
        if pivot := a[j, j]:
            kept[j], column = True, a[:, j] / pivot
            a -= np.outer(column, a[j])
            a[:, j] = a[j] = column
            a[j, j] = -1 / pivot
    null = np.where(kept[:, None], a, -np.eye(len(a), dtype=int).astype(object))[:, ~kept]
    return np.where(np.outer(kept, kept), -a, ZERO), null


class Problem:
    """Minimise ½Σw·r² + ½·l2·‖coef‖² for one target. Of several answers, that of least ‖coef‖."""

    def __init__(self, X, y, *, degree=1, interactions=False, intercept=True, weights=None, l2=0):
        live = slice(None) if weights is None else np.asarray(weights) != 0
        X, y = np.asarray(X)[live], np.asarray(y)[live]
        self.rows, self.intercept, self.l2 = len(y), intercept, Fraction(l2)
        self._shape = degree, interactions
        self._weights = whole(np.ones(len(y), int) if weights is None else np.array(weights)[live])
        self._columns = [*terms(X, *self._shape), whole(y)]
        w, d = self._weights
        self.weight = Fraction(w.sum(), d)
        sums = np.array([Fraction(w @ c, d * e) for c, e in self._columns])
        self.means = sums / self.weight * intercept

    @cached_property
    def gram(self):
        """Of [terms, y], centred if there is an intercept."""
        (w, d), size = self._weights, len(self._columns)
        sums = np.empty((size, size), object)
        for i, (a, da) in enumerate(self._columns):
            weighted = a * w
            for j, (b, db) in enumerate(self._columns[: i + 1]):
                sums[i, j] = sums[j, i] = Fraction(weighted @ b, da * db * d)
        return sums - self.weight * np.outer(self.means, self.means)

    @cached_property
    def hessian(self):
        a = self.gram[:-1, :-1].copy()
        a[np.diag_indices_from(a)] += self.l2
        return a

    @cached_property
    def _swept(self):
        return sweep(self.hessian)

    @cached_property
    def coef(self):
        if len(self._columns) > self.rows + 1:
            return self._coef_by_rows()
        inverse, null = self._swept
        x = inverse @ self.gram[:-1, -1]
        return x - null @ (sweep(null.T @ null)[0] @ (null.T @ x))

    def _coef_by_rows(self):
        """The answer is Cᵀa for the centred design C, and (KWK + l2·K)a = KWy with K = CCᵀ."""
        centred = np.array([exactly(c) / d for c, d in self._columns]).T - self.means
        c, y, w = centred[:, :-1], centred[:, -1], exactly(self._weights[0]) / self._weights[1]
        k = c @ c.T
        return c.T @ (sweep((k * w) @ k + self.l2 * k)[0] @ (k @ (w * y)))

    def with_intercept(self, coef):
        constant = self.means[-1] - self.means[:-1] @ coef
        return np.array([constant] * self.intercept + list(coef), object)

    @property
    def params(self):
        return self.with_intercept(self.coef)

    @property
    def rank(self):
        return len(self.hessian) - self._swept[1].shape[1]

    @property
    def undetermined(self):
        """Per parameter, whether it changes along the null space."""
        null = self._swept[1]
        return (np.vstack([-self.means[:-1] @ null, null])[1 - self.intercept :] != 0).any(axis=1)

    @property
    def rss(self):
        v = np.append(self.coef, -1)
        return v @ self.gram @ v

    @cached_property
    def cov(self):
        """Of `params`; under a penalty the sandwich. Zero without degrees of freedom."""
        inverse = self._swept[0]
        slopes = inverse @ self.gram[:-1, :-1] @ inverse if self.l2 else inverse
        lift = np.vstack([-self.means[:-1], exactly(np.eye(len(inverse)))])
        cov = lift @ slopes @ lift.T + ZERO
        cov[0, 0] += 1 / self.weight
        freedom = self.rows - self.rank - self.intercept
        cov *= self.rss / freedom if freedom > 0 else 0
        return cov if self.intercept else cov[1:, 1:]

    @property
    def stderr(self):
        """Zero for a parameter that is undetermined."""
        return np.where(self.undetermined, ZERO, [root(v) for v in self.cov.diagonal()])

    def predict(self, X):
        columns = [exactly(c) / d for c, d in terms(X, *self._shape)]
        return np.array([exactly(np.ones(len(X)))] * self.intercept + columns).T @ self.params

    def lasso(self, signs, l1, positive=False):
        """The optimum's `params`, given its coefficients' signs; None if they are not its signs."""
        signs = np.asarray(signs).astype(int).astype(object)
        active, pull, l1 = signs != 0, self.gram[:-1, -1], Fraction(l1)
        coef = np.full(len(signs), ZERO)
        inverse, _ = sweep(self.hessian[np.ix_(active, active)])
        coef[active] = inverse @ (pull - l1 * signs)[active]
        slack = pull - self.hessian @ coef
        stationary = (slack == l1 * signs)[active].all() and (coef * signs >= 0).all()
        bounded = ((slack if positive else abs(slack)) <= l1).all()
        feasible = not positive or (coef >= 0).all()
        return self.with_intercept(coef) if stationary and bounded and feasible else None
