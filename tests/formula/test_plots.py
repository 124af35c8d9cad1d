"""Figures of a formula's fit, and of influence."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from gramfit import plot

X, Y = gf.datasets.linear(2).sample(60)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_a_curve_is_drawn_through_a_formula(convert):
    x = np.linspace(0.1, 7.3, 60)
    frame = convert({"x": x, "y": np.exp(np.sin(x) + Y / 100)})
    fit = gf.least_squares("log(y) ~ bs(x, df=5) + np.sin(x)", frame)
    ax = plot.curve(fit, frame)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "log(y)")
    assert_allclose(ax.lines[0].get_ydata(), np.log(frame["y"]))
    at, height = ax.lines[1].get_data()
    assert_allclose(height, fit.predict({"x": at}))
    assert (at[0], at[-1]) == (x[0], x[-1])
    assert legend_of(plot.curve(fit, frame[["x"]])) == ["fit", "95% confidence", "95% prediction"]
    assert_allclose(plot.residuals(fit, frame).lines[0].get_ydata(), fit.influence(frame).residuals)


def test_a_curve_of_a_formula_in_dates():
    days = pd.date_range("2020-01-01", periods=60, tz="Asia/Tokyo")
    frame = pd.DataFrame({"t": days, "y": Y})
    fit = gf.least_squares("y ~ t + I(t**2) + C(t.dt.day_of_week)", frame)
    at, height = plot.curve(fit, frame).lines[1].get_data()
    assert at[0] == days[0].tz_convert(None)
    assert_allclose(height[[0, -1]], fit.predict(frame)[[0, -1]])
    with pytest.raises(ValueError, match="'g' holds neither numbers nor times"):
        plot.curve(gf.least_squares("y ~ g", text := frame.assign(g=["a", "b"] * 30)), text)


def test_influence_labels_the_rows_that_sway_the_fit_most():
    y = Y + 9 * (np.arange(60) == 17)
    fit = gf.least_squares(X, y)
    ax, want = plot.influence(fit, X, y), fit.influence(X, y)
    assert_array_equal(ax.lines[0].get_data(), [want.leverage, want.studentized])
    assert ax.texts[0].get_text() == "17"


def test_absorbed_effects_are_in_the_residuals():
    frame = pd.DataFrame({"x": X[:, 0], "f": np.arange(60) % 6, "y": Y + np.arange(60) % 6})
    for fit, more in [
        (gf.least_squares("y ~ x | f", frame), ()),
        (gf.least_squares(frame, "y", absorb="f"), ("y",)),
    ]:
        residuals = plot.residuals(fit, frame, *more).lines[0].get_ydata()
        assert_allclose(residuals, frame.y - fit.predict(frame))
        with pytest.raises(ValueError, match="absorbed effects has a curve for each"):
            plot.curve(fit, frame)


def test_terms_are_named_with_any_spacing():
    fit = gf.least_squares("y ~ a + I(a**2)", {"a": X[:, 0], "y": Y})
    ax = plot.coefficients(fit, terms=["I(a**2)"])
    assert_array_equal(ax.lines[0].get_xdata(), fit.params[2:])
