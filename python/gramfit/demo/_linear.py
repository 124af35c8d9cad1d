"""Experiments 8 and 9: a line, and then planes in more and more features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gramfit as gf
from gramfit.demo._trial import Problem, Trial


class Sweep(NamedTuple):
    features: range
    trials: list[Trial]


class Linear(NamedTuple):
    line: Problem
    exact_line: Trial
    descended_line: Trial
    tall: Sweep  # far more rows than features
    square_descent: Sweep  # the features grow to the number of rows
    square_exact: Sweep

    def trials(self) -> list[Trial]:
        """Experiment 8, and the widest fit of each sweep."""
        sweeps = (self.tall, self.square_descent, self.square_exact)
        return [self.exact_line, self.descended_line, *(sweep.trials[-1] for sweep in sweeps)]


def run_linear() -> Linear:
    line = Problem.draw(gf.datasets.linear(1), 100, 100)
    exact = line.trial("8", "closed form, 1 feature", gf.least_squares)
    descended = line.trial(
        "8", "gradient descent, 1 feature", gf.gradient_descent, learning_rate=0.002, record=True
    )
    early_stop = {"learning_rate": 1.8e-5, "max_iter": 500, "tol": 0}
    return Linear(
        line,
        exact.noting_params(),
        descended.noting_params(),
        _sweep("9a", "closed form", range(99), (1000, 100), gf.least_squares),
        _sweep(
            "9b", "gradient descent", range(1, 250), (250, 250), gf.gradient_descent, **early_stop
        ),
        _sweep("9b", "closed form", range(1, 250), (250, 250), gf.least_squares),
    )


def _sweep(
    number: str,
    method: str,
    features: range,
    rows: tuple[int, int],
    solve: Callable[..., gf.Fit],
    **options: Any,
) -> Sweep:
    trials = []
    for count in features:
        problem = Problem.draw(gf.datasets.linear(count), *rows)
        trial = problem.trial(number, f"{method}, {count} features", solve, **options)
        trials.append(trial._replace(note=f"training R² {trial.fit.r2:.3f}"))
    return Sweep(features, trials)
