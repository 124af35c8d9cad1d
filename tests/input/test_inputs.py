"""Arrays of every type and layout give the answer of clean ones; the rest are refused by name."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf

# Two answers, each promised to 11 digits, of problems whose coefficients are all near 1.
CLOSE = {"rtol": 2e-11, "atol": 2e-11}
SIZES = [7, 61, 5003]  # less than a vector, less than a tile, and many tiles with a remainder


def small_integers(rows):
    """X, y and weights that every numeric type holds exactly."""
    rng = np.random.default_rng(rows)
    X = rng.integers(0, 12, (rows, 3))
    y = X @ [1, 2, 3] + rng.integers(0, 9, rows)
    return X.astype(float), y.astype(float), rng.integers(1, 5, rows).astype(float)


def unaligned(a):
    result = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    result[...] = a
    assert not result.flags.aligned
    return result


def read_only(a):
    return np.frombuffer(a.tobytes()).reshape(a.shape)


def record_field(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", "f8")])
    records["value"] = a
    return records["value"]


DTYPES = ["f2", "f4", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "O", "m8[s]", "M8[s]"]
DTYPES += [">f2", ">f4", ">f8", ">i2", ">i8", ">u4", ">m8[s]"]
FORMS = {dtype: lambda a, dtype=dtype: a.astype(int).astype(dtype) for dtype in DTYPES} | {
    "list": np.ndarray.tolist,
    "tuple": lambda a: tuple(a.tolist()),
    "list of rows": list,
    "fractions": np.vectorize(Fraction, [object]),
    "decimals": np.vectorize(Decimal, [object]),
    "column-major": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every third item": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "unaligned": unaligned,
    "unaligned float32": lambda a: unaligned(a.astype("f4")),
    "read-only": read_only,
    "record field": record_field,
    "memoryview": memoryview,
    "nothing masked": lambda a: np.ma.array(a, mask=False),
}


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_answer_of_clean_arrays(form, rows):
    X, y, w = small_integers(rows)
    clean = gf.least_squares(X, y, weights=w, cov_type="HC1")
    fit = gf.least_squares(form(X), form(y), weights=form(w), cov_type="HC1")
    assert fit.params.dtype == np.float64
    assert_allclose(fit.params, clean.params, **CLOSE)
    assert_allclose(fit.stderr, clean.stderr, **CLOSE)
    assert_allclose(fit.predict(form(X)), clean.predict(X), **CLOSE)
    assert_allclose(fit.score(form(X), form(y)), clean.score(X, y), **CLOSE)
    unweighted = gf.least_squares(form(X), form(y))
    assert_allclose(unweighted.params, gf.least_squares(X, y).params, **CLOSE)


@pytest.mark.parametrize("rows", SIZES[1:])
def test_booleans_are_zeros_and_ones(rows):
    X, y, w = small_integers(rows)
    flags = X > 5, y > 30, w > 1
    fit = gf.least_squares(flags[0], flags[1], weights=flags[2])
    X, y, w = (a.astype(float) for a in flags)
    assert_allclose(fit.params, gf.least_squares(X, y, weights=w).params, **CLOSE)


@pytest.mark.parametrize("rows", SIZES)
def test_zero_strides(rows):
    X, y, _ = small_integers(rows)
    clean = gf.least_squares(X, y).params
    twice = np.broadcast_to(y[:, None], (rows, 2))
    fit = gf.least_squares(X, twice, weights=np.broadcast_to(3.0, rows))
    assert_allclose(fit.params, np.column_stack([clean, clean]), **CLOSE)
    mean = gf.least_squares(np.broadcast_to(1.0, (rows, 1)), y, intercept=False)
    assert_allclose(mean.params, [y.mean()], **CLOSE)


def test_memory_mapped_files(tmp_path):
    X, y, _ = small_integers(5003)
    np.save(tmp_path / "table.npy", np.column_stack([X, y]))
    table = np.load(tmp_path / "table.npy", mmap_mode="r")
    fit = gf.least_squares(table[:, :3], table[:, 3])
    assert_allclose(fit.params, gf.least_squares(X, y).params, **CLOSE)


@pytest.mark.parametrize("dtype", ["i8", "u8", "O", "M8[s]"])
def test_integers_keep_the_digits_that_float64_lacks(dtype):
    k = np.arange(6)
    assert_allclose(gf.least_squares((2**60 + k).astype(dtype), 1 + 2 * k).coef, [2], **CLOSE)


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [("W", 604800), ("D", 86400), ("h", 3600), ("15m", 900), ("ms", 1e-3), ("ns", 1e-9)],
)
@pytest.mark.parametrize("kind", "mM")
def test_times_count_in_seconds(kind, unit, seconds):
    k = np.arange(6)
    fit = gf.least_squares(k.astype(f"{kind}8[{unit}]"), 1 + 2 * k)
    assert_allclose(fit.params, [1, 2 / seconds], rtol=1e-11)


@pytest.mark.parametrize("dtype", ["M8[D]", "M8[s]", "m8[s]"])
def test_lists_of_dates_and_durations(dtype):
    days = np.array([0, 1, "NaT", 3], f"{dtype[:2]}[D]").astype(dtype).tolist()
    fit = gf.least_squares(days, [1, 3, 0, 7], missing="drop")
    assert_allclose(fit.params, [1, 2 / 86400], rtol=1e-11)


def test_months_have_their_calendar_lengths():
    months = np.arange("2024-01", "2024-05", dtype="M8[M]")
    assert_allclose(gf.least_squares(months, [0, 31, 60, 91]).coef, [1 / 86400], rtol=1e-11)


def test_shapes_follow_the_input():
    X, y, w = small_integers(61)
    assert gf.least_squares(X[:, 0], y).coef.shape == (1,)
    assert gf.least_squares(X, y[:, None], weights=w[:, None]).coef.shape == (3, 1)
    assert gf.least_squares(X, y[:, None]).predict(X[:5]).shape == (5, 1)
    assert gf.least_squares(X, y).predict(X[:0]).shape == (0,)
    assert_allclose(gf.least_squares(X[:, :0], y).params, [y.mean()], **CLOSE)


@pytest.mark.parametrize(
    "solve",
    [
        lambda X, y, **options: gf.least_squares(X, y, degree=2, cov_type="HC3", **options),
        lambda X, y, **options: gf.least_squares(X, y, l1=1, **options),
        gf.gradient_descent,
        lambda X, y, **options: gf.sgd(X, y, epochs=2, **options),
    ],
)
def test_inputs_are_never_modified(solve):
    arrays = X, y, w = small_integers(61)
    X[3, 1] = y[5] = w[8] = np.nan
    before = [a.tobytes() for a in arrays]
    fit = solve(X, y, weights=w, missing="drop")
    fit.predict(X)
    fit.score(X, y, w)
    assert [a.tobytes() for a in arrays] == before
    assert all(a.flags.writeable for a in arrays)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
def test_sparse_matrices_give_the_dense_answer(form, dtype):
    X, y, w = small_integers(1003)
    X = (X * (X > 7)).astype(dtype)
    options = {"weights": w, "cov_type": "HC2", "degree": 1 if dtype == "?" else 2}
    fit, clean = gf.least_squares(form(X), y, **options), gf.least_squares(X, y, **options)
    assert_allclose(fit.params, clean.params, **CLOSE)
    assert_allclose(fit.stderr, clean.stderr, **CLOSE)
    assert_allclose(fit.predict(form(X)), clean.predict(X), **CLOSE)


def test_repeated_sparse_entries_add_up_and_stay_as_they_were():
    X = sparse.csr_array(([1.0, 1.0, 3.0, 5.0], [0, 0, 0, 0], [0, 2, 3, 4]), shape=(3, 1))
    assert_allclose(gf.least_squares(X, [5, 7, 11]).params, [1, 2], **CLOSE)
    assert_array_equal(X.data, [1, 1, 3, 5])


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "missing"), (np.inf, "infinite"), (-np.inf, "infinite")]
)
@pytest.mark.parametrize(
    ("argument", "place"), [("X", "X, column 2,"), ("y", "y"), ("weights", "weights")]
)
def test_values_that_are_not_finite_are_named(argument, place, value, word, rows):
    arguments = dict(zip(("X", "y", "weights"), small_integers(rows), strict=True))
    arguments[argument].flat[-1] = value
    with pytest.raises(ValueError, match=rf"^{place} is {word}.* at row {rows - 1}\b"):
        gf.least_squares(**arguments)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "m8[s]", "O"])
def test_a_masked_entry_is_missing(dtype):
    X, y, _ = small_integers(61)
    masked = np.ma.array(X.astype(int).astype(dtype))
    masked[4, 1] = np.ma.masked
    with pytest.raises(ValueError, match=r"X, column 1, is missing.* at row 4\b"):
        gf.least_squares(masked, y)
    clean = gf.least_squares(np.delete(X, 4, axis=0), np.delete(y, 4))
    assert_allclose(gf.least_squares(masked, y, missing="drop").params, clean.params, **CLOSE)


X3, Y3 = [1, 2, 4], [1, 3, 2]
NOT_A_TIME = np.array(["2024-01-01", "NaT", "2024-01-03"], "M8[D]")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": np.array(X3, complex)}, TypeError, "X holds complex numbers"),
        ({"y": np.array(Y3, complex)}, TypeError, "y holds complex numbers"),
        ({"X": sparse.csr_array([[1j], [2], [3]])}, TypeError, "X holds complex numbers"),
        ({"X": np.array(["1", "2", "4"])}, TypeError, "X holds text"),
        ({"X": np.zeros(3, "f8,f8")}, TypeError, "X holds records"),
        ({"X": [[1, 2], [3, "4"], [5, 7]]}, TypeError, "X holds '4' at row 1, column 1"),
        ({"y": [1, 2, 3j]}, TypeError, "y holds 3j at row 2"),
        ({"weights": [1, {}, 1]}, TypeError, "weights holds {} at row 1"),
        ({"X": [1, 2, 10**400]}, ValueError, "X holds a number too large"),
        ({"X": [1, None, 3]}, ValueError, "X, column 0, is missing.* at row 1"),
        ({"X": NOT_A_TIME}, ValueError, "X, column 0, is missing.* at row 1"),
        ({"X": sparse.csr_array([[1], [np.nan], [3]])}, ValueError, "column 0, is missing.* row 1"),
        ({"y": [[1, 2], [3, np.nan], [5, 7]]}, ValueError, "y, column 1, is missing.* at row 1"),
        ({"X": [1, np.inf, 3], "degree": 0}, ValueError, "X, column 0, is infinite at row 1"),
        ({"y": [1, np.inf, 3], "degree": 0}, ValueError, "y is infinite at row 1"),
        ({"weights": [1, 1, -2]}, ValueError, r"weights is negative \(-2.0\) at row 2"),
        ({"weights": [0, 0, 0]}, ValueError, "zero weight"),
        ({"weights": np.ones((3, 2))}, ValueError, "weights must have one number per row"),
        ({"weights": [1, 1]}, ValueError, "X has 3 rows, but weights has 2"),
        ({"y": [1, 2]}, ValueError, "X has 3 rows, but y has 2"),
        ({"X": [[1], [2, 3], [4]]}, ValueError, "X is not a rectangular array"),
        ({"X": np.ones((3, 1, 1))}, ValueError, "X must be .* it is 3-dimensional"),
        ({"X": 2.0}, TypeError, "X must be .* it is a float"),
        ({"X": [], "y": []}, ValueError, "no rows"),
        ({"y": np.ones((3, 0))}, ValueError, "y has no columns"),
        ({"X": np.ones(3), "y": None}, TypeError, "y is required"),
        ({"X": np.ones(3), "y": "price"}, ValueError, "'price'.* no named columns"),
        ({"categorical": [0]}, TypeError, "need X as a data frame"),
        ({"missing": "ignore"}, ValueError, "missing must be one of"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        gf.least_squares(**{"X": X3, "y": Y3} | arguments)


def test_new_data_is_checked_too():
    X, y, _ = small_integers(61)
    fit = gf.least_squares(X, y)
    with pytest.raises(ValueError, match=r"shape \(61, 2\), but the fit has 3 columns"):
        fit.predict(X[:, :2])
    with pytest.raises(ValueError, match=r"a single row has shape \(1, 3\)"):
        fit.predict(X[0])
    with pytest.raises(ValueError, match="y has 3 columns, but the fit has 1"):
        fit.score(X, X)
    X[40, 1] = np.inf
    for use in (fit.predict, fit.predict_interval, lambda X: fit.mse(X, y)):
        with pytest.raises(ValueError, match="X, column 1, is infinite at row 40"):
            use(X)
