"""Figures show the right numbers, under the user's own names."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gramfit as gf
from gramfit import plot

X, Y = gf.datasets.linear(2).sample(60)
FIT = gf.least_squares(X, Y)
RUN = gf.gradient_descent(X, Y, learning_rate=0.005, max_iter=40, tol=0, record=4)
# As TeX the first fails to parse, and matplotlib's legends skip a leading underscore.
ODD, TARGET = r"_cost $\nonsense$", r"$y_{ \$ $"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def extent(band):
    heights = np.concatenate([path.vertices[:, 1] for path in band.get_paths()])
    return heights.min(), heights.max()


def test_against_features_shows_data_and_predictions():
    fig = plot.against_features(X, Y, FIT)
    for ax, x in zip(fig.axes, X.T, strict=True):
        assert_array_equal(ax.lines[0].get_data(), [x, Y])
        assert_array_equal(ax.lines[1].get_data(), [x, FIT.predict(X)])
    assert legend_of(fig.axes[0]) == ["data", "prediction"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name_and_label_the_axes(frame):
    columns = {"a": X[:, 0], "b": X[:, 1], "price": Y}
    fit = gf.least_squares(frame(columns), "price")
    fig = plot.against_features(frame(dict(reversed(columns.items()))), "price", fit)
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in fig.axes] == [
        ("a", "price"),
        ("b", "price"),
    ]
    assert_array_equal(fig.axes[0].lines[0].get_xdata(), X[:, 0])


def test_a_categorical_column_has_a_panel_per_dummy():
    frame = pd.DataFrame({"kind": pd.Categorical(list("abc") * 20), "y": Y})
    fig = plot.against_features(frame, "y")
    assert [ax.get_xlabel() for ax in fig.axes] == ["kind[b]", "kind[c]"]
    assert_array_equal(fig.axes[1].lines[0].get_xdata(), frame["kind"] == "c")


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_curve_draws_the_fit_and_its_bands(degree):
    fit = gf.least_squares(X[:, 0], Y, degree=degree)
    ax = plot.curve(fit, X[:, 0], Y, level=0.9)
    grid, values = ax.lines[1].get_data()
    assert (grid[0], grid[-1]) == (X[:, 0].min(), X[:, 0].max())
    assert_array_equal(values, fit.predict(grid))
    for band, kind in zip(ax.collections, ("mean", "prediction"), strict=True):
        low, high = fit.predict_interval(grid, 0.9, kind)
        assert extent(band) == (low.min(), high.max())
    assert legend_of(ax) == ["data", "fit", "90% confidence", "90% prediction"]


def test_curve_leaves_out_bands_that_do_not_hold():
    x = X[:, 0]
    assert legend_of(plot.curve(gf.least_squares(x, Y, l2=1), x)) == ["fit"]
    assert legend_of(plot.curve(gf.least_squares(x, Y), x, level=None)) == ["fit"]
    weighted = gf.least_squares(x, Y, weights=1 + x)
    assert legend_of(plot.curve(weighted, x)) == ["fit", "95% confidence"]
    ax = plot.curve(weighted, x, weight=4)
    low, high = weighted.predict_interval(ax.lines[0].get_xdata(), weights=np.full(400, 4))
    assert extent(ax.collections[1]) == (low.min(), high.max())


def test_residuals_are_weighted_and_skip_rows_that_the_fit_skipped():
    y, weights = Y.copy(), 1 + X[:, 0]
    y[0], weights[1] = np.nan, 0
    fit = gf.least_squares(X, y, weights=weights, missing="drop")
    fitted, errors = plot.residuals(fit, X, y, weights=weights).lines[0].get_data()
    assert_array_equal(fitted, fit.predict(X)[2:])
    assert_allclose(errors, np.sqrt(weights[2:]) * (y[2:] - fitted), rtol=1e-15)


def test_normal_residuals_lie_on_the_quantile_line():
    n, sigma = 1000, 3
    normal = stats.norm.ppf((np.arange(n) + 0.5) / n)
    x, y = np.zeros((n, 0)), sigma * np.random.default_rng(0).permutation(normal)
    sample, line = plot.normal_quantiles(gf.least_squares(x, y), x, y).lines
    assert_allclose(sample.get_data(), [normal, sigma * normal], atol=1e-13)
    assert_allclose(line.get_ydata(), sigma * line.get_xdata(), rtol=5 / n)


def test_coefficients_carry_their_intervals():
    ax = plot.coefficients(FIT, level=0.8, terms=["x1", "intercept"])
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x1", "intercept"]
    assert_array_equal(ax.lines[0].get_xdata(), FIT.params[[2, 0]])
    assert_array_equal(
        np.array(ax.collections[0].get_segments())[..., 0], FIT.conf_int(0.8)[[2, 0]]
    )
    assert not plot.coefficients(RUN).collections
    through_origin = gf.least_squares(X, Y, intercept=False)
    assert_array_equal(plot.coefficients(through_origin).lines[0].get_xdata(), through_origin.coef)


@pytest.mark.parametrize("target", [1, "y1"])
def test_one_of_several_targets_is_drawn_as_if_alone(target):
    x, both = X[:, 0], np.column_stack([-Y, Y])
    fits = gf.least_squares(x, both), gf.least_squares(x, Y)
    for draw in (plot.curve, plot.residuals, plot.normal_quantiles):
        ours, alone = draw(fits[0], x, both, target=target), draw(fits[1], x, Y)
        for got, expected in zip(ours.lines, alone.lines, strict=True):
            assert_allclose(got.get_data(), expected.get_data(), atol=1e-13)
    ours, alone = plot.coefficients(fits[0], target=target), plot.coefficients(fits[1])
    assert_allclose(ours.collections[0].get_segments(), alone.collections[0].get_segments())
    run = gf.gradient_descent(x, both, record=True)
    ax = plot.param_history(run, fits[0], target=target).axes[1]
    assert_array_equal(ax.lines[0].get_ydata(), run.history.params[:, 1, 1])
    assert ax.lines[1].get_ydata()[0] == fits[0].coef[0, 1]


def test_histories_are_drawn_against_the_recorded_steps():
    history, steps = RUN.history, np.arange(0, 41, 4)
    panels = plot.param_history(RUN, FIT).axes, plot.gradient_against_params(RUN).axes
    for j, (by_step, by_param) in enumerate(zip(*panels, strict=True)):
        assert_array_equal(by_step.lines[0].get_data(), [steps, history.params[:, j]])
        assert by_step.lines[1].get_ydata()[0] == FIT.params[j]
        assert_array_equal(
            by_param.lines[0].get_data(), [history.params[:, j], history.gradient_norm2]
        )
        assert by_param.get_yscale() == "log"
    assert_array_equal(
        plot.gradient_history(RUN).lines[0].get_data(), [steps, history.gradient_norm2]
    )
    run, reference = plot.score_history(RUN, FIT.r2).lines
    assert_array_equal(run.get_data(), [steps, history.score])
    assert reference.get_ydata()[0] == FIT.r2


def test_a_long_run_shows_its_first_steps():
    long = gf.gradient_descent(X, Y, learning_rate=1e-4, max_iter=5000, tol=0, record=True)
    ax = plot.loss_history({"long": long, "short": RUN})
    assert_array_equal(ax.lines[0].get_ydata(), long.history.loss)
    assert_array_equal(ax.lines[1].get_ydata(), RUN.history.loss)
    start, tenth, end = ax.transData.transform([[0, 1], [10, 1], [5000, 1]])[:, 0]
    assert tenth - start > (end - start) / 4


def test_validation_error_has_a_sorted_curve_per_setting():
    result = gf.cross_validate(X, Y, degree=[1, 2], l2=[10, 0, 0.1])
    ax = plot.validation_error(result)
    assert (ax.get_xlabel(), ax.get_xscale()) == ("l2", "symlog")
    assert legend_of(ax)[:2] == ["degree = 1", "degree = 2"]
    assert_array_equal(ax.lines[1].get_data(), [[0, 0.1, 10], result.mse[1, [1, 2, 0], 0]])
    assert_array_equal(ax.lines[2].get_xydata(), [[result.chosen["l2"], result.mse.min()]])
    by_degree = plot.validation_error(result, "degree")
    assert_array_equal(by_degree.lines[2].get_data(), [[1, 2], result.mse[:, 2, 0]])


def test_validation_error_shows_only_the_chosen_of_many_settings():
    result = gf.cross_validate(X, Y, degree=[1, 2], l2=np.geomspace(1e-3, 1, 11))
    curve, _ = plot.validation_error(result, "degree").lines
    assert min(curve.get_ydata()) == result.mse.min()


def test_a_collapsed_score_does_not_set_the_scale():
    assert plot.scores([1, 2], {"validation": [0.9, -500]}).get_ylim() == (-0.1, 1.05)
    assert plot.scores([1, 2], {"validation": [-3, -500]}).get_ylim()[0] < -500


def test_coefficients_over_time_follow_the_dates():
    days = np.datetime64("2024-01-01") + np.arange(len(Y))
    fits = gf.fit_rolling(X, Y, np.timedelta64(20, "D"), times=days, min_rows=10)
    ax = plot.coefficients_over_time(fits, terms="x1", rows=slice(5, None), errors=3)
    (line,) = ax.lines
    assert_array_equal(line.get_xdata(), days[5:])
    assert_array_equal(line.get_ydata(), fits.coef[5:, 1])
    assert extent(ax.collections[0])[1] == np.nanmax(fits.coef[5:, 1] + 3 * fits.stderr[5:, 2])
    assert not plot.coefficients_over_time(fits, errors=0).collections


def test_durations_are_placed_in_seconds():
    fits = gf.fit_rolling([1, 2, 4], [1, 3, 2], None, times=np.array([1, 2, 9], "m8[m]"))
    assert plot.coefficients_over_time(fits).lines[0].get_xdata().tolist() == [60, 120, 540]


def test_coefficients_over_time_of_one_penalised_target():
    fits = gf.fit_rolling(X, np.column_stack([-Y, Y]), 10, l2=1)
    ax = plot.coefficients_over_time(fits, target="y1")
    assert_array_equal([line.get_ydata() for line in ax.lines], fits.coef[..., 1].T)
    assert not ax.collections


def odd_frame():
    return pd.DataFrame({ODD: X[:, 0], TARGET: Y})


def odd_fit():
    return gf.least_squares(odd_frame(), TARGET)


def odd_run():
    return gf.gradient_descent(odd_frame(), TARGET, record=True)


def odd_groups():
    return gf.fit_groups(odd_frame(), TARGET, [TARGET, "other"] * 30)


ON_AXES = {
    "curve": (lambda **k: plot.curve(odd_fit(), odd_frame(), TARGET, **k), [ODD, TARGET]),
    "residuals": (
        lambda **k: plot.residuals(odd_fit(), odd_frame(), TARGET, **k),
        [f"fitted {TARGET}"],
    ),
    "quantiles": (lambda **k: plot.normal_quantiles(odd_fit(), odd_frame(), TARGET, **k), []),
    "coefficients": (lambda **k: plot.coefficients(odd_fit(), **k), [ODD]),
    "over_time": (lambda **k: plot.coefficients_over_time(odd_groups(), **k), [ODD, TARGET]),
    "scores": (lambda **k: plot.scores([1], {ODD: [1]}, xlabel=TARGET, **k), [ODD, TARGET]),
    "score_history": (lambda **k: plot.score_history(RUN, **k), []),
    "loss_history": (lambda **k: plot.loss_history({ODD: RUN}, **k), [ODD]),
    "gradient_history": (lambda **k: plot.gradient_history(RUN, **k), []),
    "validation": (lambda **k: plot.validation_error(gf.cross_validate(X, Y), **k), []),
}
ON_FIGURE = {
    "features": (lambda **k: plot.against_features(odd_frame(), TARGET, **k), [ODD, TARGET]),
    "param_history": (lambda **k: plot.param_history(odd_run(), **k), [ODD]),
    "gradient_params": (lambda **k: plot.gradient_against_params(odd_run(), **k), [ODD]),
}


@pytest.mark.parametrize("name", [*ON_AXES, *ON_FIGURE])
def test_each_draws_where_it_is_told_with_literal_labels(name):
    draw, names = (ON_AXES | ON_FIGURE)[name]
    fig, windows = Figure(), pyplot.get_fignums()
    keyword, place = ("ax", fig.add_subplot()) if name in ON_AXES else ("fig", fig)
    assert draw(**{keyword: place}) is place
    assert pyplot.get_fignums() == windows
    fig.savefig(io.BytesIO(), format="png")
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in fig.axes)
    assert set(names) <= {
        text.get_text() for text in fig.findobj(Text) if not text.get_parse_math()
    }


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.curve(FIT, X, Y), "one numeric feature"),
        (lambda: plot.curve(odd_fit(), X[:, 0], level=95), "level must lie between"),
        (lambda: plot.curve(odd_fit(), []), "no rows"),
        (lambda: plot.residuals(FIT, X, Y[1:]), "60 rows, but y has 59"),
        (lambda: plot.residuals(FIT, X, None), "y is required"),
        (lambda: plot.residuals(FIT, X, X), "y has 2 columns, but the fit has 1"),
        (lambda: plot.residuals(FIT, X, Y * np.nan), "missing"),
        (lambda: plot.residuals(FIT, X, Y, weights=0 * Y), "no rows"),
        (lambda: plot.residuals(FIT, X, Y, target=1), "target must be at most 0"),
        (lambda: plot.coefficients(FIT, terms=["x9"]), "not 'x9'"),
        (lambda: plot.against_features(np.ones((60, 37)), Y), "1 to 36 features, not 37"),
        (lambda: plot.gradient_history(FIT), "record=True"),
        (lambda: plot.param_history(RUN, [1, 2]), r"reference has shape \(2,\)"),
        (lambda: plot.scores([1, 2], {"a": [1]}), "'a' has 1 scores for 2 values"),
        (lambda: plot.validation_error(gf.cross_validate(X, Y), "alpha"), "not 'alpha'"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(draw, message):
    windows = pyplot.get_fignums()
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
    assert pyplot.get_fignums() == windows


@pytest.mark.parametrize("intercept", [True, False])
def test_score_history_takes_a_fit_as_its_reference(intercept):
    data = gf.datasets.linear(2).sample(50)
    run = gf.gradient_descent(*data, intercept=intercept, record=True)
    exact = gf.least_squares(*data, intercept=intercept)
    assert_allclose(plot.score_history(run, exact).lines[1].get_ydata(), exact.score(*data))


def test_dates_are_drawn_as_dates():
    days, values = np.datetime64("2024-01-01") + np.arange(5), [1, 3, 2, 5, 4]
    fit = gf.least_squares(days, values)
    seen, line = plot.curve(fit, days, values).lines
    assert (seen.get_xdata() == days).all()
    assert (line.get_xdata()[[0, -1]] == days[[0, -1]]).all()
    assert_allclose(line.get_ydata()[[0, -1]], fit.predict(days[[0, -1]]))
    assert (plot.against_features(days, values, fit).axes[0].lines[0].get_xdata() == days).all()
