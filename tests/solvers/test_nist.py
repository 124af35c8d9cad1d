"""NIST's Statistical Reference Datasets for linear regression, from GRAMFIT_NIST_DIR."""

import os
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from rational import Problem, digits

import gramfit as gf

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{k}" for k in range(1, 6)]
CERTIFIED_DIGITS = 15

pytestmark = pytest.mark.skipif(
    not os.environ.get("GRAMFIT_NIST_DIR"), reason="GRAMFIT_NIST_DIR names no folder"
)


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    options: dict
    params: np.ndarray
    stderr: np.ndarray
    r2: Fraction

    def correct_digits(self, params):
        return min(digits(params, self.params), CERTIFIED_DIGITS)

    def ceiling(self):
        """The digits of the exact answer to the data as float64 holds them."""
        return self.correct_digits(Problem(self.X, self.y, **self.options).params.astype(float))


def load(folder, name):
    """Each file has 60 lines of header, and then rows of y and X."""
    lines = Path(folder, f"{name}.dat").read_text().splitlines()
    header = [words for line in lines[:60] if (words := line.split())]
    certified = [words for words in header if words[0][0] == "B" and words[0][1:].isdigit()]
    params, stderr = np.array([list(map(Fraction, words[1:])) for words in certified]).T
    r2 = next(Fraction(words[1]) for words in header if words[0] == "R-Squared")
    table, intercept = np.loadtxt(lines[60:]), certified[0][0] == "B0"
    options = {"intercept": intercept, "degree": (len(params) - intercept) // (table.shape[1] - 1)}
    return Dataset(table[:, 1:], table[:, 0], options, params, stderr, r2)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("chunk", [None, 1, 5])
def test_certified_values(name, chunk):
    data = load(os.environ["GRAMFIT_NIST_DIR"], name)
    X, y = data.X, data.y
    if chunk:
        X, y = [(X[i : i + chunk], y[i : i + chunk]) for i in range(0, len(y), chunk)], None
    fit = gf.least_squares(X, y, **data.options)
    assert data.correct_digits(fit.params) >= data.ceiling() - 0.5
    assert digits(fit.stderr, data.stderr) >= 10
    assert digits(fit.r2, data.r2) >= 11
