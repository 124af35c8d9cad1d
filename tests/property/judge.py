"""The promise of docs/accuracy.md, as comparisons with the oracle."""

from dataclasses import dataclass, field

import numpy as np

from .oracle import rounded
from .tables import NEW_ROWS, WIDE_TERMS

DIGITS = 11
STDERR_DIGITS = 10
MSE_DIGITS = 9
TOO_HOPEFUL = 2
SAMPLED_ROWS = 12


@dataclass
class Verdict:
    """On one fit. `faults` maps each kind to its description; `compared` keeps (got, want)."""

    where: str
    skipped: bool = False
    faults: dict = field(default_factory=dict)
    compared: dict = field(default_factory=dict)

    def equal(self, kind, got, want):
        if not np.array_equal(got, want):
            self.faults[kind] = f"{got}, not {want}"
        return kind not in self.faults

    def close(self, kind, got, want, sizes, needed):
        """Return the fewest correct digits, each against its size."""
        self.compared[kind] = got, want
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.where(got == want, 0, abs(got - want) / sizes)
        digits = -np.log10(np.nan_to_num(errors, nan=1).max(initial=1e-16))
        if digits < needed:
            self.faults[kind] = f"{digits:.1f} digits"
        return digits


def fit(problem, fit, where=""):
    """Judge a `Fit`."""
    table, verdict = problem.table, Verdict(where, problem.ambiguous)
    if verdict.skipped or (order := _order(verdict, problem, fit.names)) is None:
        return verdict
    if hasattr(fit, "rank") or not table.l1 or problem.size < WIDE_TERMS:  # else by a working set
        verdict.equal("rank", fit.rank, problem.rank - table.intercept)
    params, solution = _columns(fit.params)[order], None
    if table.l1:
        if (found := problem.lasso(params, table.l1)) is None:
            verdict.faults["optimality"] = f"these signs are not optimal; {fit.digits:.1f} claimed"
            return verdict
        solution, unique = found
        digits = np.inf
        if unique:
            errors = problem.lasso_errors(solution)
            digits = _params(verdict, problem, params, rounded(solution), errors)
    else:
        digits = _params(verdict, problem, params, problem.params, problem.stderr)
    if not (table.l1 or table.l2):
        stderr = _columns(fit.stderr)[order]
        digits = min(digits, _stderr(verdict, problem, stderr) + DIGITS - STDERR_DIGITS)
    if not fit.digits <= max(digits, 0) + TOO_HOPEFUL:
        verdict.faults["overclaim"] = f"{digits:.1f} digits, {fit.digits:.1f} claimed"
    rows = np.append(sample(problem.rows), len(table.y) + np.arange(NEW_ROWS))
    _predictions(verdict, problem, rows, fit.predict(table.features(rows)), solution)
    return verdict


def one_of_many(problem, fits, index, where, predict=None):
    """Judge one entry of `Fits`. `predict` takes the numbers of some of its own rows."""
    table, verdict = problem.table, Verdict(where)
    if (order := _order(verdict, problem, fits.names)) is None:
        return verdict
    params, status = _columns(fits.params[index])[order], fits.status[index]
    verdict.equal("n_rows", fits.n_rows[index], len(problem.rows))
    if len(problem.rows) < (1 if table.l2 else problem.size):
        verdict.equal("status", status, "too few rows")
        verdict.equal("numbers given", np.flatnonzero(~np.isnan(params)), [])
        return verdict
    if problem.ambiguous:
        return Verdict(where, skipped=True)
    undetermined = problem.undetermined
    verdict.equal("status", status, "rank deficient" if undetermined.any() else "ok")
    if _gaps(verdict, "undetermined", params, undetermined):
        params[undetermined] = problem.params[undetermined]
        _params(verdict, problem, params, problem.params, problem.stderr)
        if not table.l2:
            _stderr(verdict, problem, _columns(fits.stderr[index])[order])
    if predict:
        rows = sample(problem.rows)
        _predictions(verdict, problem, rows, predict(rows))
    return verdict


def held_out(problem, rows, mse, where, solution=None):
    """Judge the mean squared error, at other rows, of the fit to the problem's."""
    verdict = Verdict(where, problem.ambiguous)
    if not verdict.skipped:
        _mse(verdict, problem, mse, problem.mse(rows, solution), rows)
    return verdict


def left_out(oracle, problem, fold_mse, where):
    """Judge the leave-one-out errors of a sample of the rows, and of those that look extreme."""
    verdict, rows = Verdict(where, problem.ambiguous), problem.rows
    if verdict.skipped:
        return verdict
    rows = np.union1d(sample(rows), rows[np.argsort(fold_mse[rows])[-3:]])
    slack, want = problem.left_out(rows)
    # A leverage that is 1 but for the rounding of decimals is very near 1.
    for row in rows[(slack > 0) & (slack < 1e-6)]:
        if oracle.problem(problem.rows[problem.rows != row], problem.design.degree).ambiguous:
            return Verdict(where, skipped=True)
    got, finite = fold_mse[rows], np.isfinite(want)
    if verdict.equal("infinite rows", rows[np.isinf(got)], rows[~finite]):
        _mse(verdict, problem, got[finite], want[finite], rows)
    return verdict


def sample(rows):
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), SAMPLED_ROWS)).astype(int)]


def _columns(values):
    return np.reshape(values, (len(values), -1))


def _order(verdict, problem, names):
    """Where each of the oracle's parameters stands among gramfit's; None if the terms differ."""
    got = {frozenset(name.split("*")): j for j, name in enumerate(names)}
    want = [frozenset(name.split("*")) for name in problem.design.names]
    if len(names) != len(want) or set(got) != set(want):
        odd = sorted("*".join(sorted(term)) for term in set(got) ^ set(want))
        verdict.faults["terms"] = f"{len(names)}, not {len(want)}: {' '.join(odd[:3])}"
        return None
    first = int(problem.table.intercept)
    return [0] * first + [got[term] + first for term in want]


def _params(verdict, problem, got, want, stderr):
    """A zero without a standard error has no size, so it is judged by its share of y."""
    columns, targets = problem.norms
    shares = targets / np.where(columns > 0, columns, 1)[:, None]
    sizes = np.maximum(abs(want), stderr)
    return verdict.close("coef", got, want, np.where(sizes > 0, sizes, shares), DIGITS)


def _gaps(verdict, kind, values, gaps):
    """Whether the values are NaN at just these parameters."""
    nan = np.isnan(values)
    if wrong := np.flatnonzero((nan != gaps[:, None]).any(axis=1)).tolist():
        verdict.faults[kind] = f"{nan[:, 0].sum()} NaN, not {gaps.sum()}; wrong at {wrong[:5]}"
    return not wrong


def _stderr(verdict, problem, got):
    terms, rows = len(problem.design.names), len(problem.rows)
    if terms >= WIDE_TERMS and rows <= terms and np.isnan(got).all():
        return np.inf
    gaps = problem.undetermined | (problem.freedom <= 0)
    if not _gaps(verdict, "stderr NaN", got, gaps) or gaps.all():
        return np.inf
    # Of a perfect fit, σ must be negligible beside the root mean square of y.
    negligible = np.outer(problem.unit_errors, problem.norms[1] / np.sqrt(rows))
    sizes = np.where(problem.rss > 0, problem.stderr, negligible)
    return verdict.close("stderr", got[~gaps], problem.stderr[~gaps], sizes[~gaps], STDERR_DIGITS)


def _largest_y(problem):
    return abs(_columns(problem.table.y[problem.rows])).max(axis=0)


def _predictions(verdict, problem, rows, got, solution=None):
    got, want = _columns(got), rounded(problem.fitted(rows, solution))
    sizes, new = np.maximum(_largest_y(problem), abs(want)), rows >= len(problem.table.y)
    for kind, part in ("fitted", ~new), ("predicted", new):
        verdict.close(kind, got[part], want[part], sizes[part], DIGITS)


def _mse(verdict, problem, got, want, rows):
    """What the allowance of a prediction does to a squared residual is negligible."""
    allowance = 10.0**-DIGITS * max(_largest_y(problem).max(), abs(problem.table.y[rows]).max())
    negligible = allowance * (allowance + 2 * np.sqrt(want))
    verdict.close("mse", got, want, np.maximum(want, negligible * 10**MSE_DIGITS), MSE_DIGITS)
