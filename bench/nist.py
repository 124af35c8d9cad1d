"""Print the fewest correct digits of each library's coefficients on NIST's regression sets."""

import argparse
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import scipy.linalg
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import gramfit as gf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "solvers"))
from test_nist import SETS, load


def design(X, degree, intercept):
    return np.hstack([np.ones((len(X), int(intercept))), *(X**k for k in range(1, degree + 1))])


def gramfit(X, y, **options):
    return gf.least_squares(X, y, **options).params


def gramfit_by_rows(X, y, **options):
    return gf.least_squares(zip(X[:, None], y[:, None], strict=True), **options).params


def lstsq(X, y, **options):
    return np.linalg.lstsq(design(X, **options), y)[0]


def scikit_learn(X, y, degree, intercept):
    model = LinearRegression(fit_intercept=intercept).fit(design(X, degree, False), y)
    return np.r_[[model.intercept_] * intercept, model.coef_]


def statsmodels_qr(X, y, **options):
    return sm.OLS(y, design(X, **options)).fit(method="qr").params


def cholesky(X, y, **options):
    A = design(X, **options)
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(A.T @ A), A.T @ y)


SOLVERS = {
    "gramfit": gramfit,
    "gramfit, one row at a time": gramfit_by_rows,
    f"numpy {version('numpy')}, `lstsq`": lstsq,
    f"scikit-learn {version('scikit-learn')}": scikit_learn,
    f"statsmodels {version('statsmodels')}, QR": statsmodels_qr,
    "plain Cholesky": cholesky,
}


def cell(solve, data):
    try:
        with warnings.catch_warnings(action="ignore"):
            return f"{data.correct_digits(solve(data.X, data.y, **data.options)):.1f}"
    except np.linalg.LinAlgError:
        return "fails"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds Norris.dat, Filip.dat and the rest")
    folder = parser.parse_args().folder
    sets = [load(folder, name) for name in SETS]
    table = [["", *SETS], ["---"] * (len(SETS) + 1)]
    table.append(["exact arithmetic", *(f"{data.ceiling():.1f}" for data in sets)])
    table += [[name, *(cell(solve, data) for data in sets)] for name, solve in SOLVERS.items()]
    for row in table:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
