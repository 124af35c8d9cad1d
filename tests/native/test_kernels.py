"""The vectorised passes against the numpy reference, at sizes that straddle their blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rational import Problem, digits

import gramfit as gf
from gramfit import reference

ROWS = [base + step for base in (16, 32, 256, 512, 1024, 4096) for step in (-1, 0, 1)]
ROWS += [*range(8, 15), 259, 260, 1028, 16_385]


def sample(rows, width, targets=()):
    rng = np.random.default_rng([rows, width])
    return rng.normal(size=(rows, width)), rng.normal(size=(rows, *targets)), rng.random(rows) + 0.5


def assert_matches(X, y, threads=None, **options):
    """The columns are nearly orthogonal, so the reference too is good to the promised digits."""
    fit = gf.least_squares(X, y, threads=threads, **options)
    expected = reference.least_squares(np.asarray(X, float), np.asarray(y, float), **options)
    for got, want in [
        (fit.params, expected.params),
        (fit.predict(X), expected.predict(np.asarray(X, float))),
    ]:
        assert_allclose(got, want, rtol=0, atol=1e-11 * abs(want).max())
    return fit


@pytest.mark.parametrize("width", [*range(14), *range(47, 51), 95, 96, *range(382, 393)])
@pytest.mark.parametrize("weighted", [False, True])
def test_widths(width, weighted):
    X, y, w = sample(1031, width)
    assert_matches(X, y, weights=w if weighted else None)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("order", "CF")
def test_row_counts(rows, width, order):
    X, y, w = sample(rows, width)
    assert_matches(np.asarray(X, order=order), y)
    assert_matches(np.asarray(X, order=order), y, weights=w, intercept=False)


@pytest.mark.parametrize("width", [*range(2, 14), *range(47, 51), *range(382, 386)])
def test_widths_in_double_double(width):
    """A perfect fit on nearly equal columns, which float64 sums cannot resolve."""
    rng = np.random.default_rng(width)
    X = rng.integers(-9, 10, (515, width)) + 2.0**30 * rng.integers(-9, 10, (515, 1))
    coef = np.arange(1, width + 1)
    assert_allclose(gf.least_squares(X, 7 + X @ coef).params, [7, *coef], rtol=1e-11)


@pytest.mark.parametrize("rows", ROWS[:-1])
def test_row_counts_in_double_double(rows):
    X, y, w = sample(rows, 3)
    X[:, 1] = X[:, 0] + 1e-11 * X[:, 1]
    exact = Problem(X, y, weights=w)
    assert digits(gf.least_squares(X, y, weights=w).params, exact.params, exact.stderr) >= 11


@pytest.mark.parametrize("targets", [1, 2, 3, 4, 5, 9, 400])
@pytest.mark.parametrize("width", [1, 6])
def test_targets(targets, width):
    X, Y, w = sample(773, width, (targets,))
    assert_matches(X, Y, weights=w)


@pytest.mark.parametrize("degree", [0, 2, 3, 4])
@pytest.mark.parametrize("width", [1, 2, 3, 5])
@pytest.mark.parametrize("interactions", [False, True])
def test_powers(degree, width, interactions):
    X, y, w = sample(2053, width)
    assert_matches(X, y, degree=degree, interactions=interactions)
    assert_matches(X, y, degree=degree, interactions=interactions, weights=w, l2=3)


@pytest.mark.parametrize("targets", [1, 2, 3, 4])
@pytest.mark.parametrize("degree", [2, 5])
def test_predictions_and_errors_with_powers(degree, targets):
    X, Y, _ = sample(773, 5, (targets,))
    fit = assert_matches(X, Y, degree=degree)
    assert_allclose(fit.mse(X, Y), fit.rss.mean() / len(X), rtol=1e-11)


def unaligned(array):
    raw = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


LAYOUTS = {
    "columns": np.asfortranarray,
    "every third row": lambda a: np.repeat(a, 3, axis=0)[::3],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "within a wider table": lambda a: np.pad(a, 1)[(slice(1, -1),) * a.ndim],
    "backwards": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "other byte order": lambda a: a.astype(a.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 9, 17])
def test_strides_do_not_change_a_bit(layout, dtype, width):
    X, y, w = ((100 * array).astype(dtype) for array in sample(1285, width))
    arrange = LAYOUTS[layout]
    fit = assert_matches(arrange(X), arrange(y), weights=arrange(w))
    assert_array_equal(fit.params, gf.least_squares(X, y, weights=w).params)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "u2", "i4", "u4", "u8", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_types_over_their_whole_range(dtype, order):
    rng = np.random.default_rng(0)
    if dtype in ("?", "f2"):
        X = np.maximum(rng.normal(size=(777, 5)), 0).astype(dtype)
    else:
        X = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (777, 5), dtype, endpoint=True)
    y = rng.normal(size=777)
    fit, exact = gf.least_squares(np.asarray(X, order=order), y), Problem(X, y)
    assert digits(fit.params, exact.params, exact.stderr) >= 11


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
@pytest.mark.parametrize(("rows", "width"), [(200_003, 2), (20_481, 49), (4099, 385)])
def test_threads(threads, rows, width):
    X, y, w = sample(rows, width)
    assert_matches(X, y, threads, weights=w)
