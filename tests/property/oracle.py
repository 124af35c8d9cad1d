"""The right answers, by arithmetic that shares nothing with gramfit.

The Gram is formed in integers. Which columns depend on which is read from it modulo a prime. The
values are solved for in interval arithmetic, whose numbers keep their length where fractions grow
to thousands of digits, and `rounded` refuses any that is not known to the last bit of a float64.
Arrays have one row per parameter, the intercept first, and one column per target.
"""

from functools import cached_property

import numpy as np
from flint import arb, arb_mat, ctx, fmpz_mat, nmod_mat

from .design import Design

#: A rank modulo this prime is too low only if it divides a minor: about once in 10¹⁷ problems.
PRIME = 3141592653589793239

#: An interval about zero that is narrower than this is zero. The tables' units are ordinary, so
#: nothing that is not zero comes near.
NOTHING = 1e-90

ctx.prec = 1024


def rounded(intervals):
    def nearest(interval):
        if interval.rel_accuracy_bits() >= 64:
            return float(interval)
        if abs(interval) < NOTHING:
            return 0.0
        raise ArithmeticError(f"the oracle needs more precision for {interval}")

    values = [nearest(arb(interval)) for interval in intervals.flat]
    return np.reshape(values, intervals.shape)


def matrix(array, kind=arb_mat):
    return kind(*array.shape, array.ravel().tolist())


def array(matrix):
    return np.fromiter(matrix.entries(), object).reshape(matrix.nrows(), matrix.ncols())


def times(a, b):
    return array(matrix(a) * matrix(b))


def solve(a, b):
    return array(matrix(a).solve(matrix(b), algorithm="lu"))


def modular(integers):
    return nmod_mat(matrix(integers, fmpz_mat), PRIME)


def echelon(gram):
    """The columns that do not depend on earlier ones, and those that no dependence involves."""
    reduced, rank = modular(gram).rref()
    used = np.fromiter(map(bool, reduced.entries()), bool).reshape(gram.shape)[:rank]
    basis = used.argmax(axis=1)
    return basis, basis[used.sum(axis=1) == 1]


class Oracle:
    """The problems of one table, each solved once however many routes ask."""

    def __init__(self, table):
        self.table, self._designs, self._problems = table, {}, {}

    def problem(self, rows=None, degree=None):
        table = self.table
        rows, degree = table.live(table.rows if rows is None else rows), degree or table.degree
        if degree not in self._designs:
            self._designs[degree] = Design(table, degree)
        if (key := (rows.tobytes(), degree)) not in self._problems:
            self._problems[key] = Problem(table, self._designs[degree], rows)
        return self._problems[key]


class Problem:
    """Minimise ½Σw·r² + ½·l2·‖coef‖² over some rows. Of several answers, that of least ‖coef‖."""

    def __init__(self, table, design, rows):
        self.table, self.design, self.rows = table, design, rows
        self.size = m = len(design.units)
        self.is_slope = np.arange(m) >= table.intercept

        columns = np.hstack([design.integers[rows], design.targets[rows]])
        weighted = plain = matrix(columns, fmpz_mat)
        if table.weights is not None:
            weighted = matrix(columns * design.weights[rows, None], fmpz_mat)
        sums = array(plain.transpose() * weighted)
        units = np.append(design.units, design.target_units)
        raw = np.outer(units * design.weight_unit, units) * sums
        self.gram, self.pull, self.squares = raw[:m, :m], raw[:m, m:], raw.diagonal()[m:]
        self.hessian = self.gram.copy()
        self.hessian[np.diag_indices(m)] += table.l2 * self.is_slope

        self._sums = sums[:m, :m]
        self.rank = modular(self._sums).rank()  # the intercept included
        self.basis, determined = self.independent(np.arange(m))
        self.undetermined = ~np.isin(np.arange(m), determined)
        self.freedom = len(rows) - len(self.basis)

    def independent(self, columns):
        """`echelon` of these columns of the Hessian."""
        if self.table.l2 or self.rank == self.size or not len(columns):
            return columns, columns
        return tuple(columns[found] for found in echelon(self._sums[np.ix_(columns, columns)]))

    @cached_property
    def ambiguous(self):
        """Whether only the rounding of decimals to floats separates some columns."""
        decimals = self.design.decimals
        return decimals is not None and modular(decimals[self.rows]).rank() != self.rank

    @cached_property
    def solution(self):
        """A solution on the basis, less its part along the null space."""
        basis, free = self.basis, np.setdiff1d(np.arange(self.size), self.basis)
        sides = np.hstack([self.hessian[np.ix_(basis, free)], self.pull[basis]])
        solved = np.zeros((self.size, sides.shape[1]), object)
        solved[basis] = solve(self.hessian[np.ix_(basis, basis)], sides)
        null, params = solved[:, : len(free)], solved[:, len(free) :]
        if not len(free):
            return params
        null[free, np.arange(len(free))] = -1
        slopes = null[self.is_slope]
        along = solve(times(slopes.T, slopes), times(slopes.T, params[self.is_slope]))
        return params - times(null, along)

    @cached_property
    def params(self):
        return rounded(self.solution)

    @cached_property
    def norms(self):
        """Of the raw columns, and of the targets."""
        return np.sqrt(rounded(self.gram.diagonal())), np.sqrt(rounded(self.squares))

    def rss_at(self, params):
        return rounded(self.squares + (params * (times(self.gram, params) - 2 * self.pull)).sum(0))

    @cached_property
    def rss(self):
        return self.rss_at(self.solution)

    def inverse_of(self, basis):
        return solve(self.hessian[np.ix_(basis, basis)], np.eye(len(basis), dtype=object))

    @cached_property
    def inverse(self):
        return self.inverse_of(self.basis)

    @cached_property
    def unit_errors(self):
        """The standard errors if σ were 1, and 0 where undetermined.

        Under ridge they are those of the sandwich H⁻¹·G·H⁻¹ = H⁻¹ − l2·H⁻¹·D·H⁻¹.
        """
        variances = self.inverse.diagonal()
        if self.table.l2:
            slopes = self.inverse[self.is_slope]
            variances = variances - self.table.l2 * (slopes * slopes).sum(axis=0)
        errors = np.zeros(self.size)
        errors[self.basis] = np.sqrt(rounded(variances))
        return np.where(self.undetermined, 0, errors)

    @cached_property
    def stderr(self):
        """0 where undetermined, and without degrees of freedom."""
        if self.freedom <= 0:
            return np.zeros(self.pull.shape)
        return np.outer(self.unit_errors, np.sqrt(self.rss / self.freedom))

    def fitted(self, rows, params=None):
        params = self.solution if params is None else params
        return times(self.design.integers[rows], params * self.design.units[:, None])

    def residuals(self, rows, params=None):
        return self.design.targets[rows] * self.design.target_units - self.fitted(rows, params)

    def mse(self, rows, params=None):
        """Weighted, and averaged over the targets."""
        squares = (rounded(self.residuals(rows, params)) ** 2).mean(axis=1)
        weights = self.table.weights
        return np.average(squares, weights=None if weights is None else weights[rows])

    def left_out(self, rows):
        """Per row, 1 − leverage, and the squared error of the fit without it: inf if that is 0."""
        design = self.design
        terms = design.integers[np.ix_(rows, self.basis)] * design.units[self.basis]
        weights = design.weights[rows] * design.weight_unit
        slack = rounded(1 - weights * (times(terms, self.inverse) * terms).sum(axis=1))
        squares = (rounded(self.residuals(rows)) ** 2).mean(axis=1)
        return slack, np.divide(squares, slack**2, out=np.full(len(rows), np.inf), where=slack > 0)

    def lasso(self, params, l1):
        """The optimum with the signs of `params`, and whether it is the only one; else None.

        Where the nonzero columns are dependent, those beyond a basis keep their given values.
        """
        solved = [self._lasso(params[:, k], self.pull[:, [k]], l1) for k in range(params.shape[1])]
        if None in solved:
            return None
        return np.hstack([optimum for optimum, _ in solved]), all(only for _, only in solved)

    def _lasso(self, params, pull, l1):
        signs = (np.sign(params) * self.is_slope)[:, None]
        active = (params != 0) | ~self.is_slope
        basis, _ = self.independent(np.flatnonzero(active))
        optimum = params[:, None].astype(object)
        optimum[basis] = 0
        side = pull - l1 * signs - times(self.hessian, optimum)
        optimum[basis] = solve(self.hessian[np.ix_(basis, basis)], side[basis])

        slack = pull - times(self.hessian, optimum)
        excess = rounded(abs(slack) - l1)[:, 0]
        stationary = not rounded(slack - l1 * signs)[active].any()
        if not (stationary and (excess <= 0).all() and (rounded(optimum) * signs >= 0).all()):
            return None
        tied = np.flatnonzero(active | (excess == 0))
        return optimum, len(self.independent(tied)[0]) == len(tied)

    def lasso_errors(self, optimum):
        """The standard errors as if the nonzero columns had been chosen beforehand."""
        errors = np.zeros(optimum.shape)
        for k, rss in enumerate(self.rss_at(optimum)):
            active = np.flatnonzero((rounded(optimum[:, k]) != 0) | ~self.is_slope)
            if (freedom := len(self.rows) - len(active)) > 0:
                variances = rounded(self.inverse_of(active).diagonal())
                errors[active, k] = np.sqrt(variances * rss / freedom)
        return errors
