"""SGD on a source, on arrays and on batches.

What it shares with gradient descent is in test_gradient_descent.py.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from gramfit import reference

CLOSE = {"rtol": 1e-9, "atol": 1e-11}  # the normal transform is good to 1e-14; gradients cancel
SOURCE = gf.datasets.Source([[1, -2, 0.5], [0.3, 0, 1]], 2, low=[-1, 0, -0.5], high=1, noise=0.5)
FIXED_RATE = {"learning_rate": 1e-3, "max_iter": 14, "tol": 0, "record": True}

rng = np.random.default_rng(3)
X = rng.uniform(-1, 1, (523, 3))
Y = 1 + X @ rng.normal(size=(3, 2)) + rng.normal(size=(523, 2))
W = rng.uniform(0, 2, 523) * (rng.random(523) > 0.1)
y = Y[:, 0]

OPTIONS = [
    {},
    {"degree": 0},
    {"degree": 4},
    {"degree": 3, "interactions": True},
    {"intercept": False, "l2": 5},
    {"l2": 20},
    {"l2": 20, "penalize_intercept": True},
    {"decay": 0.9},
    {"init": 1.5},
    {"init": [1, -2, 3, 0]},
    {"record": 5},
]


def named(options):
    return "-".join(options)


def cut(*arrays, at=(40, 57, 330, 333, 500)):
    return list(zip(*(np.split(array, at) for array in arrays), strict=True))


def assert_same_run(*data, **options):
    fit, mirror = gf.sgd(*data, **options), reference.sgd(*data, **options)
    assert (fit.n_iter, fit.converged) == (mirror.n_iter, mirror.converged)
    assert_allclose(fit.params, mirror.params, strict=True, **CLOSE)
    for found, expected in zip(fit.history or (), mirror.history or (), strict=True):
        assert_allclose(found, expected, strict=True, **CLOSE)
    return fit, mirror


@pytest.mark.parametrize("options", OPTIONS, ids=named)
def test_steps_on_a_source_are_those_of_the_reference(options):
    assert_same_run(SOURCE, batch_size=300, seed=5, **FIXED_RATE | options)


@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize("targets", [y, Y], ids=["one", "two"])
@pytest.mark.parametrize("options", OPTIONS, ids=named)
def test_steps_on_arrays_are_those_of_the_reference(options, targets, weights):
    options = FIXED_RATE | options
    fit, mirror = assert_same_run(X, targets, weights=weights, batch_size=100, seed=5, **options)
    assert_allclose([fit.rss, fit.r2], [mirror.rss, mirror.r2], **CLOSE)


@pytest.mark.parametrize("data", [(X, y), (X, Y, W)], ids=["plain", "weighted"])
@pytest.mark.parametrize("options", OPTIONS, ids=named)
def test_steps_on_batches_are_those_of_the_reference(options, data):
    fit, _ = assert_same_run(cut(*data), **FIXED_RATE | options)
    assert (fit.n_iter, fit.converged) == (6, False)


@pytest.mark.parametrize("batch_size", [1, 2, 7, 15, 16, 17, 255, 256, 257, 523, 1025, 2500])
def test_any_batch_size_takes_the_steps_of_the_reference(batch_size):
    options = FIXED_RATE | {"batch_size": batch_size, "learning_rate": 1e-4, "l2": 3}
    assert_same_run(SOURCE, **options)
    assert_same_run(X, y, **options)
    assert_same_run(*SOURCE.sample(2600), **options)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.float64])
@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a[::-1, ::-1]], ids=["F", "back"])
def test_shuffled_rows_are_read_from_any_layout(dtype, layout):
    assert_same_run(layout((3 * X).astype(dtype)), y, batch_size=37, **FIXED_RATE)


def test_dropped_rows_keep_their_place_in_the_shuffle():
    holed = np.where(np.arange(523)[:, None] % 50 == 0, np.nan, X)
    fit, _ = assert_same_run(holed, y, missing="drop", batch_size=100, l2=4, **FIXED_RATE)
    streamed, _ = assert_same_run(cut(holed, y), missing="drop", **FIXED_RATE)
    assert fit.n_dropped == streamed.n_dropped == 11


@pytest.mark.parametrize("data", [(SOURCE,), (X, y)], ids=["source", "arrays"])
@pytest.mark.parametrize(
    "test", [{"gradient_tol": 30}, {"tol": 1e-4}, {"tol": 1e-4, "l2": 9}], ids=named
)
def test_fixed_rate_run_stops_where_the_reference_does(data, test):
    fit, _ = assert_same_run(*data, learning_rate=1e-3, batch_size=100, record=True, **test)
    assert fit.converged
    assert len(fit.history.score) == fit.n_iter + 1


@pytest.mark.parametrize("data", [(SOURCE,), (X, Y)], ids=["source", "arrays"])
@pytest.mark.parametrize("options", [{}, {"l2": 9, "degree": 2}, {"intercept": False}], ids=named)
def test_untuned_steps_are_those_of_the_reference(data, options):
    assert_same_run(*data, batch_size=100, tol=1e-4, record=True, **options)


@pytest.mark.parametrize("options", [{}, {"l2": 9, "init": 1}, {"degree": 0}], ids=named)
def test_untuned_steps_on_batches_are_those_of_the_reference(options):
    assert_same_run(cut(X, Y, W), record=True, **options)


@pytest.mark.parametrize("rate", [None, 1e-5])
def test_one_seed_gives_the_same_bits_on_any_number_of_threads(rate):
    source = gf.datasets.linear(12)
    for data in [(source,), source.sample(40_000)]:
        options = {"learning_rate": rate, "batch_size": 2500, "max_iter": 40, "tol": 0}
        one, *others = (gf.sgd(*data, threads=n, **options).params for n in (1, 2, 5))
        for other in others:
            assert_array_equal(other, one)
        assert not np.array_equal(gf.sgd(*data, seed=1, **options).params, one)


@pytest.mark.parametrize("rate", [None, 1e-6])
@pytest.mark.parametrize("kind", ["source", "arrays", "batches"])
def test_a_batch_divided_among_threads_takes_the_same_steps(kind, rate):
    source = gf.datasets.linear(12)
    features, targets = source.sample(50_000)
    rows = features, np.column_stack([targets, features[:, 0] ** 2]), np.resize(W, 50_000)
    data = {"source": (source,), "arrays": rows[:2], "batches": (cut(*rows, at=[20_000]),)}[kind]
    options = FIXED_RATE | {"learning_rate": rate, "batch_size": 20_000, "max_iter": 4, "l2": 3}
    one, _ = assert_same_run(*data, **options)
    for threads in (1, 2, 5):
        other = gf.sgd(*data, threads=threads, **options)
        for found, expected in zip(other.history, one.history, strict=True):
            assert_array_equal(found, expected)


def test_an_epoch_visits_every_row_once():
    # Row i alone moves weight i, halfway to 1 at each visit.
    options = {"intercept": False, "learning_rate": 0.5, "batch_size": 7, "max_iter": 1}
    fit = gf.sgd(np.eye(45), np.ones(45), epochs=3, **options)
    assert_array_equal(fit.params, 7 / 8)
    assert (fit.n_iter, fit.converged) == (21, False)


def test_fixed_rate_sgd_on_arrays_aims_at_the_ridge_answer():
    fit = gf.sgd(X, y, l2=200, learning_rate=1e-3, decay=0.998, batch_size=100, epochs=500)
    assert_allclose(fit.params, gf.least_squares(X, y, l2=200).params, atol=1e-3)


def test_on_a_source_l2_weighs_against_one_batch():
    fit = gf.sgd(SOURCE, l2=100, batch_size=500)
    exact = gf.least_squares(*SOURCE.sample(500_000), l2=100 * 1000)
    assert_allclose(fit.params, exact.params, atol=0.02)  # about 5 standard errors


def test_untuned_sgd_reaches_the_noise_floor_of_the_toboggan():
    source = gf.datasets.toboggan()
    fit = gf.sgd(source, degree=4)
    features, _ = source.sample(20_000, seed=9)
    assert fit.n_iter <= 1000
    assert fit.mse(features, source.truth(features)) < 2e-8


@pytest.mark.parametrize("batch_size", [1, 10, 5000])
def test_untuned_sgd_on_a_source_ignores_units_and_batch_size(batch_size):
    source = gf.datasets.Source([[1e-3, 1e6]], -1.7e6, [1.7e9, 0], [1.7e9 + 1e3, 1e-6], 0.1)
    fit = gf.sgd(source, batch_size=batch_size, tol=1e-3)
    features, _ = source.sample(5000, seed=9)
    # The excess is tol·χ²(3)/3 of the noise, and 7 is that distribution's 99.99th percentile.
    assert fit.mse(features, source.truth(features)) < 7 * 1e-3 * 0.1**2


@pytest.mark.parametrize("solver", [gf.sgd, reference.sgd], ids=["core", "reference"])
def test_untuned_sgd_copes_with_small_batches_and_a_dummy_of_one_row(solver):
    features, targets = SOURCE.sample(8000)
    features = np.column_stack([features, np.arange(8000) == 5])
    fit = solver(features, targets, batch_size=32, max_iter=20_000)
    assert fit.rss <= gf.least_squares(features, targets).rss * (1 + 1e-6)


def test_untuned_sgd_copes_with_a_single_epoch():
    features, targets = gf.datasets.toboggan().sample(20_000)
    fit = gf.sgd(features, targets, degree=4, epochs=1)
    # The last iterate's noise is about parameters/batch_size of the loss, which is under 1%.
    assert fit.rss < gf.least_squares(features, targets, degree=4).rss * 1.02


def test_untuned_gradient_tol_returns_the_iterate_that_met_it():
    fit, _ = assert_same_run(gf.datasets.toboggan(), gradient_tol=1e-2, init=5)
    assert_allclose(fit.params, [0.344, 0.113, 0], atol=0.01)


@pytest.mark.parametrize("l2", [0, 3])
def test_untuned_sgd_fits_a_sorted_stream_whose_dummy_comes_late(l2):
    k = np.arange(523)
    features = np.column_stack([1.7e9 + k, k > 510, np.sort(X[:, 0])])
    exact = gf.least_squares(features, y, l2=6 * l2)
    fit = gf.sgd(iter(cut(features, y)), l2=l2)
    assert_allclose(fit.params, exact.params, rtol=1e-10)
    assert (fit.n_rows, fit.n_iter, fit.converged) == (523, 6, True)


@pytest.mark.parametrize("rate", [None, 1e-3])
class TestBatches:
    def test_an_endless_stream_is_read_to_max_iter_and_no_further(self, rate):
        counter = itertools.count()
        with pytest.warns(gf.ConvergenceWarning, match="end of the batches; raise max_iter"):
            fit = gf.sgd(((X, y) for _ in counter), learning_rate=rate, max_iter=4)
        assert (fit.n_iter, fit.converged, next(counter)) == (4, False, 4)

    def test_gradient_tol_can_stop_before_the_first_step(self, rate):
        fit = gf.sgd(cut(X, y), learning_rate=rate, init=2, gradient_tol=1e30, record=True)
        assert (fit.n_iter, fit.converged, len(fit.history.score)) == (0, True, 1)
        assert_allclose(fit.params, 2, **CLOSE)

    def test_running_out_short_of_gradient_tol_warns(self, rate):
        with pytest.warns(gf.ConvergenceWarning, match="more batches"):
            assert not gf.sgd(cut(X, y), learning_rate=rate, gradient_tol=1e-30).converged

    def test_a_batch_may_be_overwritten_once_the_next_is_asked_for(self, rate):
        def in_one_buffer():
            buffer = np.empty_like(X)
            for sign in (1, -1):
                yield np.multiply(X, sign, out=buffer), y
                buffer[:] = np.nan

        fit = gf.sgd(in_one_buffer(), learning_rate=rate, record=True)
        twin = gf.sgd([(X, y), (-X, y)], learning_rate=rate, record=True)
        for found, expected in zip(fit.history, twin.history, strict=True):
            assert_array_equal(found, expected)

    def test_empty_batches_are_passed_over(self, rate):
        padded = gf.sgd(cut(X, y, at=(0, 99, 99, 523)), learning_rate=rate)
        assert_array_equal(padded.params, gf.sgd(cut(X, y, at=(99,)), learning_rate=rate).params)

    @pytest.mark.parametrize("batches", [[], [(X[:0], y[:0])], [(X, y, 0 * W)]])
    def test_no_rows_is_an_error(self, rate, batches):
        with pytest.raises(ValueError, match="no rows"):
            gf.sgd(batches, learning_rate=rate)

    @pytest.mark.parametrize("bad", [(X[:, :2], y), (X, Y), (X, y[1:]), (X, y * np.inf)])
    def test_a_bad_batch_is_named(self, rate, bad):
        with pytest.raises(ValueError, match="batch 1"):
            gf.sgd([(X, y), bad], learning_rate=rate)

    def test_frames_are_matched_by_name(self, rate):
        frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
        fit = gf.sgd([frame[:99], frame[99:][list("ycab")]], "y", learning_rate=rate)
        assert fit.names == list("abc")
        assert_allclose(fit.params, gf.sgd(cut(X, y, at=(99,)), learning_rate=rate).params)

    def test_progress_counts_the_batches(self, rate, capsys):
        gf.sgd(cut(X, y), learning_rate=rate, progress=True)
        assert "6.00 steps" in capsys.readouterr().err


@pytest.mark.parametrize("batch_size", [1, 30, 3000])
@pytest.mark.parametrize("kind", ["source", "arrays", "outlier", "batches"])
def test_the_rate_that_divergence_names_is_stable(kind, batch_size):
    features, targets = SOURCE.sample(6000)
    if kind == "outlier":
        features[17] = 300
    pieces = cut(features, targets, at=range(batch_size, 6000, batch_size)) * 10
    data = {"source": (SOURCE,), "batches": (pieces,)}.get(kind, (features, targets))
    options = {
        "batch_size": batch_size,
        "tol": 0,
        "max_iter": 2000 if kind == "batches" else 20_000,
    }
    with pytest.raises(gf.DivergenceError) as caught:
        gf.sgd(*data, learning_rate=50 / batch_size, **options)
    options["max_iter"] = min(options["max_iter"], 600_000 // batch_size)
    fit = gf.sgd(*data, learning_rate=caught.value.stable_rate, **options)
    assert fit.mse(features, targets) < np.mean(targets**2)


@pytest.mark.parametrize("member", ["rss", "r2", "n_rows", "rank", "singular_values", "stderr"])
@pytest.mark.parametrize(("data", "rate"), [(SOURCE, None), (SOURCE, 1e-3), (cut(X, y), 1e-3)])
def test_members_that_need_all_rows_say_so(data, rate, member):
    fit = gf.sgd(data, learning_rate=rate, max_iter=3, tol=0)
    with pytest.raises(gf.UnavailableError, match="sgd"):
        getattr(fit, member)
    assert "3 steps" in repr(fit)
    assert "x2" in str(fit.summary())


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ((X, y), {"decay": 0.9}, "decay needs a learning_rate"),
        ((X, y), {"decay": 1.1, "learning_rate": 1e-3}, "decay"),
        ((X, y), {"decay": 0, "learning_rate": 1e-3}, "decay"),
        ((X, y), {"batch_size": 0}, "batch_size"),
        ((X, y), {"epochs": 0}, "epochs"),
        ((X, y), {"epochs": 2**62, "batch_size": 1}, "epochs"),
        ((X, y), {"seed": -1}, "seed"),
        ((X, y), {"seed": None}, "seed"),
        ((X,), {}, "y is required"),
        ((SOURCE,), {"epochs": 1}, "epochs"),
        ((SOURCE,), {"weights": W}, "weights"),
        ((SOURCE,), {"missing": "ignore"}, "missing"),
        ((SOURCE, y), {}, "no y"),
        ((cut(X, y),), {"epochs": 1}, "epochs"),
        ((cut(X, y),), {"tol": 1e-3}, "tol"),
        ((cut(X, y),), {"weights": W}, "weights"),
        (([X],), {}, "item 0"),
    ],
)
def test_a_senseless_request_names_its_cause(data, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        gf.sgd(*data, **options)


def test_epochs_short_of_gradient_tol_ask_for_more_epochs():
    with pytest.warns(gf.ConvergenceWarning, match="more epochs"):
        gf.sgd(X, y, learning_rate=1e-4, epochs=2, gradient_tol=1e-9)


@pytest.mark.parametrize("solver", [gf.sgd, reference.sgd])
@pytest.mark.parametrize("rate", [1e-7, None])
def test_a_run_that_tested_nothing_has_not_converged(solver, rate):
    assert not solver(X, y, learning_rate=rate, epochs=1).converged
    assert solver(X, y, learning_rate=rate, epochs=1, gradient_tol=1e30).converged
    assert solver(cut(X, y), learning_rate=rate).converged == (rate is None)


def test_advice_names_decay_once_it_has_spent_the_rate():
    with pytest.warns(gf.ConvergenceWarning, match="bring decay closer to 1"):
        gf.sgd(X, y, learning_rate=1e-6, decay=0.5, max_iter=100)
    with pytest.warns(gf.ConvergenceWarning, match="raise max_iter"):
        gf.sgd(X, y, learning_rate=1e-6, decay=0.9999, max_iter=100)


def test_divergence_says_that_gradients_are_summed():
    with pytest.raises(gf.DivergenceError, match="summed over the rows, not averaged"):
        gf.sgd(X, y, learning_rate=0.5)
