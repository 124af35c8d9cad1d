"""Experiments 1 to 7: every solver on one curved surface."""

import warnings
from typing import Any, NamedTuple

import numpy as np

import gramfit as gf
from gramfit._arrays import Floats
from gramfit.demo._trial import Problem, Trial

ROWS = 100_000

_LONG_RUN = {"degree": 4, "init": 1.5, "learning_rate": 1e-4, "gradient_tol": 1e-2, "record": 10}
_SGD_RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "5": (
        "SGD",
        {"init": 1, "learning_rate": 1e-4, "decay": 0.9999, "gradient_tol": 1e-4, "record": True},
    ),
    "6": ("SGD, degree 4", _LONG_RUN | {"decay": 0.9999}),
    "7": ("SGD, degree 4, L2", _LONG_RUN | {"l2": 0.01, "penalize_intercept": True}),
    "7+": ("SGD, degree 4, untuned", {"degree": 4, "record": True}),
}


class Toboggan(NamedTuple):
    problem: Problem
    trials: dict[str, Trial]  # by number


class Lstsq:
    """`numpy.linalg.lstsq` on centred data, under the names that a `Fit` uses."""

    n_iter = 0

    def __init__(self, X: Floats, y: Floats) -> None:
        centre = X.mean(axis=0)
        self.coef, (self.rss,), self.rank, self.singular_values = np.linalg.lstsq(
            X - centre, y - y.mean()
        )
        self.intercept = y.mean() - centre @ self.coef

    def predict(self, X: Floats) -> Any:
        return self.intercept + X @ self.coef


def run_toboggan() -> Toboggan:
    problem = Problem.draw(gf.datasets.toboggan(), ROWS, ROWS)
    descent = {"init": 1, "learning_rate": 1e-6, "gradient_tol": 1e-6, "record": True}
    trials = [
        problem.trial("1", "closed form", gf.least_squares),
        problem.trial("2", "closed form, degree 4", gf.least_squares, degree=4),
        problem.trial("3", "numpy.linalg.lstsq", Lstsq),
        problem.trial("4", "gradient descent", gf.gradient_descent, **descent),
    ]
    # Experiment 6 is meant to run out of steps, and the table says that it did.
    with warnings.catch_warnings(action="ignore", category=gf.ConvergenceWarning):
        for number, (method, options) in _SGD_RUNS.items():
            trials.append(problem.trial(number, method, gf.sgd, problem.source, **options))
    plane = trials[0].fit
    return Toboggan(problem, {trial.number: _noted(trial, plane) for trial in trials})


def _noted(trial: Trial, plane: gf.Fit) -> Trial:
    fit = trial.fit
    if isinstance(fit, Lstsq):
        members = ("coef", "rank", "rss", "singular_values")
        gap = max(np.max(np.abs(getattr(fit, m) / getattr(plane, m) - 1)) for m in members)
        return trial._replace(note=f"as 1, to {gap:.0e}")
    if not fit.converged:
        return trial._replace(note="not converged")
    return trial.noting_params() if fit.names == plane.names else trial
