"""Frames that are one block of numbers are read whole, and mean what their columns do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gramfit as gf

VALUES = np.random.default_rng(0).integers(0, 50, (30, 4))
NAMES = ["a", "b", "c", "d"]
HOLDERS = {
    "pandas": lambda v: pd.DataFrame(v, columns=NAMES),
    "pandas, reordered": lambda v: pd.DataFrame(v[:, ::-1], columns=NAMES[::-1])[NAMES],
    "polars, one buffer": lambda v: pl.DataFrame(dict(zip(NAMES, v.T.copy(), strict=True))),
    "polars, apart": lambda v: pl.DataFrame({n: v[:, j].copy() for j, n in enumerate(NAMES)}),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8"])
@pytest.mark.parametrize("target", range(4))
def test_any_column_may_be_the_target(hold, dtype, target):
    frame, y = hold(VALUES.astype(dtype)), NAMES[target]
    features = [name for name in NAMES if name != y]
    design = np.c_[np.ones(30), np.delete(VALUES, target, axis=1)]
    expected = np.linalg.lstsq(design, VALUES[:, target])[0]
    for fit in (
        gf.least_squares(frame, y),
        gf.least_squares(frame[features], frame[y]),
        gf.least_squares([frame[:10], frame[10:]], y),
    ):
        assert (fit.param_names[1:], fit.target_names) == (features, [y])
        assert_allclose(fit.params, expected, rtol=1e-11)
        for rows in (frame, frame[features], frame[features[::-1]]):
            assert_allclose(fit.predict(rows), design @ expected, rtol=1e-11)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_bad_value_is_told_by_its_column(hold):
    values = VALUES.astype(float)
    values[7, 2] = np.inf
    with pytest.raises(ValueError, match="column 'c', is infinite at row 7"):
        gf.least_squares(hold(values), "b")


def test_integers_beside_a_null_keep_their_digits():
    frame = pl.DataFrame({"t": [2**60 + 1, 2**60 + 2, 2**60 + 3, None], "y": [1, 2, 3, 4]})
    with pytest.raises(ValueError, match="column 't', is missing"):
        gf.least_squares(frame, "y")
    assert gf.least_squares(frame[:3], "y").coef == [1]


def test_integers_that_numpy_lacks():
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6]}).cast(pl.Int128)
    assert gf.least_squares(frame, "y").coef == [2]
