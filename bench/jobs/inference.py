"""A fit with its standard errors."""

from functools import partial

import numpy as np
import pytest

import gramfit as gf

from .. import peers
from ..job import Job, Target, plane


def stderr(X, y, cov_type):
    return lambda: gf.least_squares(X, y, cov_type=cov_type).stderr


def polars_ds(X, y, std_err):
    pds, frame = pytest.importorskip("polars_ds"), peers.polars_frame(X, y=y)
    query = pds.lin_reg_report(*peers.column_names(X), target="y", add_bias=True, std_err=std_err)
    column = "std_err" if std_err == "se" else f"{std_err}_se"
    return lambda: np.roll(frame.select(query).to_series().struct.field(column).to_numpy(), 1)


def statsmodels(X, y, cov_type):
    sm = pytest.importorskip("statsmodels.api")
    design = sm.add_constant(X)
    return lambda: sm.OLS(y, design).fit(cov_type=cov_type).bse


JOBS = [
    Job(
        f"stderr-{ours}-200kx32",
        200_000,
        32,
        partial(stderr, cov_type=ours),
        {
            "polars_ds": partial(polars_ds, std_err=for_polars),
            "statsmodels": partial(statsmodels, cov_type=for_statsmodels),
        },
        (Target(ratio),),
        plane,
        slow=("statsmodels",),
    )
    for ours, for_polars, for_statsmodels, ratio in (
        ("classical", "se", "nonrobust", 6),
        ("HC3", "hc3", "HC3", 5),
    )
]
