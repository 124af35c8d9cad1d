"""The demo's figures. None goes through pyplot, so no window opens."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
from matplotlib.figure import Figure

from gramfit import plot
from gramfit.demo._linear import Linear, Sweep
from gramfit.demo._toboggan import Toboggan
from gramfit.demo._trial import Trial

Figures: TypeAlias = Iterator[tuple[str, Figure]]  # each with the stem of its file's name


def save_all(toboggan: Toboggan, linear: Linear, folder: Path) -> int:
    """Return how many were saved."""
    count = 0
    for name, fig in chain(_toboggan(toboggan), _line(linear), _sweeps(linear)):
        fig.savefig(folder / f"{name}.png", dpi=100)
        count += 1
    return count


def _figure(title: str, width: float = 10, height: float = 4) -> Figure:
    fig = Figure((width, height), layout="constrained")
    fig.suptitle(title)
    return fig


def _toboggan(results: Toboggan) -> Figures:
    source, (X, y) = results.problem.source, results.problem.test
    truth = _figure("The toboggan, without its noise")
    yield "0-truth", plot.against_features(X, source.truth(X), fig=truth)
    for number, trial in results.trials.items():
        if number == "3":  # the same plane as 1
            continue
        stem, title = number.replace("+", "-untuned"), f"{number}: {trial.method}"
        yield f"{stem}-prediction", plot.against_features(X, y, trial.fit, fig=_figure(title))
        if trial.fit.history:
            yield from _run(results, trial, stem, title)


def _run(results: Toboggan, trial: Trial, stem: str, title: str) -> Figures:
    fit, plane, source = trial.fit, results.trials["1"].fit, results.problem.source
    if fit.names == plane.names:
        reference, against, height = plane.params, "the closed form", 3.4
    else:
        reference, against, height = np.append(source.intercept, source.coef), "the truth", 7.5
    fig = _figure(f"{title}. The reference is {against}", 11, height)
    yield f"{stem}-params", plot.param_history(fit, reference, fig=fig)
    fig = _figure(title)
    left, right = fig.subplots(1, 2)
    plot.loss_history(fit, ax=left)
    plot.gradient_history(fit, ax=right)
    yield f"{stem}-gradient", fig
    fig = _figure(title, 11, height)
    yield f"{stem}-gradient-params", plot.gradient_against_params(fit, fig=fig)


def _line(results: Linear) -> Figures:
    exact, descended = results.exact_line.fit, results.descended_line.fit
    fig = _figure("8: one feature, by both methods", height=7)
    grid = fig.subplots(2, 2, sharex=True, sharey=True)
    samples = {"training": results.line.train, "validation": results.line.test}
    for row, method, fit in zip(
        grid, ("closed form", "gradient descent"), (exact, descended), strict=True
    ):
        for ax, (name, rows) in zip(row, samples.items(), strict=True):
            plot.curve(fit, *rows, ax=ax).set_title(f"{method}, {name}: R² {fit.score(*rows):.3f}")
    yield "8-line", fig

    fig = _figure("8: gradient descent. The reference is the closed form", 7)
    ax = plot.score_history(descended, exact.r2, ax=fig.add_subplot())
    ax.set_ylim(-1, 1)
    yield "8-score", fig


def _sweeps(results: Linear) -> Figures:
    fig = _figure("9a: closed form, 1,000 training rows", 7)
    plot.scores(results.tall.features, _scores(results.tall), ax=fig.add_subplot())
    yield "9a-scores", fig

    fig = _figure("9b: 250 training rows")
    sweeps = {
        "gradient descent, 500 steps": results.square_descent,
        "closed form": results.square_exact,
    }
    for ax, (title, sweep) in zip(fig.subplots(1, 2, sharey=True), sweeps.items(), strict=True):
        plot.scores(sweep.features, _scores(sweep), ax=ax).set_title(title)
    yield "9b-scores", fig


def _scores(sweep: Sweep) -> dict[str, list[float]]:
    return {
        "training": [trial.fit.r2 for trial in sweep.trials],
        "validation": [trial.test_r2 for trial in sweep.trials],
    }
