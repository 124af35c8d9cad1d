"""Reports and plots of fits with hundreds of levels."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gramfit as gf
from gramfit import plot


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {"shop": np.arange(3000) % 300, "price": rng.normal(size=3000)}
    return pd.DataFrame(columns | {"till": np.arange(3000) % 7, "y": rng.normal(size=3000)})


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_a_summary_shortens_a_large_factor_alone(frame):
    fit = gf.least_squares(frame, "y", categorical=["shop", "till"])
    summary = fit.summary()
    for text in (summary, summary._repr_html_()):
        assert all(part in text for part in ("shop[5]", "… 294 more of shop", "price", "till[6]"))
        assert "shop[6]" not in text
    assert len(fit.to_frame()) == 307


def test_a_plot_leaves_out_a_large_factor_until_it_is_named(frame):
    fit = gf.least_squares(frame, "y", categorical=["shop", "till"])
    assert labels(plot.coefficients(fit)) == fit.names[299:]
    ax = plot.coefficients(fit, terms="shop", ax=plt.subplots()[1])
    assert_array_equal(ax.lines[0].get_xdata(), np.sort(fit.coef[:299])[::-1])
    assert len(labels(ax)) == 15
    assert labels(ax)[0] == fit.names[fit.coef[:299].argmax()]


def test_absorbed_factors_are_counted_and_drawn(frame):
    fit = gf.least_squares(frame, "y", absorb=["shop", "till"])
    lines = [" ".join(line.split()) for line in fit.summary().splitlines()]
    assert {"levels absorbed of shop 300", f"within R² {fit.r2_within:.6g}"} <= set(lines)
    ax = plot.coefficients(fit, terms="till")
    assert labels(ax) == list("0123456")
    assert_array_equal(ax.lines[0].get_xdata(), fit.effects["till"].values)
