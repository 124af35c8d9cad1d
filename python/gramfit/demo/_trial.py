"""One timed fit, measured on rows that it has not seen: a line of the demo's table."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import gramfit as gf
from gramfit._arrays import Floats


class Trial(NamedTuple):
    number: str
    method: str
    fit: Any  # a Fit, or anything else with `predict` and `n_iter`
    seconds: float
    test_mse: float
    truth_mse: float  # against y without its noise
    test_r2: float
    note: str = ""

    def noting_params(self) -> "Trial":
        return self._replace(note=" ".join(f"{value:z.3f}" for value in self.fit.params))


class Problem(NamedTuple):
    source: gf.datasets.Source
    train: tuple[Floats, Floats]
    test: tuple[Floats, Floats]

    @staticmethod
    def draw(source: gf.datasets.Source, train_rows: int, test_rows: int) -> "Problem":
        """Seed 0 is left to SGD, so that it never draws the test rows."""
        return Problem(source, source.sample(train_rows, seed=1), source.sample(test_rows, seed=2))

    def trial(
        self, number: str, method: str, solve: Callable[..., Any], *data: Any, **options: Any
    ) -> Trial:
        """Fit `data`, by default the training rows."""
        start = time.perf_counter()
        fit = solve(*(data or self.train), **options)
        seconds = time.perf_counter() - start
        X, y = self.test
        predicted = fit.predict(X)
        mse, truth_mse = (float(np.mean((predicted - v) ** 2)) for v in (y, self.source.truth(X)))
        return Trial(number, method, fit, seconds, mse, truth_mse, 1 - mse / float(y.var()))


COLUMNS = """\
steps     updates of the parameters; a closed form takes none
test MSE  mean squared error on rows that the fit has not seen; noise alone
          gives 1e-4 in experiments 1 to 7, and 4e-2 in 8 and 9
to truth  the same against y without its noise, so 0 for a perfect model
test R²   the share of the variance of those rows that the fit explains
ms        milliseconds taken by the fit
note      a plane's intercept and coefficients, or a remark"""


def table(trials: list[Trial]) -> str:
    rows = [("#", "method", "steps", "test MSE", "to truth", "test R²", "ms", "note")]
    rows += [
        (
            trial.number,
            trial.method,
            f"{trial.fit.n_iter:,}" if trial.fit.n_iter else "",
            f"{trial.test_mse:.2e}",
            f"{trial.truth_mse:.2e}",
            f"{trial.test_r2:.3f}",
            f"{trial.seconds * 1e3:.2f}",
            trial.note,
        )
        for trial in trials
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip("<<>>>>><", widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
