"""The report as text and HTML, and the coefficient table as a frame."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gramfit as gf

COLUMNS = {"dose": [1, 2, 3, 4, 5], "response": [1, 3, 2, 5, None]}


TEXT = """\
response, by least_squares

      coef   std err     t       p        5%      95%
-----------------------------------------------------
dose   1.1  0.173205  6.35  0.0079  0.692385  1.50761

rows                              4
rows dropped as missing           1
residual df                       3
covariance                classical
R² (uncentred)             0.930769
adjusted R²                0.907692
residual sd                0.948683
F                           40.3333
p of F                   0.00789784
AIC                         11.7793
BIC                         11.1656"""


def test_text():
    fit = gf.least_squares(pl.DataFrame(COLUMNS), "response", missing="drop", intercept=False)
    assert str(fit.summary(0.9)) == repr(fit.summary(0.9)) == TEXT


def test_html_holds_the_same_cells_and_names_stay_text():
    name, level, target = "<script>alert(1)</script>", '<b a="&amp;">', "</caption>$y$"
    table = pd.DataFrame({name: pd.Categorical(["!", level] * 2), target: [1, 3, 2, 5]})
    summary = gf.least_squares(table, target).summary()
    page = ElementTree.fromstring(summary._repr_html_())
    tags = {element.tag for element in page.iter()}
    assert tags == {"div", "table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert f"{name}[{level}]" in page.itertext()
    words = [word for word in summary.split() if not word.startswith("---")]
    assert " ".join(page.itertext()).split() == words


def test_each_target_has_its_section():
    table = pd.DataFrame({"x": [1, 2, 3, 4], "up": [1, 3, 2, 5], "down": [9, 4, 4, 0]})
    alone = [gf.least_squares(table[["x", y]], y).summary().split("\n") for y in ("up", "down")]
    both = gf.least_squares(table, ["up", "down"]).summary()
    assert both.split("\n") == [*alone[0], "", *alone[1]]


@pytest.mark.parametrize(
    ("solve", "options", "line"),
    [
        (gf.least_squares, {"l2": 0.5}, "l2 0.5"),
        (gf.least_squares, {"positive": True}, "constraint non-negative"),
        (gf.gradient_descent, {}, "converged yes"),
        (gf.sgd, {"epochs": 3}, "steps 3"),
    ],
)
def test_fits_without_inference_show_none(solve, options, line):
    fit = solve([1, 2, 3, 4], [1, 3, 2, 5], **options)
    text = " ".join(fit.summary().split())
    assert line in text
    assert "std err" not in text
    assert "AIC" not in text
    assert list(fit.to_frame().columns) == ["term", "coef"]


def test_a_fit_that_knows_no_rows():
    text = gf.sgd(gf.datasets.linear(2), max_iter=5, tol=0).summary()
    assert "x1" in text
    assert "R²" not in text


@pytest.mark.parametrize("shape", [(6, 2), (3, 2000)])
def test_a_deficient_rank_is_stated(shape):
    X = np.arange(shape[0])[:, None] * np.ones(shape)
    with pytest.warns(gf.RankWarning):
        fit = gf.least_squares(X, np.arange(shape[0]) ** 2)
    assert f"rank 1 of {shape[1]}" in " ".join(fit.summary().split())


@pytest.mark.parametrize("y", [[1, 3, 5], [2, 2, 2], [0, 0, 0]])
@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_a_perfect_fit_is_reported_without_warnings(y, cov_type):
    assert cov_type in gf.least_squares([0, 1, 2], y, cov_type=cov_type).summary()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_table_is_a_frame_like_the_input(make):
    X = make(COLUMNS)
    fit = gf.least_squares(X, "response", missing="drop")
    table = fit.to_frame(0.9)
    assert type(table) is type(X)
    assert_array_equal(table["term"], ["intercept", "dose"])
    low, high = fit.conf_int(0.9).T
    expected = {"coef": fit.params, "stderr": fit.stderr, "t": fit.tvalues, "p": fit.pvalues}
    for name, values in (expected | {"low": low, "high": high}).items():
        assert_array_equal(table[name], values)


def test_the_table_of_several_targets():
    fit = gf.least_squares([1, 2, 3, 4], [[1, 9], [3, 4], [2, 4], [5, 0]])
    table = fit.to_frame(backend="polars").filter(target="y1")
    assert_array_equal(table["coef"], fit.params[:, 1])
    assert_array_equal(table["high"], fit.conf_int()[:, 1, 1])
    with pytest.raises(ValueError, match="backend must be one of"):
        fit.to_frame(backend="excel")


@pytest.mark.parametrize("level", [0.01, 0.05, 0.1])
def test_a_significance_is_not_taken_for_a_coverage(level):
    fit, ridge = (gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5], l2=l2) for l2 in (0, 1))
    for call in (fit.conf_int, fit.summary, fit.to_frame, ridge.summary):
        with pytest.raises(ValueError, match=r"level=0\.95"):
            call(level)
    assert fit.conf_int(0.11).shape == (2, 2)
